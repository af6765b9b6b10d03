"""Compression of filterbank energies before the DCT: Kaldi's logarithm, or a chain that is more robust to noise."""

from dataclasses import dataclass
from typing import Literal

from snrplda.arrays import Array
from snrplda.options import option
from snrplda.vad.energy import DEFAULT_SOFT_RANGE_DB, compute_soft_vad

import numpy as np

ENERGY_FLOOR = float(np.finfo(np.float32).eps)  # Kaldi's floor before a logarithm
_RELATIVE_FLOOR = 1e-4  # of the speech level; energy 40 dB below it varies between recordings, not between speakers


@dataclass(frozen=True)
class CompressionOptions:
    denoise: float = option(0.0, "over-subtraction factor of a Wiener-like gain on each band; 0 for none", low=0)
    level_norm: Literal["none", "overall", "bands"] = option(
        "none", "divide by the mean speech energy: of all bands together, or of each band, which removes the channel"
    )
    root: float = option(
        0.0, "exponent of root compression, which weights noisy valleys less than a log; 0 for the log", low=0, high=1
    )


def compress_energies(band_energies: Array, log_energy: Array, options: CompressionOptions) -> Array:
    """Return compressed (frame_count, band_count) energies. `log_energy` has one value per frame."""
    if options.denoise and len(band_energies):
        band_energies = band_energies * compute_wiener_gain(band_energies, options.denoise)
    if options.level_norm != "none" and len(band_energies):
        speech_weights = compute_soft_vad(log_energy, DEFAULT_SOFT_RANGE_DB) + np.float32(1e-6)
        speech_levels = speech_weights @ band_energies / speech_weights.sum() + ENERGY_FLOOR
        if options.level_norm == "overall":
            band_energies = band_energies / speech_levels.mean()
        else:
            band_energies = band_energies / (speech_levels + 1e-6 * speech_levels.mean())
        band_energies += _RELATIVE_FLOOR
    log_band_energies = np.log(np.maximum(band_energies, ENERGY_FLOOR))
    if options.root:
        return np.exp(log_band_energies * options.root)
    return log_band_energies


def compute_wiener_gain(power: Array, over_subtraction: float) -> Array:
    """Return a gain for each element of the (frame_count, band_count) array `power`.

    The noise estimate of a band is the mean of its values between the 5th and the 30th percentile.
    """
    smoothed_power = smooth_over_time(power, neighbor_weight=1)
    sorted_power = np.sort(smoothed_power[:: len(power) // 200 + 1].T)
    sampled_count = sorted_power.shape[1]
    noise_power = sorted_power[:, sampled_count // 20 : sampled_count * 3 // 10 + 1].mean(axis=1)
    return smoothed_power / (smoothed_power + (over_subtraction * noise_power + ENERGY_FLOOR))


def smooth_over_time(rows: Array, neighbor_weight: float) -> Array:
    """Return each row plus `neighbor_weight` times the adjacent rows. The result is not normalized."""
    smoothed = rows.copy()
    weighted_rows = rows * neighbor_weight
    smoothed[1:] += weighted_rows[:-1]
    smoothed[:-1] += weighted_rows[1:]
    return smoothed
