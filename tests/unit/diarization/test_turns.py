"""From frames to segments, from segments to turns, and from turns to audio and RTTM."""

from snrplda.diarization.segmentation import FRAME_SECONDS, plan_windows
from snrplda.diarization.speech_segments import SpeechSegment, partition_frames
from snrplda.diarization.turns import Turn, extract_speaker_audio, join_segments
from snrplda.dsp.waveform import Audio
from snrplda.io.rttm import format_rttm, label_turns

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


def make_segment(window_start_seconds, start_seconds, end_seconds):
    first_frame = round(window_start_seconds / FRAME_SECONDS)
    times = (first_frame + np.arange(600)) * FRAME_SECONDS
    activity = (times >= start_seconds) & (times < end_seconds)
    return SpeechSegment(slice(first_frame, first_frame + 600), 0, activity, np.zeros(1), 1.0)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**6), st.sampled_from([8000, 16000, 44100]))
def test_windows_tile_the_recording(sample_count, sample_rate):
    windows = plan_windows(Audio(np.empty(sample_count, np.int8), sample_rate))
    assert [window.start for window in windows] == [0, *(window.stop for window in windows[:-1])]
    assert -1e-9 <= windows[-1].stop * FRAME_SECONDS - sample_count / sample_rate <= FRAME_SECONDS + 1e-9


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=8))
def test_every_frame_is_in_exactly_one_segment(run_lengths):
    is_speech = np.repeat(np.arange(len(run_lengths)) % 2 == 0, run_lengths)
    masks = partition_frames(is_speech)
    assert (masks.sum(axis=0) == 1).all()
    assert (masks & is_speech).any(axis=1).all()


def test_segments_end_at_pauses_and_long_runs_are_split():
    is_speech = np.repeat([True, False, True, False, True], [100, 20, 300, 10, 10])
    assert (partition_frames(is_speech) & is_speech).sum(axis=1).tolist() == [100, 150, 160]


def test_turns_bridge_short_pauses_and_window_edges():
    segments = [make_segment(0, 1, 3), make_segment(0, 4, 10), make_segment(10, 10.3, 12), make_segment(10, 13, 19)]
    first_turns, second_turns = join_segments(segments, np.array([7, 2, 2, 2]), duration_seconds=18.5)
    assert np.ravel(first_turns) == pytest.approx([1, 3], abs=0.02)
    assert np.ravel(second_turns) == pytest.approx([4, 12, 13, 18.5], abs=0.02)


def test_speaker_audio_has_margins_and_no_other_speaker():
    audio = Audio(np.arange(1000, dtype=np.float32), 100)
    samples = extract_speaker_audio(audio, [[Turn(1, 4)], [Turn(3, 6)]], 0).samples
    assert samples.tolist() == list(range(70, 300))


def test_fully_overlapped_speaker_keeps_its_audio():
    audio = Audio(np.arange(1000, dtype=np.float32), 100)
    assert extract_speaker_audio(audio, [[Turn(0, 9)], [Turn(3, 6)]], 1).samples.tolist() == list(range(270, 630))


def test_generated_label_never_repeats_an_enrolled_name():
    turns = label_turns([[Turn(0, 1), Turn(4, 5)], [Turn(2, 3)]], [None, "speaker1"])
    assert [turn.speaker for turn in turns] == ["speaker2", "speaker1", "speaker2"]


def test_rttm_has_ten_fields_whatever_the_names():
    turns = label_turns([[Turn(0.5, 2.25)]], ["Ann\N{NO-BREAK SPACE}de Vries"])
    assert format_rttm("my call", turns) == "SPEAKER my_call 1 0.500 1.750 <NA> <NA> Ann_de_Vries <NA> <NA>\n"
