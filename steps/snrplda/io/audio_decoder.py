"""Decoding audio files and pipes to float32 on the scale of 16-bit samples, as Kaldi does."""

import errno
import io
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import groupby
from typing import IO, NamedTuple

from snrplda.arrays import Array
from snrplda.dsp.waveform import FULL_SCALE, Audio
from snrplda.errors import InputError
from snrplda.io import containers, ffmpeg
from snrplda.io.input_files import open_seekable
from snrplda.io.wav_scp import parse_archive_location
from snrplda.io.wav_writer import encode_wav

import numpy as np
import soundfile

MAX_SAMPLES = 1 << 28  # in one utterance: 9.3 hours at 8 kHz, 4.6 hours at 16 kHz
MAX_SEGMENT_OVERSHOOT_SECONDS = 0.5  # Kaldi lets a segment end this far after the end of its recording
SAMPLE_RATE_RANGE = (4000, 768_000)
_UNKNOWN_FRAME_COUNT = 1 << 62  # libsndfile reports at least this many frames for a stream of unknown length
_STREAM_BLOCK_FRAMES = 1 << 22
_MP3_PREROLL_SAMPLES = 16 * 1152
_FORMAT_SIGNATURES = (b"RIFF", b"RF64", b"riff", b"fLaC", b"OggS", b"NIST_1A", b"FORM", b".snd", b"ID3", b"\xff")


class AudioHeader(NamedTuple):
    sample_rate: int
    channel_count: int
    duration_seconds: float  # of the whole recording


def read_audio_header(source: str) -> AudioHeader:
    """Return the header of the wav.scp entry `source`. A stream of unknown length is decoded to count its frames."""
    with _open_audio(source) as decoder:
        frame_count = decoder.frames
        if frame_count >= _UNKNOWN_FRAME_COUNT:
            frame_count = len(_read_to_end(decoder))
        return AudioHeader(decoder.samplerate, decoder.channels, frame_count / decoder.samplerate)


def read_samples(source: str | bytes, start: float = 0.0, end: float = -1.0) -> tuple[Array, int]:
    """Return the (frame_count, channel_count) samples from `start` to `end` seconds, and their sample rate.

    `source` is a wav.scp entry or the content of a file. A negative `end` means the end of the recording.
    """
    with _open_audio(source) as decoder:
        sample_rate = decoder.samplerate
        if not decoder.has_random_access():
            samples = _read_to_end(decoder)
            return samples[compute_segment_span(start, end, len(samples), sample_rate)], sample_rate
        span = compute_segment_span(start, end, decoder.frames, sample_rate)
        expected_count = span.stop - span.start
        if expected_count * decoder.channels > MAX_SAMPLES:
            raise InputError(f"longer than the limit of {MAX_SAMPLES} samples; cut it with a segments file")
        if span.start:
            _seek_sample(decoder, span.start)
        samples = _read_frames(decoder, expected_count)
        max_missing_count = containers.MAX_MISSING_SECONDS * sample_rate if decoder.format == "OGG" else 0
        if expected_count - len(samples) > max_missing_count:
            raise containers.make_truncation_error(f"{len(samples)} of {expected_count} samples")
    return samples, sample_rate


def compute_segment_span(start: float, end: float, frame_count: int, sample_rate: int) -> slice:
    """Return the frames from `start` to `end` seconds of a recording. A negative `end` means its end."""
    start_index = round(start * sample_rate)
    duration = frame_count / sample_rate
    if start_index > frame_count or end > duration + MAX_SEGMENT_OVERSHOOT_SECONDS:
        raise InputError(f"the segment {start:g} to {end:g} s lies past the recording's {duration:.2f} s")
    stop_index = min(round(end * sample_rate), frame_count) if end >= 0 else frame_count
    return slice(start_index, stop_index)


def check_sample_rate(sample_rate: float) -> None:
    min_sample_rate, max_sample_rate = SAMPLE_RATE_RANGE
    if not min_sample_rate <= sample_rate <= max_sample_rate:
        raise InputError(
            f"a sample rate of {sample_rate} Hz cannot hold speech, which needs {min_sample_rate} to "
            f"{max_sample_rate} Hz; correct it"
        )


class _Decoder(soundfile.SoundFile):  # type: ignore[misc]
    """A SoundFile that closes without a flush to disk, and reads streams of unknown length."""

    def flush(self) -> None:
        pass

    def seekable(self) -> bool:
        """Stop soundfile from seeking around each read, which is slow and fails if the length is unknown."""
        return False

    @cached_property
    def subtype(self) -> str:
        return str(super().subtype)

    def has_random_access(self) -> bool:
        return bool(self.frames < _UNKNOWN_FRAME_COUNT and super().seekable())


class _MemoryFile(io.BytesIO):
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Return -1 for a negative position, as lseek does: an exception cannot leave libsndfile's callback."""
        if whence == os.SEEK_SET and offset < 0:
            return -1
        return super().seek(offset, whence)


@contextmanager
def _open_audio(source: str | bytes) -> Iterator[_Decoder]:
    """Yield a decoder for `source`, and convert the errors of the system and of libsndfile to InputError."""
    with ExitStack() as stack:
        try:
            file, path = _open_source(source, stack)
        except IsADirectoryError:
            raise InputError("this is a directory, not an audio file") from None
        except OSError as error:
            is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            remedy = "free space in the temporary directory, or set TMPDIR" if is_disk_full else "correct the path"
            raise InputError(f"{error.strerror}; {remedy}") from None
        source_name = source if isinstance(source, str) else "FILE"
        decoder = _open_decoder(file, path, source_name, stack)
        check_sample_rate(decoder.samplerate)
        try:
            yield decoder
        except soundfile.LibsndfileError as error:
            raise containers.make_truncation_error(error.error_string.rstrip(".")) from None


def _open_source(source: str | bytes, stack: ExitStack) -> tuple[IO[bytes], str | None]:
    """Return a seekable file, which `stack` closes unless it is cached, and its path if it is a regular file."""
    if isinstance(source, bytes):
        return _MemoryFile(source), None
    if source.endswith("|") or parse_archive_location(source):
        return _spool_source(source, os.getpid(), threading.get_ident()), None
    if source == "-" or not os.path.isfile(source):
        return stack.enter_context(open_seekable(source)), None
    file = stack.enter_context(io.FileIO(source))
    file.name = ""  # soundfile and FFmpeg would infer the format from the suffix
    return file, source


@lru_cache(maxsize=1)
def _spool_source(source: str, pid: int, thread_id: int) -> IO[bytes]:
    """Return a seekable file with the output of a command, or with an entry of an archive.

    It is cached for the next segment of the same recording. `pid` and `thread_id` are in the cache key because a forked
    process or another thread would share the file position.
    """
    if not (location := parse_archive_location(source)):
        # Unbuffered, because a forked worker that closes a buffered file moves the position that it shares.
        with open_seekable(source) as spool:
            return io.FileIO(os.dup(spool.fileno()))
    path, offset = location
    with containers.map_file(path) as archive:
        if archive[offset : offset + 4] != b"RIFF":
            raise InputError(f"no WAV file starts at offset {offset}; write the archive and its script file again")
        byte_count = 8 + int.from_bytes(archive[offset + 4 : offset + 8], "little")
        return io.BytesIO(archive[offset : offset + byte_count])


def _open_decoder(file: IO[bytes], path: str | None, source_name: str, stack: ExitStack) -> _Decoder:
    """Return a decoder that `stack` closes: libsndfile's if it can read `file` correctly, otherwise FFmpeg's output."""
    byte_count = file.seek(0, os.SEEK_END)
    if not byte_count:
        if source_name.endswith("|"):
            raise InputError("the command wrote no audio")
        empty_wav = encode_wav(Audio(np.zeros(0), 8000))
        return stack.enter_context(_Decoder(io.BytesIO(empty_wav)))
    head = containers.read_range(file, 0, containers.HEAD_BYTES)
    if members := containers.split_concatenation(file, head, byte_count, path):
        blocks = ((samples / FULL_SCALE, sample_rate) for samples, sample_rate in map(read_samples, members))
        return stack.enter_context(_concatenate_blocks(blocks))
    corrected_file = containers.check_container(file, head, byte_count, source_name)
    if corrected_file is not file:
        file = corrected_file
        path = None
    # libsndfile only estimates the length of MPEG audio that has no Xing header or is inside WAV, and stops there.
    if not containers.is_unsized_mpeg(file, head):
        with suppress(soundfile.LibsndfileError):
            decoder = stack.enter_context(_open_libsndfile(file, path, head))
            if not head.startswith(b"RIFF"):
                containers.check_sndfile_log(decoder.extra_info)
                return decoder
            if not decoder.subtype.startswith("MPEG"):
                return decoder
    return stack.enter_context(_concatenate_blocks(ffmpeg.decode_frames(file)))


def _open_libsndfile(file: IO[bytes], path: str | None, head: bytes) -> _Decoder:
    """Prefer `path`, which needs no Python callbacks, unless its suffix could select a headerless format."""
    file.seek(0)
    if path and head.startswith(_FORMAT_SIGNATURES) and not path.lower().endswith(".raw"):
        return _Decoder(path if os.name == "nt" else os.fsencode(path))
    return _Decoder(file)


def _concatenate_blocks(blocks: Iterable[tuple[Array, int]]) -> _Decoder:
    """Join (samples of full scale 1, sample rate) blocks in memory, at their highest sample rate and channel count."""
    accepted_blocks = []
    duration = 0.0
    sample_rate = 0
    channel_count = 0
    for samples, block_sample_rate in blocks:
        check_sample_rate(block_sample_rate)
        duration += len(samples) / block_sample_rate
        sample_rate = max(sample_rate, block_sample_rate)
        channel_count = max(channel_count, samples.shape[1])
        if duration * sample_rate * channel_count > MAX_SAMPLES:
            raise InputError(f"longer than the limit of {MAX_SAMPLES} samples; convert it to a FLAC file")
        accepted_blocks.append((samples, block_sample_rate))
    wav = io.BytesIO()
    with soundfile.SoundFile(wav, "w", sample_rate, channel_count, "FLOAT", format="WAV") as writer:
        for (run_sample_rate, run_channel_count), run in groupby(accepted_blocks, _get_block_format):
            if run_channel_count not in (1, channel_count):
                raise InputError(f"the audio has both {run_channel_count} and {channel_count} channels; split the file")
            samples = np.concatenate([samples for samples, _ in run])
            samples = Audio(samples, run_sample_rate).to_sample_rate(sample_rate).samples
            writer.write(np.broadcast_to(samples, (len(samples), channel_count)))
    wav.seek(0)
    return _Decoder(wav)


def _get_block_format(block: tuple[Array, int]) -> tuple[int, int]:
    """Return the sample rate and the channel count of `block`."""
    samples, sample_rate = block
    return sample_rate, samples.shape[1]


def _seek_sample(decoder: _Decoder, index: int) -> None:
    """An MP3 frame depends on earlier frames (the bit reservoir), so decode a preroll before `index`."""
    preroll_count = min(index, _MP3_PREROLL_SAMPLES) if decoder.subtype.startswith("MPEG") else 0
    decoder.seek(index - preroll_count)
    if preroll_count:
        decoder.read(preroll_count, "float32")


def _read_to_end(decoder: _Decoder) -> Array:
    """Return all remaining (frame_count, channel_count) samples of a stream whose length may be unknown."""
    blocks = [_read_frames(decoder, _STREAM_BLOCK_FRAMES)]
    while len(blocks[-1]) == _STREAM_BLOCK_FRAMES:
        if len(blocks) * _STREAM_BLOCK_FRAMES * decoder.channels > MAX_SAMPLES:
            raise InputError(f"a stream longer than the limit of {MAX_SAMPLES} samples; convert it to a FLAC file")
        blocks.append(_read_frames(decoder, _STREAM_BLOCK_FRAMES))
    return np.concatenate(blocks)


def _read_frames(decoder: _Decoder, frame_count: int) -> Array:
    """Return up to `frame_count` frames, as float32 on the scale of 16-bit samples."""
    if decoder.subtype == "PCM_16":
        return decoder.read(frame_count, "int16", always_2d=True).astype(np.float32)
    samples = decoder.read(frame_count, "float32", always_2d=True)
    if not np.isfinite(samples).all():
        raise InputError("the audio contains NaN or infinity; convert it again")
    samples *= FULL_SCALE
    return samples
