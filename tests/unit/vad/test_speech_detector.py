"""The shipped speech detector selects speech, and drops noise, tones and digital silence."""

from snrplda.augmentation.synthetic_noise import NOISE_GENERATORS, synthesize_noise
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.pretrained.shipped_models import open_detector

import numpy as np
import pytest
from signals import make_sine, make_white_noise, mix_signals
from speech_helpers import pad_with_silence, synthesize_speech


@pytest.fixture(scope="module")
def detector():
    return open_detector()


@pytest.mark.parametrize("noise_type", NOISE_GENERATORS)
def test_synthetic_noise_has_no_speech(detector, noise_type):
    for index in range(90_000, 90_005):
        assert len(detector(synthesize_noise(noise_type, index, 4)).samples) == 0


@pytest.mark.parametrize("speaker_index", range(4))
def test_long_tone_before_speech_is_dropped(detector, speaker_index):
    speech = synthesize_speech(speaker_index)
    tone = make_sine(425 + 200 * speaker_index, seconds=3)
    detected = detector(Audio(np.r_[tone.samples, speech.samples], speech.sample_rate))
    assert 0.9 < len(detected.samples) / len(speech.samples) < 1.02


@pytest.mark.parametrize("frequencies_hz", [(425,), (1000,), (697, 1336)])
def test_beep_adjacent_to_speech_is_dropped(detector, frequencies_hz):
    speech = synthesize_speech()
    beep = sum(make_sine(frequency_hz, seconds=0.5).samples for frequency_hz in frequencies_hz)
    spans = detector.find_speech_spans(ChannelPair(Audio(np.r_[beep, speech.samples], speech.sample_rate)))
    assert spans[0].start >= len(beep)
    assert sum(span.stop - span.start for span in spans) > 0.9 * len(speech.samples)


def test_zero_padding_does_not_change_detected_speech(detector):
    speech = synthesize_speech()
    noisy = mix_signals(speech, make_white_noise(len(speech.samples), speech.samples.std() / 2))
    expected = detector(noisy).samples
    assert len(expected)
    np.testing.assert_array_equal(detector(pad_with_silence(noisy)).samples, expected)
