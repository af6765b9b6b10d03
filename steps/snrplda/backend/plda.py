"""Gaussian PLDA (Garcia-Romero and Espy-Wilson, 2011): x = m + Φβ + ε, with β ~ N(0, I) and ε ~ N(0, Σ)."""

from dataclasses import dataclass
from functools import cached_property

from snrplda.arrays import Array, split_range
from snrplda.backend.interface import BackEnd
from snrplda.backend.projections import Projection, apply_projections
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError

import numpy as np

_ROWS_PER_BLOCK = 1024  # so that a block's temporaries fit in the CPU cache


@dataclass(frozen=True)
class Plda(BackEnd):
    STEP = "train_plda"

    mean: Array  # (dim,): m
    speaker_loadings: Array  # (dim, rank): Φ, or V in Pang and Mak
    residual_cov: Array  # (dim, dim): Σ
    projections: tuple[Projection, ...] = ()  # from the input vectors to the space of m, Φ and Σ
    input_dim: int = 0  # before the projections; 0 if it equals dim
    normalize_length: bool = False  # inside the PLDA space, as Kaldi's ivector-plda-scoring does
    log_likelihoods: tuple[float, ...] = ()  # per training vector, initially and after each EM iteration

    def project(self, vectors: Array) -> Array:
        expected_dim = self.input_dim or len(self.mean)
        if vectors.shape[1] != expected_dim:
            raise InputError(
                f"the vectors have {vectors.shape[1]} dimensions and the PLDA takes {expected_dim}; "
                "use the extractor that it was trained with"
            )
        return apply_projections(self.projections, vectors)

    @cached_property
    def diagonal_form(self) -> tuple[Array, Array]:
        """A (dim, dim) basis in which Σ = I and ΦΦᵀ = diag(ψ), and the (dim,) variances ψ in descending order."""
        whitening_matrix = np.linalg.inv(np.linalg.cholesky(self.residual_cov))
        whitened_loadings = whitening_matrix @ self.speaker_loadings
        variances, directions = np.linalg.eigh(whitened_loadings @ whitened_loadings.T)
        return whitening_matrix.T @ directions[:, ::-1], np.maximum(variances[::-1], 0)

    def sides(self, enrollment: LabeledEmbeddings, tests: LabeledEmbeddings) -> tuple[Array, Array]:
        """Return model rows and test rows whose dot products are log-likelihood ratios (Pang and Mak, Eq. 4).

        In each coordinate of the diagonal form, a model is the mean x of n recordings, and a test t has

            p(t | same) = N(t; μ, v),  μ = nψx / (nψ + 1),  v = 1 + ψ / (nψ + 1),  and  p(t | other) = N(t; 0, 1 + ψ)
            log ratio = t μ/v  +  t² (1/(1 + ψ) − 1/v) / 2  +  (log((1 + ψ)/v) − μ²/v) / 2

        The three terms are the three groups of columns. The second is computed once for each distinct n.
        """
        recording_counts = enrollment.count_sources()
        model_means = enrollment.averaged().vectors
        distinct_counts, count_indices = np.unique(recording_counts, return_inverse=True)
        psi = self.diagonal_form[1][: min(self.speaker_loadings.shape)]
        n_psi = distinct_counts[:, None] * psi
        mean_scales = n_psi / (n_psi + 1)  # μ / x
        variances = 1 + psi / (n_psi + 1)  # v
        log_terms = np.log((1 + psi) / variances).sum(axis=1)
        quadratic_weights = (1 / (1 + psi) - 1 / variances).T / 2
        width = len(psi) + len(distinct_counts) + 1

        model_rows = np.empty((len(model_means), width))
        for block in split_range(len(model_means), _ROWS_PER_BLOCK):
            indices = count_indices[block]
            means = self._compute_coordinates(model_means[block], recording_counts[block]) * mean_scales[indices]
            linear_weights = means / variances[indices]
            one_hot_counts = indices[:, None] == np.arange(len(distinct_counts))
            constants = (log_terms[indices] - np.vecdot(linear_weights, means)) / 2
            model_rows[block] = np.column_stack((linear_weights, one_hot_counts, constants))

        test_rows = np.empty((len(tests), width))
        for block in split_range(len(tests), _ROWS_PER_BLOCK):
            coordinates = self._compute_coordinates(tests.vectors[block], 1)
            quadratic_terms = coordinates**2 @ quadratic_weights
            test_rows[block] = np.column_stack((coordinates, quadratic_terms, np.ones(len(coordinates))))
        return model_rows, test_rows

    def _compute_coordinates(self, projected: Array, recording_counts: Array | int) -> Array:
        """Return (rows, rank) coordinates in the diagonal form. Each row is a mean over `recording_counts` vectors."""
        basis, psi = self.diagonal_form
        rank = min(self.speaker_loadings.shape)
        if not self.normalize_length:
            return (projected - self.mean) @ basis[:, :rank]
        coordinates = (projected - self.mean) @ basis
        expected_variances = psi + 1 / np.reshape(recording_counts, (-1, 1))
        mean_squares = (coordinates**2 / expected_variances).mean(axis=1, keepdims=True)
        coordinates /= np.sqrt(np.maximum(mean_squares, 1e-100))
        return coordinates[:, :rank]
