"""Baum-Welch statistics of utterances, centered and whitened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.ivector.alignment import Aligner, AlignmentOptions
from snrplda.ivector.device import CPU, Device
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.interfaces import FrameSource
from snrplda.options import option

import numpy as np


@dataclass(frozen=True)
class StatisticsOptions(AlignmentOptions):
    posterior_scale: float = option(
        1.0, "weight of a frame; under 1 compensates for the correlation of adjacent frames", low=1e-4, high=100
    )
    variance_weight: float = option(
        0.0, "weight of second-order statistics relative to first-order ones; for --method=pca", low=0
    )


class Statistics(NamedTuple):
    """The statistics of a batch of utterances."""

    counts: Array  # (utterances, components): N
    sums: Array  # (utterances, components × statistics_dim): F

    def to_device(self, device: Device) -> Statistics:
        return Statistics(device.to_device(self.counts), device.to_device(self.sums))

    def to_host(self, device: Device) -> Statistics:
        return Statistics(device.to_host(self.counts), device.to_host(self.sums))

    def scale_sums(self, factors: Array) -> Array:
        """Return `sums` with each component's values multiplied by its entry in (utterances, components) `factors`."""
        sums_by_component = self.sums.reshape(*factors.shape, -1)
        return (sums_by_component * factors[:, :, None]).reshape(self.sums.shape)


type StatisticsSource = Callable[[], Statistics]  # returns a batch on demand, so that they are never all in memory


class StatisticsCollector:
    """Computes the statistics of a batch of utterances when called."""

    def __init__(self, ubm: Gmm, whitening_gmm: Gmm, options: StatisticsOptions, device: Device = CPU) -> None:
        """`ubm` aligns the frames. The means and covariances of `whitening_gmm` center and whiten their sums."""
        if options.variance_weight and whitening_gmm.is_full:
            raise InputError(
                f"--variance-weight={options.variance_weight:g} needs a diagonal UBM; "
                "set it to 0, or train the UBM with --covariance=diag"
            )
        self.aligner = Aligner(ubm, options, device)
        self.device = device
        self.options = options
        self._columns = ubm.speaker_columns
        means = device.to_device(whitening_gmm.means) - self.aligner.center
        self._means = means[:, self._columns].copy()
        whiteners = whitening_gmm.compute_whiteners() * options.posterior_scale
        if not whitening_gmm.is_full:
            whiteners = whiteners[:, self._columns].copy()
        self._whiteners = device.to_device(whiteners)
        self._max_order = 2 if options.variance_weight else 1
        self.statistics_dim = self._means.shape[1] * self._max_order  # the length of one component's sums

    def __call__(self, utterances: Sequence[FrameSource]) -> Statistics:
        xp = self.device.xp
        dim = self.aligner.gmm.dim
        component_count, speaker_dim = self._means.shape
        is_diagonal = self._whiteners.ndim == 2
        counts = xp.empty((len(utterances), component_count), np.float32)
        sums = xp.empty((len(utterances), component_count, self.statistics_dim), np.float32)
        for index, read_frames in enumerate(utterances):
            moments = self.aligner.compute_moments(read_frames(), 1 + dim * self._max_order)
            counts[index] = moments[:, 0]
            zeroth_order = moments[:, :1]
            first_order = moments[:, 1 : 1 + dim][:, self._columns]
            centered = first_order - zeroth_order * self._means
            sums[index, :, :speaker_dim] = centered * self._whiteners if is_diagonal else centered
            if self.options.variance_weight:
                # Σ γ (x − m)² = S − (F + (F − N m)) m. Whitened, its expected value is N, which is subtracted.
                squares = moments[:, 1 + dim :][:, self._columns] - (first_order + centered) * self._means
                scale = self.options.posterior_scale  # which the squared whiteners contain twice
                excess = squares * self._whiteners**2 / scale - zeroth_order * scale
                sums[index, :, speaker_dim:] = excess * self.options.variance_weight
        if not is_diagonal:  # one matrix product per component whitens the whole batch
            sums = (sums.transpose(1, 0, 2) @ self._whiteners).transpose(1, 0, 2)
        return Statistics(counts * self.options.posterior_scale, sums.reshape(len(utterances), -1))
