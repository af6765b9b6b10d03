"""Speaker turns: joining labeled segments into them, and cutting one speaker's audio out by them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.diarization.segmentation import FRAME_SECONDS
from snrplda.diarization.speech_segments import SpeechSegment
from snrplda.dsp.waveform import Audio, find_runs

import numpy as np

_MAX_PAUSE_SECONDS = 0.5  # inside a turn
_MIN_TURN_SECONDS = 0.1
_MARGIN_SECONDS = 0.3  # around a turn; estimates of the noise need pauses
_MIN_SOLO_FRACTION = 0.3  # of a speaker's audio; with less, the overlapped audio is used too


class Turn(NamedTuple):
    start: float  # in seconds
    end: float


type SpeakerTurns = list[list[Turn]]  # each speaker's turns in order of time; segments in order of their first turn


def join_segments(segments: Sequence[SpeechSegment], labels: Array, duration_seconds: float) -> SpeakerTurns:
    """Return the turns of each distinct label."""
    frame_count = max(segment.window.stop for segment in segments)
    turns_by_label = []
    for label in np.unique(labels):
        is_active = np.zeros(frame_count, bool)
        for segment in compress(segments, labels == label):
            is_active[segment.window] |= segment.activity
        turns_by_label.append(_convert_to_turns(is_active, duration_seconds))
    return sorted(filter(None, turns_by_label))


def extract_speaker_audio(audio: Audio, speaker_turns: SpeakerTurns, speaker_index: int) -> Audio:
    """Return one speaker's turns with the pauses around them, and without the turns of the others."""
    is_own = _mark_samples(audio, speaker_turns[speaker_index], _MARGIN_SECONDS)
    other_turns = [turn for index, turns in enumerate(speaker_turns) if index != speaker_index for turn in turns]
    is_solo = is_own & ~_mark_samples(audio, other_turns, 0)
    has_enough_solo = np.count_nonzero(is_solo) >= _MIN_SOLO_FRACTION * np.count_nonzero(is_own)
    return audio.select_spans(find_runs(is_solo if has_enough_solo else is_own))


def _convert_to_turns(is_active: Array, duration_seconds: float) -> list[Turn]:
    turns: list[Turn] = []
    for run in find_runs(is_active):
        start = round(run.start * FRAME_SECONDS, 3)
        end = round(min(run.stop * FRAME_SECONDS, duration_seconds), 3)
        if turns and start - turns[-1].end <= _MAX_PAUSE_SECONDS:
            start = turns.pop().start
        turns.append(Turn(start, end))
    return [turn for turn in turns if turn.end - turn.start >= _MIN_TURN_SECONDS]


def _mark_samples(audio: Audio, turns: Sequence[Turn], margin_seconds: float) -> Array:
    mask = np.zeros(len(audio.samples), bool)
    for start, end in turns:
        first_sample = round(max(start - margin_seconds, 0) * audio.sample_rate)
        mask[first_sample : round((end + margin_seconds) * audio.sample_rate)] = True
    return mask
