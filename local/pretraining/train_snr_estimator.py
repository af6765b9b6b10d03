#!/usr/bin/env python3
"""Train the estimator of the true SNR, on DATA/train mixed with DATA/noise and with synthetic noises.

The true SNR is the speech's active level over the power of the noise, both up to 4 kHz. The background of the original
recording, measured in its pauses, counts as noise.
"""

import logging
from functools import partial
from itertools import chain
from pathlib import Path

from snrplda.arrays import Array, make_rng
from snrplda.augmentation.additive_noise import NoiseBank, add_noise
from snrplda.augmentation.pipeline import AugmentOptions, augment_audio
from snrplda.data.noise_sources import open_noise_bank
from snrplda.dsp.speech_level import compute_active_power
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, compute_mean_power, find_nonsilent_spans
from snrplda.io import models
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir
from snrplda.quality.measured_snr import measure_snr
from snrplda.quality.snr_estimator import SnrEstimator, compute_band_levels, compute_level_features
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run
from snrplda.vad.spectral import SpectralVadOptions

import numpy as np

log = logging.getLogger("snrplda")

_SPEECH_AUGMENTATION = AugmentOptions(
    crop=(2, 30), reverb_probability=0.15, equalizer_std=2, band_limit_probability=0.15
)
_NOISE_EQUALIZER = AugmentOptions(equalizer_std=4)
_MIN_SPEECH_SECONDS = 0.5
_MIXTURES_PER_UTTERANCE = 4
_HIDDEN_UNIT_COUNT = 128
_RIDGE = 5e-4


def main(data: Path, estimator: Path, jobs: Jobs) -> None:
    draw_examples = partial(_draw_examples, open_noise_bank(data / "noise"))
    examples_by_utterance = jobs.each(draw_examples, DataDir(data / "train").utterances(), "mixing")
    examples = np.array(list(chain.from_iterable(examples_by_utterance)))
    models.save(estimator, _fit_estimator(features=examples[:, :-1], true_snrs=examples[:, -1]))


def _draw_examples(noise_bank: NoiseBank, utterance: Utterance) -> list[Array]:
    """Return a row for each noisy mixture of `utterance`: its level features, followed by its true SNR in dB."""
    rng = make_rng("snr", utterance.id)
    audio = utterance.read().to_sample_rate(TELEPHONE_SAMPLE_RATE)
    audio = audio.select_spans(find_nonsilent_spans(audio))
    original_snr, speech_seconds = measure_snr(audio, None, SpectralVadOptions())
    if speech_seconds <= _MIN_SPEECH_SECONDS:
        return []
    rows = []
    for _ in range(_MIXTURES_PER_UTTERANCE):
        speech = augment_audio(audio, noise_bank, _SPEECH_AUGMENTATION, rng).audio
        noise = add_noise(speech, noise_bank, (0,), rng, synthetic_probability=0.3).audio.samples - speech.samples
        noise = augment_audio(Audio(noise, speech.sample_rate), noise_bank, _NOISE_EQUALIZER, rng).audio.samples
        added_noise_ratio = 10 ** (-rng.uniform(-6, 32) / 10)  # noise power over speech power
        gain = np.sqrt(added_noise_ratio * compute_active_power(speech) / compute_mean_power(noise))
        mixture = Audio(speech.samples + np.float32(gain) * noise, speech.sample_rate)
        true_snr = -10 * np.log10(added_noise_ratio + 10 ** (-original_snr / 10))
        rows.append(np.r_[compute_level_features(compute_band_levels(mixture)), true_snr])
    return rows


def _fit_estimator(features: Array, true_snrs: Array) -> SnrEstimator:
    """Return a ridge regression of `true_snrs` on (examples, dim) `features`, expanded by a random hidden layer."""
    dim = features.shape[1]
    hidden_weights = make_rng("units").standard_normal((1 + dim, _HIDDEN_UNIT_COUNT)) / np.sqrt(dim)
    hidden_weights[0] *= 0.7 * np.sqrt(dim)  # the biases
    feature_mean = features.mean(axis=0)
    feature_std = features.std(axis=0)
    design = SnrEstimator(feature_mean, feature_std, hidden_weights, np.zeros(0)).expand_features(features)
    penalty = _RIDGE * len(design) * np.eye(design.shape[1])
    weights = np.linalg.solve(design.T @ design + penalty, design.T @ true_snrs)
    mean_error = np.abs(design @ weights - true_snrs).mean()
    log.info("mean absolute error on the %d training mixtures: %.2f dB", len(true_snrs), mean_error)
    return SnrEstimator(feature_mean, feature_std, hidden_weights, weights)


if __name__ == "__main__":
    run(main)
