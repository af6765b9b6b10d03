"""The one EM routine for plain, SNR-dependent and curriculum PLDA.

The model is x = Φβ + ε. A speaker has n centered vectors, whose sum is f; all N vectors have the scatter S.

    E:  L = I + nΦᵀΣ⁻¹Φ,   E[β] = L⁻¹ΦᵀΣ⁻¹f,   E[ββᵀ] = L⁻¹ + E[β]E[β]ᵀ
    M:  Φ = (Σ f E[β]ᵀ) (Σ n E[ββᵀ])⁻¹, summed over the speakers,   Σ = (S − Φ Σ E[β] fᵀ) / N
    minimum divergence:  Φ ← Φ chol(mean of E[ββᵀ])
    −2 log-likelihood:  N log |2πΣ| + tr Σ⁻¹S + Σ (log |L| − E[β]ᵀΦᵀΣ⁻¹f)

Two optimizations change no result: β is rotated so that L is diagonal for every n, and the sums of speakers with
equal n are compressed (see `sufficient_statistics`).
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Literal, NamedTuple

from snrplda.arrays import Array, make_rng, split_range
from snrplda.backend.sufficient_statistics import SufficientStatistics
from snrplda.covariances import factorize_covariance, shrink_covariance
from snrplda.options import option

import numpy as np

RESIDUAL_FLOOR = 1e-7  # relative to the vectors' mean variance
_MAX_BLOCK_COUNT = 4  # of the E step; independent of the thread count, and so is the rounding
_MIN_ROWS_PER_BLOCK = 512


@dataclass(frozen=True)
class EmOptions:
    speaker_dim: int = option(0, "dimension of the speaker subspace; 0 for as many as the data supports", low=0)
    residual: Literal["full", "diag"] = option("full", "structure of the residual covariance")
    init: Literal["pca", "random"] = option("pca", "initialization of EM")
    iterations: int = option(10, "EM iterations; in a curriculum, n after each subset", low=0)
    min_divergence: bool = option(True, "rescale the speaker prior after each iteration, which speeds EM up")
    seed: int = option(0, "seed of the random initialization")


class EmStage(NamedTuple):
    statistics: SufficientStatistics
    iteration_count: int


class PldaParameters(NamedTuple):
    speaker_loadings: Array  # (dim, rank): Φ
    residual_cov: Array  # (dim, dim): Σ


class _Moments(NamedTuple):
    """Moments of the speaker factors' posterior means, summed over the speakers."""

    cross: Array  # (dim, rank): Σ f E[β]ᵀ
    second: Array  # (rank, rank): Σ E[β]E[β]ᵀ
    weighted_second: Array  # (rank, rank): Σ n E[β]E[β]ᵀ


class _Posterior:
    """The speaker factors' posterior, in the basis where its precision I + nΦᵀΣ⁻¹Φ is diagonal for every n."""

    def __init__(self, parameters: PldaParameters) -> None:
        self.residual_cov = parameters.residual_cov
        weighted_loadings = np.linalg.solve(parameters.residual_cov, parameters.speaker_loadings)  # Σ⁻¹Φ
        self.eigenvalues, rotation = np.linalg.eigh(parameters.speaker_loadings.T @ weighted_loadings)
        self.projection = weighted_loadings @ rotation

    def compute_variances(self, statistics: SufficientStatistics) -> Array:
        """Return the (groups, rank) diagonal of L⁻¹ for each n in `statistics.group_sizes`."""
        return 1 / (1 + statistics.group_sizes[:, None] * self.eigenvalues)

    def accumulate_moments(self, statistics: SufficientStatistics, pool: Executor) -> _Moments:
        """Return the result of the E step."""

        def accumulate_block(row_slice: slice) -> _Moments:
            means = self._compute_means(statistics, row_slice)[0]
            cross = statistics.sums[row_slice].T @ means
            second = means.T @ means
            means *= np.sqrt(statistics.row_sizes[row_slice])[:, None]
            return _Moments(cross, second, means.T @ means)

        row_count = len(statistics.sums)
        block_size = max(math.ceil(row_count / _MAX_BLOCK_COUNT), _MIN_ROWS_PER_BLOCK)
        block_moments = pool.map(accumulate_block, split_range(row_count, block_size))
        return _Moments(*(reduce(iadd, terms) for terms in zip(*block_moments)))

    def compute_log_likelihood(self, statistics: SufficientStatistics, moments: _Moments | None = None) -> float:
        """Return the log-likelihood per vector. The `moments` of the same `statistics` save most of the work."""
        if moments:
            explained = np.vdot(self.projection, moments.cross)
        else:
            explained = self._compute_means(statistics, slice(None))[1]
        log_determinants = -statistics.speaker_counts @ np.log(self.compute_variances(statistics)).sum(axis=1)
        data_terms = np.vdot(np.linalg.inv(self.residual_cov), statistics.scatter) - explained + log_determinants
        log_normalizer = np.linalg.slogdet(2 * np.pi * self.residual_cov)[1]
        return -float(data_terms / statistics.vector_count + log_normalizer) / 2

    def _compute_means(self, statistics: SufficientStatistics, row_slice: slice) -> tuple[Array, float]:
        """Return the (rows, rank) posterior means, and Σ E[β]ᵀΦᵀΣ⁻¹f."""
        projected_sums = statistics.sums[row_slice] @ self.projection
        group_indices = np.searchsorted(statistics.group_sizes, statistics.row_sizes[row_slice])
        means = self.compute_variances(statistics).take(group_indices, axis=0)
        means *= projected_sums
        return means, float(np.vdot(means, projected_sums))


def run_em(
    stages: Sequence[EmStage], rank: int, options: EmOptions, thread_count: int = 1
) -> tuple[PldaParameters, list[float]]:
    """Return the parameters, and the log-likelihood of the last stage's data initially and after each iteration."""
    final_statistics = stages[-1].statistics
    parameters = _initialize_parameters(stages[0].statistics, rank, options)
    supported_rank = rank
    log_likelihoods: list[Future[float]] = []  # computed concurrently with the following iterations
    with ThreadPoolExecutor(thread_count) as pool:
        for statistics, iteration_count in stages:
            if supported_rank < rank:
                initial_loadings = _initialize_parameters(statistics, rank, options).speaker_loadings
                parameters = _reinitialize_weak_directions(parameters, supported_rank, initial_loadings)
            supported_rank = int(statistics.speaker_counts.sum())
            for _ in range(iteration_count):
                posterior = _Posterior(parameters)
                moments = posterior.accumulate_moments(statistics, pool)
                final_moments = moments if statistics is final_statistics else None
                log_likelihoods.append(pool.submit(posterior.compute_log_likelihood, final_statistics, final_moments))
                parameters = _update_parameters(statistics, posterior, moments, options)
        last_log_likelihood = _Posterior(parameters).compute_log_likelihood(final_statistics)
    return parameters, [*(future.result() for future in log_likelihoods), last_log_likelihood]


def _initialize_parameters(statistics: SufficientStatistics, rank: int, options: EmOptions) -> PldaParameters:
    dim = len(statistics.scatter)
    total_cov = statistics.scatter / statistics.vector_count
    if options.init == "random":
        rng = make_rng("plda", options.seed)
        variance = np.trace(total_cov) / dim / 2  # half within speakers, and half between them
        mixing = rng.standard_normal((dim, 2 * dim))
        loadings = rng.standard_normal((dim, rank)) * np.sqrt(variance / rank)
        residual_cov = mixing @ mixing.T * variance / (2 * dim)
    else:
        between_cov = statistics.sums.T @ (statistics.sums / statistics.row_sizes[:, None]) / statistics.vector_count
        directions = factorize_covariance(between_cov)[:, :rank]
        loadings = np.pad(directions, ((0, 0), (0, rank - directions.shape[1])))
        residual_cov = shrink_covariance(total_cov, 0.1) - 0.9 * loadings @ loadings.T
    return PldaParameters(loadings, _regularize_residual(residual_cov, statistics, options))


def _reinitialize_weak_directions(
    parameters: PldaParameters, supported_rank: int, initial_loadings: Array
) -> PldaParameters:
    """Keep the `supported_rank` strongest directions of Φ, and take the others from `initial_loadings`.

    EM on a few speakers leaves one direction per speaker, and cannot recover the others when speakers are added.
    """
    directions, scales, _ = np.linalg.svd(parameters.speaker_loadings, full_matrices=False)
    directions = directions[:, :supported_rank]
    scales = scales[:supported_rank]
    complement = initial_loadings - directions @ (directions.T @ initial_loadings)
    new_directions, new_scales, _ = np.linalg.svd(complement, full_matrices=False)
    loadings = np.column_stack((directions * scales, (new_directions * new_scales)[:, :-supported_rank]))
    return PldaParameters(loadings, parameters.residual_cov)


def _update_parameters(
    statistics: SufficientStatistics, posterior: _Posterior, moments: _Moments, options: EmOptions
) -> PldaParameters:
    """Return the parameters after the M step and the optional minimum-divergence step."""
    variance_sums = statistics.speaker_counts[:, None] * posterior.compute_variances(statistics)  # (groups, rank)
    weighted_second_moment = moments.weighted_second + np.diag(statistics.group_sizes @ variance_sums)  # Σ n E[ββᵀ]
    loadings = np.linalg.solve(weighted_second_moment, moments.cross.T).T
    residual_cov = (statistics.scatter - loadings @ moments.cross.T) / statistics.vector_count
    if options.min_divergence:
        prior_cov = (moments.second + np.diag(variance_sums.sum(axis=0))) / statistics.speaker_counts.sum()
        loadings = loadings @ np.linalg.cholesky(prior_cov)
    return PldaParameters(loadings, _regularize_residual((residual_cov + residual_cov.T) / 2, statistics, options))


def _regularize_residual(residual_cov: Array, statistics: SufficientStatistics, options: EmOptions) -> Array:
    """Return Σ diagonalized or shrunk, with the variance floor added."""
    if options.residual == "diag":
        residual_cov = np.diag(residual_cov.diagonal())
    else:
        residual_cov = shrink_covariance(residual_cov, statistics.shrinkage_weight)
    dim = len(residual_cov)
    floor = RESIDUAL_FLOOR * np.trace(statistics.scatter) / statistics.vector_count / dim
    return residual_cov + floor * np.eye(dim)
