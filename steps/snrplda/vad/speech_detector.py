"""Speech detection with a small trained network of dilated convolutions.

Each 20 ms frame is classified as speech, a pause next to speech, or other: a beep, music, or background far from any
speech. Pauses are retained, because noise estimates need them.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate

from snrplda.arrays import Array
from snrplda.dsp.filters import compute_moving_average
from snrplda.dsp.gain import normalize_level
from snrplda.dsp.waveform import Audio, ChannelPair, find_nonsilent_spans, find_runs
from snrplda.vad.crosstalk import find_crosstalk_free_spans
from snrplda.vad.detector_features import FRAMES_PER_SECOND, compute_detector_features
from snrplda.vad.tones import find_tone_free_spans

import numpy as np

OTHER, PAUSE, SPEECH = range(3)
DILATIONS = (1, 1, 2, 4, 8, 16, 32)
_BLOCK_SECONDS = 120
_CONTEXT_SECONDS = 2  # on each side of a block; covers the receptive field of the features and the network
_OTHER_THRESHOLD = 0.6  # posterior from which a frame is dropped
_CONFIDENT_SPEECH_THRESHOLD = 0.45
_MIN_CONFIDENT_FRAME_COUNT = 10  # a region with fewer frames of confident speech is dropped
_MAX_GAP_FRAME_COUNT = 50  # dropped frames that may separate two runs of one region


@dataclass(frozen=True)
class SpeechDetector:
    weights: tuple[Array, ...]  # (3 × input_dim, output_dim) for each dilation, then (input_dim, 3)
    biases: tuple[Array, ...]

    def __call__(self, audio: Audio, other_channel: Audio | None = None) -> Audio:
        """Return the speech in `audio` at a normalized level. It has no samples if there is no speech."""
        return extract_speech(audio, self.find_speech_spans(ChannelPair(audio, other_channel)))

    def find_speech_spans(self, recording: ChannelPair) -> list[slice]:
        """Return the sample ranges of speech and its pauses, excluding crosstalk, digital silence and tones."""
        spans = find_crosstalk_free_spans(recording)
        for find_spans in (find_nonsilent_spans, find_tone_free_spans, self._find_spans_with_network):
            spans = _compose_spans(spans, find_spans(recording.audio.select_spans(spans)))
        return spans

    def compute_posteriors(self, audio: Audio) -> Array:
        """Return (frame_count, 3) posteriors, in the columns OTHER, PAUSE and SPEECH."""
        block_length = _BLOCK_SECONDS * audio.sample_rate
        context_length = _CONTEXT_SECONDS * audio.sample_rate
        logit_blocks = [np.zeros((0, 3), np.float32)]
        for start in range(0, len(audio.samples), block_length):
            samples = audio.samples[max(start - context_length, 0) : start + block_length + context_length]
            logits = self._compute_logits(compute_detector_features(Audio(samples, audio.sample_rate)))
            first_frame = _CONTEXT_SECONDS * FRAMES_PER_SECOND if start else 0
            logit_blocks.append(logits[first_frame : first_frame + _BLOCK_SECONDS * FRAMES_PER_SECOND])
        logits = np.concatenate(logit_blocks)
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def _compute_logits(self, features: Array) -> Array:
        activations = features
        for layer_index, (weights, bias, dilation) in enumerate(zip(self.weights, self.biases, DILATIONS)):
            left_tap, convolved, right_tap = activations @ weights.reshape(3, activations.shape[1], -1)
            convolved[dilation:] += left_tap[:-dilation]
            convolved[:-dilation] += right_tap[dilation:]
            residual = activations if layer_index else 0
            activations = np.maximum(convolved + bias, 0) + residual
        return activations @ self.weights[-1] + self.biases[-1]

    def _find_spans_with_network(self, audio: Audio) -> list[slice]:
        posteriors = self.compute_posteriors(audio)
        is_selected = compute_moving_average(posteriors[:, OTHER], 3) < _OTHER_THRESHOLD
        is_confident = compute_moving_average(posteriors[:, SPEECH], 5) > _CONFIDENT_SPEECH_THRESHOLD
        for region in find_runs(compute_moving_average(is_selected, _MAX_GAP_FRAME_COUNT + 1) > 0):
            is_selected[region] &= is_confident[region].sum() >= _MIN_CONFIDENT_FRAME_COUNT

        sample_count = len(audio.samples)
        frame_edges = np.minimum(np.arange(len(posteriors) + 1) * audio.sample_rate // FRAMES_PER_SECOND, sample_count)
        frame_edges[-1] = sample_count
        return [slice(int(frame_edges[run.start]), int(frame_edges[run.stop])) for run in find_runs(is_selected)]


def extract_speech(audio: Audio, spans: list[slice]) -> Audio:
    """Concatenate `spans` and normalize their level, which a removed beep or the other channel may have masked."""
    speech = audio.select_spans(spans)
    return Audio(normalize_level(speech.samples, amplify_pcm16=True), speech.sample_rate)


def _compose_spans(outer_spans: list[slice], inner_spans: list[slice]) -> list[slice]:
    """Map `inner_spans`, which index the concatenation of `outer_spans`, to ranges of the original signal."""
    offsets = [0, *accumulate(span.stop - span.start for span in outer_spans)]
    composed_spans = []
    for inner in inner_spans:
        for index in range(bisect_right(offsets, inner.start) - 1, bisect_left(offsets, inner.stop)):
            outer = outer_spans[index]
            start = outer.start + max(inner.start - offsets[index], 0)
            stop = min(outer.start + inner.stop - offsets[index], outer.stop)
            composed_spans.append(slice(start, stop))
    return composed_spans
