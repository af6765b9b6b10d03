"""The input features of the speech detector: one gain-invariant row per 20 ms.

Speech has gliding harmonics, under a spectral envelope that changes with every syllable. Music and tones have
stationary harmonics, and noise has none.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

from snrplda.arrays import Array, split_range
from snrplda.dsp.framing import FrameOptions, compute_spectra
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio

import numpy as np

FRAMES_PER_SECOND = 50
_FRAME_OPTIONS = FrameOptions(frame_length=48, frame_shift=1000 / FRAMES_PER_SECOND, snip_edges=False)
_FRAMES_PER_BLOCK = 128
_FFT_SIZE = 512
_BINS = slice(5, 229)  # 80 to 3570 Hz
_MEL_BAND_COUNT = 20
_ENVELOPE_COSINE_COUNT = 14  # low-order DCT components, whose removal leaves the fine structure
_ENVELOPE_CONTEXT_FRAMES = 30  # on each side
_SUBBAND_EDGES = (0, 48, 112, 224)  # indices into _BINS; the fine structure is described per subband
_LAGS = (1, 2, 4, 8, 16)  # frames


class _AnalysisMatrices(NamedTuple):
    window: Array  # (frame_length,)
    mel_filters: Array  # (bin_count, mel_band_count)
    envelope_basis: Array  # (bin_count, cosine_count), orthonormal
    harmonic_combs: list[Array]  # (bin_count, pitch_count), for the lowest subband and for the lowest two
    subband_weights: Array  # (bin_count, subband_count); each column averages one subband


def compute_detector_features(audio: Audio) -> Array:
    """Return a (frame_count, feature_dim) array: spectral shape, its modulation, and three measures of harmonics."""
    matrices = _build_analysis_matrices()
    power = _compute_power_spectra(audio, matrices)
    envelope = np.log(power @ matrices.mel_filters)
    spectral_shape = (envelope - envelope.mean(axis=1, keepdims=True)) / 4
    modulation = (envelope - _compute_sliding_mean(envelope, _ENVELOPE_CONTEXT_FRAMES)) / 1.5

    fine_structure = np.log(power)
    fine_structure -= fine_structure @ matrices.envelope_basis @ matrices.envelope_basis.T
    subband_rms = np.sqrt(np.square(fine_structure) @ matrices.subband_weights) + 1e-3
    log_rms = 2 * np.log(subband_rms + 0.1)
    comb_peaks = [(fine_structure[:, : len(comb)] @ comb).max(axis=1) for comb in matrices.harmonic_combs]
    harmonicity = np.stack(comb_peaks, axis=1) / 4 - 1
    stationarity = _correlate_over_lags(fine_structure, subband_rms, matrices.subband_weights)
    return np.hstack([spectral_shape, modulation, log_rms, harmonicity, *stationarity])


def _compute_power_spectra(audio: Audio, matrices: _AnalysisMatrices) -> Array:
    """Return (frame_count, bin_count) powers, floored at 50 dB below the mean of each frame."""
    frames = _FRAME_OPTIONS.extract_frames(audio.to_sample_rate(TELEPHONE_SAMPLE_RATE).samples, TELEPHONE_SAMPLE_RATE)
    power = np.empty((len(frames), len(matrices.mel_filters)), np.float32)
    for block in split_range(len(frames), _FRAMES_PER_BLOCK):
        padded = np.zeros((block.stop - block.start, _FFT_SIZE), np.float32)
        np.multiply(frames[block], matrices.window, out=padded[:, : len(matrices.window)])
        power[block] = np.square(np.abs(compute_spectra(padded)[:, _BINS]))
    power += 1e-5 * power.mean(axis=1, keepdims=True) + 1e-3
    return power


def _correlate_over_lags(fine_structure: Array, subband_rms: Array, subband_weights: Array) -> list[Array]:
    """Return a (frame_count, subband_count) array for each of _LAGS.

    It holds the rescaled correlation of the fine structure half a lag before each frame with that half a lag after.
    """
    margin = max(_LAGS) // 2
    frame_count = len(fine_structure)
    padded_indices = np.arange(-margin, frame_count + margin) if frame_count else np.zeros(0, np.intp)
    fine_structure = fine_structure.take(padded_indices, axis=0, mode="clip")
    subband_rms = subband_rms.take(padded_indices, axis=0, mode="clip")
    correlations = []
    for lag in _LAGS:
        start = margin - lag // 2
        before = slice(start, start + frame_count)
        after = slice(start + lag, start + lag + frame_count)
        covariance = (fine_structure[before] * fine_structure[after]) @ subband_weights
        correlations.append(3 * covariance / (subband_rms[before] * subband_rms[after]) - 1)
    return correlations


def _compute_sliding_mean(rows: Array, context_count: int) -> Array:
    """Return the mean of each row and up to `context_count` rows on each side of it."""
    cumulative_sums = np.cumsum(np.pad(rows, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    centers = np.arange(len(rows))
    starts = np.maximum(centers - context_count, 0)
    stops = np.minimum(centers + context_count + 1, len(rows))
    return ((cumulative_sums[stops] - cumulative_sums[starts]) / (stops - starts)[:, None]).astype(np.float32)


@cache
def _build_analysis_matrices() -> _AnalysisMatrices:
    frame_length, _ = _FRAME_OPTIONS.get_frame_geometry(TELEPHONE_SAMPLE_RATE)
    frequencies_hz = np.fft.rfftfreq(_FFT_SIZE, 1 / TELEPHONE_SAMPLE_RATE)[_BINS]
    bin_indices = np.arange(len(frequencies_hz))

    mels = np.log1p(frequencies_hz / 700)
    centers, spacing = np.linspace(mels[0], mels[-1], _MEL_BAND_COUNT, retstep=True)
    mel_filters = np.maximum(1 - np.abs(mels[:, None] - centers) / spacing, 0)

    cosines = np.cos(np.pi * np.outer(bin_indices + 0.5, np.arange(_ENVELOPE_COSINE_COUNT)) / len(bin_indices))
    pitches_hz = np.geomspace(75, 400, 96)
    harmonic_combs = [
        np.cos(2 * np.pi * frequencies_hz[:bin_count, None] / pitches_hz) / np.sqrt(bin_count / 2)
        for bin_count in _SUBBAND_EDGES[1:3]
    ]
    subband_weights = [
        ((start <= bin_indices) & (bin_indices < stop)) / (stop - start) for start, stop in pairwise(_SUBBAND_EDGES)
    ]
    return _AnalysisMatrices(
        window=np.hanning(frame_length).astype(np.float32),
        mel_filters=mel_filters.astype(np.float32),
        envelope_basis=(cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32),
        harmonic_combs=[comb.astype(np.float32) for comb in harmonic_combs],
        subband_weights=np.column_stack(subband_weights).astype(np.float32),
    )
