"""The severe distortions of calibration."""

from snrplda.augmentation.distortions import DISTORTIONS, distort_audio
from snrplda.dsp.waveform import Audio

import numpy as np
import pytest
from signals import make_sine, make_voice, measure_level_db


def find_peak_frequency(audio):
    return np.abs(np.fft.rfft(audio.samples)).argmax() * audio.sample_rate / len(audio.samples)


def measure_periodicity(audio, f0):
    lag = round(audio.sample_rate / f0)
    return audio.samples[lag:] @ audio.samples[:-lag] / (audio.samples @ audio.samples)


@pytest.mark.parametrize("name", DISTORTIONS)
def test_distortion_changes_waveform_and_keeps_level(name):
    audio, _ = make_voice()
    distorted = distort_audio(audio, name, np.random.default_rng(0))
    assert measure_level_db(distorted.samples) == pytest.approx(measure_level_db(audio.samples), abs=0.01)
    length = min(len(audio.samples), len(distorted.samples))
    assert np.corrcoef(audio.samples[:length], distorted.samples[:length])[0, 1] < 0.995
    np.testing.assert_array_equal(distort_audio(audio, name, np.random.default_rng(0)).samples, distorted.samples)


@pytest.mark.parametrize("name", DISTORTIONS)
@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(8000), np.ones(20)], ids=len)
def test_silent_or_tiny_audio_is_unchanged(name, samples):
    audio = Audio(samples.astype(np.float32), 8000)
    np.testing.assert_array_equal(distort_audio(audio, name, np.random.default_rng(0)).samples, samples)


def test_speed_scales_frequency_and_duration_inversely():
    audio = make_sine(1000)
    distorted = distort_audio(audio, "speed", np.random.default_rng(0))
    assert find_peak_frequency(distorted) == pytest.approx(1000 * len(audio.samples) / len(distorted.samples), abs=2)


def test_unvoiced_speech_has_no_pitch():
    audio, _ = make_voice(f0=125)
    assert measure_periodicity(audio, 125) > 0.9
    assert abs(measure_periodicity(distort_audio(audio, "unvoiced", np.random.default_rng(0)), 125)) < 0.2
