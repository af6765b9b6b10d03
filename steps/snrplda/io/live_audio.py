"""Reading audio from a pipe while it is still being written."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

from snrplda.arrays import Array
from snrplda.dsp.waveform import FULL_SCALE, TELEPHONE_SAMPLE_RATE
from snrplda.errors import InputError, UsageError, prefix_errors
from snrplda.io.audio_decoder import check_sample_rate, read_samples
from snrplda.options import option

import soundfile

_SUBTYPE_BY_ENCODING = {"pcm16": "PCM_16", "mulaw": "ULAW", "alaw": "ALAW"}
_CHUNKS_PER_SECOND = 10


@dataclass(frozen=True)
class LiveAudioOptions:
    encoding: Literal["wav", "pcm16", "mulaw", "alaw"] = option(
        "wav", "format of a --stream; all but wav are one channel without a header, and pcm16 is little-endian"
    )
    sample_rate: int = option(
        0,
        "sample rate in Hz of a --stream without a header; 8000 for mulaw and alaw",
        low=0,
        flag="rate",
    )

    def __post_init__(self) -> None:
        if self.encoding == "wav" and self.sample_rate:
            raise UsageError("--rate is for a stream without a header; give --encoding=pcm16, mulaw or alaw too")
        if self.encoding == "pcm16" and not self.sample_rate:
            raise UsageError("--encoding=pcm16 needs --rate, such as --rate=16000")
        if self.sample_rate:
            check_sample_rate(self.sample_rate)


@contextmanager
def open_live_audio(path: str, options: LiveAudioOptions) -> Iterator[tuple[Iterator[Array], int]]:
    """Yield the (frames, channels) float chunks of a file, or of standard input for `-`, and their sample rate."""
    with open(sys.stdin.fileno() if path == "-" else path, "rb", buffering=0, closefd=path != "-") as file:
        if file.seekable() and options.encoding == "wav":  # a complete file, whose header may need correction
            with prefix_errors(path):
                samples, sample_rate = read_samples(file.readall())
            yield iter([samples / FULL_SCALE]), sample_rate
            return
        try:
            with _open_decoder(file.fileno(), options) as decoder:
                yield _read_chunks(decoder), decoder.samplerate
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"--test={path} is not readable as --encoding={options.encoding} ({error.error_string.rstrip('.')}); "
                "audio without a header needs --encoding=pcm16, mulaw or alaw"
            ) from None


def _open_decoder(descriptor: int, options: LiveAudioOptions) -> soundfile.SoundFile:
    open_file = partial(soundfile.SoundFile, descriptor, "r", closefd=False)
    open_raw = partial(open_file, endian="LITTLE", format="RAW")
    if options.encoding != "wav":
        return open_raw(options.sample_rate or TELEPHONE_SAMPLE_RATE, 1, _SUBTYPE_BY_ENCODING[options.encoding])
    decoder = open_file()
    if decoder.frames:
        return decoder
    with decoder:  # a live source may write a size of 0, so read on with the format of its header
        return open_raw(decoder.samplerate, decoder.channels, decoder.subtype)


def _read_chunks(decoder: soundfile.SoundFile) -> Iterator[Array]:
    while len(chunk := decoder.read(decoder.samplerate // _CHUNKS_PER_SECOND, "float32", always_2d=True)):
        yield chunk
