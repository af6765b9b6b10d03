"""Agglomerative clustering of segments, which a MergeModel orders and stops."""

from collections.abc import Iterator, Sequence
from itertools import groupby, permutations
from typing import NamedTuple

from snrplda.arrays import Array, split_range, sum_by_group
from snrplda.diarization.merge_model import MergeModel, compute_merge_features
from snrplda.diarization.speech_segments import SpeechSegment

import numpy as np

# A cluster is a speaker if it has this fraction of the speech, clipped to the range in seconds.
_MIN_SPEAKER_FRACTION = 0.08
_MIN_SPEAKER_SECONDS = (0.5, 1.5)
_LENIENT_LOG_ODDS = -2.0  # for a short cluster, or among more than two, where some pair looks different by chance
_MAX_CHUNK_SIZE = 512  # segments that are compared pairwise at first, which keeps the time near linear


class Merge(NamedTuple):
    target_index: int
    source_index: int
    log_odds: float
    features: Array


class Clusters:
    """A partition of segments, with the log odds of every merge. Merged clusters keep their indices, empty."""

    def __init__(
        self, segments: Sequence[SpeechSegment], labels: Array, model: MergeModel, is_narrowband: bool
    ) -> None:
        self.labels = np.unique(labels, return_inverse=True)[1]
        self._model = model
        self._is_narrowband = is_narrowband
        cluster_count = int(self.labels.max()) + 1
        seconds = np.array([segment.seconds for segment in segments])
        embeddings = np.array([segment.embedding for segment in segments])
        self.seconds = np.bincount(self.labels, seconds)
        self.min_speaker_seconds = np.clip(_MIN_SPEAKER_FRACTION * seconds.sum(), *_MIN_SPEAKER_SECONDS)
        self._embedding_sums = sum_by_group(embeddings * seconds[:, None], self.labels, cluster_count)
        self._centroids = _normalize_rows(self._embedding_sums)
        self._link_weights = _sum_link_weights(segments, self.labels, cluster_count)
        self._log_odds = np.empty((cluster_count, cluster_count))
        for index in range(cluster_count):
            self._update_log_odds(index)

    def count_speakers(self) -> int:
        return int((self.seconds >= self.min_speaker_seconds).sum())

    def iterate_merges(self) -> Iterator[Merge]:
        """Yield the most probable merge, and apply it when the next one is requested, until one cluster is left."""
        for _ in range(np.count_nonzero(self.seconds) - 1):
            target_index, source_index = divmod(int(self._log_odds.argmax()), len(self.seconds))
            log_odds = float(self._log_odds[target_index, source_index])
            yield Merge(target_index, source_index, log_odds, self._compute_features(target_index)[source_index])
            self._merge_pair(target_index, source_index)

    def get_largest_centroids(self, count: int) -> Array:
        return self._centroids[np.argsort(-self.seconds, kind="stable")[:count]]

    def _merge_pair(self, target_index: int, source_index: int) -> None:
        self.labels[self.labels == source_index] = target_index
        for sums in (self.seconds, self._embedding_sums, *self._link_weights, *self._link_weights.mT):
            sums[target_index] += sums[source_index]
            sums[source_index] = 0
        self._centroids[target_index] = _normalize_rows(self._embedding_sums[target_index])
        self._log_odds[source_index] = -np.inf
        self._log_odds[:, source_index] = -np.inf
        self._update_log_odds(target_index)

    def _compute_features(self, index: int) -> Array:
        cosines = self._centroids @ self._centroids[index]
        link_weights = self._link_weights[:, index]
        return compute_merge_features(cosines, self.seconds[index], self.seconds, link_weights, self._is_narrowband)

    def _update_log_odds(self, index: int) -> None:
        log_odds = self._model.compute_log_odds(self._compute_features(index))
        log_odds[self.seconds == 0] = -np.inf
        log_odds[index] = -np.inf
        self._log_odds[index] = log_odds
        self._log_odds[:, index] = log_odds


def find_speaker_centroids(
    segments: Sequence[SpeechSegment], model: MergeModel, is_narrowband: bool, speaker_count: int = 0
) -> Array:
    """Return the (speaker_count, dim) unit embeddings of a recording's speakers, from segments that have speech.

    If `speaker_count` is 0, merging stops where one speaker is less probable than two.
    """
    labels = np.arange(len(segments))
    chunks = split_range(len(segments), _MAX_CHUNK_SIZE)
    if len(chunks) > 1:
        for chunk in chunks:
            clusters = _cluster_segments(segments[chunk], labels[chunk], model, is_narrowband, speaker_count)
            labels[chunk] = chunk.start + clusters.labels
    clusters = _cluster_segments(segments, labels, model, is_narrowband, speaker_count)
    found_count = speaker_count or max(clusters.count_speakers(), 1)
    return clusters.get_largest_centroids(min(found_count, int(np.count_nonzero(clusters.seconds))))


def _cluster_segments(
    segments: Sequence[SpeechSegment], labels: Array, model: MergeModel, is_narrowband: bool, speaker_count: int
) -> Clusters:
    clusters = Clusters(segments, labels, model, is_narrowband)
    for merge in clusters.iterate_merges():
        shorter_seconds = clusters.seconds[[merge.target_index, merge.source_index]].min()
        if speaker_count:
            loses_speaker = (
                shorter_seconds >= clusters.min_speaker_seconds and clusters.count_speakers() <= speaker_count
            )
            is_complete = loses_speaker or int(np.count_nonzero(clusters.seconds)) <= speaker_count
        else:
            is_lenient = shorter_seconds < _MIN_SPEAKER_SECONDS[1] or clusters.count_speakers() > 2
            is_complete = merge.log_odds < (_LENIENT_LOG_ODDS if is_lenient else 0)
        if is_complete:
            break
    return clusters


def _sum_link_weights(segments: Sequence[SpeechSegment], labels: Array, cluster_count: int) -> Array:
    """Return (2, clusters, clusters) sums over pairs of segments in one window, of the product of their durations.

    The first matrix is for pairs of the same local speaker, and the second for those of different ones.
    """
    weights = np.zeros((2, cluster_count, cluster_count))
    for _, labeled_segments in groupby(zip(segments, labels), lambda pair: pair[0].window):
        for (first, first_label), (second, second_label) in permutations(labeled_segments, 2):
            link_type = int(first.local_speaker != second.local_speaker)
            weights[link_type, first_label, second_label] += first.seconds * second.seconds
    return weights


def _normalize_rows(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
