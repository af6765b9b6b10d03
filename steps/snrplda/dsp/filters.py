"""FIR filters and their frequency responses.

This module avoids scipy.signal, whose import takes over half a second: most of the time of one `snrplda verify`.
"""

from collections.abc import Callable
from functools import cache

from snrplda.arrays import Array, split_range
from snrplda.dsp.framing import compute_spectra, frame_signal

import numpy as np

type FrequencyResponse = Callable[[Array], Array]  # maps frequencies in Hz to linear gains

_VALUES_PER_BLOCK = 1 << 17
_MEL_GRID = np.linspace(0, 1, 128)  # 1 is the Nyquist frequency

_get_hamming_window = cache(np.hamming)


def apply_fir(samples: Array, taps: Array, delay: int | None = None) -> Array:
    """Convolve `samples` with `taps` by overlap-save.

    The result has the length of `samples`, and is advanced by `delay` samples (by default, half the tap count).
    """
    if delay is None:
        delay = len(taps) // 2
    fft_size = max(1024, 1 << (4 * len(taps)).bit_length())
    overlap = len(taps) - 1
    hop_size = fft_size - overlap
    segment_count = -(-len(samples) // hop_size)

    padded = np.zeros(segment_count * hop_size + fft_size, np.float32)
    padded[overlap - delay :][: len(samples)] = samples
    segments = frame_signal(padded, fft_size, hop_size)
    transfer_function = np.fft.rfft(taps, fft_size).astype(np.complex64)

    output = np.empty((segment_count, hop_size), np.float32)
    for block in split_range(segment_count, _VALUES_PER_BLOCK // fft_size):
        spectra = compute_spectra(segments[block])
        spectra *= transfer_function
        output[block] = np.fft.irfft(spectra, norm="ortho")[:, overlap:]
    return output.ravel()[: len(samples)]


def design_fir(frequency_response: FrequencyResponse, sample_rate: int, duration_seconds: float = 0.016) -> Array:
    """Return linear-phase taps that approximate `frequency_response`, by the window method."""
    half_length = round(sample_rate * duration_seconds / 2)
    frequencies_hz = np.fft.rfftfreq(8 * half_length, 1 / sample_rate)
    impulse_response = np.fft.irfft(frequency_response(frequencies_hz))
    taps = np.concatenate((impulse_response[-half_length:], impulse_response[: half_length + 1]))
    return taps * _get_hamming_window(2 * half_length + 1)


def draw_frequency_response(sample_rate: int, stds_db: Array, rng: np.random.Generator) -> FrequencyResponse:
    """Return a random response whose gain in dB is a sum of cosines over the mel scale.

    The amplitude of the cosine of order k + 1 is normal, with the standard deviation `stds_db[k]`.
    """
    amplitudes_db = stds_db * rng.standard_normal(len(stds_db))
    gains = 10 ** (_build_cosine_basis(len(stds_db)) @ amplitudes_db / 20)

    def interpolate_gain(frequencies_hz: Array) -> Array:
        normalized_mels = np.log1p(frequencies_hz / 700) / np.log1p(sample_rate / 1400)
        return np.interp(normalized_mels, _MEL_GRID, gains)

    return interpolate_gain


@cache
def _build_cosine_basis(cosine_count: int) -> Array:
    return np.cos(np.pi * np.outer(_MEL_GRID, np.arange(1, cosine_count + 1)))


def compute_bandpass_gain(frequencies_hz: Array, low_hz: float, high_hz: float, order: int) -> Array:
    """Return the magnitude response of a Butterworth high-pass at `low_hz` in series with a low-pass at `high_hz`."""
    frequencies_hz = np.maximum(frequencies_hz, 1e-3)
    highpass_loss = 1 + (low_hz / frequencies_hz) ** (2 * order)
    lowpass_loss = 1 + (frequencies_hz / high_hz) ** (2 * order)
    return 1 / np.sqrt(highpass_loss * lowpass_loss)


def compute_moving_average(values: Array, width: int) -> Array:
    """Return the mean of a centered window at each index. The window is truncated at both ends of `values`."""
    cumulative_sums = np.concatenate(([0], np.cumsum(values, dtype=np.float64)))
    centers = np.arange(len(values))
    starts = np.maximum(centers - width // 2, 0)
    stops = np.minimum(centers + width // 2 + 1, len(values))
    return (cumulative_sums[stops] - cumulative_sums[starts]) / (stops - starts)
