"""SNR-dependent scoring (Pang and Mak, section 3): a test's measured SNR selects or weights the systems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.options import format_value, option

import numpy as np

_VARIANCE_FLOOR = 0.25  # dB²


@dataclass(frozen=True)
class RouterOptions:
    classes: tuple[str, ...] = option(
        (), "each system's class, noisiest first: a utt2copy label, or a clause such as utt2snr=5..20"
    )
    decision: Literal["hard", "soft"] = option("soft", "hard selects one system (Eq. 7); soft weights all (Eq. 9)")
    thresholds: tuple[float, ...] = option(
        (), "η in dB, ascending, one fewer than the classes; by default where their posteriors cross", -inf, inf
    )
    iterations: int = option(10, "EM iterations of the SNR mixture, which starts from each class's moments", low=0)

    def __post_init__(self) -> None:
        class_count = len(self.classes)
        thresholds = list(self.thresholds)
        if thresholds and (len(thresholds) != class_count - 1 or thresholds != sorted(thresholds)):
            raise InputError(
                f"{class_count} classes need {class_count - 1} --thresholds, in rising order, "
                f"not {format_value(self.thresholds)}"
            )


@dataclass(frozen=True)
class Router:
    """A one-dimensional Gaussian mixture over the SNR, with one component for each system."""

    classes: tuple[str, ...]
    weights: Array  # (classes,)
    means: Array  # (classes,) in dB
    variances: Array  # (classes,)
    thresholds: tuple[float, ...]  # in dB, for the hard decision
    decision: str

    @property
    def system_count(self) -> int:
        return len(self.classes)

    @property
    def quality_tables(self) -> tuple[str, ...]:
        return ("utt2snr",)

    def compute_log_densities(self, snrs: Array) -> Array:
        """Return the (tests, classes) joint log densities, which include the mixture weights."""
        log_normalizers = np.log(2 * np.pi * self.variances)
        return np.log(self.weights) - ((snrs[:, None] - self.means) ** 2 / self.variances + log_normalizers) / 2

    def compute_posteriors(self, snrs: Array) -> Array:
        """Return the (tests, classes) posteriors of Eq. 8.

        The SNRs are clipped to the range of the means, since the widest component would dominate beyond it.
        """
        clipped_snrs = np.clip(snrs, self.means.min(), self.means.max())
        return _compute_softmax(self.compute_log_densities(clipped_snrs))

    def compute_coefficients(self, quality_measures: Mapping[str, Array], test_count: int) -> Array:
        """Return a (tests, 1 + systems) array: an offset of zero, and the weight of each system."""
        snrs = quality_measures["utt2snr"]
        if self.decision == "soft":
            return np.column_stack((np.zeros(test_count), self.compute_posteriors(snrs)))
        system_indices = np.searchsorted(self.thresholds, snrs, side="left")
        return np.eye(1 + self.system_count)[1 + system_indices]


def train_router(class_snrs: Sequence[Array], options: RouterOptions) -> Router:
    """Return the router fitted on `class_snrs`, the measured SNRs of each class's training utterances."""
    class_count = len(options.classes)
    snrs = np.concatenate(class_snrs)
    one_hot_classes = np.repeat(np.eye(class_count), [len(values) for values in class_snrs], axis=0)
    router = _fit_mixture(snrs, one_hot_classes, options)
    class_means = router.means
    if (np.diff(class_means) <= 0).any():
        measured = ", ".join(f"{name} {mean:.1f} dB" for name, mean in zip(options.classes, class_means))
        raise InputError(f"--classes and their systems must go from the noisiest to the cleanest; measured: {measured}")
    for _ in range(options.iterations):
        updated_router = _fit_mixture(snrs, _compute_softmax(router.compute_log_densities(snrs)), options)
        nearest_classes = np.abs(updated_router.means[:, None] - class_means).argmin(axis=1)
        if (nearest_classes != np.arange(class_count)).any():
            break  # a component would no longer represent the class of its system
        router = updated_router
    return replace(router, thresholds=options.thresholds or _find_decision_boundaries(router))


def _fit_mixture(snrs: Array, responsibilities: Array, options: RouterOptions) -> Router:
    """Return the result of the M step for (utterances, classes) `responsibilities`, without thresholds."""
    counts = responsibilities.sum(axis=0) + 1e-10
    means = snrs @ responsibilities / counts
    variances = np.maximum(snrs**2 @ responsibilities / counts - means**2, _VARIANCE_FLOOR)
    return Router(options.classes, counts / counts.sum(), means, variances, (), options.decision)


def _find_decision_boundaries(router: Router) -> tuple[float, ...]:
    """Return the SNR between each two adjacent means at which their posteriors are equal, to 0.01 dB."""
    boundaries = []
    for index in range(router.system_count - 1):
        grid = np.linspace(router.means[index], router.means[index + 1], 1001)
        log_densities = router.compute_log_densities(grid)
        differences = np.abs(log_densities[:, index] - log_densities[:, index + 1])
        boundaries.append(round(float(grid[differences.argmin()]), 2))
    return tuple(boundaries)


def _compute_softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
