"""Enrollment and tests with several speakers, on a system whose LLR is 20 × cosine − 10. A letter is a speaker."""

import math
from contextlib import nullcontext

from snrplda.diarization.turns import Turn
from snrplda.errors import InputError, SeveralSpeakers, SpeakerMismatch
from snrplda.inference.hypothesis_scoring import EnrolledModels, HypothesisTrials
from snrplda.inference.recording_analysis import AnalyzedRecording, Voice
from snrplda.inference.system import RecordingEmbeddings
from snrplda.inference.voice_selection import VoiceConstraints, compute_llr_matrix, select_voices
from snrplda.quality.measures import QUALITY_MEASURE_NAMES

import numpy as np
import pytest
from inference_helpers import make_cosine_system

LETTERS = "abcdefgh"


SYSTEM = make_cosine_system()


def make_voice(letters, start=0, seconds=5.0):
    """Return the voice that is an equal mixture of the speakers `letters`."""
    vector = np.array([[letter in letters for letter in LETTERS]], np.float32)
    measures = dict.fromkeys(QUALITY_MEASURE_NAMES, np.array([seconds]))
    embeddings = RecordingEmbeddings({"stream": vector}, measures, np.zeros(1, int), np.array(["clean"]))
    return Voice(embeddings, [Turn(start, start + seconds)])


def make_recording(letters):
    voices = [make_voice(letter, 10 * index) for index, letter in enumerate(letters)]
    return AnalyzedRecording(make_voice(letters), voices)


def select_letters(recordings, **constraints):
    """Return the speakers that are enrolled from `recordings`, such as "ab ac", whose names are 0.wav, 1.wav..."""
    analyzed = [make_recording(letters) for letters in recordings.split()]
    names = [f"{index}.wav" for index in range(len(analyzed))]
    voices = select_voices(SYSTEM, names, analyzed, VoiceConstraints(**constraints))
    return "".join(LETTERS[voice.embeddings.vectors["stream"].argmax()] for voice in voices)


@pytest.mark.parametrize("recordings", ["a", "a a", "ba ac", "ba a", "ba ab cda", "aa", "aa a", "ba " * 32 + "ac"])
def test_the_one_shared_voice_is_enrolled(recordings):
    assert select_letters(recordings) == "a" * len(recordings.split())


@pytest.mark.parametrize("recordings", ["ab", "ab ba", "abc abd"])
def test_two_shared_voices_are_refused_with_their_times(recordings):
    with pytest.raises(SeveralSpeakers, match=r"(?s)2 speakers.*speaker 1: 0.wav 0.0-5.0 s.*speaker 2: 0.wav 10.0-15"):
        select_letters(recordings)


def test_undivided_mixture_does_not_settle_which_voice_is_meant():
    mixture = make_voice("ab")
    with pytest.raises(SeveralSpeakers):
        select_voices(SYSTEM, "xy", [make_recording("ab"), AnalyzedRecording(mixture, [mixture])], VoiceConstraints())


@pytest.mark.parametrize(("seconds", "is_refused"), [(2.0, False), (5.0, True)])
def test_similar_voices_count_as_one_speaker_only_if_short(seconds, is_refused):
    voices = [make_voice("abc", 0, seconds), make_voice("cde", 10, seconds)]  # their LLR is −3.3
    mixture = make_voice("abcde")
    recordings = [AnalyzedRecording(mixture, voices), AnalyzedRecording(mixture, [mixture])]
    with pytest.raises(SeveralSpeakers) if is_refused else nullcontext():
        assert len(select_voices(SYSTEM, "xy", recordings, VoiceConstraints())) == 2


def test_weak_match_to_an_ignored_voice_settles_nothing():
    with pytest.raises(SeveralSpeakers):
        select_letters("ab", ignored=[make_voice("agh").embeddings])  # an LLR of 1.5


def test_speaker_number_chooses_a_listed_voice():
    assert select_letters("ba ab", speaker_number=1) == "bb"
    assert select_letters("ba ab", speaker_number=2) == "aa"
    with pytest.raises(InputError, match="--speaker=3 is not one of these"):
        select_letters("ba ab", speaker_number=3)


def test_ignored_voice_leaves_the_other():
    ignored = [make_voice("b").embeddings, make_voice("h").embeddings]
    assert select_letters("ba ab", ignored=ignored) == "aa"
    with pytest.raises(SpeakerMismatch, match=r"1\.wav has no voice besides"):
        select_letters("ba b", ignored=ignored)


@pytest.mark.parametrize(
    ("recordings", "foreign_names"),
    [
        ("a b", "1.wav"),
        ("b a a", "0.wav"),
        ("a a b b a", "2.wav, 3.wav"),
        ("a a bc", "2.wav"),
        ("ba ca da e", "3.wav"),
        ("a " * 40 + "b", "40.wav"),
    ],
)
def test_foreign_recording_is_refused_by_name(recordings, foreign_names):
    with pytest.raises(SpeakerMismatch, match=f"the voice in {foreign_names} does not match"):
        select_letters(recordings)


def test_mismatch_can_be_overridden():
    assert select_letters("a b", allows_mismatch=True) == "ab"
    assert select_letters("ba ca da e", allows_mismatch=True) == "aaae"


def test_stored_speaker_chooses_the_voice_and_refuses_another():
    stored = make_voice("a").embeddings
    assert select_letters("ba", stored=stored) == "a"
    with pytest.raises(SpeakerMismatch, match=r"0\.wav, 1\.wav does not match .* stored under this name"):
        select_letters("b b", stored=stored)


def test_recording_without_speech_takes_no_part():
    silence = make_voice("", seconds=0.0)
    recordings = [AnalyzedRecording(silence, [silence]), make_recording("ba"), make_recording("ac")]
    voices = select_voices(SYSTEM, "xyz", recordings, VoiceConstraints())
    assert [voice.turns for voice in voices] == [silence.turns, [Turn(10, 15)], [Turn(0, 5)]]


def test_inconsistent_recording_is_refused_unless_overridden():
    recording = make_recording("a")._replace(agreement=-10)
    with pytest.raises(SeveralSpeakers, match=r"the parts of x\.wav"):
        select_voices(SYSTEM, ["x.wav"], [recording], VoiceConstraints())
    assert len(select_voices(SYSTEM, ["x.wav"], [recording], VoiceConstraints(allows_mismatch=True))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_llr_is_the_log_of_the_mean_likelihood_ratio(seed):
    rng = np.random.default_rng(seed)
    speakers = [make_voice(letter).embeddings for letter in "abc"]
    tests = [make_recording(letters) for letters in ("a", "ab", "d", "bcde")]
    tests.append(make_recording("a")._replace(agreement=-10))
    model_indices, test_indices = np.divmod(rng.permutation(15), 5)
    trials = HypothesisTrials.from_tests(EnrolledModels.from_speakers(speakers), tests, model_indices, test_indices)
    scores = SYSTEM.score_trials(trials.expanded)
    best_llrs = SYSTEM.score_trials(trials.select_best_hypotheses(scores.values)).values
    for row, llr in enumerate(trials.combine_scores(SYSTEM, scores).values):
        test = tests[test_indices[row]]
        llrs = compute_llr_matrix(SYSTEM, [speakers[model_indices[row]]], test.hypotheses)
        ratios = np.exp(llrs[0])
        expected = math.log((ratios[0] + ratios[-len(test.voices) :].mean()) / 2)
        assert llr == pytest.approx(expected if test.is_consistent else min(expected, math.log(10)))
        assert best_llrs[row] == pytest.approx(llrs.max())
