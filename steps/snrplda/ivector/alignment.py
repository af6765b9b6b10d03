"""Posteriors of a mixture's components, and the moments of frames under them.

    log w N(x; m, diag σ²) = (log w − Σ (log 2πσ² + m²/σ²) / 2)  +  Σ x m/σ²  −  Σ x² / 2σ²

So one product with [1, x, x²] scores every component, and a second one with the posteriors gives the moments.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from snrplda.arrays import Array, split_range
from snrplda.ivector.device import CPU, Device
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.tiles import compute_whitened_distances
from snrplda.options import option

import numpy as np

_MIN_EXPONENT = -28.0  # smaller posteriors would produce denormal numbers, which are very slow
# A component whose likelihood, relative to the frame's best, is below this fraction of min_post is not even summed.
_PRESELECTION_FRACTION = 0.2
_SIMD_WIDTH = 16  # float32 values


@dataclass(frozen=True)
class AlignmentOptions:
    num_gselect: int = option(
        20, "components that a full-covariance UBM scores per frame, preselected with diagonal covariances", low=1
    )
    min_post: float = option(0.0, "posteriors below this are dropped, and the rest renormalized", low=0, high=1)
    temperature: float = option(
        1.0, "log-likelihoods are divided by this; over 1 softens the posteriors", low=0.01, high=100
    )


class SparsePosteriors(NamedTuple):
    """The (components, frames) posteriors that remain after pruning, in coordinate format."""

    component_indices: Array
    frame_indices: Array
    values: Array


class AlignedBlock(NamedTuple):
    """The alignment of consecutive frames."""

    expanded_frames: Array  # (frames, 1 + 2 dim) rows [1, x, x²], with x relative to the aligner's center
    posteriors: Array | SparsePosteriors  # (components, frames), not yet divided by the normalizers
    normalizers: Array  # (frames,)
    log_likelihoods: Array  # (frames,)


class Aligner:
    """Computes the posteriors of a GMM's components in float32, on the CPU or a GPU."""

    def __init__(self, gmm: Gmm, options: AlignmentOptions, device: Device = CPU) -> None:
        self.gmm = gmm
        self.options = options
        self.device = device
        self._is_sparse = gmm.is_full or options.min_post > 0
        if self._is_sparse:
            import_module("scipy.sparse")  # once before the fork, instead of in every worker

        center = (gmm.weights @ gmm.means).astype(np.float32)  # keeps x² small enough for float32
        self.center = device.to_device(center)
        means = gmm.means - center
        inverse_temperature = 1 / options.temperature

        diagonal_gmm = gmm.to_diagonal()
        precisions = gmm.alignment_mask / diagonal_gmm.covariances
        constants = diagonal_gmm.compute_log_peaks() - (means**2 * precisions).sum(axis=1) / 2
        coefficients = np.column_stack((constants, means * precisions, -precisions / 2))  # of [1, x, x²]
        self.diagonal_parameters = device.to_device(coefficients * inverse_temperature)

        if gmm.is_full:
            whiteners = gmm.compute_whiteners() * np.sqrt(inverse_temperature / 2)
            self._affine_whiteners = device.to_device(np.concatenate((-means[:, None] @ whiteners, whiteners), axis=1))
            self._log_peaks = device.to_device(gmm.compute_log_peaks() * inverse_temperature)

    def align_frames(self, frames: Array) -> Iterator[AlignedBlock]:
        """Yield the alignment of (frames, dim) features, in blocks that fit the device's cache."""
        xp = self.device.xp
        dim = self.gmm.dim
        frames = self.device.to_device(frames)
        for rows in split_range(len(frames), self._choose_block_size()):
            expanded = xp.empty((rows.stop - rows.start, 1 + 2 * dim), np.float32)
            expanded[:, 0] = 1
            xp.subtract(frames[rows], self.center, out=expanded[:, 1 : 1 + dim])
            xp.square(expanded[:, 1 : 1 + dim], out=expanded[:, 1 + dim :])
            if self.gmm.is_full:
                block = self._align_full(expanded)
            elif self.options.min_post:
                block = self._align_diagonal_sparse(expanded)
            else:
                block = self._align_diagonal_dense(expanded)
            if self.gmm.is_weighted:
                block.normalizers[:] /= xp.maximum(frames[rows, -1], 1e-6)
            yield block

    def compute_moments(self, frames: Array, column_count: int) -> Array:
        """Return the posterior-weighted sums of [1, x, x²] over `frames`, cut to (components, column_count)."""
        if not len(frames):
            return self.device.xp.zeros((self.gmm.component_count, column_count), np.float32)
        block_moments = (self.compute_block_moments(block, column_count) for block in self.align_frames(frames))
        total = next(block_moments)
        for moments in block_moments:
            total += moments
        return total

    def compute_block_moments(self, block: AlignedBlock, column_count: int) -> Array:
        """Return the posterior-weighted sums of [1, x, x²] over `block`, cut to (components, column_count)."""
        if isinstance(block.posteriors, SparsePosteriors):
            component_indices, frame_indices, values = block.posteriors
            return self.device.multiply_sparse_matrix(
                component_indices,
                frame_indices,
                values / block.normalizers[frame_indices],
                self.gmm.component_count,
                block.expanded_frames[:, :column_count],
            )
        # A product with whole SIMD vectors is faster, although it is larger.
        padded_count = math.ceil(column_count / _SIMD_WIDTH) * _SIMD_WIDTH
        scaled_frames = block.expanded_frames[:, :padded_count] * (1 / block.normalizers)[:, None]
        return (block.posteriors @ scaled_frames)[:, :column_count]

    def _choose_block_size(self) -> int:
        """Return the maximum frame count of a block."""
        frame_count = max(self.device.block_element_count // self.gmm.component_count, 128)
        if self._is_sparse:
            frame_count *= 8
        return min(frame_count, self.device.block_element_count // 64)

    def _align_diagonal_dense(self, expanded: Array) -> AlignedBlock:
        xp = self.device.xp
        scores = self.diagonal_parameters @ expanded.T
        max_scores = scores.max(axis=0)
        scores -= max_scores
        xp.maximum(scores, _MIN_EXPONENT, out=scores)
        posteriors = xp.exp(scores, out=scores)
        normalizers = posteriors.sum(axis=0)
        return AlignedBlock(expanded, posteriors, normalizers, max_scores + xp.log(normalizers))

    def _align_diagonal_sparse(self, expanded: Array) -> AlignedBlock:
        scores = self.diagonal_parameters @ expanded.T
        max_scores = scores.max(axis=0)
        thresholds = max_scores + math.log(_PRESELECTION_FRACTION * self.options.min_post)
        flat_indices = self.device.xp.flatnonzero(scores >= thresholds)
        component_indices = flat_indices // len(expanded)
        frame_indices = flat_indices - component_indices * len(expanded)
        return self._prune_posteriors(expanded, component_indices, frame_indices, scores.take(flat_indices), max_scores)

    def _align_full(self, expanded: Array) -> AlignedBlock:
        """Use the full covariances of only each frame's `num_gselect` best components, as Kaldi's gmm-gselect does."""
        xp = self.device.xp
        count = min(self.options.num_gselect, self.gmm.component_count)
        component_indices = xp.argpartition(expanded @ -self.diagonal_parameters.T, count - 1, axis=1)
        component_indices = component_indices[:, :count].ravel()
        frame_indices = xp.arange(len(component_indices)) // count
        scores = self._log_peaks[component_indices] - compute_whitened_distances(
            expanded[:, : 1 + self.gmm.dim], self._affine_whiteners, frame_indices, component_indices, self.device
        )
        max_scores = scores.reshape(-1, count).max(axis=1)
        return self._prune_posteriors(expanded, component_indices, frame_indices, scores, max_scores)

    def _prune_posteriors(
        self, expanded: Array, component_indices: Array, frame_indices: Array, scores: Array, max_scores: Array
    ) -> AlignedBlock:
        """Convert the scores of (component, frame) pairs to posteriors, and drop those below `min_post`."""
        xp = self.device.xp
        values = xp.exp(xp.maximum(scores - max_scores[frame_indices], _MIN_EXPONENT))
        totals = xp.bincount(frame_indices, values, len(expanded)).astype(np.float32)
        thresholds = xp.minimum(self.options.min_post * totals, 1)  # the best component has the value 1, and remains
        selected = xp.flatnonzero(values >= thresholds[frame_indices])
        posteriors = SparsePosteriors(component_indices[selected], frame_indices[selected], values[selected])
        normalizers = xp.bincount(posteriors.frame_indices, posteriors.values, len(expanded)).astype(np.float32)
        return AlignedBlock(expanded, posteriors, normalizers, max_scores + xp.log(totals))
