"""Selecting utterances by the tables of a data directory, and reading their labels, vectors and quality measures."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError, format_truncated_list, make_missing_ids_error
from snrplda.io import tables
from snrplda.io.datadir import CLEAN_LABEL, DataDir
from snrplda.io.datadir_tables import get_key_type
from snrplda.io.files import read_float_table, read_table
from snrplda.io.table_entries import TableEntry
from snrplda.options import option
from snrplda.trials import Trials, find_indices

import numpy as np

_RANGE_PATTERN = re.compile(r"(-?\d+(?:\.\d+)?)?\.\.(-?\d+(?:\.\d+)?)?")


@dataclass(frozen=True)
class QualitySourceOptions:
    data: str = option("", "data directory with the tests' utt2snr and utt2speech, where the model uses them")


@dataclass(frozen=True)
class SubsetOptions:
    subset: str = option(
        "", "use only utterances that match all clauses, such as utt2copy=clean,15dB spk2gender!=m utt2snr=5..20"
    )


@dataclass(frozen=True)
class SelectionOptions(SubsetOptions):
    data: str = option("", "data directory with the tables that options name, and utt2uniq; by default UTT2SPK's")

    def find_data_dir(self, utt2spk_path: str = "") -> DataDir | None:
        """Return the directory of --data, or else that of `utt2spk_path` if it is a regular file."""
        if self.data:
            return DataDir(self.data)
        if Path(utt2spk_path).is_file():
            return DataDir(Path(utt2spk_path).parent)
        return None

    def select_features(self, specifier: str) -> list[TableEntry]:
        """Return the entries that match --subset, sorted by key, so that the order of a table changes no model."""
        entry_by_key = {entry.key: entry for entry in tables.index_features(specifier)[0]}
        keys = select_keys(self.find_data_dir(), sorted(entry_by_key), self.subset)
        return [entry_by_key[key] for key in keys]


class Clause(NamedTuple):
    """One condition of a subset.

    TABLE=A,B matches those labels, and TABLE!=A,B all others. TABLE=LOW..HIGH matches LOW <= value < HIGH.
    TABLE?=A is optional: it matches every utterance if there is no TABLE.
    """

    table: str
    is_negated: bool
    value_text: str
    is_optional: bool = False

    def __str__(self) -> str:
        negation = "!" if self.is_negated else ""
        optional_mark = "?" if self.is_optional else ""
        return f"{self.table}{negation}{optional_mark}={self.value_text}"

    @property
    def labels(self) -> list[str]:
        """The listed labels; none for a range."""
        return [] if _RANGE_PATTERN.fullmatch(self.value_text) else self.value_text.split(",")

    def check_labels(self, known_labels: Collection[str], location: object) -> None:
        """Raise InputError for a label that no utterance has. Such a typo in a negated clause would exclude nothing."""
        if unknown_labels := [label for label in self.labels if label not in known_labels]:
            raise InputError(
                f"no utterance of {location} has {self.table} {format_truncated_list(unknown_labels)}; "
                f"it has {format_truncated_list(sorted(known_labels), 12)}"
            )

    def match_values(self, values: Sequence[str]) -> Array:
        """Return a boolean mask of the `values` that satisfy the clause."""
        listed_values = set(self.labels)
        if bounds := _RANGE_PATTERN.fullmatch(self.value_text):
            low = float(bounds[1] or "-inf")
            high = float(bounds[2] or "inf")
            try:
                listed_values = {value for value in set(values) if low <= float(value) < high}
            except ValueError:
                raise InputError(f"the subset `{self}` is a range, and {self.table} has non-numeric values") from None
        is_listed = np.array([value in listed_values for value in values], bool)
        return ~is_listed if self.is_negated else is_listed


def parse_clauses(subset: str) -> Iterator[Clause]:
    """Yield the space-separated clauses of `subset`."""
    for text in subset.replace(", ", ",").split():
        prefix, separator, value_text = text.partition("=")
        if not separator:
            raise InputError(f"the subset `{text}` needs the form TABLE=VALUE,VALUE")
        is_negated = prefix.rstrip("?").endswith("!")
        yield Clause(prefix.rstrip("!?"), is_negated, value_text, is_optional=prefix.endswith("?"))


def select_keys(data_dir: DataDir | None, keys: Sequence[str], subset: str) -> list[str]:
    """Return the `keys` that satisfy every clause of `subset`, in their order."""
    is_selected = np.ones(len(keys), bool)
    for clause in parse_clauses(subset):
        if clause.is_optional and not (data_dir and data_dir.has_table(clause.table)):
            continue
        if not data_dir:
            raise InputError(f"the subset `{clause}` needs --data, the directory that has {clause.table}")
        values = read_column(data_dir, clause.table, keys)
        clause.check_labels(set(values), data_dir.path)
        is_selected &= clause.match_values(values)
    if subset and not is_selected.any():
        raise InputError(f"no utterance matches the subset `{subset}`")
    return [key for key, is_match in zip(keys, is_selected) if is_match]


def select_trials_by_test(data_dir: DataDir | None, trials: Trials, subset: str) -> Trials:
    """Return the trials whose test satisfies `subset`."""
    selected_ids = select_keys(data_dir, trials.test_ids, subset)
    is_test_selected = find_indices(trials.test_ids, selected_ids) >= 0
    return trials.select_rows(np.flatnonzero(is_test_selected[trials.test_indices]))


def format_class_clause(class_name: str) -> str:
    """Return the clause of a router's class, which is a utt2copy label or already a clause such as utt2snr=5..20."""
    return class_name if "=" in class_name else f"utt2copy={class_name}"


def select_class_keys(data_dir: DataDir, class_name: str, subset: str = "") -> list[str]:
    """Return the sorted utterance ids that are in a router's class and satisfy `subset`."""
    return select_keys(data_dir, sorted(data_dir.utt2spk), f"{subset} {format_class_clause(class_name)}")


def read_column(data_dir: DataDir | None, table: str, keys: Sequence[str]) -> list[str]:
    """Return each utterance's value in `table`, which is a table of `data_dir` or a path.

    A speaker table, such as spk2gender, is joined through utt2spk. Without utt2copy, every utterance is clean.
    """
    is_in_data_dir = (
        data_dir is not None and os.sep not in table and (data_dir.has_table(table) or not Path(table).exists())
    )
    path = data_dir.path / table if data_dir and is_in_data_dir else Path(table)
    if table == "utt2copy" and not (data_dir and data_dir.has_table(table)) and not path.exists():
        return [CLEAN_LABEL] * len(keys)
    values = data_dir.read_table(table) if data_dir and is_in_data_dir else read_table(path)
    key_type = get_key_type(path.name)
    if data_dir and key_type == "speaker":
        keys = read_column(data_dir, "utt2spk", keys)
    if missing_keys := [key for key in keys if key not in values]:
        raise make_missing_ids_error(key_type, missing_keys, path, values)
    return [values[key] for key in keys]


def read_source_indices(data_dir: DataDir | None, keys: Sequence[str]) -> Array:
    """Return an (utterances,) index that is equal where utt2uniq gives the same source recording."""
    utt2uniq = data_dir.read_optional_table("utt2uniq") if data_dir else {}
    if not utt2uniq:
        return np.arange(len(keys))
    return encode_labels(utt2uniq.get(key, key) for key in keys)


def read_labeled_embeddings(
    specifier: str,
    data_dir: DataDir | None,
    keys: Sequence[str],
    speaker_indices: Array,
    quality_tables: Sequence[str] = (),
) -> LabeledEmbeddings:
    """Return the vectors of `keys` from the table `specifier`, with their sources and quality measures."""
    quality_measures = read_quality_measures(str(data_dir.path) if data_dir else "", quality_tables, keys)
    vectors = tables.read_vectors(specifier, keys)[1]
    return LabeledEmbeddings(vectors, speaker_indices, read_source_indices(data_dir, keys), quality_measures)


def read_quality_measures(directory: str, quality_tables: Sequence[str], keys: Sequence[str]) -> dict[str, Array]:
    """Return the (utterances,) values of `keys` in each of `quality_tables`. `directory` is "" if none was given."""
    quality_measures = {}
    for table in quality_tables:
        if not directory or not DataDir(directory).has_table(table):
            raise InputError(f"{table} is needed; write it with measure_snr.py, and name its directory with --data")
        path = Path(directory, table)
        values = read_float_table(path)
        if missing_keys := [key for key in keys if key not in values]:
            raise make_missing_ids_error("test", missing_keys, path, values)
        quality_measures[table] = np.array([values[key] for key in keys])
    return quality_measures
