"""The sequential test on live audio, with a known detector and known LLRs."""

import tracemalloc
from types import SimpleNamespace

from snrplda import InputError, TooLittleSpeech
from snrplda.diarization.turns import Turn
from snrplda.dsp.waveform import find_runs
from snrplda.inference.results import VerificationResult
from snrplda.inference.streaming import VerificationStream

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SAMPLE_RATE = 4000
DETECTOR = SimpleNamespace(find_speech_spans=lambda recording: find_runs(recording.audio.samples != 0))


def make_stream(compute_llr):
    """Return a stream in which any nonzero sample is speech, and the buffered seconds at each of its evaluations."""
    evaluated_seconds = []

    def verify_recording(recording):
        samples = recording.audio.samples
        if (samples > 0).sum() < SAMPLE_RATE // 2:  # negative samples stand for music
            raise TooLittleSpeech("too little speech")
        seconds = len(samples) / SAMPLE_RATE
        evaluated_seconds.append(seconds)
        llr = compute_llr(seconds)
        decision = "accept" if llr >= 5 else "reject" if llr < -1 else "inconclusive"
        turns = [Turn(0, seconds)]
        return VerificationResult(llr, llr >= 5, decision, 0.01, 5, True, 20, seconds, "", 1, turns, "", "")

    return VerificationStream(verify_recording, DETECTOR, SAMPLE_RATE, -1), evaluated_seconds


def make_samples(seconds, value=0.5):
    return np.full(round(seconds * SAMPLE_RATE), value)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(0, 12 * SAMPLE_RATE), max_size=20))
def test_result_does_not_depend_on_chunking(cut_indices):
    stream, _ = make_stream(lambda seconds: 2 * seconds - 1)
    samples = np.r_[make_samples(3, 0), make_samples(1), make_samples(4, 0), make_samples(4)]
    results = [stream.feed(chunk) for chunk in np.split(samples, sorted(cut_indices))]
    assert results[-1].turns == [(2.5, 4.0), (7.5, 9.0)]
    assert results[-1].accept
    assert stream.feed(samples) is stream.finish() is results[-1]


def test_undecided_stream_ends_after_few_evaluations():
    stream, evaluated_seconds = make_stream(lambda _: 0)
    assert stream.feed(make_samples(600)).decision == "inconclusive"
    assert (len(evaluated_seconds), evaluated_seconds[-1]) == (14, 30)


@pytest.mark.parametrize(("llr", "expected_seconds"), [(-6, 3), (-2, 30)])
def test_only_strong_evidence_rejects_early(llr, expected_seconds):
    result = make_stream(lambda _: llr)[0].feed(make_samples(60))
    assert (result.decision, result.speech_seconds) == ("reject", expected_seconds)


@pytest.mark.parametrize("value", [0, -0.5], ids=["silence", "music"])
def test_long_wait_takes_no_memory_and_no_evaluation(value):
    stream, _ = make_stream(lambda seconds: 6)
    second = make_samples(1, value)
    tracemalloc.start()
    assert not any(stream.feed(second) for _ in range(1000))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * second.nbytes
    assert stream.feed(make_samples(2)).turns[-1].end <= 1001


def test_finish_includes_incomplete_block():
    stream, _ = make_stream(lambda _: 1)
    assert stream.feed(make_samples(1.2)) is None
    assert stream.finish().speech_seconds == 1.2
    with pytest.raises(TooLittleSpeech):
        make_stream(lambda _: 1)[0].finish()


@pytest.mark.parametrize("samples", [b"\0\0", np.zeros((2, 100)), np.array([np.nan]), np.array([3000.0])])
def test_invalid_samples_raise_input_error(samples):
    with pytest.raises(InputError, match="samples"):
        make_stream(lambda _: 1)[0].feed(samples)
