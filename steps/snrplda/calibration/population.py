"""How unfamiliar a recording is: the distance of its vector from those of a large population of voices.

Whatever two recordings share that the population lacks, such as a distortion, raises their score as one voice would.
"""

from dataclasses import dataclass, replace

from snrplda.arrays import Array, normalize_rows, sum_by_group
from snrplda.calibration.logistic import fit_logistic_regression
from snrplda.covariances import compute_whitening_matrix, shrink_covariance
from snrplda.embeddings import has_speech

import numpy as np

_SHRINKAGE_WEIGHT = 0.05
_NON_SPEECH_PENALTY = 1e-4
_ONE_STD_QUANTILES = (0.16, 0.5, 0.84)


@dataclass(frozen=True)
class Population:
    """A Gaussian model of length-normalized vectors."""

    mean: Array  # (dim,)
    whitening: Array  # (dim, dim)
    median_distance: float = 0.0  # of familiar recordings
    distance_std: float = 1.0
    non_speech_weights: Array | None = None  # (dim + 1,) of a logistic regression; the last is its bias

    @classmethod
    def from_vectors(cls, vectors: Array, weights: Array, familiar_vectors: Array) -> Population:
        """Fit the (rows, dim) `vectors`. The distances of `familiar_vectors` get a median of 0 and a spread of 1."""
        directions = normalize_rows(vectors)
        covariance = shrink_covariance(np.cov(directions.T, aweights=weights), _SHRINKAGE_WEIGHT)
        mean = np.average(directions, axis=0, weights=weights)
        population = cls(mean.astype(np.float32), compute_whitening_matrix(covariance).astype(np.float32))
        low, median, high = np.quantile(
            population.compute_recording_unfamiliarity(familiar_vectors), _ONE_STD_QUANTILES
        )
        return replace(population, median_distance=float(median), distance_std=float(high - low) / 2)

    def fit_non_speech(self, speech_vectors: Array, noise_vectors: Array) -> Population:
        """Return a population whose `is_non_speech` tells these two classes apart."""
        directions = normalize_rows(np.vstack((speech_vectors, noise_vectors)))
        design = np.column_stack((directions, np.ones(len(directions))))
        is_noise = np.arange(len(design)) >= len(speech_vectors)
        weight_count = design.shape[1]
        penalty = _NON_SPEECH_PENALTY * np.eye(weight_count)
        weights, _ = fit_logistic_regression(design, is_noise, 0.5, penalty, np.zeros(weight_count))
        return replace(self, non_speech_weights=weights)

    def is_non_speech(self, vectors: Array) -> Array:
        """Return the mask of the `vectors` that are of noise or music which the speech detector passed."""
        if self.non_speech_weights is None:
            return np.zeros(len(vectors), bool)
        return normalize_rows(vectors) @ self.non_speech_weights[:-1] + self.non_speech_weights[-1] > 0

    def compute_recording_unfamiliarity(self, vectors: Array) -> Array:
        """Return each vector's unfamiliarity: its log Mahalanobis distance, in standard deviations above the median."""
        whitened = normalize_rows(normalize_rows(vectors) - self.mean) @ self.whitening
        return (np.log(np.linalg.norm(whitened, axis=1)) - self.median_distance) / self.distance_std

    def compute_model_unfamiliarity(self, vectors: Array, model_indices: Array, model_count: int) -> Array:
        """Return each model's mean unfamiliarity, over its distinct vectors with speech."""
        rows = np.column_stack((model_indices, self.compute_recording_unfamiliarity(vectors).round(4)))[
            has_speech(vectors)
        ]
        row_models, values = np.unique(rows, axis=0).T
        row_models = row_models.astype(np.intp)
        sums = sum_by_group(values[:, None], row_models, model_count)[:, 0]
        return sums / np.maximum(np.bincount(row_models, minlength=model_count), 1)
