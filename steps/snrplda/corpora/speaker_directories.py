"""Recordings that are labeled by their directory names: SPEAKER/[SESSION/]FILE."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from snrplda.data.noise_sources import find_audio_files
from snrplda.data.recordings import Recording, build_recording_tables
from snrplda.errors import InputError, format_truncated_list
from snrplda.io.csv_fields import read_csv_rows
from snrplda.io.datadir import DataDir, InMemoryDataDir
from snrplda.io.datadir_tables import parse_gender
from snrplda.io.input_files import read_text_lines
from snrplda.ledger import AUDIO_SUFFIXES, PathLike, ledger

log = logging.getLogger(__name__)

type PathComponents = tuple[str, ...]  # the speaker directory, any directories below it, and the file name

NOISE_DIRECTORY_NAME = "noise"  # beside the speaker directories, and not a speaker
_UNSUPPORTED_SUFFIXES = (".mp4", ".wma")
_INVALID_PATH_CHARACTER = re.compile("[\r\n\ud800-\udfff]")  # Python decodes non-UTF-8 bytes to surrogates
_INVALID_ID_CHARACTERS = re.compile(r"[\s\x00-,/\ufeff]+")  # mostly those that sort before a dash


def find_corpus_audio(directory: Path) -> list[Path]:
    """Return the absolute paths of the audio below `directory`, all of them valid in a wav.scp."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    all_paths = find_audio_files(os.path.abspath(directory), AUDIO_SUFFIXES + _UNSUPPORTED_SUFFIXES)
    paths = [path for path in all_paths if path.suffix.lower() in AUDIO_SUFFIXES]
    unsupported_paths = [path for path in all_paths if path.suffix.lower() in _UNSUPPORTED_SUFFIXES]
    remedy = f"; convert files such as {unsupported_paths[0]} to WAV or FLAC" if unsupported_paths else ""
    if not paths:
        raise InputError(f"there is no audio ({' '.join(AUDIO_SUFFIXES)}) below {directory}{remedy}")
    if unsupported_paths:
        log.warning("%d files are left out for their format%s", len(unsupported_paths), remedy)
    if invalid_paths := [ascii(str(path)) for path in paths if _INVALID_PATH_CHARACTER.search(str(path))]:
        raise InputError(
            f"{format_truncated_list(invalid_paths)}: a path in wav.scp must be UTF-8 without line breaks; rename it"
        )
    ledger.read(paths)
    return paths


def index_corpus_audio(directory: Path) -> dict[PathComponents, Path]:
    """Return the audio files below `directory`, keyed by the components of their relative paths."""
    root = os.path.abspath(directory)
    return {path.relative_to(root).parts: path for path in find_corpus_audio(directory)}


def open_speaker_directories(directory: Path) -> DataDir:
    """Return `directory`/SPEAKER/[SESSION/]FILE as an in-memory data directory, with its spk2gender if it has one."""
    speech_paths = {
        components: path
        for components, path in index_corpus_audio(directory).items()
        if len(components) > 1 and components[0] != NOISE_DIRECTORY_NAME
    }
    gender_path = directory / "spk2gender"
    genders = read_gender_list(gender_path) if gender_path.is_file() else {}
    recordings = list(label_recordings(speech_paths, genders).values())
    return InMemoryDataDir(directory, {"wav.scp": {}, "utt2spk": {}} | build_recording_tables(recordings))


def make_kaldi_ids(names: Sequence[str]) -> list[str]:
    """Return a distinct token for each of `names`, as close to it as possible.

    The tokens sort in the same order when a dash and a suffix are appended, which is Kaldi's rule for speaker ids.
    Only a token that starts with another token and a dash would break it; then all dashes are replaced.
    """
    tokens = [_INVALID_ID_CHARACTERS.sub("_", name) or "_" for name in names]
    if any(next_token.startswith(f"{token}-") for token, next_token in pairwise(sorted(tokens))):
        tokens = [token.replace("-", "_") for token in tokens]
    reserved_ids = set(tokens)
    assigned_ids: set[str] = set()
    ids = []
    for token in tokens:
        candidate = token
        suffix = 1
        while candidate in assigned_ids or (suffix > 1 and candidate in reserved_ids):
            suffix += 1
            candidate = f"{token}_{suffix}"
        assigned_ids.add(candidate)
        ids.append(candidate)
    return ids


def label_recordings(
    paths: Mapping[PathComponents, Path], genders: Mapping[str, str]
) -> dict[PathComponents, Recording]:
    """Return a recording for each of `paths`. Its id is SPEAKER-SESSION-FILE, without repeating a prefix of FILE.

    `genders` is keyed by directory name or by speaker id.
    """
    speakers: dict[str, dict[str, list[PathComponents]]] = defaultdict(lambda: defaultdict(list))
    for components in sorted(paths):
        session_name = components[1] if len(components) > 2 else ""
        speakers[components[0]][session_name].append(components)

    recordings = {}
    for (speaker_name, sessions), speaker_id in zip(speakers.items(), make_kaldi_ids(list(speakers))):
        gender = genders.get(speaker_name) or genders.get(speaker_id, "")
        has_sessions = list(sessions) != [""]
        for session_files, session_token in zip(sessions.values(), make_kaldi_ids(list(sessions))):
            session_id = f"{speaker_id}-{session_token}" if has_sessions else ""
            prefix = f"{session_id or speaker_id}-"
            stems = [_get_stem(components).removeprefix(prefix) for components in session_files]
            for components, stem in zip(session_files, make_kaldi_ids(stems)):
                recordings[components] = Recording(
                    prefix + stem, speaker_id, str(paths[components]), session_id, gender
                )
    return recordings


def _get_stem(components: PathComponents) -> str:
    """Return the path below the session directory, or the file name if there is none, without the extension."""
    return os.path.splitext("/".join(components[2:]) or components[1])[0]


def read_gender_list(path: PathLike) -> dict[str, str]:
    """Read `SPEAKER m|f` lines. Unlike in spk2gender, SPEAKER is a directory name and may contain spaces."""
    genders: dict[str, str] = {}
    for line_number, line in read_text_lines(path):
        try:
            speaker, token = line.rsplit(None, 1)
            gender = parse_gender(speaker, token, Path())
        except ValueError:  # a single field, or an InputError for the gender
            raise InputError(f"{path}:{line_number}: expected a speaker and m or f, found: {line}") from None
        if genders.setdefault(speaker, gender) != gender:
            raise InputError(f"{path}:{line_number}: {speaker} is repeated with another gender; keep one")
    return genders


def read_gender_column(path: Path, separator: str, column_index: int) -> dict[str, str]:
    """Return the genders in a corpus's own speaker table, keyed by its first column; none if `path` is missing.

    Rows without m or f at `column_index`, such as headers and comments, are skipped.
    """
    ledger.read([path])
    if not path.is_file():
        log.warning("%s is missing, so genders are unknown", path)
        return {}
    genders = {}
    for _, row in read_csv_rows(path, separator):
        if len(row) > column_index and (gender := row[column_index].lower()) in ("m", "f"):
            genders[row[0]] = gender
    return genders
