"""Detection of beeps and signaling tones, at a time resolution that the detector's wide receptive field cannot give.

In a DFT bin that holds a stationary sinusoid, the phase advances by the same angle from each frame to the next. No
voice is that stationary.
"""

from snrplda.arrays import Array, split_range
from snrplda.dsp.framing import compute_spectra, frame_signal
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, find_runs

import numpy as np

_FRAME_LENGTH = 256  # samples at 8 kHz
_FRAME_SHIFT = 128
_FRAMES_PER_BLOCK = 256
_WINDOW = np.hanning(_FRAME_LENGTH).astype(np.float32)
_MIN_BIN = 9  # 280 Hz; lower bins hold mains hum and the fundamental of a monotone voice
_RELATIVE_TOLERANCE = 0.1  # of a bin's deviation from a stationary sinusoid
_MIN_TONAL_FRACTION = 0.7  # of a frame's power
_MIN_TONE_FRAME_COUNT = 4
_MARGIN_FRAME_COUNT = 2  # on each side; their windows overlap an end of the tone


def find_tone_free_spans(audio: Audio) -> list[slice]:
    """Return the sample ranges of `audio` that hold no stationary tone."""
    frames = frame_signal(audio.to_sample_rate(TELEPHONE_SAMPLE_RATE).samples, _FRAME_LENGTH, _FRAME_SHIFT)
    is_tonal = np.zeros(len(frames), bool)
    for block in split_range(len(frames) - 2, _FRAMES_PER_BLOCK):
        tonal_fractions = _compute_tonal_fractions(frames[block.start : block.stop + 2])
        is_tonal[block.start + 1 : block.stop + 1] = tonal_fractions > _MIN_TONAL_FRACTION
    tones = find_runs(is_tonal, _MIN_TONE_FRAME_COUNT)
    if not tones:
        return [slice(0, len(audio.samples))]

    samples_per_shift = _FRAME_SHIFT * audio.sample_rate / TELEPHONE_SAMPLE_RATE
    is_tone_free = np.ones(len(audio.samples), bool)
    for tone in tones:
        start = max(round((tone.start - _MARGIN_FRAME_COUNT) * samples_per_shift), 0)
        stop = round((tone.stop + 1 + _MARGIN_FRAME_COUNT) * samples_per_shift)
        is_tone_free[start:stop] = False
    return find_runs(is_tone_free)


def _compute_tonal_fractions(frames: Array) -> Array:
    """Return the fraction of power in stationary bins, for every frame but the first and the last."""
    spectra = compute_spectra(frames * _WINDOW)
    power = np.square(np.abs(spectra[1:-1]))
    band_spectra = spectra[:, _MIN_BIN:]
    band_power = power[:, _MIN_BIN:]
    prediction_error = np.abs(band_spectra[2:] * band_spectra[:-2] - np.square(band_spectra[1:-1]))
    is_stationary = prediction_error < _RELATIVE_TOLERANCE * band_power
    return np.vecdot(band_power, is_stationary) / (power.sum(axis=1) + 1e-3)
