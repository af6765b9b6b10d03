"""A Gaussian mixture with diagonal or full covariances."""

from dataclasses import dataclass, replace

from snrplda.arrays import Array
from snrplda.errors import InputError

import numpy as np


@dataclass(frozen=True)
class Gmm:
    weights: Array  # (components,)
    means: Array  # (components, dim)
    covariances: Array  # (components, dim) or (components, dim, dim)
    guide_dim: int = 0  # if not 0, only this many leading columns align frames, and the rest describe the speaker
    is_weighted: bool = False  # the last column holds each frame's weight instead of a feature

    @property
    def component_count(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    @property
    def speaker_columns(self) -> slice:
        """The feature columns whose statistics determine an utterance's vector."""
        return slice(self.guide_dim, self._feature_dim)

    @property
    def alignment_mask(self) -> Array:
        """A (dim,) mask of the feature columns that determine the posteriors."""
        return np.arange(self.dim) < (self.guide_dim or self._feature_dim)

    @property
    def _feature_dim(self) -> int:
        """The column count without the column of frame weights."""
        return self.dim - 1 if self.is_weighted else self.dim

    def check_dim(self, dim: int) -> None:
        """Raise InputError unless features with `dim` columns match this model."""
        if dim != self.dim:
            raise InputError(
                f"the features have {dim} dimensions and the model {self.dim}; prepare them as in training"
            )

    def to_diagonal(self) -> Gmm:
        """Return the mixture without its correlations."""
        if not self.is_full:
            return self
        return replace(self, covariances=np.einsum("cii->ci", self.covariances))

    def to_full(self) -> Gmm:
        """Return an equivalent mixture with (components, dim, dim) covariances."""
        if self.is_full:
            return self
        return replace(self, covariances=self.covariances[:, :, None] * np.eye(self.dim))

    def compute_whiteners(self) -> Array:
        """Return a W with WᵀΣW = I for each component, shaped like the covariances: scales, or triangular matrices."""
        if self.is_full:
            return np.linalg.cholesky(np.linalg.inv(self.covariances))
        return 1 / np.sqrt(self.covariances)

    def compute_log_peaks(self) -> Array:
        """Return the log of each component's weighted density at its mean, as a (components,) array."""
        if self.is_full:
            log_determinants = np.linalg.slogdet(self.covariances).logabsdet
        else:
            log_determinants = np.log(self.covariances) @ self.alignment_mask
        log_weights = np.log(np.maximum(self.weights, 1e-30))
        return log_weights - (log_determinants + self.alignment_mask.sum() * np.log(2 * np.pi)) / 2
