"""The errors at several thresholds, from which a user can choose one."""

from snrplda.arrays import Array
from snrplda.evaluation.bootstrap import SpeakerBootstrap, compute_error_interval
from snrplda.evaluation.breakdown import Metrics

import numpy as np

_FALSE_ACCEPT_RATES = (0.1, 0.05, 0.02, 0.01, 0.005, 0.001, 0.0001)
_DECIMALS = 2


def compute_threshold_errors(
    llrs: Array, is_target: Array, default_threshold: float, bootstrap: SpeakerBootstrap | None
) -> list[Metrics]:
    """Return the errors in percent at `default_threshold`, and at the thresholds of some round false-accept rates.

    `llrs` is -inf for a trial that no threshold accepts. The rows are in ascending order of threshold.
    """
    thresholds = np.unique([default_threshold, *_find_rate_thresholds(llrs[~is_target])])
    rows: list[Metrics] = [
        {"threshold": threshold, "is_default": bool(threshold == default_threshold)}
        for threshold in thresholds.tolist()
    ]
    for metric, is_in_class in (("false_accept", ~is_target), ("miss", is_target)):
        trial_rows = np.flatnonzero(is_in_class)
        rejection_rates = np.searchsorted(np.sort(llrs[trial_rows]), thresholds) / len(trial_rows)
        if bootstrap:
            replicates = bootstrap.compute_rejection_rates(thresholds, llrs, trial_rows)[:, 1:-1]
            rejection_rates = np.vstack((rejection_rates, replicates))
        rates = np.atleast_2d(100 * (rejection_rates if metric == "miss" else 1 - rejection_rates))
        for row, (rate, *replicate_rates) in zip(rows, rates.T.tolist()):
            row[metric] = rate
            if interval := compute_error_interval(np.array(replicate_rates), len(trial_rows)):
                row[f"{metric}_interval"] = interval
    return rows


def _find_rate_thresholds(impostor_llrs: Array) -> list[float]:
    """Return the lowest rounded threshold for each rate that at least one trial represents."""
    descending_llrs = np.sort(impostor_llrs)[::-1]
    accepted_counts = [int(rate * len(impostor_llrs)) for rate in _FALSE_ACCEPT_RATES]
    rejected_llrs = descending_llrs[[count for count in accepted_counts if count]]
    scale = 10**_DECIMALS
    return ((np.floor(rejected_llrs[np.isfinite(rejected_llrs)] * scale) + 1) / scale).tolist()
