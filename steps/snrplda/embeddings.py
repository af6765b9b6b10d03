"""Speaker embeddings with their labels. An all-zero vector marks an utterance without speech."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from snrplda.arrays import Array, sum_by_group

import numpy as np


@dataclass(frozen=True)
class LabeledEmbeddings:
    vectors: Array  # (utterances, dim)
    speaker_indices: Array  # (utterances,) consecutive from 0
    source_indices: Array  # (utterances,) equal for the augmentations and segments of one recording
    qualities: Mapping[str, Array] = field(default_factory=dict)  # (utterances,) quality measures, such as utt2snr

    @classmethod
    def from_unlabeled(cls, vectors: Array, quality_measures: Mapping[str, Array]) -> LabeledEmbeddings:
        """Label each vector as a separate speaker and a separate recording."""
        return cls(vectors, np.arange(len(vectors)), np.arange(len(vectors)), quality_measures)

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def speaker_count(self) -> int:
        return int(self.speaker_indices.max(initial=-1)) + 1

    def select_rows(self, mask: Array) -> LabeledEmbeddings:
        """Return the rows where the boolean `mask` is true, with their speakers renumbered from 0."""
        if mask.all():
            return self
        speaker_indices = np.unique(self.speaker_indices[mask], return_inverse=True)[1]
        quality_measures = {name: values[mask] for name, values in self.qualities.items()}
        return LabeledEmbeddings(self.vectors[mask], speaker_indices, self.source_indices[mask], quality_measures)

    def replace_vectors(self, vectors: Array) -> LabeledEmbeddings:
        return replace(self, vectors=vectors)

    def averaged(self) -> LabeledEmbeddings:
        """Return one row per speaker, with the means of that speaker's vectors and quality measures."""

        def average_by_speaker(values: Array) -> Array:
            sums = sum_by_group(values, self.speaker_indices, self.speaker_count)
            return np.divide(sums, np.bincount(self.speaker_indices)[:, None], out=sums)

        quality_measures = {name: average_by_speaker(values[:, None])[:, 0] for name, values in self.qualities.items()}
        return LabeledEmbeddings.from_unlabeled(average_by_speaker(self.vectors), quality_measures)

    def count_sources(self, rows: Array | slice = slice(None)) -> Array:
        """Return the (speakers,) number of distinct source recordings that each speaker has in `rows`."""
        stride = int(self.source_indices.max(initial=0)) + 1
        pair_keys = np.sort(self.speaker_indices[rows] * stride + self.source_indices[rows])
        distinct_keys = pair_keys[np.diff(pair_keys, prepend=-1) > 0]
        return np.bincount(distinct_keys // stride, minlength=self.speaker_count)

    def is_first_occurrence(self) -> Array:
        """Return an (utterances,) mask, false where an earlier row has the same speaker and vector, up to rounding."""
        if len(self) <= self.speaker_count:
            return np.ones(len(self), bool)
        # Sorting by speaker and by the projection on any fixed direction makes duplicates adjacent.
        direction = np.cos(np.arange(self.vectors.shape[1], dtype=np.float32) ** 2)
        projections = self.vectors @ direction
        order = np.lexsort((projections, self.speaker_indices))
        norms = np.sqrt(np.vecdot(self.vectors, self.vectors))[order[1:]]
        is_same_speaker = np.diff(self.speaker_indices[order]) == 0
        candidates = np.flatnonzero(is_same_speaker & (np.diff(projections[order]) <= 1e-3 * norms))
        distances = np.linalg.norm(self.vectors[order[candidates + 1]] - self.vectors[order[candidates]], axis=1)
        is_duplicate = distances <= 1e-4 * norms[candidates]
        group_starts = np.delete(np.arange(len(self)), candidates[is_duplicate] + 1)
        # Each group keeps its earliest row, so that a recording keeps all of its augmentations.
        is_first = np.zeros(len(self), bool)
        is_first[np.minimum.reduceat(order, group_starts)] = True
        return is_first

    def compute_covariances(self) -> tuple[Array, Array]:
        """Return the (dim, dim) within-speaker and between-speaker covariances."""
        counts = np.bincount(self.speaker_indices)[:, None]
        centered = self.vectors - self.vectors.mean(axis=0)
        scaled_means = sum_by_group(centered, self.speaker_indices, len(counts)) / np.sqrt(counts)
        between_cov = scaled_means.T @ scaled_means / len(self)
        within_cov = centered.T @ centered / len(self) - between_cov
        return within_cov, between_cov


def has_speech(vectors: Array) -> Array:
    """Return an (utterances,) mask that is false for all-zero rows."""
    return np.asarray(vectors.any(axis=1))


def concatenate_vectors(stream_vectors: Sequence[Array]) -> Array:
    """Concatenate (utterances, dim) arrays along dim. A row without speech in any of them is all zeros."""
    if len(stream_vectors) == 1:
        return stream_vectors[0]
    has_speech_in_all = np.logical_and.reduce([has_speech(vectors) for vectors in stream_vectors])
    return np.hstack(stream_vectors) * has_speech_in_all[:, None]
