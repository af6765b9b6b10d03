"""The waveform types, and basic operations on their samples."""

from collections.abc import Sequence
from typing import NamedTuple

from snrplda.arrays import Array, split_range

import numpy as np

FULL_SCALE = 32768.0
TELEPHONE_SAMPLE_RATE = 8000
_SAMPLES_PER_BLOCK = 1 << 16


class Audio(NamedTuple):
    """One channel of audio."""

    samples: Array  # float32, on the scale of 16-bit integers
    sample_rate: int

    def to_sample_rate(self, sample_rate: int) -> Audio:
        if sample_rate == self.sample_rate:
            return self
        return Audio(resample_signal(self.samples, self.sample_rate, sample_rate), sample_rate)

    def select_spans(self, spans: Sequence[slice]) -> Audio:
        """Return the concatenation of the sample ranges in `spans`, as an instance of the same class."""
        if list(spans) == [slice(0, len(self.samples))]:
            return self
        segments = [self.samples[span] for span in spans]
        return self._replace(samples=np.concatenate([self.samples[:0], *segments]))

    def to_pcm16(self) -> Array:
        """Return little-endian int16 samples. Audio that would clip is attenuated by one constant gain."""
        return self.quantize_to_16_bits().samples.astype("<i2")

    def quantize_to_16_bits(self) -> Audio:
        """Return the audio that a round trip through a 16-bit file would give."""
        gain = np.float32(self.compute_headroom_gain())
        return Audio(np.rint(self.samples * gain, dtype=np.float32), self.sample_rate)

    def compute_headroom_gain(self) -> float:
        """Return the largest gain, up to 1, at which the samples fit in 16 bits."""
        return min(1.0, (FULL_SCALE - 1) / max(compute_peak(self.samples), 1.0))


class CrosstalkMask(Audio):
    """Replaces the other channel in derived audio. Its samples are booleans: true while the other speaker talks."""


class ChannelPair(NamedTuple):
    """The primary channel of a recording, and the other channel if the recording has exactly two.

    In audio derived from a two-channel recording, such as an augmentation, `other_channel` is a CrosstalkMask.
    """

    audio: Audio
    other_channel: Audio | None = None


def find_runs(mask: Array, min_length: int = 1) -> list[slice]:
    """Return the runs of at least `min_length` consecutive true values in `mask`."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    starts, stops = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).T
    is_long_enough = stops - starts >= min_length
    return list(map(slice, starts[is_long_enough].tolist(), stops[is_long_enough].tolist(), strict=False))


def find_nonsilent_spans(audio: Audio) -> list[slice]:
    """Return the sample ranges outside digital silence, which comes from fixed-size buffers and muted lines.

    Digital silence is leading or trailing zeros, or a constant value that lasts at least 20 ms.
    """
    samples = audio.samples
    is_nonzero = samples != 0
    if not is_nonzero.any():
        return []
    start = int(is_nonzero.argmax())
    stop = len(samples) - int(is_nonzero[::-1].argmax())
    equals_next = samples[start + 1 : stop] == samples[start : stop - 1]
    edges = [start]
    for gap in find_runs(equals_next, min_length=max(audio.sample_rate // 50, 1)):
        edges += [start + gap.start, start + gap.stop + 1]
    edges.append(stop)
    return [slice(left, right) for left, right in zip(edges[::2], edges[1::2]) if left < right]


def resample_signal(samples: Array, sample_rate: float, new_sample_rate: float) -> Array:
    import soxr

    return soxr.resample(np.ascontiguousarray(samples), sample_rate, new_sample_rate)


def compute_peak(samples: Array) -> float:
    """Return the largest absolute value, or 0 for an empty array."""
    return float(max(samples.max(initial=0), -samples.min(initial=0)))


def compute_mean_power(samples: Array) -> float:
    """Return the mean square of `samples`, or 0 for an empty array."""
    energy = sum(float(samples[block] @ samples[block]) for block in split_range(len(samples), _SAMPLES_PER_BLOCK))
    return energy / max(len(samples), 1)
