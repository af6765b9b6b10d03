"""The estimated SNR, the bandwidth and the decay."""

from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.pipeline import AugmentOptions, augment_audio
from snrplda.dsp.speech_level import compute_active_power
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.io.audio import Utterance
from snrplda.pretrained.shipped_models import open_snr_estimator
from snrplda.quality.bandwidth import measure_band
from snrplda.quality.measures import QUALITY_MEASURE_NAMES, QualityMeasureOptions, compute_quality_measures

import numpy as np
import pytest
from helpers import ROOT
from signals import make_white_noise, mix_signals
from speech_helpers import pad_with_silence, synthesize_speech

CORPUS_DIRECTORY = ROOT.parent / "shared/corpus-field"


def compute_named_measures(audio):
    values = compute_quality_measures(ChannelPair(audio), QualityMeasureOptions(), open_snr_estimator())
    return dict(zip(QUALITY_MEASURE_NAMES, values, strict=True))


def read_at_8khz(path):
    return Utterance("", str(path)).read().to_sample_rate(8000)


def test_zero_padding_does_not_change_measures():
    speech = synthesize_speech()
    noisy = mix_signals(speech, make_white_noise(len(speech.samples), speech.samples.std() / 2))
    assert compute_named_measures(pad_with_silence(noisy)) == pytest.approx(compute_named_measures(noisy))


def test_upsampling_does_not_raise_bandwidth():
    wideband = make_white_noise(32_000, sample_rate=16_000)
    upsampled = wideband.to_sample_rate(8000).to_sample_rate(16_000)
    assert measure_band(wideband).bandwidth_hz > 7000
    assert 3500 < measure_band(upsampled).bandwidth_hz < 4300


def test_reverberation_lowers_decay():
    speech = synthesize_speech()
    options = AugmentOptions(far_field_probability=1)
    reverberant = augment_audio(speech, NoiseBank({}), options, np.random.default_rng(0)).audio
    assert compute_named_measures(reverberant)["utt2decay"] < compute_named_measures(speech)["utt2decay"] - 5


@pytest.mark.skipif(not CORPUS_DIRECTORY.is_dir(), reason="the shared corpus is absent")
@pytest.mark.parametrize("snr", [0, 5, 10, 15, 20])
def test_snr_estimate_is_unbiased_on_unseen_speech_and_noise(snr):
    noises = [read_at_8khz(path) for path in sorted(CORPUS_DIRECTORY.glob("noise/*"))]
    errors_db = []
    for index, path in enumerate(sorted(CORPUS_DIRECTORY.glob("speech/*/*"))[::15]):
        speech = read_at_8khz(path)
        noise = np.resize(noises[index % len(noises)].samples[997 * index :], len(speech.samples))
        noise = noise * np.sqrt(compute_active_power(speech) / np.mean(noise**2) / 10 ** (snr / 10))
        mixture = Audio(speech.samples + noise.astype(np.float32), 8000)
        errors_db.append(compute_named_measures(mixture)["utt2snr"] - snr)
    assert abs(np.mean(errors_db)) < 2
