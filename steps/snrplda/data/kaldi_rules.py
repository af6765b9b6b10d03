"""The requirements of Kaldi's validate_data_dir.sh that this recipe does not have."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from snrplda.data.validation import DataDirContents
from snrplda.errors import format_truncated_list
from snrplda.io.datadir_tables import get_key_type

# If one of these tables exists, Kaldi requires exactly one row for every utterance, speaker or recording.
COMPLETE_TABLES = (
    "wav.scp",
    "segments",
    "reco2file_and_channel",
    "reco2dur",
    "text",
    "feats.scp",
    "vad.scp",
    "cmvn.scp",
    "spk2gender",
    "spk2warp",
    "utt2warp",
    "utt2lang",
    "utt2uniq",
    "utt2dur",
    "utt2num_frames",
)
# table name: (pattern of a value, its description)
_VALUE_FORMATS = {
    "spk2gender": ("[mf]", "m or f"),
    "reco2file_and_channel": (r"\S+\s+[AB1]", "a file and A or B"),
    "segments": (r"\S+\s+\S+\s+[^-]\S*", "the end in seconds as its last column"),
}
_IRREGULAR_TEXT_PATTERN = re.compile(rb"\A\xef\xbb\xbf|\r|(?:\A|\n)\s*\n|[^\n]\Z")


def find_kaldi_violations(contents: DataDirContents) -> list[str]:
    """Return a message for each of Kaldi's rules that the data directory violates."""
    violations = []
    if missing_names := [name for name in ("utt2spk", "spk2utt") if name not in contents.tables]:
        violations.append(f"{contents.path} has no {' and no '.join(missing_names)}")
    for name, rows in contents.tables.items():
        violations.extend(_find_format_violations(contents.path / name, rows))
    speakers_in_utterance_order = [speaker for _, speaker in sorted(contents.get_rows("utt2spk").items())]
    if any(speaker > next_speaker for speaker, next_speaker in pairwise(speakers_in_utterance_order)):
        violations.append(
            f"{contents.path / 'utt2spk'} does not sort alike by utterance and by speaker (--prefix-speaker mends it)"
        )
    violations.extend(_find_incomplete_tables(contents))
    return violations


def _find_format_violations(path: Path, rows: dict[str, str]) -> Iterator[str]:
    if list(rows) != sorted(rows):
        yield f"{path} is not sorted"
    if _IRREGULAR_TEXT_PATTERN.search(path.read_bytes()):
        yield f"{path} has a byte order mark, CRLF, a blank line or an unfinished last line"
    if path.name in _VALUE_FORMATS:
        pattern, description = _VALUE_FORMATS[path.name]
        if invalid_keys := [key for key, value in rows.items() if not re.fullmatch(pattern, value)]:
            yield f"{path} does not give {description} for {format_truncated_list(invalid_keys)}"


def _find_incomplete_tables(contents: DataDirContents) -> Iterator[str]:
    utt2spk = contents.get_rows("utt2spk")
    if not utt2spk:
        return
    recording_ids = {row.split()[0] for row in contents.get_rows("segments").values()} or set(utt2spk)
    keys_by_type = {"utterance": set(utt2spk), "speaker": set(utt2spk.values()), "recording": recording_ids}
    for name in COMPLETE_TABLES:
        if name not in contents.tables:
            continue
        expected_keys = keys_by_type[get_key_type(name)]
        if differing_keys := sorted(expected_keys ^ contents.tables[name].keys()):
            examples = format_truncated_list(differing_keys)
            yield f"{contents.path / name} lacks a row, or has a spare one, for {examples}"
