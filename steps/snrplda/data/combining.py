"""Merging the tables of several data directories."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from snrplda.data.kaldi_rules import COMPLETE_TABLES
from snrplda.errors import InputError
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import CLEAN_LABEL, SOURCE_CHANNEL_LABEL, DataDir, make_recording_utterance
from snrplda.io.datadir_tables import CHANNEL_TABLE, MIN_SEGMENT_SECONDS, Tables, get_key_type

log = logging.getLogger(__name__)

# The value of a missing row. An empty value stands for the utterance's id.
_DEFAULT_VALUE_BY_TABLE = {
    "utt2uniq": "",
    "utt2session": "",
    "utt2copy": CLEAN_LABEL,
    "utt2channel": SOURCE_CHANNEL_LABEL,
    "utt2condition": "other",
}


def combine_data_dirs(data_dirs: Sequence[DataDir], audio_options: AudioOptions) -> Tables:
    """Return the union of the tables of `data_dirs`, whose utterance ids must be distinct."""
    all_tables = [data_dir.read_tables_with_speakers() for data_dir in data_dirs]
    table_names: set[str] = set().union(*all_tables)
    for data_dir, tables in zip(data_dirs, all_tables):
        _add_default_rows(tables, table_names, data_dir, audio_options)
    omitted_names = _find_uncombinable_tables(all_tables, table_names)
    if omitted_names:
        log.info("omitted tables that would not be valid for all directories: %s", " ".join(sorted(omitted_names)))
    combined_tables: Tables = defaultdict(dict)
    for data_dir, tables in zip(data_dirs, all_tables):
        # utt2spk comes first, because a repeated utterance id explains conflicts in the other tables.
        for name in sorted(tables.keys() - omitted_names, key=lambda name: (name != "utt2spk", name)):
            _check_conflicts(tables[name], combined_tables[name], data_dir.path / name)
            combined_tables[name] |= tables[name]
    return combined_tables


def _add_default_rows(tables: Tables, table_names: set[str], data_dir: DataDir, audio_options: AudioOptions) -> None:
    """Add to `tables` the rows of each table in `table_names` that have a default or can be derived from the audio."""
    for name in table_names & _DEFAULT_VALUE_BY_TABLE.keys():
        default_rows = {key: _DEFAULT_VALUE_BY_TABLE[name] or key for key in tables["utt2spk"]}
        tables[name] = default_rows | tables.get(name, {})
    if "wav.scp" not in tables:
        if "wav.scp" in table_names:
            raise InputError(
                f"{data_dir.path} has no wav.scp, but another directory has one; either all or none must have audio"
            )
        return
    if "segments" in table_names and "segments" not in tables:
        utterances = data_dir.utterances(audio_options)
        tables["segments"] = {utterance.id: _format_whole_segment(utterance) for utterance in utterances}
    if CHANNEL_TABLE in table_names:
        _add_channel_rows(tables, audio_options.channel)


def _add_channel_rows(tables: Tables, channel: int) -> None:
    """Add the missing rows of reco2file_and_channel. Mono audio is channel A; a stereo row needs `channel` 0 or 1."""
    sources = tables["wav.scp"]
    channel_rows = tables.setdefault(CHANNEL_TABLE, {})
    channel_label = "B" if channel == 1 else "A"
    for key in sources.keys() - channel_rows.keys():
        if channel in (0, 1) or make_recording_utterance(key, sources[key]).read_header().channel_count == 1:
            channel_rows[key] = f"{key} {channel_label}"


def _format_whole_segment(utterance: Utterance) -> str:
    end = max(utterance.read_header().duration_seconds, MIN_SEGMENT_SECONDS)
    return f"{utterance.id} 0 {end:.6f}"


def _find_uncombinable_tables(all_tables: Sequence[Tables], table_names: set[str]) -> set[str]:
    """Return the names of the tables whose union would be incomplete, which Kaldi rejects, or wrong."""
    common_names = table_names.intersection(*all_tables)
    uncombinable_names = table_names.intersection(COMPLETE_TABLES) - common_names
    speaker_sets = [set(tables["utt2spk"].values()) for tables in all_tables]
    has_shared_speaker = len(set().union(*speaker_sets)) < sum(map(len, speaker_sets))
    if has_shared_speaker:
        # A speaker's statistics and vectors describe only that speaker's utterances in one directory.
        uncombinable_names |= {
            name for name in table_names if name.endswith(".scp") and get_key_type(name) == "speaker"
        }
    return uncombinable_names


def _check_conflicts(rows: dict[str, str], earlier_rows: dict[str, str], path: Path) -> None:
    for key in sorted(rows.keys() & earlier_rows.keys()):
        if path.name == "utt2spk":
            raise InputError(f"{path}: {key} is in an earlier directory too; rename one of the two")
        if rows[key] != earlier_rows[key]:
            raise InputError(
                f"{path}: {key} has {rows[key]}, and {earlier_rows[key]} in an earlier directory; correct or rename one"
            )
