"""The batches of fine-tuning: features of randomly degraded crops of speech."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels, make_rng
from snrplda.augmentation.pipeline import AugmentOptions
from snrplda.augmentation.training_data import Recording, TrainingData, draw_segment
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio
from snrplda.errors import InputError

import numpy as np
from numpy.random import Generator

CROP_SECONDS = 2.4
_MIN_VALIDATION_SPEAKERS = 3
_MAX_VALIDATION_SPEAKERS = 64
_VALIDATION_FRACTION = 0.1  # of the speakers
_DURATION_EXPONENT = 0.5  # a speaker is drawn in proportion to this power of their total duration
_UNCHANGED_PROBABILITY = 0.15
_NARROWBAND_PROBABILITY = 0.2
_NOISE_PROBABILITIES = {"babble": 0.45, "recorded": 0.33, "music": 0.11, "hiss": 0.07, "clicks": 0.02, "tones": 0.02}
_SNR_RANGES = ((), (-3.0, 5.0), (5.0, 20.0))  # in dB; the empty one adds no noise
_SNR_RANGE_PROBABILITIES = (0.14, 0.6, 0.26)
_CHANNEL_OPTIONS = AugmentOptions(
    equalizer_std=1.5,
    reverb_probability=0.1,
    far_field_probability=0.1,
    band_limit_probability=0.05,
    clipping_probability=0.05,
    telephone_probability=0.15,
)


class Batch(NamedTuple):
    features: Array  # (batch, frames, bins)
    recording_indices: Array  # (batch,)


class BatchSampler:
    """Draws batches from the training speakers, or from the validation speakers, who are held out."""

    def __init__(self, data: TrainingData, compute_features: Callable[[Audio], Array], seed: int) -> None:
        self._data = data
        self._compute_features = compute_features
        self._seed = seed
        speaker_indices = encode_labels(recording.speaker for recording in data.recordings)
        is_validation = np.isin(speaker_indices, _select_validation_speakers(data.recordings, speaker_indices, seed))
        durations = np.array([recording.duration_seconds for recording in data.recordings])
        weights = durations * np.bincount(speaker_indices, durations)[speaker_indices] ** (_DURATION_EXPONENT - 1)
        # Speed perturbation makes other speakers from the same sources, who must not be trained on either.
        source_indices = encode_labels(recording.key for recording in data.recordings)
        is_held_out = np.isin(speaker_indices, speaker_indices[np.isin(source_indices, source_indices[is_validation])])
        self._training_weights = weights * ~is_held_out
        self._validation_weights = weights * is_validation
        if is_held_out.all():
            raise InputError(
                "the validation speakers share recordings with all others (see utt2uniq); give more speakers"
            )

    def draw_training_batch(self, batch_size: int, step: int) -> Batch:
        """Return the batch of `step`, which depends on no earlier draw."""
        return self._draw_batch(self._training_weights, batch_size, make_rng("training", self._seed, step))

    def draw_validation_batch(self, batch_size: int, index: int) -> Batch:
        return self._draw_batch(self._validation_weights, batch_size, make_rng("validation", self._seed, index))

    def _draw_batch(self, weights: Array, batch_size: int, rng: Generator) -> Batch:
        indices = rng.choice(len(weights), batch_size, p=weights / weights.sum())
        crops = [self._draw_crop(self._data.recordings[index], rng) for index in indices]
        return Batch(np.array([self._compute_features(crop) for crop in crops]), indices)

    def _draw_crop(self, recording: Recording, rng: Generator) -> Audio:
        samples = draw_segment(recording.samples, round(CROP_SECONDS * recording.sample_rate), rng)
        audio = Audio(samples, recording.sample_rate)
        if rng.random() < _UNCHANGED_PROBABILITY:
            return audio
        if rng.random() < _NARROWBAND_PROBABILITY:
            audio = audio.to_sample_rate(TELEPHONE_SAMPLE_RATE)
        snr_range = _SNR_RANGES[rng.choice(len(_SNR_RANGES), p=_SNR_RANGE_PROBABILITIES)]
        return self._data.degrade_audio(audio, replace(_CHANNEL_OPTIONS, snr=snr_range), _NOISE_PROBABILITIES, rng)


def _select_validation_speakers(recordings: Sequence[Recording], speaker_indices: Array, seed: int) -> Array:
    """Return a random tenth of the speakers, among those with two different recordings."""
    sources = set(zip(speaker_indices.tolist(), (recording.key for recording in recordings)))
    source_counts = np.bincount([speaker for speaker, _ in sources], minlength=1)
    candidates = np.flatnonzero(source_counts > 1)
    if len(candidates) < 2 * _MIN_VALIDATION_SPEAKERS:
        raise InputError(
            f"{len(candidates)} speakers have two recordings with enough speech, and fine-tuning needs "
            f"{2 * _MIN_VALIDATION_SPEAKERS}, since it holds out {_MIN_VALIDATION_SPEAKERS} for validation"
        )
    count = np.clip(int(_VALIDATION_FRACTION * len(source_counts)), _MIN_VALIDATION_SPEAKERS, _MAX_VALIDATION_SPEAKERS)
    return make_rng("validation speakers", seed).permutation(candidates)[: min(count, len(candidates) // 2)]
