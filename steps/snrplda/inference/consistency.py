"""Checking, with a system's own scores, that the parts of a recording are of one speaker.

This is for systems without diarization. Parts of one second are split into the two groups that differ most, and the
groups are scored against each other. The agreement is that LLR, less an allowance for their duration.
"""

import math
from collections.abc import Sequence

from snrplda.arrays import Array, split_range
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.inference.embedder import Embedder
from snrplda.inference.system import EmbeddedTrials, RecordingEmbeddings
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.vad.crosstalk import remove_crosstalk

import numpy as np

MAX_AGREEMENT = 3.0
MIN_TEST_AGREEMENT = 0.0  # four of five simulated conversations have less
MIN_ENROLLMENT_AGREEMENT = -0.7  # for the mean of the recordings; two of three simulated conversations have less
_LLR_PER_SECOND = 0.67  # of the shorter group's speech
_MAX_CREDITED_SECONDS = 6
_MIN_PART_COUNT = 3
_MAX_PART_COUNT = 48


def measure_agreement(embedder: Embedder, speech: ChannelPair, whole: RecordingEmbeddings) -> float:
    """Return the agreement of `speech`, whose embeddings are `whole`. It is MAX_AGREEMENT if too short to split."""
    audio = remove_crosstalk(speech)
    second_count = len(audio.samples) // audio.sample_rate
    if second_count < _MIN_PART_COUNT:
        return MAX_AGREEMENT
    parts = split_range(len(audio.samples), math.ceil(len(audio.samples) / second_count))
    part_count = min(len(parts), _MAX_PART_COUNT)
    parts = [parts[index * len(parts) // part_count] for index in range(part_count)]
    is_first = _bisect_parts(_score_all_pairs(embedder, [audio.select_spans([part]) for part in parts], whole))
    smaller_count = min(is_first.sum(), (~is_first).sum())
    if not smaller_count:
        return MAX_AGREEMENT
    groups = [audio.select_spans([parts[index] for index in np.flatnonzero(mask)]) for mask in (is_first, ~is_first)]
    llr = _score_all_pairs(embedder, groups, whole)[0, 1]
    speech_seconds = whole.quality_measures["utt2speech"][0] * smaller_count / second_count
    return min(float(llr - _LLR_PER_SECOND * min(speech_seconds, _MAX_CREDITED_SECONDS)), MAX_AGREEMENT)


def _score_all_pairs(embedder: Embedder, parts: Sequence[Audio], whole: RecordingEmbeddings) -> Array:
    """Return the symmetric (parts, parts) LLRs, without the calibration's terms for quality, which all parts share."""
    system = embedder.system
    assert system.calibration
    indices = np.arange(len(parts))
    recordings = [ChannelPair(part) for part in parts]
    embeddings = RecordingEmbeddings(
        {name: embed_recordings(recordings) for name, embed_recordings in embedder.streams.items()},
        {table: np.repeat(values[0], len(parts)) for table, values in whole.quality_measures.items()},
        indices,
        np.full(len(parts), CLEAN_LABEL),
    )
    trials = EmbeddedTrials(
        embeddings, indices, indices, embeddings, *np.divmod(np.arange(len(parts) ** 2), len(parts))
    )
    scores = system.remove_calibration().score_trials(trials).values.reshape(len(parts), len(parts))
    return system.calibration.compute_clean_llrs((scores + scores.T) / 2)


def _bisect_parts(similarities: Array) -> Array:
    """Return the mask of one side of the spectral bisection: the signs of the leading centered eigenvector."""
    is_self = np.eye(len(similarities), dtype=bool)
    nearest = similarities.max(axis=1, where=~is_self, initial=-np.inf, keepdims=True)
    similarities = np.where(is_self, nearest, similarities)  # a part's score against itself is an outlier
    centered = similarities - similarities.mean(axis=0) - similarities.mean(axis=1, keepdims=True) + similarities.mean()
    return np.linalg.eigh(centered).eigenvectors[:, -1] > 0
