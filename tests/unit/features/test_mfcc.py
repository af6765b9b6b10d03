"""Cepstra, their noise-robust options, and pitch."""

from dataclasses import replace

from snrplda.dsp.waveform import Audio
from snrplda.errors import InputError
from snrplda.features.mfcc import Mfcc, MfccOptions

import numpy as np
import pytest
import python_speech_features
from signals import make_voice, make_white_noise, mix_signals
from speech_helpers import to_frame_mask

ROBUST_OPTIONS = MfccOptions(
    sample_frequency=8000, use_power=False, denoise=3, level_norm="overall", root=0.08, keep_c0=True
)


def test_snapped_filters_reproduce_python_speech_features():
    speech, _ = make_voice(seconds=2, sample_rate=16000)
    audio = mix_signals(speech, make_white_noise(32_000, sample_rate=16000))
    options = MfccOptions(
        sample_frequency=16000,
        dither=0,
        remove_dc_offset=False,
        preemphasis_coefficient=0,
        window_type="hamming",
        filters="snapped",
        num_mel_bins=26,
        low_freq=0,
    )
    actual = Mfcc(options)(audio)
    expected = python_speech_features.mfcc(audio.samples, 16000, preemph=0, winfunc=np.hamming)
    np.testing.assert_allclose(actual[:, 1:], expected[: len(actual), 1:], atol=2e-3)


@pytest.mark.parametrize("sample_count", [0, 1, 199, 200, 700])
def test_short_or_silent_audio_gives_finite_features(sample_count):
    mfcc = Mfcc(replace(ROBUST_OPTIONS, pitch=True, dither=0))
    for audio in (make_white_noise(sample_count), Audio(np.zeros(sample_count, np.float32), 8000)):
        features = mfcc(audio)
        assert features.shape == (max((sample_count - 200) // 80 + 1, 0), 16)
        assert np.isfinite(features).all()


@pytest.mark.parametrize(
    ("overrides", "message"), [({"high_freq": 7600}, "does not hold"), ({"num_mel_bins": 200}, "leaves a filter empty")]
)
def test_invalid_filterbank_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        Mfcc(MfccOptions(sample_frequency=8000, **overrides))


def test_level_normalization_removes_gain():
    speech, _ = make_voice()
    audio = mix_signals(speech, make_white_noise(48_000))
    mfcc = Mfcc(replace(ROBUST_OPTIONS, dither=0))
    np.testing.assert_allclose(mfcc(Audio(audio.samples * 4, 8000))[:, 1:], mfcc(audio)[:, 1:], atol=2e-3)


def test_denoising_moves_noisy_cepstra_toward_clean_cepstra():
    speech, is_voiced = make_voice()

    def measure_distortion(options):
        clean = Mfcc(options)(mix_signals(speech, make_white_noise(48_000, std=10)))
        noisy = Mfcc(options)(mix_signals(speech, make_white_noise(48_000, std=600)))
        return np.linalg.norm((clean - noisy)[to_frame_mask(is_voiced, len(clean)), 1:])

    assert measure_distortion(ROBUST_OPTIONS) < 0.95 * measure_distortion(replace(ROBUST_OPTIONS, denoise=0))


@pytest.mark.parametrize(("f0", "sample_rate"), [(85, 8000), (140, 16000), (260, 8000)])
def test_pitch_is_tracked_at_10_db_snr(f0, sample_rate):
    speech, is_voiced = make_voice(sample_rate=sample_rate, f0=f0)
    noise = make_white_noise(len(is_voiced), speech.samples[is_voiced].std() / 3.16, sample_rate)
    features = Mfcc(replace(ROBUST_OPTIONS, sample_frequency=sample_rate, pitch=True))(mix_signals(speech, noise))
    log_f0, voicing = features[:, -2:].T
    is_voiced_frame = to_frame_mask(is_voiced, len(features), sample_rate)
    assert (np.abs(log_f0[is_voiced_frame] - np.log(f0)) < 0.03).mean() > 0.9
    assert voicing[is_voiced_frame].mean() > 1.5 * voicing[~is_voiced_frame].mean()
