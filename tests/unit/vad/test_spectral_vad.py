"""The two-channel VAD of Mak and Yu."""

from snrplda.dsp.waveform import Audio
from snrplda.vad.spectral import SpectralVadOptions, compute_spectral_vad

import numpy as np
import pytest
from signals import make_voice, make_white_noise, mix_signals
from speech_helpers import make_noisy_voice, to_frame_mask

OPTIONS = SpectralVadOptions()


def add_noise_floor(samples, seed):
    return mix_signals(Audio(samples, 8000), make_white_noise(len(samples), 20, seed=seed))


@pytest.mark.parametrize("snr", [40, 6, 0])
def test_speech_is_detected_in_noise(snr):
    audio, is_voiced = make_noisy_voice(snr)
    is_speech = compute_spectral_vad(audio, None, OPTIONS)
    expected = to_frame_mask(is_voiced, len(is_speech))
    assert is_speech[expected].mean() > 0.95
    assert is_speech[~expected].mean() < 0.2


def test_stationary_noise_is_not_speech():
    assert compute_spectral_vad(make_white_noise(48_000), None, OPTIONS).mean() < 0.02


def test_other_channel_removes_crosstalk_and_keeps_primary_speech():
    primary_speech, is_primary = make_voice()
    is_crosstalk = np.arange(48_000) % 9600 < 2400  # the first half of each pause
    other_samples = np.roll(make_voice(f0=210)[0].samples, 4800) * is_crosstalk
    primary_channel = add_noise_floor(primary_speech.samples + 0.3 * other_samples, seed=1)
    other_channel = add_noise_floor(other_samples + 0.3 * primary_speech.samples, seed=5)

    one_channel_vad = compute_spectral_vad(primary_channel, None, OPTIONS)
    two_channel_vad = compute_spectral_vad(primary_channel, other_channel, OPTIONS)
    is_crosstalk_frame = to_frame_mask(is_crosstalk, len(one_channel_vad))
    assert one_channel_vad[is_crosstalk_frame].mean() > 0.8
    assert two_channel_vad[is_crosstalk_frame].mean() < 1 / 6  # smoothing extends primary speech into 50 of 300 ms
    assert two_channel_vad[to_frame_mask(is_primary, len(two_channel_vad))].mean() > 0.9


def test_one_speaker_on_both_channels_is_not_crosstalk():
    speech, _ = make_voice()
    left = add_noise_floor(speech.samples, seed=0)
    right = add_noise_floor(speech.samples * 1.2, seed=1)
    np.testing.assert_array_equal(compute_spectral_vad(left, right, OPTIONS), compute_spectral_vad(left, None, OPTIONS))
