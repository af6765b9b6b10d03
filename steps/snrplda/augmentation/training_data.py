"""Training speech and noise in memory, with random draws of recordings, noises and augmentations."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.pipeline import AugmentOptions, augment_audio
from snrplda.augmentation.synthetic_noise import NOISE_GENERATORS, synthesize_noise
from snrplda.dsp.waveform import Audio, compute_mean_power

import numpy as np
from numpy.random import Generator

EMPTY_NOISE_BANK = NoiseBank({})
_SYNTHETIC_NOISE_SECONDS = 6
_DURATION_EXPONENT = 0.7  # a recording is drawn in proportion to this power of its duration
_NOISE_EQUALIZER = AugmentOptions(equalizer_std=3)


class Recording(NamedTuple):
    key: str  # equal for copies of one source recording
    speaker: str
    samples: Array  # int16, which halves the memory
    sample_rate: int

    @property
    def duration_seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def to_audio(self) -> Audio:
        return Audio(self.samples.astype(np.float32), self.sample_rate)


def draw_segment(samples: Array, sample_count: int, rng: Generator) -> Array:
    """Return `sample_count` consecutive float32 samples from a random offset. Shorter input is repeated."""
    start = rng.integers(max(len(samples) - sample_count, 0) + 1)
    return np.resize(samples[start : start + sample_count], sample_count).astype(np.float32)


def draw_noise_type(probabilities: Mapping[str, float], rng: Generator) -> str:
    return str(rng.choice(list(probabilities), p=list(probabilities.values())))


class TrainingData:
    def __init__(
        self, recordings: Sequence[Recording], recorded_noises: Sequence[Audio], synthetic_noise_count: int
    ) -> None:
        """`synthetic_noise_count` noises of each synthetic type are generated, and three times as many of music."""
        self.recordings = list(recordings)
        self.noises_by_type = {"recorded": list(recorded_noises)}
        for noise_type in NOISE_GENERATORS:
            count = 3 * synthetic_noise_count if noise_type == "music" else synthetic_noise_count
            # Negative indices give other noises than those of the recipe's augmentation.
            self.noises_by_type[noise_type] = [
                synthesize_noise(noise_type, -1 - index, _SYNTHETIC_NOISE_SECONDS) for index in range(count)
            ]

    @cached_property
    def _weighted_indices(self) -> Array:
        """A uniform draw from these indices is a fast weighted draw of a recording."""
        durations = np.array([recording.duration_seconds for recording in self.recordings])
        weights = durations**_DURATION_EXPONENT
        return make_rng("deck").choice(len(weights), 1 << 18, p=weights / weights.sum())

    def draw_recording(self, rng: Generator) -> Recording:
        return self.recordings[self._weighted_indices[rng.integers(len(self._weighted_indices))]]

    def draw_noise(self, noise_type: str, sample_rate: int, sample_count: int, rng: Generator) -> Audio:
        """Return a randomly equalized noise. `noise_type` is "babble" or a key of `noises_by_type`."""

        def draw_normalized_segment(source: Audio | Recording) -> Array:
            source_count = math.ceil(sample_count * source.sample_rate / sample_rate)
            segment = Audio(draw_segment(source.samples, source_count, rng), source.sample_rate)
            samples = segment.to_sample_rate(sample_rate).samples
            return np.resize(samples, sample_count) / np.float32(np.sqrt(compute_mean_power(samples)) + 1)

        if noise_type == "babble":
            talker_count = rng.integers(4, 12)
            samples = sum(draw_normalized_segment(self.draw_recording(rng)) for _ in range(talker_count))
        else:
            noises = self.noises_by_type[noise_type]
            samples = draw_normalized_segment(noises[rng.integers(len(noises))])
        audio = Audio(1000 * samples + rng.standard_normal(sample_count, np.float32), sample_rate)
        return augment_audio(audio, EMPTY_NOISE_BANK, _NOISE_EQUALIZER, rng).audio

    def degrade_audio(
        self, audio: Audio, options: AugmentOptions, noise_probabilities: Mapping[str, float], rng: Generator
    ) -> Audio:
        """Return `audio` augmented with a noise of a random type, and quantized as in a 16-bit file."""
        noise_type = draw_noise_type(noise_probabilities, rng)
        read_noise = partial(self.draw_noise, noise_type, audio.sample_rate, len(audio.samples), rng)
        return augment_audio(audio, NoiseBank({noise_type: read_noise}), options, rng).audio.quantize_to_16_bits()
