"""Estimating a UBM: its size, its growth by splitting, and one EM iteration. The training loop is in `ubm_training`.

E:  γ_tc ∝ w_c N(x_t; m_c, Σ_c),   N_c = Σ_t γ_tc,   F_c = Σ_t γ_tc x_t,   S_c = Σ_t γ_tc x_t x_tᵀ
M:  w_c = N_c / Σ N,   m_c = F_c / N_c,   Σ_c = S_c / N_c − m_c m_cᵀ, with a floor
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal, NamedTuple

from snrplda.arrays import Array, Mapper, make_rng, map_serially, split_range
from snrplda.errors import InputError
from snrplda.ivector.alignment import Aligner, AlignmentOptions, SparsePosteriors
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.interfaces import FrameSource
from snrplda.options import BOOLEANS, option

import numpy as np

log = logging.getLogger(__name__)

FRAMES_PER_TASK = 1 << 14
_GROWTH_FRAMES_PER_COMPONENT = 130
_MIN_GROWTH_FRAMES = 10_000
_MIN_COMPONENT_COUNT = 4  # for a reduced size; with one component, zero-mean features would all give the same vector
_MIN_AUTOMATIC_COMPONENT_COUNT = 16
_MAX_AUTOMATIC_COMPONENT_COUNT = 2048
_MIN_OCCUPANCY = 3.0  # frames; a component with fewer is replaced
_MIN_SPARSE_POSTERIOR = 5e-3  # smaller posteriors are pruned for full covariances and for large mixtures
_MAX_DENSE_COMPONENT_COUNT = 64


@dataclass(frozen=True)
class UbmOptions:
    num_gauss: int = option(0, "number of components; 0 derives it from the amount of speech", low=0, high=1 << 15)
    auto_frames: int = option(
        8000, "with --num-gauss=0, speech frames per component; 16 to 2048 components are used", low=1
    )
    covariance: Literal["diag", "full"] = option("diag", "covariance type")
    growth_iterations: int = option(4, "EM iterations on a sample after each doubling of the components", low=1)
    iterations: int = option(4, "diagonal EM iterations at the final size", low=0)
    full_iterations: int = option(4, "full-covariance EM iterations after the diagonal ones", low=1)
    frames_per_component: int = option(
        600, "sampled frames per component; full covariances stream up to 5 times as many", low=1
    )
    frames_per_parameter: float = option(
        1.0, "minimum speech frames per parameter; with fewer, the number of components is reduced", low=0
    )
    variance_floor: float = option(1e-3, "variance floor, as a fraction of the global variance", low=1e-8, high=1)
    guide_dim: int = option(0, "align frames by this many leading columns; follows the conf's --guide-ceps", low=0)
    weighted: bool = option(False, "the last column is each frame's weight; follows the conf's [prepare_feats]")
    seed: int = option(0, "random seed of the sample and the splits")

    def __post_init__(self) -> None:
        if self.covariance == "full" and (self.guide_dim or self.weighted):
            raise InputError("--guide-dim and --weighted need --covariance=diag, not --covariance=full")

    @staticmethod
    def derive_defaults(get_stated_values: Callable[[str], Mapping[str, str]]) -> dict[str, object]:
        """Return the defaults, by flag, that follow from the column layout that [prepare_feats] states."""
        stated = {"guide-ceps": "0", "weighted": "false", **get_stated_values("prepare_feats")}
        guide_cepstrum_count = int(stated["guide-ceps"]) if stated["guide-ceps"].isdecimal() else 0
        return {"guide-dim": 2 * guide_cepstrum_count, "weighted": BOOLEANS.get(stated["weighted"].lower(), False)}


def choose_component_count(options: UbmOptions, frame_count: int, dim: int) -> int:
    """Return the requested or automatic component count, or a smaller power of two if there are too few frames."""
    if frame_count < 2 * _MIN_OCCUPANCY * _MIN_COMPONENT_COUNT:
        raise InputError(f"{frame_count} frames of speech cannot train a UBM; check the VAD and the audio")
    covariance_size = dim * (dim + 1) // 2 if options.covariance == "full" else dim
    parameters_per_component = 1 + dim + covariance_size
    min_frames_per_component = max(options.frames_per_parameter * parameters_per_component, 2 * _MIN_OCCUPANCY)
    max_count = max(int(frame_count / min_frames_per_component), _MIN_COMPONENT_COUNT)

    automatic_count = max(frame_count // options.auto_frames, _MIN_AUTOMATIC_COMPONENT_COUNT)
    automatic_count = min(_round_down_to_power_of_two(automatic_count), _MAX_AUTOMATIC_COMPONENT_COUNT)
    requested_count = options.num_gauss or automatic_count
    if requested_count <= max_count:
        return requested_count
    reduced_count = _round_down_to_power_of_two(max_count)
    if options.num_gauss:
        log.warning("%d frames support %d UBM components, not %d", frame_count, reduced_count, requested_count)
    return reduced_count


def _round_down_to_power_of_two(value: int) -> int:
    return 1 << (value.bit_length() - 1)


class Moments(NamedTuple):
    """The E-step's sums over frames, relative to `center`."""

    center: Array  # (dim,)
    counts: Array  # (components,): N
    first_order: Array  # (components, dim): F
    second_order: Array  # shaped like the covariances: S
    log_likelihood: float
    frame_count: int

    def add_moments(self, other: Moments) -> Moments:
        """Return the sums over the frames of both. They must have the same center."""
        return Moments(
            self.center,
            self.counts + other.counts,
            self.first_order + other.first_order,
            self.second_order + other.second_order,
            self.log_likelihood + other.log_likelihood,
            self.frame_count + other.frame_count,
        )


class UbmTrainer:
    """Grows and updates a mixture. It holds a sample of frames, which also defines the variance floor."""

    def __init__(self, sample: Array, options: UbmOptions) -> None:
        """`sample` holds (frames, dim) features in random order."""
        self.sample = sample
        self.options = options
        self._rng = make_rng("ubm", options.seed)
        frames = sample[:_MIN_GROWTH_FRAMES].astype(np.float64)
        variances = frames.var(axis=0)
        if not variances.any():
            raise InputError("every frame is the same, so there is nothing to model; check the features")
        _check_columns(frames, options)
        is_varying = variances > 1e-12 * variances.max()
        self.variance_floor = options.variance_floor * np.where(is_varying, variances, 1)
        variances = np.maximum(variances, self.variance_floor)
        mean = frames.mean(axis=0)
        self.global_gaussian = Gmm(np.ones(1), mean[None], variances[None], options.guide_dim, options.weighted)

    def split_sample(self, max_frame_count: int | None = None) -> list[FrameSource]:
        """Return E-step tasks that cover the sample, or its first `max_frame_count` frames."""
        frames = self.sample[:max_frame_count]
        frames_per_task = min(FRAMES_PER_TASK, math.ceil(len(frames) / 4))
        return [partial(np.asarray, frames[block]) for block in split_range(len(frames), frames_per_task)]

    def grow_mixture(self, component_count: int, mapper: Mapper = map_serially) -> Gmm:
        """Return a diagonal mixture, grown from one Gaussian by doubling it and running EM after each doubling."""
        gmm = self.global_gaussian
        while gmm.component_count < component_count:
            gmm = self._split_components(gmm, min(2 * gmm.component_count, component_count))
            sources = self.split_sample(max(gmm.component_count * _GROWTH_FRAMES_PER_COMPONENT, _MIN_GROWTH_FRAMES))
            iteration_count = self.options.growth_iterations
            if gmm.component_count <= 32:
                iteration_count *= 3  # small mixtures are cheap to update
            for _ in range(iteration_count):
                gmm, _ = self.run_em_iteration(gmm, sources, mapper)
        return gmm

    def run_em_iteration(
        self, gmm: Gmm, sources: Sequence[FrameSource], mapper: Mapper = map_serially, label: str = ""
    ) -> tuple[Gmm, float]:
        """Return the updated mixture, and the mean log-likelihood of a frame before the update."""
        is_sparse = gmm.is_full or gmm.component_count > _MAX_DENSE_COMPONENT_COUNT
        alignment_options = AlignmentOptions(min_post=_MIN_SPARSE_POSTERIOR if is_sparse else 0)
        accumulate = _accumulate_full_moments if gmm.is_full else _accumulate_diagonal_moments
        task_moments = mapper(partial(accumulate, Aligner(gmm, alignment_options)), sources, label)
        total = reduce(Moments.add_moments, task_moments)
        return self._run_m_step(total, gmm), total.log_likelihood / total.frame_count

    def _run_m_step(self, moments: Moments, gmm: Gmm) -> Gmm:
        """Return `gmm` with re-estimated parameters. Components with too few frames are replaced by splits."""
        is_occupied = moments.counts >= min(_MIN_OCCUPANCY, moments.counts.max())
        counts = moments.counts[is_occupied, None]
        means = moments.first_order[is_occupied] / counts
        if gmm.is_full:
            covariances = moments.second_order[is_occupied] / counts[:, :, None] - means[:, :, None] * means[:, None]
            self._floor_full_covariances(covariances, counts[:, 0])
        else:
            covariances = np.maximum(moments.second_order[is_occupied] / counts - means**2, self.variance_floor)
        if not is_occupied.all():
            log.info("%d low-occupancy components are replaced by splitting the heaviest ones", (~is_occupied).sum())
        weights = counts[:, 0] / counts.sum()
        updated_gmm = replace(gmm, weights=weights, means=means + moments.center, covariances=covariances)
        return self._split_components(updated_gmm, gmm.component_count)

    def _floor_full_covariances(self, covariances: Array, counts: Array) -> None:
        """Floor the eigenvalues of (components, dim, dim) `covariances` in place, in units of the variance floor."""
        dim = len(self.variance_floor)
        covariances[counts < 2 * dim] *= np.eye(dim)  # too few frames to estimate correlations
        scale = np.sqrt(np.outer(self.variance_floor, self.variance_floor))
        min_eigenvalues = np.linalg.eigvalsh(covariances / scale)[:, 0]
        indices = np.flatnonzero(min_eigenvalues < 1)
        eigenvalues, eigenvectors = np.linalg.eigh(covariances[indices] / scale)
        covariances[indices] = (eigenvectors * np.maximum(eigenvalues, 1)[:, None]) @ eigenvectors.mT * scale

    def _split_components(self, gmm: Gmm, component_count: int) -> Gmm:
        """Return `gmm` with `component_count` components, by splitting the heaviest along their high-variance axes."""
        while gmm.component_count < component_count:
            heaviest = np.argsort(-gmm.weights, kind="stable")[: component_count - gmm.component_count]
            variances = gmm.to_diagonal().covariances[heaviest]
            signs = self._rng.choice((-1, 1), variances.shape)
            directions = signs * gmm.alignment_mask * variances / self.global_gaussian.covariances
            shifts = 0.8 * np.sqrt(variances) * directions / np.linalg.norm(directions, axis=1, keepdims=True)
            weights = gmm.weights.copy()
            weights[heaviest] /= 2
            means = gmm.means.copy()
            means[heaviest] -= shifts
            gmm = replace(
                gmm,
                weights=np.concatenate((weights, weights[heaviest])),
                means=np.concatenate((means, means[heaviest] + 2 * shifts)),
                covariances=np.concatenate((gmm.covariances, gmm.covariances[heaviest])),
            )
        return gmm


def _check_columns(frames: Array, options: UbmOptions) -> None:
    """Raise InputError if the columns of `frames` contradict `guide_dim` or `weighted`."""
    column_count = frames.shape[1]
    feature_dim = column_count - 1 if options.weighted else column_count
    if options.guide_dim >= feature_dim:
        raise InputError(
            f"--guide-dim={options.guide_dim} leaves none of the {column_count} columns to describe the speaker; "
            f"set it below {feature_dim}"
        )
    frame_weights = frames[:, -1]
    if options.weighted and not 0 < frame_weights.min() <= frame_weights.max() <= 1:
        raise InputError(
            "--weighted needs weights in (0, 1] in the last column; prepare the features with --weighted too"
        )


def _accumulate_diagonal_moments(aligner: Aligner, read_frames: FrameSource) -> Moments:
    frames = read_frames()
    dim = aligner.gmm.dim
    sums = np.zeros((aligner.gmm.component_count, 1 + 2 * dim))
    log_likelihood = 0.0
    for block in aligner.align_frames(frames):
        log_likelihood += float(block.log_likelihoods.sum(dtype=np.float64))
        sums += aligner.compute_block_moments(block, 1 + 2 * dim)
    return Moments(aligner.center, sums[:, 0], sums[:, 1 : 1 + dim], sums[:, 1 + dim :], log_likelihood, len(frames))


def _accumulate_full_moments(aligner: Aligner, read_frames: FrameSource) -> Moments:
    frames = read_frames()
    block_posteriors = []
    block_start = 0
    log_likelihood = 0.0
    for block in aligner.align_frames(frames):
        log_likelihood += float(block.log_likelihoods.sum(dtype=np.float64))
        component_indices, frame_indices, values = block.posteriors
        normalized_values = values / block.normalizers[frame_indices]
        block_posteriors.append(SparsePosteriors(component_indices, block_start + frame_indices, normalized_values))
        block_start += len(block.normalizers)
    scatter = _compute_scatter_matrices(frames - aligner.center, aligner.gmm.component_count, block_posteriors)
    return Moments(aligner.center, scatter[:, 0, 0], scatter[:, 0, 1:], scatter[:, 1:, 1:], log_likelihood, len(frames))


def _compute_scatter_matrices(frames: Array, component_count: int, block_posteriors: list[SparsePosteriors]) -> Array:
    """Return the posterior-weighted sums of [1, x][1, x]ᵀ, as a (components, 1 + dim, 1 + dim) array."""
    affine_frames = np.column_stack((np.ones(len(frames), np.float32), frames))
    affine_dim = affine_frames.shape[1]
    scatter = np.zeros((component_count, affine_dim, affine_dim))
    if not block_posteriors:
        return scatter
    component_indices, frame_indices, posteriors = map(np.concatenate, zip(*block_posteriors))
    order = np.argsort(component_indices.astype(np.uint16), kind="stable")
    group_ends = np.cumsum(np.bincount(component_indices))
    for component_index, pair_indices in enumerate(np.split(order, group_ends[:-1])):
        rows = affine_frames.take(frame_indices[pair_indices], axis=0) * np.sqrt(posteriors[pair_indices, None])
        scatter[component_index] = rows.T @ rows
    return scatter
