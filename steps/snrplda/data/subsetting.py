"""Subsets of a data directory's tables."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from snrplda.arrays import make_rng
from snrplda.data.selection import SubsetOptions, select_keys
from snrplda.errors import InputError, format_truncated_list, make_missing_ids_error
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import Tables, get_key_type
from snrplda.io.input_files import read_text_lines
from snrplda.options import option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataDirSubsetOptions(SubsetOptions):
    utt_list: str = option("", "file whose lines start with the ids of the utterances to keep")
    spk_list: str = option("", "file whose lines start with the ids of the speakers to keep")
    speaker_count: int = option(0, "keep this many of the matching speakers, drawn at random", low=0, flag="speakers")
    utterance_count: int = option(0, "keep this many of the matching utterances, drawn at random", low=0, flag="count")
    seed: int = option(0, "seed for --speakers and --count")
    invert: bool = option(False, "keep the utterances that the other options exclude")

    @property
    def has_criterion(self) -> bool:
        return any((self.subset, self.utt_list, self.spk_list, self.speaker_count, self.utterance_count))


def subset_tables(tables: Tables, utterance_ids: set[str]) -> Tables:
    """Return the rows of `tables` for `utterance_ids`, for their speakers and for their recordings."""
    speakers = {speaker for key, speaker in tables.get("utt2spk", {}).items() if key in utterance_ids}
    recording_ids = utterance_ids
    if segments := tables.get("segments"):
        recording_ids = {segments[key].split()[0] for key in utterance_ids if key in segments}
    keys_by_type = {"utterance": utterance_ids, "speaker": speakers, "recording": recording_ids}
    subset = {}
    for name, rows in tables.items():
        selected_keys = keys_by_type[get_key_type(name)]
        subset[name] = {key: value for key, value in rows.items() if key in selected_keys}
    return subset


def subset_data_dir(data_dir: DataDir, options: DataDirSubsetOptions) -> Tables:
    """Return the tables of the utterances that satisfy every criterion in `options`. An empty result is an error."""
    tables = data_dir.read_tables_with_speakers()
    utt2spk = tables["utt2spk"]
    utterance_ids = set(select_keys(data_dir, sorted(utt2spk), options.subset))
    if options.utt_list:
        utterance_ids &= _read_id_list(options.utt_list, "utterance", utt2spk, data_dir.path)
    speakers = {utt2spk[key] for key in utterance_ids}
    if options.spk_list:
        speakers &= _read_id_list(options.spk_list, "speaker", set(utt2spk.values()), data_dir.path)
    speakers = _sample_ids(speakers, options.speaker_count, options.seed, "speakers")
    utterance_ids = {key for key in utterance_ids if utt2spk[key] in speakers}
    utterance_ids = _sample_ids(utterance_ids, options.utterance_count, options.seed, "utterances")
    if options.invert:
        utterance_ids = utt2spk.keys() - utterance_ids
    if not utterance_ids:
        raise InputError(f"no utterance of {data_dir.path} satisfies all of the options; remove or relax one")
    log.info("kept %d of %d utterances", len(utterance_ids), len(utt2spk))
    return subset_tables(tables, utterance_ids)


def select_evenly_by_speaker(
    utterances: Sequence[Utterance], utt2spk: Mapping[str, str], max_count: int
) -> list[Utterance]:
    """Return a random pair of each speaker's utterances, then a further pair of each, and so on up to `max_count`."""
    counts: Counter[str] = Counter()
    ranks = {}
    for index in make_rng("evenly by speaker").permutation(len(utterances)).tolist():
        speaker = utt2spk[utterances[index].id]
        ranks[index] = (counts[speaker] // 2, speaker)
        counts[speaker] += 1
    return [utterances[index] for index in sorted(sorted(ranks, key=ranks.__getitem__)[:max_count])]


def _read_id_list(path: str, id_type: str, known_ids: Collection[str], data_path: Path) -> set[str]:
    """Return the first token of each line. Unknown ids cause a warning, or an InputError if all are unknown."""
    requested_ids = {line.split()[0] for _, line in read_text_lines(path)}
    missing_ids = sorted(requested_ids.difference(known_ids))
    if missing_ids and len(missing_ids) == len(requested_ids):
        raise make_missing_ids_error(id_type, missing_ids, data_path, sorted(known_ids))
    if missing_ids:
        examples = format_truncated_list(missing_ids)
        log.warning("%d ids of %s are not in %s: %s", len(missing_ids), path, data_path, examples)
    return requested_ids


def _sample_ids(ids: set[str], sample_size: int, seed: int, id_type: str) -> set[str]:
    """Return a random sample, or all `ids` if `sample_size` is 0. Samples with the same `seed` are nested.

    `id_type` is part of the seed.
    """
    if not sample_size:
        return ids
    if sample_size > len(ids):
        raise InputError(f"{sample_size} {id_type} are requested, and only {len(ids)} match; request fewer")
    sorted_ids = sorted(ids)
    indices = make_rng(seed, id_type).permutation(len(sorted_ids))[:sample_size]
    return {sorted_ids[index] for index in indices}
