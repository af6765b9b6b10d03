"""The tables of a Kaldi data directory: their names, their keys, and the syntax of their rows."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from snrplda.errors import InputError

type Tables = dict[str, dict[str, str]]  # {table name: {key: value}}
type KeyType = Literal["utterance", "speaker", "recording"]

CHANNEL_TABLE = "reco2file_and_channel"
CROSSTALK_TABLE = "reco2crosstalk"  # see io.crosstalk_table
ESSENTIAL_TABLES = ("utt2spk", "wav.scp")
MIN_SEGMENT_SECONDS = 0.001  # a segment must end after it starts, even in an empty recording
_TABLE_NAME_PATTERN = re.compile(r"(utt2|spk2|reco2)\w+|[\w-]+\.scp|segments|text")
_SINGLE_TOKEN_TABLES = ("utt2spk", "utt2uniq", "spk2gender")
_CHANNEL_INDEX_BY_LABEL = {"a": 0, "b": 1, "1": 0, "2": 1}


class Segment(NamedTuple):
    """A row of the segments table."""

    recording_id: str
    start: float  # seconds
    end: float  # seconds; -1 for the end of the recording
    channel: int  # -1 if the row has none


def is_table_name(filename: str) -> bool:
    return bool(_TABLE_NAME_PATTERN.fullmatch(filename))


def get_key_type(table_name: str) -> KeyType:
    """Return the type of the ids in the table's first column."""
    if table_name.startswith(("spk2", "spk_")) or table_name == "cmvn.scp":  # Kaldi writes spk_ivector.scp
        return "speaker"
    if table_name.startswith("reco2") or table_name == "wav.scp":
        return "recording"
    return "utterance"


def get_table_format(table_name: str) -> dict[str, bool]:
    """Return the keyword arguments with which `read_table` and `parse_table` read the table."""
    return {"is_single_token": table_name in _SINGLE_TOKEN_TABLES, "allow_empty_value": table_name == "text"}


def find_utterance_table(tables: Tables) -> str:
    """Return the name of the table that defines the utterances, or "" if there is none.

    That is segments or wav.scp, or else a script file of precomputed features or vectors.
    """
    for name in ("segments", "wav.scp"):
        if name in tables:
            return name
    for name in tables:
        if name.endswith(".scp") and name != "vad.scp" and get_key_type(name) == "utterance":
            return name
    return ""


def parse_gender(key: str, row: str, directory: Path) -> str:
    """Return m or f for a row of spk2gender. `key` and `directory` are for the error message."""
    if row.lower() not in ("m", "f", "male", "female"):
        raise InputError(f"{directory / 'spk2gender'}: {key} has {row}; write m or f")
    return row[0].lower()


def parse_channel(key: str, row: str, directory: Path) -> int:
    """Return the channel index, 0 or 1, of a row of reco2file_and_channel."""
    label = row.split()[-1]
    if label.lower() not in _CHANNEL_INDEX_BY_LABEL:
        raise InputError(f"{directory / CHANNEL_TABLE}: {key} has the channel {label}; write A or B")
    return _CHANNEL_INDEX_BY_LABEL[label.lower()]


def parse_segment(key: str, row: str, directory: Path) -> Segment:
    try:
        recording_id, start_text, end_text, *channel_fields = row.split()
        start = float(start_text)
        end = float(end_text)
        is_valid_interval = start >= 0 and (start < end < math.inf or end == -1)
        if is_valid_interval and not channel_fields:
            return Segment(recording_id, start, end, -1)
        if is_valid_interval and len(channel_fields) == 1 and channel_fields[0].isdecimal():
            return Segment(recording_id, start, end, int(channel_fields[0]))
    except ValueError:
        pass
    raise InputError(
        f"{directory / 'segments'}: {key} has `{row}`; expected RECORDING START END [CHANNEL], "
        "with rising times in seconds (0 <= START < END) and CHANNEL counted from 0"
    )


ROW_PARSERS: dict[str, Callable[[str, str, Path], object]] = {
    "segments": parse_segment,
    CHANNEL_TABLE: parse_channel,
    "spk2gender": parse_gender,
}


def build_channel_table(channel_by_recording: Mapping[str, int]) -> dict[str, str]:
    """Return the rows of reco2file_and_channel, which cannot express channels after the second.

    Kaldi requires a row for every recording or for none, so if any recording has a channel, the others get channel A.
    """
    if {0, 1}.isdisjoint(channel_by_recording.values()):
        return {}
    return {key: f"{key} {'AB'[max(channel, 0)]}" for key, channel in channel_by_recording.items() if channel < 2}


def canonicalize_tables(tables: Tables, directory: Path) -> Tables:
    """Return `tables` with genders and channels in Kaldi's spelling."""
    tables = dict(tables)
    if gender_rows := tables.get("spk2gender"):
        tables["spk2gender"] = {key: parse_gender(key, row, directory) for key, row in gender_rows.items()}
    if channel_rows := tables.get(CHANNEL_TABLE):
        tables[CHANNEL_TABLE] = {key: _format_channel_row(key, row, directory) for key, row in channel_rows.items()}
    return tables


def _format_channel_row(key: str, row: str, directory: Path) -> str:
    file_id = "_".join(row.split()[:-1]) or key
    channel_label = "AB"[parse_channel(key, row, directory)]
    return f"{file_id} {channel_label}"


def finalize_tables(tables: Tables, directory: Path) -> Tables:
    """Return `tables` as they are written: canonical, with spk2utt, and without empty optional tables."""
    tables = {name: rows for name, rows in tables.items() if rows or name in ESSENTIAL_TABLES}
    tables = canonicalize_tables(tables, directory)
    utt2spk = tables.setdefault("utt2spk", {})
    utterance_ids_by_speaker = defaultdict(list)
    for utterance_id, speaker in sorted(utt2spk.items()):
        utterance_ids_by_speaker[speaker].append(utterance_id)
    tables["spk2utt"] = {speaker: " ".join(ids) for speaker, ids in utterance_ids_by_speaker.items()}
    return tables
