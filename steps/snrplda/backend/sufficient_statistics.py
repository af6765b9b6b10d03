"""The sufficient statistics of PLDA's EM, in a form whose size hardly grows with the number of vectors."""

from dataclasses import dataclass
from typing import NamedTuple

from snrplda.arrays import Array, Mapper, compute_gram_matrix, map_serially, sum_by_group
from snrplda.covariances import compute_shrinkage_weight
from snrplda.embeddings import LabeledEmbeddings

import numpy as np


class SufficientStatistics(NamedTuple):
    """Statistics by group, where a group is all speakers with the same number of vectors, its size."""

    group_sizes: Array  # (groups,) ascending
    speaker_counts: Array  # (groups,)
    row_sizes: Array  # (rows,) the group size of each row of `sums`
    sums: Array  # (rows, dim): each group's speaker sums, or fewer rows with the same scatter
    scatter: Array  # (dim, dim): Σ xxᵀ

    @property
    def vector_count(self) -> int:
        return int(self.group_sizes @ self.speaker_counts)

    @property
    def shrinkage_weight(self) -> float:
        """The shrinkage that a full within-speaker covariance needs with this much data."""
        degrees_of_freedom = self.vector_count - int(self.speaker_counts.sum())
        return compute_shrinkage_weight(len(self.scatter), degrees_of_freedom)


@dataclass(frozen=True)
class SpeakerSums:
    """Additive statistics by speaker, of vectors from which the PLDA's mean has been subtracted."""

    counts: Array  # (speakers,)
    sums: Array  # (speakers, dim)
    scatter: Array  # (dim, dim): Σ xxᵀ

    @classmethod
    def from_embeddings(
        cls, embeddings: LabeledEmbeddings, rows: Array | slice, mapper: Mapper = map_serially
    ) -> SpeakerSums:
        """Accumulate over `rows`. A speaker without any of them has a count of 0."""
        vectors = embeddings.vectors[rows]
        speaker_indices = embeddings.speaker_indices[rows]
        speaker_count = embeddings.speaker_count
        return cls(
            np.bincount(speaker_indices, minlength=speaker_count),
            sum_by_group(vectors, speaker_indices, speaker_count),
            compute_gram_matrix(vectors, mapper),
        )

    def __add__(self, other: SpeakerSums) -> SpeakerSums:
        return SpeakerSums(self.counts + other.counts, self.sums + other.sums, self.scatter + other.scatter)

    def to_statistics(self) -> SufficientStatistics:
        """Group the speakers by count. EM needs only the scatter of a group's sums, which `dim` rows can represent."""
        dim = len(self.scatter)
        group_sizes, speaker_counts = np.unique(self.counts[self.counts > 0], return_counts=True)
        row_sizes = []
        row_blocks = []
        for group_size in group_sizes:
            rows = self.sums[self.counts == group_size]
            if len(rows) > 1.2 * dim:
                group_scatter = rows.T @ rows
                jitter = 1e-13 * (np.trace(group_scatter) + 1e-100)
                rows = np.linalg.cholesky(group_scatter + jitter * np.eye(dim)).T
            row_blocks.append(rows)
            row_sizes.append(np.full(len(rows), group_size))
        return SufficientStatistics(
            group_sizes, speaker_counts, np.concatenate(row_sizes), np.concatenate(row_blocks), self.scatter
        )
