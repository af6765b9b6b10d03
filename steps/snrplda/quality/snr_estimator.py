"""A small regression that estimates the true SNR from the distributions of the levels in eight bands.

The measured SNR is biased below 15 dB, where a VAD labels only the quiet intervals of the noise as pauses.
"""

from dataclasses import dataclass

from snrplda.arrays import Array, split_range
from snrplda.dsp.framing import compute_spectra, frame_signal
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio

import numpy as np

_FRAME_LENGTH = 256  # samples at 8 kHz
_FRAME_SHIFT = 128
_FRAMES_PER_BLOCK = 256
_WINDOW = np.hanning(_FRAME_LENGTH).astype(np.float32)
_BANDS_HZ = ((0, 125), (125, 300), (300, 700), (700, 1300), (1300, 2200), (2200, 3400), (0, 4001), (300, 3400))
_BINS_HZ = np.fft.rfftfreq(_FRAME_LENGTH, 1 / TELEPHONE_SAMPLE_RATE)
_BAND_MASKS = np.column_stack([(low <= _BINS_HZ) & (high > _BINS_HZ) for low, high in _BANDS_HZ]).astype(np.float32)
_QUANTILES = np.array((0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 0.98))
_CROSSFADE_RANGE_DB = (22.0, 32.0)  # over this range of the measured SNR, it gradually replaces the regression


def compute_band_levels(audio: Audio) -> Array:
    """Return (frame_count, 8) levels in dB, relative to the mean power in the last band, 300-3400 Hz.

    Audio shorter than a frame is zero-padded to one frame.
    """
    samples = audio.to_sample_rate(TELEPHONE_SAMPLE_RATE).samples
    padded = np.pad(samples - samples.mean(), (0, max(_FRAME_LENGTH - len(samples), 0)))
    frames = frame_signal(padded, _FRAME_LENGTH, _FRAME_SHIFT)
    power = np.empty((len(frames), len(_BANDS_HZ)), np.result_type(frames, _WINDOW))
    for block in split_range(len(frames), _FRAMES_PER_BLOCK):
        power[block] = np.square(np.abs(compute_spectra(frames[block] * _WINDOW))) @ _BAND_MASKS
    return 10 * np.log10(power / (power[:, -1].mean() + 1e-6) + 1e-6)


def compute_level_features(band_levels: Array) -> Array:
    """Return the regression's input: seven quantiles of each band's levels, flattened."""
    quantile_indices = (_QUANTILES * len(band_levels)).astype(int)
    return np.sort(band_levels, axis=0)[quantile_indices].ravel()


@dataclass(frozen=True)
class SnrEstimator:
    """Linear regression on standardized level features and on a random tanh layer over them."""

    feature_mean: Array  # (feature_dim,)
    feature_std: Array  # (feature_dim,)
    hidden_weights: Array  # (1 + feature_dim, hidden_dim), random
    weights: Array  # (1 + feature_dim + hidden_dim,)

    def __call__(self, band_levels: Array, measured_snr: float) -> float:
        """Return the estimated SNR in dB, which approaches `measured_snr` as that rises."""
        regressors = self.expand_features(compute_level_features(band_levels)[None])[0]
        estimated_snr = float(regressors @ self.weights)
        measured_weight = float(np.interp(measured_snr, _CROSSFADE_RANGE_DB, (0, 1)))
        return round(estimated_snr + measured_weight * (measured_snr - estimated_snr), 2)

    def expand_features(self, features: Array) -> Array:
        """Map (recording_count, feature_dim) features to (recording_count, 1 + feature_dim + hidden_dim) regressors."""
        standardized = np.clip((features - self.feature_mean) / self.feature_std, -4, 4)
        linear_terms = np.column_stack((np.ones(len(features)), standardized))
        return np.hstack((linear_terms, np.tanh(linear_terms @ self.hidden_weights)))
