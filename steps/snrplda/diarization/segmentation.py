"""Local speaker segmentation with pyannote's segmentation 3.0 (Plaquet and Bredin, 2023).

The network labels each frame of a window with a subset of three local speakers, which are numbered anew in each window.
"""

import math

from snrplda.arrays import Array, split_range
from snrplda.dsp.waveform import FULL_SCALE, Audio
from snrplda.errors import InputError
from snrplda.neural.embedding_network import OnnxSession

import numpy as np

SAMPLE_RATE = 16_000
FRAME_SHIFT_SAMPLES = 270
FRAME_SECONDS = FRAME_SHIFT_SAMPLES / SAMPLE_RATE
_MAX_WINDOW_FRAME_COUNT = round(11 / FRAME_SECONDS)  # the network was trained on 10 s
_MIN_INPUT_SAMPLES = SAMPLE_RATE
_OUTPUT_DELAY_FRAMES = 1  # output frame i is centered on sample 270 i + 495, which lies in frame i + 1

# The local speakers that are active in each of the network's powerset classes.
_SPEAKERS_BY_CLASS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)


def plan_windows(audio: Audio) -> list[slice]:
    """Return consecutive frame ranges of near-equal length that cover `audio`."""
    frame_count = math.ceil(len(audio.samples) / audio.sample_rate / FRAME_SECONDS)
    return split_range(frame_count, _MAX_WINDOW_FRAME_COUNT)


def to_sample_range(frames: slice, sample_rate: int) -> slice:
    return slice(round(frames.start * FRAME_SECONDS * sample_rate), round(frames.stop * FRAME_SECONDS * sample_rate))


def extract_window(audio: Audio, frames: slice) -> Audio:
    """Return these frames of `audio` at the network's sample rate."""
    samples = audio.samples[to_sample_range(frames, audio.sample_rate)]
    return Audio(samples, audio.sample_rate).to_sample_rate(SAMPLE_RATE)


def segment_window(session: OnnxSession, window: Audio, frame_count: int) -> Array:
    """Return the boolean (frame_count, 3) activity of the local speakers in a result of `extract_window`."""
    if not window.samples.any():
        return np.zeros((frame_count, _SPEAKERS_BY_CLASS.shape[1]), bool)
    samples = np.pad(window.samples, (0, max(_MIN_INPUT_SAMPLES - len(window.samples), 0)))
    logits = session(samples[None] / np.float32(FULL_SCALE))
    if logits.shape[1:] != (len(_SPEAKERS_BY_CLASS),):
        raise InputError(f"the segmentation network gives the shape {logits.shape}; expected (frames, 7) as pyannote's")
    output_frames = np.clip(np.arange(frame_count) - _OUTPUT_DELAY_FRAMES, 0, len(logits) - 1)
    return _SPEAKERS_BY_CLASS[logits.argmax(axis=1)[output_frames]]
