"""Gain control, which moves a recording into the range of levels that the front end is designed for.

Dither, the VAD thresholds and the rounding of stored copies are fixed on the 16-bit scale, so they degrade quiet audio.
"""

from snrplda.arrays import Array
from snrplda.dsp.waveform import FULL_SCALE, compute_peak

import numpy as np

TARGET_PEAK = FULL_SCALE / 2  # -6 dBFS

# Peaks in these ranges are amplified. Each starts at 8 LSBs, of 24 and of 16 bits: a lower peak is dither.
_QUIET_FLOAT_PEAKS = (8 / 256, FULL_SCALE / 16)  # -120 to -24 dBFS
_QUIET_PCM16_PEAKS = (8.0, FULL_SCALE / 100)  # -72 to -40 dBFS


def normalize_level(samples: Array, amplify_pcm16: bool = False) -> Array:
    """Scale `samples` to TARGET_PEAK if they are quiet or exceed full scale; otherwise return the same array.

    All channels get one gain. Integer values are 16-bit PCM, which Kaldi reads as it is, so they are amplified only
    with `amplify_pcm16`.
    """
    peak = compute_peak(samples)
    if peak > FULL_SCALE or _needs_amplification(samples, peak, amplify_pcm16):
        return samples * np.float32(TARGET_PEAK / peak)
    return samples


def _needs_amplification(samples: Array, peak: float, amplify_pcm16: bool) -> bool:
    if not _QUIET_FLOAT_PEAKS[0] <= peak < _QUIET_FLOAT_PEAKS[1]:
        return False
    if np.array_equal(samples, np.rint(samples)):
        return amplify_pcm16 and _QUIET_PCM16_PEAKS[0] <= peak < _QUIET_PCM16_PEAKS[1]
    return True
