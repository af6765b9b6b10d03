"""Validating the conf's subset options against the speech sets that they select from, before those are made."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from snrplda.data.selection import Clause, format_class_clause, parse_clauses
from snrplda.errors import InputError, prefix_errors
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.io.files import parse_table
from snrplda.quality.measures import QUALITY_MEASURE_NAMES
from snrplda.runtime.conf import Conf, Setting, split_list

log = logging.getLogger(__name__)

AUGMENTATION_STEPS = ("add_noise", "augment", "transmit", "cut_speech")
_GENERATED_TABLES = ("utt2uniq", "utt2noise", "utt2channel", "utt2spk", *QUALITY_MEASURE_NAMES)  # by the recipe's jobs


class SpeechSet(NamedTuple):
    """One of the user's data directories, together with augmented versions of it."""

    source_dir: Path
    augmentations: tuple[str, ...] = ()
    has_originals: bool = True

    def predict_table_values(self, table: str) -> set[str] | None:
        """Return the values that the set will have in `table`, or None if they are unknown until it is made."""
        path = self.source_dir / table
        source_values = set(parse_table(path)[0].values()) if path.is_file() else None
        if table == "utt2copy":
            labels = set(self.augmentations)
            if self.has_originals:
                labels.update(source_values or [CLEAN_LABEL])
            return labels
        is_external_file = os.sep in table or Path(table).is_file()
        if table in _GENERATED_TABLES or is_external_file or not self.source_dir.is_dir():
            return None
        if source_values is None:
            raise InputError(f"there is no table {path}")
        if table == "spk2gender":
            return {gender[0].lower() for gender in source_values}
        return source_values


def has_calibration_speakers(data_root: Path) -> bool:
    """Return whether dev, or else train, has two speakers with two recordings each; True before the data is made."""
    if not data_root.is_dir():
        return True
    set_name = "dev" if (data_root / "dev").is_dir() else "train"
    utt2spk_path = data_root / set_name / "utt2spk"
    if not utt2spk_path.is_file():
        return False
    recording_counts = Counter(parse_table(utt2spk_path)[0].values())
    return sum(count > 1 for count in recording_counts.values()) > 1


def adjust_subsets(
    settings: Mapping[str, Setting], speech_sets: Sequence[SpeechSet], conf: Conf
) -> tuple[dict[str, str], list[str]]:
    """Validate the options among `settings` that select from `speech_sets`.

    Returns {flag: new text} for the subsets that must be rewritten for these sets, and the names of the quality
    measures that the options refer to.
    """
    adjusted_subsets = {}
    tables: set[str] = set()
    for flag, setting in settings.items():
        with prefix_errors(setting.location):
            clauses = _parse_selection_option(flag, setting.text)
            adjusted_clauses = [_adjust_clause(clause, speech_sets, conf) for clause in clauses]
        if flag.endswith("subset") and adjusted_clauses != clauses:
            adjusted_subsets[flag] = " ".join(str(clause) for clause in adjusted_clauses if clause)
        tables.update(clause.table for clause in clauses)
    return adjusted_subsets, sorted(tables.intersection(QUALITY_MEASURE_NAMES))


def _parse_selection_option(flag: str, text: str) -> list[Clause]:
    """Return the clauses by which an option selects utterances; none for an option that selects nothing."""
    if flag.endswith("subset"):
        subset = text
    elif flag == "classes":
        subset = " ".join(map(format_class_clause, split_list(text)))
    elif flag == "difficulty":
        subset = " ".join(f"{table}=.." for table in split_list(text))
    else:
        return []
    return list(parse_clauses(subset))


def _adjust_clause(clause: Clause, speech_sets: Sequence[SpeechSet], conf: Conf) -> Clause | None:
    """Return `clause` as it applies to `speech_sets`, or None if it does not. Rejects unknown labels."""
    has_table = any((speech_set.source_dir / clause.table).exists() for speech_set in speech_sets)
    if clause.is_optional and not has_table:
        return clause
    values_by_set = [speech_set.predict_table_values(clause.table) for speech_set in speech_sets]
    if None in values_by_set:
        return clause
    present_values = set[str]().union(*filter(None, values_by_set))
    source_dir = speech_sets[0].source_dir
    if clause.table == "utt2copy":
        defined_augmentations = {name for step in AUGMENTATION_STEPS for name in conf.get_section_names(step)}
        absent_augmentations = defined_augmentations - present_values
        if clause.is_negated:  # an augmentation that is absent from these sets needs no excluding
            labels = [label for label in clause.labels if label not in absent_augmentations]
            if not labels:
                return None
            clause = clause._replace(value_text=",".join(labels))
        elif source_dir.name == "dev" and absent_augmentations.intersection(clause.labels):
            log.info("the sessions of dev take the place of copies, so the clause %s does not apply", clause)
            return None
    clause.check_labels(present_values, source_dir)
    return clause
