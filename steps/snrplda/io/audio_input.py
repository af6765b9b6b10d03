"""Audio as the Python API accepts it: a path, bytes, a binary file object, or an array of samples."""

import os
from collections.abc import Sequence
from numbers import Real
from typing import IO, Any

from snrplda.arrays import Array
from snrplda.dsp.waveform import FULL_SCALE, ChannelPair
from snrplda.errors import InputError
from snrplda.io.audio import ANY_CHANNEL, select_channel_pair
from snrplda.io.audio_decoder import MAX_SAMPLES, check_sample_rate, read_samples

import numpy as np

# Samples are on the scale of int16 if they are integers, and from -1 to 1 if they are floats.
AudioInput = str | os.PathLike[str] | bytes | IO[bytes] | Array | Sequence[float]

_MAX_CHANNEL_COUNT = 8
_MAX_FLOAT_AMPLITUDE = 16  # a larger value suggests the scale of int16


def is_single_audio_input(value: object) -> bool:
    """Return whether `value` is one recording. A list of samples, or of rows of samples, counts as one."""
    if not isinstance(value, list | tuple):
        return True
    first_item = value[0] if value else None
    if isinstance(first_item, list | tuple):
        return 0 < len(first_item) <= _MAX_CHANNEL_COUNT and isinstance(first_item[0], Real)
    return isinstance(first_item, Real)


def describe_audio_input(audio_input: object, position: int) -> str:
    """Return a name for messages: the path, or else the input's `position` in its list."""
    return os.fspath(audio_input) if isinstance(audio_input, str | os.PathLike) else f"recording {position}"


def read_audio_input(audio_input: AudioInput, sample_rate: int, channel: int) -> ChannelPair:
    """Decode `audio_input` and select `channel`; a negative one is chosen automatically.

    `sample_rate` applies only to an array of samples, which requires it.
    """
    samples, actual_sample_rate = _decode_input(audio_input, sample_rate)
    return select_channel_pair(samples, actual_sample_rate, ANY_CHANNEL if channel < 0 else channel)


def convert_stream_chunk(chunk: Array | Sequence[float]) -> Array:
    """Return (sample_count, channel_count) float32 samples on the scale of int16. Channels are the second axis."""
    samples = np.asarray(chunk)
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.dtype.kind not in "fi" or samples.ndim != 2 or not 0 < samples.shape[1] <= _MAX_CHANNEL_COUNT:
        raise InputError(
            f"expected int16 or float samples of the shape (N,) or (N, channels), not {samples.dtype} of the "
            f"shape {np.shape(chunk)}; decode mu-law first, and convert PCM bytes with numpy.frombuffer(data, '<i2')"
        )
    return _scale_samples(samples)


def _decode_input(audio_input: Any, sample_rate: int) -> tuple[Array, int]:
    """Return (sample_count, channel_count) float32 samples on the scale of int16, and their sample rate."""
    if isinstance(audio_input, str | os.PathLike):
        path = os.fspath(audio_input)
        if path.endswith("|"):
            raise InputError("the path ends with |; a recording is a file here, never a command")
        return read_samples(path)

    is_binary_file = hasattr(audio_input, "read") and "b" in str(getattr(audio_input, "mode", "b"))
    content = audio_input.read() if is_binary_file else audio_input
    if isinstance(content, bytes | bytearray | memoryview):
        return read_samples(bytes(content))

    try:
        samples = np.asarray(content)
    except ValueError:
        raise InputError("the rows of samples differ in length") from None
    if samples.dtype.kind not in "fi":
        raise InputError(
            f"expected a path, bytes, a binary file, or int16 or float samples, not {type(audio_input).__name__}"
        )
    if not sample_rate:
        raise InputError("an array of samples needs its rate, such as rate=16000")
    check_sample_rate(sample_rate)
    return _scale_samples(_arrange_channels(samples)), int(sample_rate)


def _arrange_channels(samples: Array) -> Array:
    """Return a (sample_count, channel_count) view. Of two axes, the shorter one holds the channels."""
    if samples.ndim == 1:
        samples = samples[:, None]
    elif samples.ndim == 2 and samples.shape[0] < samples.shape[1]:
        samples = samples.T
    if samples.ndim != 2 or not 0 < samples.shape[1] <= _MAX_CHANNEL_COUNT or samples.size > MAX_SAMPLES:
        raise InputError(
            f"samples of the shape {samples.shape} are not supported; expected 1 to {_MAX_CHANNEL_COUNT} channels "
            f"and at most {MAX_SAMPLES} values"
        )
    return samples


def _scale_samples(samples: Array) -> Array:
    """Return float32 samples on the scale of int16."""
    is_integer = samples.dtype.kind == "i"
    max_amplitude = FULL_SCALE if is_integer else _MAX_FLOAT_AMPLITUDE
    if not (np.abs(samples, dtype=np.float64) <= max_amplitude).all():
        raise InputError("samples must be on the scale of int16, or finite floats on the scale of -1 to 1")
    scale = 1 if is_integer else FULL_SCALE
    return (samples * scale).astype(np.float32)
