"""The recordings that a command is given: audio files, directories of them, data directories and wav.scp files."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from snrplda.data.noise_sources import find_audio_files
from snrplda.errors import InputError
from snrplda.input_guard import input_guard
from snrplda.io.audio import ANY_CHANNEL, AudioOptions, Utterance
from snrplda.io.datadir import DataDir, make_recording_utterance
from snrplda.io.files import read_table
from snrplda.io.rttm import to_token
from snrplda.io.wav_scp import parse_archive_location
from snrplda.ledger import AUDIO_SUFFIXES


def index_utterances(data_dir: DataDir, audio_options: AudioOptions) -> dict[str, Utterance]:
    """Return the utterances by id.

    Without --channel, one is chosen automatically only for whole recordings, since a segment of a call may contain
    the other talker alone.
    """
    if audio_options.channel < 0 and not data_dir.has_table("segments"):
        audio_options = AudioOptions(ANY_CHANNEL)
    return {utterance.id: utterance for utterance in data_dir.utterances(audio_options)}


def make_file_utterance(path: str, audio_options: AudioOptions, root: str = "") -> Utterance:
    """Return the utterance whose id is `path`, which is relative to `root`."""
    if path.endswith("|"):
        raise InputError(f"the path {path} ends with |; a recording is a file here, never a command")
    source = path if path == "-" and not root else os.path.abspath(os.path.join(root, path))
    input_guard.add([source])
    return Utterance(path, source, channel=_get_channel(audio_options))


def list_recordings(paths: Sequence[str], audio_options: AudioOptions, use_stems: bool = False) -> list[Utterance]:
    """Return the recordings of `paths` in order; those of a directory are sorted.

    A table gives its own ids. A file's id is its path or, with `use_stems`, a token that `_make_file_ids` derives.
    """
    utterances: list[Utterance] = []
    file_indices: list[int] = []
    for path in paths:
        if os.path.isfile(os.path.join(path, "wav.scp")):
            utterances += index_utterances(DataDir(path), audio_options).values()
        elif path.endswith(".scp"):
            channel = _get_channel(audio_options)
            utterances += [make_recording_utterance(key, source, channel) for key, source in read_table(path).items()]
        else:
            for file_path in _expand_directory(path):
                file_indices.append(len(utterances))
                utterances.append(make_file_utterance(file_path, audio_options))
    if not utterances:
        raise InputError(f"{' '.join(paths)} lists no recording")
    if use_stems and file_indices:
        file_ids = _make_file_ids([utterances[index].source for index in file_indices])
        for index, file_id in zip(file_indices, file_ids):
            utterances[index] = utterances[index]._replace(id=file_id)
    return utterances


def find_missing_files(utterances: Iterable[Utterance]) -> list[str]:
    """Return the paths of `utterances` that do not exist. Commands and standard input are not checked."""
    sources = dict.fromkeys(utterance.source for utterance in utterances)
    paths = [(parse_archive_location(source) or [source])[0] for source in sources if not source.endswith("|")]
    return [path for path in paths if path != "-" and not os.path.exists(path)]


def _get_channel(audio_options: AudioOptions) -> int:
    return ANY_CHANNEL if audio_options.channel < 0 else audio_options.channel


def _expand_directory(path: str) -> list[str]:
    """Return the audio files below `path` if it is a directory, and otherwise `path` itself."""
    if not os.path.isdir(path):
        return [path]
    if file_paths := find_audio_files(path):
        return list(map(str, file_paths))
    raise InputError(f"there is no audio ({' '.join(AUDIO_SUFFIXES)}) below {path}")


def _make_file_ids(paths: Sequence[str]) -> list[str]:
    """Return the files' stems or, if any two share one, their paths below the directory that contains them all."""
    stems = [_make_token(Path(path).stem) for path in paths]
    if len(set(stems)) == len(set(paths)):
        return stems
    root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    return [_make_token(os.path.relpath(path, root)) for path in paths]


def _make_token(name: str) -> str:
    """Return a key for a Kaldi table: UTF-8 without whitespace, and not empty."""
    return to_token(os.fsencode(name).decode(errors="backslashreplace")) or "_"
