"""Estimating the total variability matrix: by EM with the minimum-divergence step, or by PCA.

With an utterance's counts N and its centered, whitened sums F, and the block T_c of T for component c:

    E:  L = I + Σ_c N_c T_cᵀT_c,   E[w] = L⁻¹TᵀF,   E[wwᵀ] = L⁻¹ + E[w]E[w]ᵀ
    M:  T_c = (Σ F_c E[w]ᵀ) (Σ N_c E[wwᵀ])⁻¹, summed over the utterances
    minimum divergence:  T ← T chol(mean of E[wwᵀ])
    objective:  Σ (E[w]ᵀTᵀF − log |L|) / 2, the gain in log-likelihood over the UBM alone

`device` packs the symmetric matrices and solves the systems. The training loop is in `extractor_training`.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from snrplda.arrays import Array, Mapper, map_serially, split_range
from snrplda.errors import InputError
from snrplda.ivector.device import CPU, Device, get_packing_indices
from snrplda.ivector.extractor import IvectorPosterior
from snrplda.ivector.statistics import StatisticsSource
from snrplda.ivector.subspace import estimate_principal_subspace
from snrplda.options import option

import numpy as np

log = logging.getLogger(__name__)

_INITIAL_DIMS_PER_BATCH = 60  # so that the initialization uses about four utterances for each dimension
_AUTOMATIC_UTTERANCES_PER_DIM = {"em": 17, "pca": 8}
_MIN_AUTOMATIC_RANK = 30
_MAX_AUTOMATIC_RANK = 600
_COMPONENTS_PER_TASK = 64  # in the M-step


@dataclass(frozen=True)
class ExtractorOptions:
    ivector_dim: int = option(0, "dimension of the i-vectors; 0 derives it from the utterance count", low=0, high=4096)
    method: Literal["em", "pca"] = option("em", "em: total variability; pca: principal components of MAP supervectors")
    iterations: int = option(5, "EM iterations, or passes of the randomized PCA", low=0)
    half_iterations: int = option(0, "initial EM iterations that use alternating halves of the utterances", low=0)
    relevance: float = option(2.0, "MAP relevance factor of --method=pca, in frames", low=1e-3)
    utterances_per_dim: float = option(
        2.0, "minimum utterances per i-vector dimension; with fewer, the dimension is reduced", low=0
    )
    seed: int = option(0, "random seed of the initialization")


def choose_rank(options: ExtractorOptions, utterance_count: int, supervector_dim: int) -> int:
    """Return the i-vector dimension: the requested or the automatic one, limited to what the data supports."""
    if utterance_count < 2:
        raise InputError(
            f"{utterance_count} utterances with speech cannot train an extractor; check the VAD and the audio"
        )
    supported_rank = utterance_count / max(options.utterances_per_dim, 1e-9)
    max_rank = max(int(min(supported_rank, supervector_dim)), 1)
    if options.ivector_dim > max_rank:
        log.warning(
            "%d utterances support i-vectors of %d dimensions, not %d", utterance_count, max_rank, options.ivector_dim
        )
    automatic_rank = utterance_count // _AUTOMATIC_UTTERANCES_PER_DIM[options.method] // 10 * 10
    automatic_rank = min(max(automatic_rank, _MIN_AUTOMATIC_RANK), _MAX_AUTOMATIC_RANK)
    return min(options.ivector_dim or automatic_rank, max_rank)


def initialize_loadings(
    batches: Sequence[StatisticsSource], rank: int, seed: int, device: Device = CPU, mapper: Mapper = map_serially
) -> Array:
    """Return (components, statistics_dim, rank) loadings from which EM can start.

    They come from a randomized SVD of a subset of the statistics, scaled to unit noise variance.
    """
    max_batch_count = rank // _INITIAL_DIMS_PER_BATCH + 1
    batches = batches[:: math.ceil(len(batches) / max_batch_count)]
    mean_counts = np.concatenate([read_batch().counts for read_batch in batches]).mean(axis=0)

    def compute_factors(counts: Array) -> Array:
        return (counts + 1) ** -0.5

    supervector_batches = [partial(_read_supervectors, batch, compute_factors, device) for batch in batches]
    basis, variances = estimate_principal_subspace(supervector_batches, rank, 2, seed, device, mapper)
    loadings = device.to_host(basis * device.to_device(np.sqrt(variances)))
    return loadings.reshape(len(mean_counts), -1, rank) / np.sqrt(mean_counts + 1)[:, None, None]


def compute_pca_loadings(
    batches: Sequence[StatisticsSource],
    component_weights: Array,
    rank: int,
    options: ExtractorOptions,
    device: Device = CPU,
    mapper: Mapper = map_serially,
) -> Array:
    """Return the (components, statistics_dim, rank) projection of MAP supervectors onto their principal components.

    Each component is scaled by the square root of its weight, so that distances approximate the divergence of two
    GMMs. No EM is needed.
    """
    component_scales = device.to_device(np.sqrt(component_weights))

    def compute_factors(counts: Array) -> Array:
        return component_scales / (counts + options.relevance)

    supervector_batches = [partial(_read_supervectors, batch, compute_factors, device) for batch in batches]
    pass_count = max(options.iterations, 2)
    basis, _ = estimate_principal_subspace(supervector_batches, rank, pass_count, options.seed, device, mapper)
    return device.to_host(basis.reshape(len(component_weights), -1, rank) * component_scales[:, None, None])


def _read_supervectors(
    read_batch: StatisticsSource, compute_factors: Callable[[Array], Array], device: Device
) -> Array:
    """Return a batch's sums, with each component scaled by a function of its count."""
    statistics = read_batch().to_device(device)
    return statistics.scale_sums(compute_factors(statistics.counts))


@dataclass
class _Accumulators:
    """The E-step's sums over utterances."""

    weighted_moments: Array  # (components, packed): Σ N_c E[wwᵀ]
    cross_moments: Array  # (components × statistics_dim, rank): Σ F E[w]ᵀ
    moments: Array  # (packed,): Σ E[wwᵀ]
    utterance_count: int = 0
    frame_count: float = 0.0
    log_likelihood: float = 0.0

    def add_accumulators(self, other: _Accumulators) -> None:
        self.weighted_moments += other.weighted_moments
        self.cross_moments += other.cross_moments
        self.moments += other.moments
        self.utterance_count += other.utterance_count
        self.frame_count += other.frame_count
        self.log_likelihood += other.log_likelihood


def run_em_iteration(
    loadings: Array,
    batch_groups: Sequence[Sequence[StatisticsSource]],
    mapper: Mapper = map_serially,
    device: Device = CPU,
    label: str = "",
    local_mapper: Mapper = map_serially,
) -> tuple[Array, float]:
    """Return the updated loadings, and the objective per frame before the update.

    Args:
        loadings: (components, statistics_dim, rank).
        batch_groups: the statistics. Each group is one task of the E-step.
        mapper: runs the E-step, possibly on a cluster.
        label: names the E-step in progress messages.
        local_mapper: runs the M-step on this machine.
    """
    results = mapper(partial(_run_e_step, IvectorPosterior(loadings, device)), batch_groups, label)
    total = next(results)
    for accumulators in results:
        total.add_accumulators(accumulators)
        del accumulators  # free them before the next result, which is as large, arrives
    return _run_m_step(total, loadings.shape, device, local_mapper), total.log_likelihood / total.frame_count


def _run_e_step(posterior: IvectorPosterior, batches: Sequence[StatisticsSource]) -> _Accumulators:
    device = posterior.device
    xp = device.xp
    total = _Accumulators(
        weighted_moments=xp.zeros(posterior.grams.shape, np.float32),
        cross_moments=xp.zeros(posterior.loadings.shape, np.float32),
        moments=xp.zeros(posterior.grams.shape[1]),
    )
    for read_batch in batches:
        statistics = read_batch().to_device(device)
        # `moments` holds the precisions L, until the solver overwrites them with E[wwᵀ].
        moments, linear_terms = posterior.compute_natural_parameters(statistics)
        means, log_determinant = device.solve_packed_systems(moments, linear_terms, store_second_moments=True)
        device.add_product(total.weighted_moments, statistics.counts, moments)
        device.add_product(total.cross_moments, statistics.sums, means[:, 0])
        total.moments += moments.sum(axis=0)
        total.utterance_count += len(means)
        total.frame_count += float(statistics.counts.sum())
        total.log_likelihood += (float((means * linear_terms).sum(dtype=np.float64)) - log_determinant) / 2
    return total


def _run_m_step(total: _Accumulators, shape: tuple[int, ...], device: Device, mapper: Mapper) -> Array:
    """Return the loadings of this `shape` that maximize the objective. `total` is modified."""
    component_count, _, rank = shape
    packing = get_packing_indices(rank)
    # Minimum divergence: absorb the posteriors' overall covariance into T, so that the prior stays standard normal.
    prior_covariance = device.to_host(total.moments)[packing.square] / total.utterance_count
    prior_factor = device.to_device(np.linalg.cholesky(prior_covariance))
    # A small ridge gives zero loadings to a component without frames, whose system would be singular.
    total.weighted_moments[:, packing.diagonal] *= 1 + 1e-5
    total.weighted_moments[:, packing.diagonal] += 1e-4
    cross_moments = total.cross_moments.reshape(shape)

    def solve_components(block: slice) -> Array:
        solutions, _ = device.solve_packed_systems(total.weighted_moments[block].copy(), cross_moments[block])
        return device.to_host(solutions.reshape(-1, rank) @ prior_factor)

    loading_blocks = mapper(solve_components, split_range(component_count, _COMPONENTS_PER_TASK))
    return np.concatenate(list(loading_blocks)).reshape(shape)
