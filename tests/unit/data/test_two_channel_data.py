"""Crosstalk in a two-channel interview: how augmented sets inherit it, and how both forms of storage reproduce it."""

from snrplda.augmentation.pipeline import AugmentOptions
from snrplda.corpora.synthetic import make_speaker_voice, synthesize_utterance
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.inference.embedder import Embedder
from snrplda.inference.system import NoiseExcerpt, System
from snrplda.io.datadir import DataDir
from snrplda.pretrained.shipped_models import open_detector
from snrplda.quality.measures import QualityMeasureOptions, compute_quality_measures
from snrplda.vad.crosstalk import detect_crosstalk
from snrplda.vad.spectral import SpectralVadOptions, compute_spectral_vad

import numpy as np
import pytest
from data_helpers import make_data_dir, write_audio
from helpers import run_step
from signals import make_white_noise, to_decibels

SAMPLE_COUNT = 96_000
ANSWER_SPAN = slice(32_000, 64_000)


@pytest.fixture(scope="module")
def interview_dir(tmp_path_factory):
    """A data directory for channel B, whose speaker answers from 4 to 8 s, beside a directory named noise.

    The interviewer speaks before and after that, and is only 6 dB weaker in channel B than in channel A.
    """
    directory = tmp_path_factory.mktemp("interview")
    questions = synthesize_utterance(make_speaker_voice("f", "f"), "", 14).samples[:SAMPLE_COUNT].copy()
    questions[ANSWER_SPAN] = 0
    answer = np.zeros_like(questions)
    answer[ANSWER_SPAN] = synthesize_utterance(make_speaker_voice("m", "m"), "", 14).samples[ANSWER_SPAN]
    channel_a = questions + 0.03 * answer + make_white_noise(SAMPLE_COUNT, std=3, seed=3).samples
    channel_b = answer + 0.5 * questions + make_white_noise(SAMPLE_COUNT, std=20, seed=20).samples
    path = write_audio(directory / "talk.wav", np.column_stack((channel_a, channel_b)) / 65_536)
    write_audio(directory / "noise/hiss.wav", make_white_noise(80_000, 0.1).samples)
    return make_data_dir(directory / "data", wav_scp=f"talk {path}\n", segments="u talk 0 12 1\n", utt2spk="u s\n")


@pytest.fixture
def interview(interview_dir):
    (utterance,) = DataDir(interview_dir).utterances()
    return utterance.read_channel_pair()


def measure_speech_seconds(recording, start=0.0, speed=1.0):
    """Return the seconds that the VAD accepts during the answer, and during the questions."""
    times = start + speed * np.flatnonzero(compute_spectral_vad(*recording, SpectralVadOptions())) / 100
    is_answer = (times > 4) & (times < 8)
    is_question = (times < 3.9) | (times > 8.1)
    return is_answer.sum() / 100, is_question.sum() / 100


@pytest.mark.parametrize("store", ["audio", "recipe"])
@pytest.mark.parametrize("speed", [1, 1.1])
def test_augmented_set_and_its_segments_inherit_crosstalk(interview_dir, tmp_path, store, speed):
    options = ("--snr=15", f"--store={store}", f"--speed={speed}")
    run_step("steps/augment.py", *options, interview_dir, interview_dir.parent / "noise", tmp_path / "noisy")
    (utterance,) = DataDir(tmp_path / "noisy").utterances()
    answer_seconds, question_seconds = measure_speech_seconds(utterance.read_channel_pair(), speed=speed)
    assert answer_seconds > 1.5
    assert question_seconds < 0.3
    _, unmasked_question_seconds = measure_speech_seconds(ChannelPair(utterance.read()), speed=speed)
    assert unmasked_question_seconds > 2

    run_step("steps/split_recordings.py", "--seconds=6", tmp_path / "noisy", tmp_path / "segments")
    segment = DataDir(tmp_path / "segments").utterances()[1]
    _, question_seconds = measure_speech_seconds(segment.read_channel_pair(), speed * segment.start, speed)
    assert question_seconds < 0.3


def test_bundle_enrollment_augmentation_inherits_crosstalk(interview):
    noises = {"hiss": NoiseExcerpt(*make_white_noise(80_000))}
    augmentations = {"noisy": AugmentOptions(snr=(15,), portable=True)}
    embedder = Embedder(System({}, augmentations, noises, QualityMeasureOptions(), {}))
    embedded_recordings = []
    embedder.streams = {"spy": embedded_recordings.extend}
    embedder([interview], is_enrollment=True)
    assert len(embedded_recordings) == 2
    _, question_seconds = measure_speech_seconds(embedded_recordings[1])
    assert question_seconds < 0.3


@pytest.mark.parametrize("step_name", ["add_noise", "keep_speech"])
def test_on_the_fly_set_matches_stored_audio(interview_dir, tmp_path, step_name):
    arguments = [interview_dir]
    if step_name == "add_noise":
        arguments = ["--snr=0,9", interview_dir, interview_dir.parent / "noise"]
    for store in ("audio", "recipe"):
        run_step(f"steps/{step_name}.py", f"--store={store}", *arguments, tmp_path / f"it's {store}")
    (stored,) = DataDir(tmp_path / "it's audio").utterances()
    (rendered_in_process,) = DataDir(tmp_path / "it's recipe").utterances()
    assert rendered_in_process.renderer
    assert rendered_in_process.read_header() == stored.read_header()
    rendered_by_command = rendered_in_process._replace(renderer=None)
    for utterance in (rendered_in_process, rendered_by_command):
        np.testing.assert_array_equal(utterance.read().samples, stored.read().samples)


def test_speech_detector_removes_crosstalk(interview):
    is_retained = np.zeros(SAMPLE_COUNT, bool)
    for span in open_detector().find_speech_spans(interview):
        is_retained[span] = True
    other_channel_power = interview.other_channel.samples**2
    assert is_retained[ANSWER_SPAN].mean() > 0.8
    assert other_channel_power[is_retained].sum() < 0.02 * other_channel_power.sum()


def test_paper_snr_method_counts_crosstalk_as_noise(interview):
    paper_snr = compute_quality_measures(interview, QualityMeasureOptions(method="paper"), None)[0]
    pauses_snr = compute_quality_measures(interview, QualityMeasureOptions(method="pauses"), None)[0]
    power = interview.audio.samples**2
    expected_snr = to_decibels(power.mean() / np.delete(power, ANSWER_SPAN).mean())
    assert paper_snr == pytest.approx(expected_snr, abs=3)
    assert pauses_snr > paper_snr + 15


def test_cleaner_channel_of_single_speaker_stereo_is_not_crosstalk():
    speech = synthesize_utterance(make_speaker_voice("f", "f"), "", 5).samples
    noisy_channel = Audio(speech / 2 + make_white_noise(len(speech), speech.std() / 20).samples, 8000)
    clean_channel = Audio(speech + make_white_noise(len(speech), 1, seed=2).samples, 8000)
    assert detect_crosstalk(ChannelPair(noisy_channel, clean_channel)) is None
