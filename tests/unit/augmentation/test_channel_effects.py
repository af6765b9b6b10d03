"""Radio-like channels, and the effects of the augmentation pipeline."""

from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.pipeline import AugmentOptions, augment_audio
from snrplda.augmentation.radio_channels import RadioChannel, apply_radio_channel
from snrplda.dsp.waveform import Audio
from snrplda.quality.measured_snr import measure_snr
from snrplda.runtime.conf import Conf
from snrplda.vad.spectral import SpectralVadOptions

import numpy as np
import pytest
from helpers import ROOT
from signals import make_sine, make_voice, make_white_noise, measure_level_db, mix_signals


def transmit_audio(audio, **effects):
    return apply_radio_channel(audio, RadioChannel(**effects), np.random.default_rng(0)).samples


def apply_effects(audio, seed=0, **options):
    return augment_audio(audio, NoiseBank({}), AugmentOptions(**options), np.random.default_rng(seed)).audio.samples


def find_spectral_peaks(samples, sample_rate=8000):
    """Return the frequencies in Hz that are within 20 dB of the strongest."""
    magnitudes = np.abs(np.fft.rfft(samples))
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / sample_rate)
    return frequencies_hz[magnitudes > magnitudes.max() / 10].tolist()


def measure_frame_gains_db(**effects):
    """Return the channel's gain in each 20 ms frame of a two-minute sine."""
    sine = make_sine(500, 120)
    frames = transmit_audio(sine, **effects).reshape(-1, 160)
    return np.array([measure_level_db(frame) for frame in frames]) - measure_level_db(sine.samples)


def test_frequency_shift_moves_tone():
    assert find_spectral_peaks(transmit_audio(make_sine(1000), frequency_shift=-70)) == [930]


def test_ring_modulation_splits_tone_into_sidebands():
    assert find_spectral_peaks(transmit_audio(make_sine(1000), ring_depth=1, ring_frequency=40)) == [960, 1040]


def test_passband_removes_tones_outside_it():
    tones = mix_signals(make_sine(150), mix_signals(make_sine(1000), make_sine(3800)))
    assert find_spectral_peaks(transmit_audio(tones, band=(400, 2500))) == [1000]


def test_clipping_level_is_relative_to_speech_level():
    expected_peak = 1000 / np.sqrt(2) * 10 ** (1 / 20)
    assert np.abs(transmit_audio(make_sine(500), clip=1)).max() == pytest.approx(expected_peak, rel=0.02)


def test_receiver_noise_has_requested_snr():
    sine = make_sine(500)
    noise = transmit_audio(sine, noise_snr=12) - sine.samples
    assert measure_level_db(sine.samples) - measure_level_db(noise) == pytest.approx(12, abs=0.2)


def test_fading_reaches_requested_depth():
    gains_db = measure_frame_gains_db(fading=12)
    assert gains_db.min() == pytest.approx(-12, abs=0.1)
    assert gains_db.max() == pytest.approx(0, abs=0.1)


def test_gain_drift_is_slow_and_has_requested_std():
    gains_db = measure_frame_gains_db(gain_drift=3)
    assert 1.5 < gains_db.std() < 4
    assert np.abs(np.diff(gains_db)).max() < 0.1


def test_shipped_channels_have_decreasing_snr():
    conf = Conf.from_file(ROOT / "conf/radio.conf")
    speech, _ = make_voice(12)
    rng = np.random.default_rng(0)
    mean_snrs = []
    for name in conf.get_section_names("channel"):
        channel = conf.options(RadioChannel, "channel", name)
        transmissions = [apply_radio_channel(speech, channel, rng) for _ in range(8)]
        mean_snrs.append(np.mean([measure_snr(audio, None, SpectralVadOptions()).snr for audio in transmissions]))
    assert len(mean_snrs) == 8
    assert mean_snrs == sorted(mean_snrs, reverse=True)


def test_speed_perturbation_scales_pitch_and_duration():
    samples = apply_effects(make_sine(1000, 2.2), speed=1.1)
    assert len(samples) == 16_000
    assert find_spectral_peaks(samples) == [1100]


@pytest.mark.parametrize(
    "effect", ["reverb_probability", "equalizer_std", "ripple_std", "band_limit_probability", "handset_probability"]
)
def test_effect_depends_on_seed_and_preserves_level(effect):
    noise = make_white_noise(16_000)
    input_level_db = measure_level_db(noise.samples)
    first_output = apply_effects(noise, seed=0, **{effect: 1})
    second_output = apply_effects(noise, seed=1, **{effect: 1})
    assert measure_level_db(first_output) == pytest.approx(input_level_db, abs=0.01)
    assert measure_level_db(first_output - noise.samples) > input_level_db - 30
    assert measure_level_db(first_output - second_output) > input_level_db - 30


def test_crop_is_random_contiguous_segment_of_requested_duration():
    ramp = Audio(np.arange(80_000, dtype=np.float32), 8000)
    crops = [apply_effects(ramp, seed, crop=(1, 4)) for seed in range(20)]
    for crop in crops:
        assert 8000 <= len(crop) <= 32_000
        assert (np.diff(crop) == 1).all()
    assert len({crop[0] for crop in crops}) == 20
