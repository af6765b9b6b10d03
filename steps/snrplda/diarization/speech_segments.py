"""Cutting a window's speech into short segments, each with its embedding.

The segmentation network misses many changes between similar voices, so one embedding for each of its local speakers
would often mix two. Segments end at pauses, where speakers tend to change.
"""

from typing import NamedTuple

from snrplda.arrays import Array, split_range
from snrplda.diarization.segmentation import FRAME_SECONDS, SAMPLE_RATE, to_sample_range
from snrplda.dsp.waveform import Audio, find_runs
from snrplda.neural.embedding_network import NetworkEmbedder

import numpy as np

_MIN_FRAME_COUNT = round(0.8 / FRAME_SECONDS)  # a shorter run joins the nearest segment of its local speaker
_MAX_FRAME_COUNT = round(3.5 / FRAME_SECONDS)
_MIN_SOLO_FRACTION = 0.3  # of a local speaker's frames; with fewer, its overlapped frames are embedded too


class SpeechSegment(NamedTuple):
    window: slice  # in frames of the recording
    local_speaker: int  # as the segmentation network numbers them in this window
    activity: Array  # boolean, for each frame of the window
    embedding: Array  # of unit length; all zeros if there is too little speech
    seconds: float  # of the speech that was embedded


def embed_segments(embedder: NetworkEmbedder, audio: Audio, window: slice, activity: Array) -> list[SpeechSegment]:
    """Return the segments of a window, given its `audio` and the (frames, 3) `activity` of its local speakers."""
    segments = []
    for local_speaker in np.flatnonzero(activity.any(axis=0)).tolist():
        is_active = activity[:, local_speaker]
        is_solo = is_active & (activity.sum(axis=1) == 1)
        is_usable = is_solo if is_solo.sum() >= _MIN_SOLO_FRACTION * is_active.sum() else is_active
        for is_in_segment in partition_frames(is_usable):
            is_embedded = is_in_segment & is_usable
            spans = [to_sample_range(run, SAMPLE_RATE) for run in find_runs(is_embedded)]
            embedding = embedder(audio.select_spans(spans))
            norm = float(np.linalg.norm(embedding))
            seconds = float(is_embedded.sum()) * FRAME_SECONDS if norm else 0.0
            unit_embedding = embedding / (norm or 1)
            segments.append(SpeechSegment(window, local_speaker, is_in_segment & is_active, unit_embedding, seconds))
    return segments


def partition_frames(is_speech: Array) -> Array:
    """Return boolean (segments, frames) masks that give each frame to the nearest piece of a long run of speech."""
    frames = np.arange(len(is_speech))
    pieces = [
        frames[run][piece]
        for run in find_runs(is_speech, _MIN_FRAME_COUNT)
        for piece in split_range(run.stop - run.start, _MAX_FRAME_COUNT)
    ]
    if not pieces:
        return np.ones((1, len(frames)), bool)
    distances = [np.maximum(piece[0] - frames, frames - piece[-1]) for piece in pieces]
    return np.argmin(distances, axis=0) == np.arange(len(pieces))[:, None]
