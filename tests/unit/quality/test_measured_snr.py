"""The SNR measured from the active speech level and the pauses."""

from snrplda.dsp.waveform import Audio
from snrplda.quality.measured_snr import measure_snr
from snrplda.vad.spectral import SpectralVadOptions

import numpy as np
import pytest
from signals import make_voice, to_decibels
from speech_helpers import make_noisy_voice

OPTIONS = SpectralVadOptions()


@pytest.mark.parametrize("snr", [30, 15, 6, 0])
def test_measured_snr_is_mixture_power_over_noise_power(snr):
    audio, _ = make_noisy_voice(snr)
    measurement = measure_snr(audio, None, OPTIONS)
    assert measurement.snr == pytest.approx(to_decibels(1 + 10 ** (snr / 10)), abs=2.5)
    assert measurement.speech_seconds == pytest.approx(3, abs=0.6)


@pytest.mark.parametrize("sample_count", [0, 8000])
def test_silence_gives_zero_snr_and_duration(sample_count):
    assert measure_snr(Audio(np.zeros(sample_count, np.float32), 8000), None, OPTIONS) == (0, 0)


def test_lowest_power_frames_replace_missing_pauses():
    speech, _ = make_voice(seconds=6, seed=3)
    burst = speech.samples[4800:9600]
    gains = np.repeat([0.01, 1, 1, 1, 1, 1, 1, 1, 1, 1], len(burst))
    audio = Audio((np.tile(burst, 10) * gains).astype(np.float32), 8000)
    assert measure_snr(audio, None, OPTIONS).snr == pytest.approx(40, abs=3)
