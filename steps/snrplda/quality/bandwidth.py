"""The effective frequency band of a recording, which may be narrower than its sample rate allows."""

from typing import NamedTuple

from snrplda.dsp.framing import compute_spectra, frame_signal
from snrplda.dsp.waveform import Audio, find_nonsilent_spans
from snrplda.quality.measured_snr import QUANTIZATION_POWER

import numpy as np

_BIN_WIDTH_HZ = 31.25
_MIN_RELATIVE_POWER = 10**-4.5  # of the mid-band power; a frequency with less counts as absent
_MAX_FRAME_COUNT = 300


class BandMeasures(NamedTuple):
    bandwidth_hz: float  # the highest frequency that is present
    low_band_db: float  # power at 60-250 Hz relative to 300-2000 Hz; a telephone channel attenuates it


def measure_band(audio: Audio) -> BandMeasures:
    """Return the measures of the long-term spectrum outside digital silence, or zeros if that is under one frame."""
    frame_length = round(audio.sample_rate / _BIN_WIDTH_HZ)
    frames = frame_signal(audio.select_spans(find_nonsilent_spans(audio)).samples, frame_length, frame_length)
    if not len(frames):
        return BandMeasures(0.0, 0.0)
    window = np.hanning(frame_length).astype(np.float32)
    frames = frames[:: len(frames) // _MAX_FRAME_COUNT + 1] * (window / np.sqrt(np.mean(window**2)))
    power = np.square(np.abs(compute_spectra(frames))).mean(axis=0) + 1e-6
    frequencies_hz = np.fft.rfftfreq(frame_length, 1 / audio.sample_rate)

    mid_band_power = power[(frequencies_hz >= 300) & (frequencies_hz < 2000)].mean()
    low_band_power = power[(frequencies_hz >= 60) & (frequencies_hz < 250)].mean()
    is_present = power > max(_MIN_RELATIVE_POWER * mid_band_power, 4 * QUANTIZATION_POWER)
    return BandMeasures(
        bandwidth_hz=round(float(frequencies_hz[is_present].max(initial=0))),
        low_band_db=round(10 * float(np.log10(low_band_power / mid_band_power)), 2),
    )
