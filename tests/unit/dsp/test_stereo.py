"""Ordinary stereo is distinguished from a recording with a different speaker on each channel."""

from snrplda.corpora.synthetic import make_speaker_voice, synthesize_utterance
from snrplda.dsp.stereo import find_single_speaker_channel

import numpy as np
import pytest

NOISE = np.random.default_rng(0).normal(0, 20, 48000)


@pytest.fixture(scope="module")
def channels():
    """Two noisy channels of 6 s. One speaker talks in the first half, and the other in the second."""
    first, second = (synthesize_utterance(make_speaker_voice(name, "m"), name, 4).samples[:24000] for name in "ab")
    pause = np.zeros(24000)
    return np.r_[first, pause] + NOISE, np.r_[pause, second] + NOISE[::-1]


def test_single_speaker_selects_loudest_channel(channels):
    speech, _ = channels
    delayed_speech = -0.5 * np.roll(speech, 9) + NOISE[::-1]
    for other_channel in (speech, delayed_speech, np.zeros_like(speech), NOISE):
        assert find_single_speaker_channel(np.c_[other_channel, 1.01 * speech], 8000) == 1


@pytest.mark.parametrize("leakage", [0, 0.3])
def test_two_speakers_select_no_channel(channels, leakage):
    first, second = channels
    samples = np.c_[first + leakage * second, 0.3 * (second + leakage * first)]
    assert find_single_speaker_channel(samples, 8000) is None
