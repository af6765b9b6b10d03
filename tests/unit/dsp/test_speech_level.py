"""The P.56 active speech level and its measurement filter."""

from snrplda.dsp.speech_level import compute_active_power, filter_telephone_band
from snrplda.dsp.waveform import Audio

import numpy as np
import pytest
from signals import make_sine, make_voice, make_white_noise, measure_level_db, mix_signals, to_decibels
from speech_helpers import measure_p56_level_db


@pytest.mark.parametrize("sample_rate", [8000, 16000, 44100])
def test_measurement_filter_passes_only_telephone_band(sample_rate):
    def measure_gain_db(frequency_hz):
        sine = make_sine(frequency_hz, sample_rate=sample_rate)
        return measure_level_db(filter_telephone_band(sine).samples) - measure_level_db(sine.samples)

    for frequency_hz in (350, 1000, 3300):
        assert abs(measure_gain_db(frequency_hz)) < 0.6
    for frequency_hz in (60, 3950):
        assert measure_gain_db(frequency_hz) < -20


@pytest.mark.parametrize("sample_rate", [8000, 16000])
def test_active_level_equals_p56_reference(sample_rate):
    speech, _ = make_voice(sample_rate=sample_rate)
    noisy_speech = mix_signals(speech, make_white_noise(6 * sample_rate, 300, sample_rate))
    for audio in (speech, noisy_speech, make_sine(500, sample_rate=sample_rate)):
        expected_db = measure_p56_level_db(audio.samples, sample_rate)
        assert to_decibels(compute_active_power(audio)) == pytest.approx(expected_db, abs=0.1)


def test_pauses_do_not_lower_active_level():
    speech, _ = make_voice(seconds=6.6)
    padded = Audio(np.pad(speech.samples, (0, 80_000)), 8000)
    expected_db = to_decibels(compute_active_power(speech))
    assert to_decibels(compute_active_power(padded)) == pytest.approx(expected_db, abs=0.3)
