"""Finding noise recordings in a directory of audio files, a wav.scp, or a data directory."""

import os
from functools import partial
from itertools import chain
from pathlib import Path

from snrplda.augmentation.additive_noise import NoiseBank, SeekableNoise
from snrplda.dsp.waveform import Audio
from snrplda.errors import InputError, prefix_errors
from snrplda.io.audio import Utterance
from snrplda.io.audio_decoder import read_samples
from snrplda.io.files import read_table
from snrplda.io.path_checks import is_inside_directory
from snrplda.io.wav_scp import list_source_files
from snrplda.ledger import AUDIO_SUFFIXES, PathLike, ledger

_SEEKABLE_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".sph", ".aif", ".aiff")


def find_audio_files(directory: PathLike, suffixes: tuple[str, ...] = AUDIO_SUFFIXES) -> list[Path]:
    """Return the sorted audio files below `directory`, except hidden ones. Symlinks are followed, except in cycles."""
    paths = []
    for parent, subdirectory_names, filenames in os.walk(directory, onerror=_raise_permission_error, followlinks=True):
        subdirectory_names[:] = [
            name
            for name in subdirectory_names
            if not name.startswith(".") and not is_inside_directory(Path(parent), Path(parent, name))
        ]
        for filename in filenames:
            if not filename.startswith(".") and filename.lower().endswith(suffixes):
                paths.append(Path(parent, filename))
    return sorted(paths)


def _raise_permission_error(error: OSError) -> None:
    """An unreadable directory must not be skipped silently, except for a file system's lost+found."""
    if isinstance(error, PermissionError) and not error.filename.endswith("lost+found"):
        raise error


def list_noises(noise_path: PathLike) -> list[Utterance]:
    """Return the first channel of each noise, sorted by name.

    `noise_path` is an audio file, a wav.scp, a data directory, or a directory of audio files.
    """
    path = Path(noise_path)
    wav_scp_path = path / "wav.scp" if path.is_dir() else path
    if path.is_file() and path.name.lower().endswith(AUDIO_SUFFIXES):
        sources = {path.name: str(path)}
    elif wav_scp_path.exists():
        sources = read_table(wav_scp_path)
    else:
        sources = {file.relative_to(path).as_posix(): str(file) for file in find_audio_files(path)}
    if not sources:
        raise InputError(
            f"there is no noise at {noise_path}; give a directory of audio ({' '.join(AUDIO_SUFFIXES)}) or a wav.scp"
        )
    ledger.read(chain.from_iterable(map(list_source_files, sources.values())))
    return [Utterance(name, source, channel=0) for name, source in sorted(sources.items())]


def open_noise_bank(noise_path: PathLike, portable: bool = False) -> NoiseBank:
    """Return a bank of the noises at `noise_path`. A `portable` bank holds only the excerpts that a bundle stores."""
    noises = list_noises(noise_path)
    seekable_noises = {
        noise.id: SeekableNoise(partial(_read_duration, noise), partial(_read_segment, noise))
        for noise in noises
        if noise.source.lower().endswith(_SEEKABLE_SUFFIXES)
    }
    noise_bank = NoiseBank({noise.id: noise.read for noise in noises}, seekable_noises)
    return NoiseBank.from_audio(noise_bank.extract_excerpts()) if portable else noise_bank


def _read_duration(noise: Utterance) -> float:
    return noise.read_header().duration_seconds


def _read_segment(noise: Utterance, start: float, end: float) -> Audio:
    """Read without level normalization, which would give each block of one noise its own gain."""
    with prefix_errors(noise.label):
        samples, sample_rate = read_samples(noise.source, start, end)
    return Audio(samples[:, 0], sample_rate)
