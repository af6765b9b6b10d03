"""The list formats of NIST SRE 2012: the index, the key, and the map from target speakers to their segments."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from snrplda.errors import InputError, format_truncated_list
from snrplda.io.csv_fields import read_csv_rows
from snrplda.io.input_files import read_text_lines
from snrplda.io.list_layout import LABEL_CODES

_CHANNEL_INDICES = {"a": 0, "b": 1}


class SegmentChannel(NamedTuple):
    """One channel of a segment, which NIST calls a side."""

    segment: str  # the path, as the list writes it
    channel: int

    @property
    def channel_letter(self) -> str:
        return "ab"[self.channel]


type ListEntry = tuple[str, SegmentChannel]  # a model id, and a test or an enrollment segment of it


class KeyEntry(NamedTuple):
    label: int
    conditions: tuple[int, ...]  # the common conditions that the trial belongs to, numbered from 1


def get_segment_stem(segment: str) -> str:
    """Return the file name in the path `segment`, without its extension."""
    return segment.rpartition("/")[2].rsplit(".", 1)[0]


def read_index(path: Path) -> list[ListEntry]:
    """Return the distinct entries of a list of `MODEL,SEGMENT.sph,a|b` lines, in order."""
    rows = _read_rows(path, "MODEL,SEGMENT.sph,a|b", min_field_count=3)
    entries = list(dict.fromkeys(entry for _, entry, _ in rows))
    if not entries:
        raise InputError(f"{path} is empty; expected lines of MODEL,SEGMENT.sph,a|b")
    return entries


def read_key(path: Path, index_entries: Sequence[ListEntry]) -> list[KeyEntry]:
    """Return the key's entry for each trial of the index. The two may differ in the segments' directories."""
    key: dict[str, KeyEntry] = {}
    for line_number, entry, fields in _read_rows(path, "MODEL,SEGMENT.sph,a|b,LABEL,...", min_field_count=4):
        label, *flags = fields
        if label.lower() not in LABEL_CODES:
            raise InputError(f"{path}:{line_number}: the label {label} is not target, nontarget or [un]known_nontarget")
        # The first flag is not a common condition.
        conditions = tuple(condition for condition, flag in enumerate(flags[1:], start=1) if flag.lower() == "y")
        key_entry = KeyEntry(LABEL_CODES[label.lower()], conditions)
        if key.setdefault(_format_trial(entry), key_entry) != key_entry:
            raise InputError(f"{path}:{line_number}: the trial is repeated with another label or condition; keep one")
    trial_names = [_format_trial(entry) for entry in index_entries]
    if missing_names := [name for name in trial_names if name not in key]:
        raise InputError(
            f"{path} lacks {len(missing_names)} trials of the index: {format_truncated_list(missing_names, 3)}; "
            "use the matching key"
        )
    return [key[name] for name in trial_names]


def read_enrollment_map(path: Path) -> list[ListEntry]:
    """Read lines of `MODEL FILE:a|b,FILE:a|b`, as in NIST's map, or of `MODEL,FILE,a|b`, as in the index."""
    lines = list(read_text_lines(path))
    if not any(":" in line for _, line in lines):
        return read_index(path)
    entries = []
    for line_number, line in lines:
        model_id, *fields = line.replace(",", " ").split()
        for field in fields:
            segment, _, channel_letter = field.rpartition(":")
            if not segment or channel_letter.lower() not in _CHANNEL_INDICES:
                raise InputError(f"{path}:{line_number}: expected MODEL FILE:a|b,FILE:a|b,..., found: {line}")
            entries.append((model_id, SegmentChannel(segment, _CHANNEL_INDICES[channel_letter.lower()])))
    return list(dict.fromkeys(entries))


def _format_trial(entry: ListEntry) -> str:
    """Return MODEL,STEM,a|b, which identifies a trial in both the index and the key."""
    model_id, test = entry
    return f"{model_id},{get_segment_stem(test.segment)},{test.channel_letter}"


def _read_rows(path: Path, expected_format: str, min_field_count: int) -> Iterator[tuple[int, ListEntry, list[str]]]:
    """Yield each line's number, entry and remaining fields. A first line without a valid channel is a header."""
    for row_index, (line_number, row) in enumerate(read_csv_rows(path, ",")):
        has_enough_fields = len(row) >= min_field_count
        if has_enough_fields and row[2].lower() in _CHANNEL_INDICES and len(row[0].split()) == 1:
            yield line_number, (row[0], SegmentChannel(row[1], _CHANNEL_INDICES[row[2].lower()])), row[3:]
        elif row_index > 0 or not has_enough_fields:
            raise InputError(f"{path}:{line_number}: expected {expected_format}, found: {','.join(row)}")
