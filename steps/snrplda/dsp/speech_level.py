"""Levels as FaNT measures them: the ITU-T P.56 active speech level, after a G.712-like filter."""

from functools import cache

from snrplda.arrays import Array
from snrplda.dsp.filters import apply_fir, compute_bandpass_gain, design_fir
from snrplda.dsp.framing import frame_signal
from snrplda.dsp.waveform import Audio, compute_mean_power

import numpy as np

_TIME_CONSTANT_SECONDS = 0.03
_HANGOVER_SECONDS = 0.2
_MARGIN_DB = 15.9  # between the active level and the activity threshold
_THRESHOLDS = np.exp2(np.arange(-8, 24, dtype=np.float32))  # the powers of two in P.56, extended at both ends
_ENVELOPE_STEP_SECONDS = 0.004  # far below the time constant, so the envelope need not be computed per sample


def filter_telephone_band(audio: Audio) -> Audio:
    """Return `audio` limited to 300-3400 Hz. This is a measurement filter, not a channel simulation."""
    return Audio(apply_fir(audio.samples, _design_telephone_filter(audio.sample_rate)), audio.sample_rate)


@cache
def _design_telephone_filter(sample_rate: int) -> Array:
    def compute_gain(frequencies_hz: Array) -> Array:
        # The cutoffs lie slightly outside the band, so that the response is flat from 300 to 3400 Hz.
        highpass_gain = compute_bandpass_gain(frequencies_hz, 230, 1e9, order=8)
        lowpass_gain = compute_bandpass_gain(frequencies_hz, 0, 3550, order=30)
        return highpass_gain * lowpass_gain

    return design_fir(compute_gain, sample_rate)


def compute_active_power(audio: Audio) -> float:
    """Return the mean power over the time in which speech is active (P.56, method B)."""
    step_length = round(_ENVELOPE_STEP_SECONDS * audio.sample_rate)
    mean_power = compute_mean_power(audio.samples)
    if len(audio.samples) < step_length or not mean_power:
        return mean_power

    envelope = _compute_envelope(audio, step_length)
    hangover_steps = round(_HANGOVER_SECONDS * audio.sample_rate / step_length)
    sorted_envelope = np.sort(_apply_hangover(envelope, hangover_steps))
    activity_factors = 1 - np.searchsorted(sorted_envelope, _THRESHOLDS) / len(sorted_envelope)
    is_reached = activity_factors > 0
    levels_db = 10 * np.log10(mean_power / activity_factors[is_reached])
    margins_db = levels_db - 20 * np.log10(_THRESHOLDS[is_reached])

    is_within_margin = margins_db <= _MARGIN_DB
    if not is_within_margin.any():  # only clicks, whose level is far above every threshold that the envelope reaches
        return mean_power
    crossing_index = int(np.argmax(is_within_margin))
    bracket = [crossing_index, max(crossing_index - 1, 0)]
    return float(10 ** (np.interp(_MARGIN_DB, margins_db[bracket], levels_db[bracket]) / 10))


def _compute_envelope(audio: Audio, step_length: int) -> Array:
    """Return the rectified signal after P.56's two-pole smoothing, with one value per `step_length` samples."""
    averaging_weights = np.full(step_length, 1 / step_length, np.float32)
    rectified = frame_signal(np.abs(audio.samples), step_length, step_length) @ averaging_weights
    pole = np.exp(-step_length / audio.sample_rate / _TIME_CONSTANT_SECONDS)
    lags = np.arange(round(12 * _TIME_CONSTANT_SECONDS / _ENVELOPE_STEP_SECONDS))
    impulse_response = ((1 - pole) ** 2 * (lags + 1) * pole**lags).astype(np.float32)
    return np.convolve(rectified, impulse_response)[: len(rectified)]


def _apply_hangover(envelope: Array, step_count: int) -> Array:
    """Return the maximum of each value and the `step_count` values before it."""
    maxima = envelope.copy()
    covered_count = 0
    while covered_count < step_count:
        shift = min(covered_count + 1, step_count - covered_count)
        maxima[shift:] = np.maximum(maxima[shift:], maxima[:-shift])
        covered_count += shift
    return maxima
