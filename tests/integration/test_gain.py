"""Results do not depend on the recording level, and amplification turns no other signal into speech."""

import snrplda
from snrplda.corpora.synthetic import make_speaker_voice, synthesize_utterance
from snrplda.data.noise_sources import open_noise_bank
from snrplda.dsp.waveform import FULL_SCALE
from snrplda.errors import TooLittleSpeech
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir

import numpy as np
import pytest
import soundfile
from data_helpers import make_data_dir, read_rows, write_audio
from helpers import ROOT, read_scores, run_step
from recipe_helpers import Run, approximate_scores, copy_tables, make_shipped_conf, write_rows
from signals import make_sine, make_white_noise

SAMPLE_RATE = 8000
PEAKS_DBFS = (-20, -40, -60, -70, -90, 12)
SHARED_DIRECTORY = ROOT.parent / "shared"
ENROLLMENT_PATH = ROOT / "tests/format_1/enroll.flac"


def scale_to_peak(samples, peak_dbfs):
    """Return float32 samples whose full scale is 1."""
    return (samples * (10 ** (peak_dbfs / 20) / np.abs(samples).max())).astype(np.float32)


def generate_speech(peak_dbfs):
    speech = synthesize_utterance(make_speaker_voice("speaker", "f"), "utterance", 4).samples
    return scale_to_peak(speech + make_white_noise(len(speech), speech.std() / 30).samples, peak_dbfs)


def assert_results_agree(actual, expected, llr_tolerance):
    assert actual.llr == pytest.approx(expected.llr, abs=llr_tolerance)
    assert actual.snr == pytest.approx(expected.snr, abs=0.3)
    assert actual.speech_seconds == pytest.approx(expected.speech_seconds, abs=0.05)


@pytest.fixture(scope="module")
def verifier():
    return snrplda.load(ROOT / "tests/format_2")


@pytest.fixture(scope="module")
def speaker(verifier):
    return verifier.enroll(ENROLLMENT_PATH)


@pytest.mark.parametrize("peak_dbfs", [-0.1, -30, -60, -85])
def test_pcm16_is_read_without_gain_as_in_kaldi(tmp_path, peak_dbfs):
    expected = np.rint(generate_speech(peak_dbfs) * FULL_SCALE).astype(np.int16)
    path = write_audio(tmp_path / "speech.wav", expected)
    np.testing.assert_array_equal(Utterance("speech", str(path)).read().samples, expected)


@pytest.mark.parametrize("peak_dbfs", PEAKS_DBFS)
def test_result_is_independent_of_level(verifier, speaker, tmp_path, peak_dbfs):
    expected = verifier.verify(speaker, generate_speech(-3), SAMPLE_RATE)
    samples = generate_speech(peak_dbfs)
    subtype = "PCM_24" if -90 < peak_dbfs < 0 else "FLOAT"
    for recording in (samples, write_audio(tmp_path / "test.wav", samples, subtype=subtype)):
        assert_results_agree(verifier.verify(speaker, recording, SAMPLE_RATE), expected, llr_tolerance=0.1)


@pytest.mark.parametrize("peak_dbfs", [-60, -90])
def test_bundle_without_detector_is_independent_of_level(peak_dbfs):
    verifier = snrplda.load(ROOT / "tests/format_1/system.mdl")
    speaker = verifier.enroll(ENROLLMENT_PATH)
    expected = verifier.verify(speaker, generate_speech(-6.02), SAMPLE_RATE)
    actual = verifier.verify(speaker, generate_speech(peak_dbfs), SAMPLE_RATE)
    assert_results_agree(actual, expected, llr_tolerance=0.01)


def test_loud_beep_does_not_mask_quiet_speech(verifier, speaker):
    beep = scale_to_peak(make_sine(1000, 0.5).samples, -6)
    expected = verifier.verify(speaker, np.r_[beep, generate_speech(-6)], SAMPLE_RATE)
    actual = verifier.verify(speaker, np.r_[beep, generate_speech(-65)], SAMPLE_RATE)
    assert_results_agree(actual, expected, llr_tolerance=0.1)


def test_quiet_pcm16_speech_is_detected(verifier, speaker):
    pcm16 = np.rint(generate_speech(-66) * FULL_SCALE).astype(np.int16)
    expected = verifier.verify(speaker, scale_to_peak(pcm16, -6), SAMPLE_RATE)
    assert_results_agree(verifier.verify(speaker, pcm16, SAMPLE_RATE), expected, llr_tolerance=0.1)


def test_quiet_stereo_selects_the_channel_with_speech(verifier, speaker):
    speech = generate_speech(-90)
    stereo = np.column_stack((scale_to_peak(make_white_noise(len(speech)).samples, -120), speech))
    expected = verifier.verify(speaker, generate_speech(-3), SAMPLE_RATE)
    assert_results_agree(verifier.verify(speaker, stereo, SAMPLE_RATE), expected, llr_tolerance=0.1)


@pytest.mark.parametrize("peak_dbfs", [-50, -70, -80, -90, -110, -130, -800])
@pytest.mark.parametrize("signal_type", ["noise", "hum", "clicks", "offset"])
def test_amplified_non_speech_is_rejected(verifier, signal_type, peak_dbfs):
    noise = make_white_noise(4 * SAMPLE_RATE).samples
    signals = {
        "noise": noise,
        "hum": make_sine(50, 4).samples + make_sine(150, 4).samples / 3 + noise / 10,
        "clicks": np.sign(noise) * (np.abs(noise) > 300),
        "offset": np.ones_like(noise),
    }
    samples = scale_to_peak(signals[signal_type], peak_dbfs)
    for recording in (samples, np.rint(samples * FULL_SCALE).astype(np.int16)):
        with pytest.raises(TooLittleSpeech):
            verifier.enroll(recording, SAMPLE_RATE)


def test_noise_blocks_keep_their_relative_levels(tmp_path):
    envelope = np.geomspace(1, 1e-3, 12 * SAMPLE_RATE, dtype=np.float32)
    fading_noise = make_white_noise(len(envelope), 0.1).samples * envelope
    path = write_audio(tmp_path / "noise.wav", fading_noise, subtype="FLOAT")
    actual = open_noise_bank(path).read_segment("noise.wav", SAMPLE_RATE, 0, len(fading_noise))[0]
    np.testing.assert_array_equal(actual, fading_noise * FULL_SCALE)


@pytest.mark.parametrize("store", ["audio", "recipe"])
def test_stored_speech_is_amplified_before_rounding(tmp_path, store):
    beep = scale_to_peak(make_sine(1000, 0.5).samples, -6)
    path = write_audio(tmp_path / "speech.wav", np.r_[beep, generate_speech(-65)], subtype="FLOAT")
    data_dir = make_data_dir(tmp_path / "data", wav_scp=f"speech {path}\n")
    run_step("steps/keep_speech.py", f"--store={store}", data_dir, tmp_path / "output")
    assert np.abs(DataDir(tmp_path / "output").utterances()[0].read().samples).max() == 16384


def test_recipe_and_bundle_agree_on_quiet_float_data(tiny_corpus, default_run, tmp_path):
    data_dir = copy_tables(tiny_corpus, tmp_path / "data")
    for subset in ("train", "enroll", "test"):
        paths = {}
        for index, (key, source) in enumerate(read_rows(data_dir / subset / "wav.scp").items()):
            samples, sample_rate = soundfile.read(source)
            samples = scale_to_peak(samples, (-70, -90, 12)[index % 3])
            paths[key] = write_audio(tmp_path / subset / f"{key}.wav", samples, sample_rate, subtype="FLOAT")
        write_rows(data_dir / subset / "wav.scp", paths)
    run = Run(data_dir, tmp_path / "exp", make_shipped_conf("default"))("--nj", 2)
    inputs = [data_dir / name for name in ("enroll", "test", "trials")]
    run_step("steps/score_bundle.py", run.exp / "model", *inputs, tmp_path / "scores")
    assert read_scores(tmp_path / "scores") == approximate_scores(run.read_scores())
    actual = list(run.read_scores().values())
    expected = list(default_run.read_scores().values())
    assert np.corrcoef(actual, expected)[0, 1] > 0.9


@pytest.mark.skipif(not (SHARED_DIRECTORY / "corpus-field").is_dir(), reason="the shared corpus is absent")
def test_pretrained_model_is_independent_of_level_on_real_speech(monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("SNRPLDA_NETWORKS", str(SHARED_DIRECTORY / "networks"))
    verifier = snrplda.load()
    enrollment, sample_rate = soundfile.read(SHARED_DIRECTORY / "corpus-field/speech/fash/0.opus")
    test, _ = soundfile.read(SHARED_DIRECTORY / "corpus-field/speech/fash/2.opus")
    expected, *results = (
        verifier.verify(scale_to_peak(enrollment, peak_dbfs), scale_to_peak(test, peak_dbfs), sample_rate)
        for peak_dbfs in (-3, *PEAKS_DBFS)
    )
    for actual in results:
        assert_results_agree(actual, expected, llr_tolerance=0.3)
