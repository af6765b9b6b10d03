"""Allowing for a severe distortion that both sides of a trial may share, which nothing reveals with certainty.

With the probability ε of such a distortion, and the likelihood ratios LR without it and LR_d with it,

    1 / LR_final = (1 − ε) / LR + ε / LR_d.

So evidence against a claim stays as it is, and evidence for it is at most LR_d / ε.
"""

from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.calibration.logistic import fit_logistic_regression

import numpy as np

_PRIOR_STDS = np.array([2.0, 0.5])  # of the offset and of the slope
_MIN_SLOPE = 0.02


@dataclass(frozen=True)
class SharedDistortion:
    """log LR_d = `offset` + `slope` × log LR."""

    probability: float
    offset: float
    slope: float

    def __call__(self, llrs: Array) -> Array:
        distorted_llrs = self.offset + self.slope * llrs
        return -np.logaddexp(np.log1p(-self.probability) - llrs, np.log(self.probability) - distorted_llrs)

    @classmethod
    def from_trials(
        cls, probability: float, llrs: Array, is_target: Array, prior: float, effective_trial_count: float
    ) -> SharedDistortion:
        """Return the MAP estimate from the `llrs` of distorted trials, with a prior that is centered on no evidence."""
        design = np.column_stack((np.ones(len(llrs)), llrs))
        penalty = np.diag(_PRIOR_STDS**-2) / effective_trial_count
        (offset, slope), _ = fit_logistic_regression(design, is_target, prior, penalty, np.zeros(2))
        return cls(probability, float(offset), max(float(slope), _MIN_SLOPE))

    def interpolate(self, other: SharedDistortion, other_weight: float) -> SharedDistortion:
        offset = self.offset + other_weight * (other.offset - self.offset)
        return SharedDistortion(self.probability, offset, self.slope + other_weight * (other.slope - self.slope))
