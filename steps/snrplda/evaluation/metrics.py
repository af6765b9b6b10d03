"""Detection metrics. A trial is accepted when its score reaches the threshold, so tied scores are never split."""

from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.calibration.logistic import compute_cllr
from snrplda.errors import InputError
from snrplda.trials import KNOWN_NONTARGET, TARGET, UNKNOWN_NONTARGET

import numpy as np

PRIMARY_PRIORS = (0.01, 0.001)  # the target priors of SRE12's C_Primary
P_KNOWN = 0.5  # SRE12's weight of the known non-target speakers
_ROUNDING_TOLERANCE = 1e-12


class RocCurve(NamedTuple):
    """Error rates in [0, 1] at increasing thresholds. All three arrays have the shape (threshold_count,)."""

    thresholds: Array
    miss_rates: Array
    false_alarm_rates: Array

    def compute_eer(self) -> float:
        """Return the equal error rate as a fraction, interpolated linearly between thresholds."""
        return float(np.interp(0, self.miss_rates - self.false_alarm_rates, self.miss_rates))

    def compute_costs(self, p_target: float) -> Array:
        """Return the normalized detection cost at each threshold, with unit costs for both errors."""
        costs = p_target * self.miss_rates + (1 - p_target) * self.false_alarm_rates
        return costs / min(p_target, 1 - p_target)

    def compute_min_dcf(self, p_target: float) -> float:
        """Return the lowest normalized detection cost over the thresholds."""
        return float(self.compute_costs(p_target).min())

    def get_miss_rate_at(self, max_false_alarm_rate: float) -> float:
        """Return the lowest miss rate whose false alarm rate is at most `max_false_alarm_rate`."""
        is_allowed = self.false_alarm_rates <= max_false_alarm_rate + _ROUNDING_TOLERANCE
        return float(self.miss_rates[is_allowed].min())

    def get_false_alarm_rate_at(self, max_miss_rate: float) -> float:
        """Return the lowest false alarm rate whose miss rate is at most `max_miss_rate`."""
        is_allowed = self.miss_rates <= max_miss_rate + _ROUNDING_TOLERANCE
        return float(self.false_alarm_rates[is_allowed].min())

    def compute_min_cllr(self) -> float:
        """Return Cllr after the optimal monotonic calibration, which pool-adjacent-violators finds."""
        from scipy.optimize import isotonic_regression

        # The probability mass of each class between consecutive thresholds.
        target_mass = np.diff(self.miss_rates)
        nontarget_mass = -np.diff(self.false_alarm_rates)
        is_occupied = target_mass + nontarget_mass > 0
        target_mass = target_mass[is_occupied]
        nontarget_mass = nontarget_mass[is_occupied]

        bin_mass = target_mass + nontarget_mass
        pool_starts = isotonic_regression(target_mass / bin_mass, weights=bin_mass).blocks[:-1]
        target_mass = np.add.reduceat(target_mass, pool_starts)
        nontarget_mass = np.add.reduceat(nontarget_mass, pool_starts)

        class_mass = np.r_[target_mass, nontarget_mass]
        pool_mass = np.tile(target_mass + nontarget_mass, 2)
        is_positive = class_mass > 0
        return float(class_mass[is_positive] @ np.log2(pool_mass[is_positive] / class_mass[is_positive]) / 2)


def compute_roc(target_scores: Array, nontarget_scores: Array, unknown_scores: Array | None = None) -> RocCurve:
    """Return the corners of the ROC curve, from accepting every trial to accepting none. Scores must be sorted.

    With `unknown_scores`, `nontarget_scores` are those of the known non-target speakers, weighted by P_KNOWN.
    """
    # Between two target scores only the false alarm rate changes, so the corners lie at those scores and just above.
    unique_scores = target_scores[np.r_[True, np.diff(target_scores) > 0]]
    corners = np.column_stack((unique_scores, np.nextafter(unique_scores, np.inf))).ravel()
    thresholds = np.r_[-np.inf, corners, np.inf]
    return _compute_error_rates(thresholds, target_scores, nontarget_scores, unknown_scores)


def compute_act_dcf(
    p_target: float, target_scores: Array, nontarget_scores: Array, unknown_scores: Array | None = None
) -> float:
    """Return the normalized cost at the Bayes threshold for `p_target`. Scores must be sorted log-likelihood ratios."""
    operating_point = _compute_bayes_error_rates(p_target, target_scores, nontarget_scores, unknown_scores)
    return operating_point.compute_min_dcf(p_target)


def split_scores(scores: Array, labels: Array) -> tuple[Array, Array]:
    """Return the sorted target scores and the sorted non-target scores. Raise InputError if either class is empty."""
    is_target = labels == TARGET
    if is_target.all() or not is_target.any():
        missing_class = "non-target" if is_target.any() else "target"
        raise InputError(f"there are no {missing_class} trials, and the metrics need both classes; check the labels")
    return np.sort(scores[is_target]), np.sort(scores[~is_target])


def compute_metrics(scores: Array, labels: Array, p_target: float = 0.01) -> dict[str, float]:
    """Return every metric by its key in results.json. Error rates are in percent, and costs are normalized.

    `scores` and `labels` have the shape (trial_count,).
    """
    target_scores, nontarget_scores = split_scores(scores, labels)
    curve = compute_roc(target_scores, nontarget_scores)
    operating_point = _compute_bayes_error_rates(p_target, target_scores, nontarget_scores)

    # C_Primary weights known and unknown non-target speakers equally, if the labels distinguish them.
    known_scores = np.sort(scores[labels == KNOWN_NONTARGET])
    unknown_scores = np.sort(scores[labels == UNKNOWN_NONTARGET])
    if len(known_scores) and len(unknown_scores):
        primary_scores = [target_scores, known_scores, unknown_scores]
        primary_curve = compute_roc(*primary_scores)
    else:
        primary_scores = [target_scores, nontarget_scores]
        primary_curve = curve

    return {
        "eer": 100 * curve.compute_eer(),
        "min_dcf": curve.compute_min_dcf(p_target),
        "act_dcf": operating_point.compute_min_dcf(p_target),
        "miss": 100 * float(operating_point.miss_rates[0]),
        "false_accept": 100 * float(operating_point.false_alarm_rates[0]),
        "cllr": compute_cllr(target_scores, nontarget_scores),
        "min_cllr": curve.compute_min_cllr(),
        "min_c_primary": float(np.mean([primary_curve.compute_min_dcf(prior) for prior in PRIMARY_PRIORS])),
        "act_c_primary": float(np.mean([compute_act_dcf(prior, *primary_scores) for prior in PRIMARY_PRIORS])),
        "miss_at_4_fa": 100 * curve.get_miss_rate_at(0.04),
        "miss_at_2.5_fa": 100 * curve.get_miss_rate_at(0.025),
        "fa_at_10_miss": 100 * curve.get_false_alarm_rate_at(0.1),
        "targets": len(target_scores),
        "nontargets": len(nontarget_scores),
    }


def _compute_bayes_error_rates(
    p_target: float, target_scores: Array, nontarget_scores: Array, unknown_scores: Array | None = None
) -> RocCurve:
    """Return a curve with one point, at the threshold log((1 - p_target) / p_target)."""
    thresholds = np.log([(1 - p_target) / p_target])
    return _compute_error_rates(thresholds, target_scores, nontarget_scores, unknown_scores)


def _compute_error_rates(
    thresholds: Array, target_scores: Array, nontarget_scores: Array, unknown_scores: Array | None
) -> RocCurve:
    def compute_rejection_rates(sorted_scores: Array) -> Array:
        return np.searchsorted(sorted_scores, thresholds) / len(sorted_scores)

    true_rejection_rates = compute_rejection_rates(nontarget_scores)
    if unknown_scores is not None:
        true_rejection_rates = P_KNOWN * true_rejection_rates + (1 - P_KNOWN) * compute_rejection_rates(unknown_scores)
    return RocCurve(thresholds, compute_rejection_rates(target_scores), 1 - true_rejection_rates)
