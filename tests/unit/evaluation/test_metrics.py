"""The metrics against brute force, on scores with many ties, and against the llreval package."""

from itertools import pairwise

from snrplda.errors import InputError
from snrplda.evaluation.metrics import compute_metrics
from snrplda.trials import KNOWN_NONTARGET, NONTARGET, TARGET, UNKNOWN_NONTARGET

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llreval.bayes_error_rate import fast_Bayes_error_rate
from llreval.pav_rocch import PAV, ROCCH
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from scipy.optimize import isotonic_regression

LABELS = {"targets": TARGET, "nontargets": NONTARGET, "known": KNOWN_NONTARGET, "unknown": UNKNOWN_NONTARGET}

hypothesis_settings = settings(derandomize=True, deadline=None, max_examples=150, database=None)
tied_scores = st.lists(st.integers(-3, 8), min_size=1, max_size=30).map(lambda scores: np.array(scores, float))


def compute_shuffled_metrics(p_target=0.01, **scores_by_class):
    """Return the metrics of scores that are given by the keys of LABELS, after shuffling the trials."""
    labels = np.concatenate([np.full(len(scores), LABELS[name]) for name, scores in scores_by_class.items()])
    scores = np.concatenate(list(scores_by_class.values()))
    order = np.random.default_rng(0).permutation(len(labels))
    return compute_metrics(scores[order], labels[order], p_target)


def compute_error_rates(threshold, targets, *nontarget_classes):
    """Return the miss rate, and the mean of the false alarm rates of `nontarget_classes`."""
    false_alarm_rates = [np.mean(scores >= threshold) for scores in nontarget_classes]
    return np.mean(targets < threshold), np.mean(false_alarm_rates)


def list_operating_points(*score_classes):
    thresholds = [*np.unique(np.concatenate(score_classes)), np.inf]
    return [compute_error_rates(threshold, *score_classes) for threshold in thresholds]


def compute_cost(prior, miss_rate, false_alarm_rate):
    return (prior * miss_rate + (1 - prior) * false_alarm_rate) / min(prior, 1 - prior)


def compute_min_cost(prior, *score_classes):
    return min(compute_cost(prior, *point) for point in list_operating_points(*score_classes))


def compute_actual_cost(prior, *score_classes):
    return compute_cost(prior, *compute_error_rates(np.log(1 / prior - 1), *score_classes))


def interpolate_eer(operating_points):
    """Return the miss rate where the polyline through `operating_points` crosses the diagonal."""
    for (miss, false_alarm), (next_miss, next_false_alarm) in pairwise(operating_points):
        if miss < false_alarm and next_miss >= next_false_alarm:
            fraction = (false_alarm - miss) / (false_alarm - miss + next_miss - next_false_alarm)
            return miss + fraction * (next_miss - miss)
    raise AssertionError("the curve does not cross the diagonal")


@hypothesis_settings
@given(tied_scores, tied_scores, st.sampled_from([0.01, 0.5, 0.9]))
def test_error_rates_and_costs_equal_brute_force(targets, nontargets, prior):
    points = list_operating_points(targets, nontargets)
    expected = {
        "eer": 100 * interpolate_eer(points),
        "min_dcf": compute_min_cost(prior, targets, nontargets),
        "act_dcf": compute_actual_cost(prior, targets, nontargets),
        "miss_at_4_fa": 100 * min(miss for miss, false_alarm in points if false_alarm <= 0.04),
        "miss_at_2.5_fa": 100 * min(miss for miss, false_alarm in points if false_alarm <= 0.025),
        "fa_at_10_miss": 100 * min(false_alarm for miss, false_alarm in points if miss <= 0.1),
    }
    actual = compute_shuffled_metrics(prior, targets=targets, nontargets=nontargets)
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@hypothesis_settings
@given(tied_scores, tied_scores, tied_scores)
def test_c_primary_weights_known_and_unknown_impostors_equally(targets, known, unknown):
    priors = (0.01, 0.001)
    expected_min = np.mean([compute_min_cost(prior, targets, known, unknown) for prior in priors])
    expected_act = np.mean([compute_actual_cost(prior, targets, known, unknown) for prior in priors])
    actual = compute_shuffled_metrics(targets=targets, known=known, unknown=unknown)
    assert actual["min_c_primary"] == pytest.approx(expected_min, abs=1e-9)
    assert actual["act_c_primary"] == pytest.approx(expected_act, abs=1e-9)


@hypothesis_settings
@given(tied_scores, tied_scores)
def test_min_cllr_equals_cllr_after_isotonic_regression(targets, nontargets):
    unique_scores = np.unique(np.r_[targets, nontargets])
    target_mass = (targets[:, None] == unique_scores).mean(axis=0)
    total_mass = target_mass + (nontargets[:, None] == unique_scores).mean(axis=0)
    posteriors = isotonic_regression(target_mass / total_mass, weights=total_mass).x
    target_posteriors = posteriors[np.searchsorted(unique_scores, targets)]
    nontarget_posteriors = posteriors[np.searchsorted(unique_scores, nontargets)]
    expected = -(np.log2(target_posteriors).mean() + np.log2(1 - nontarget_posteriors).mean()) / 2
    actual = compute_shuffled_metrics(targets=targets, nontargets=nontargets)
    assert actual["min_cllr"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("decimals", [1, 12])
def test_metrics_agree_with_llreval(decimals):
    rng = np.random.default_rng(1)
    targets = rng.normal(4, 3, 2000).round(decimals)
    nontargets = rng.normal(-3, 3, 20_000).round(decimals)
    scores = np.r_[targets, nontargets]
    labels = np.r_[np.ones(len(targets), int), np.zeros(len(nontargets), int)]
    priors = np.array([0.001, 0.01])
    log_odds = np.log(priors / (1 - priors))
    min_costs = ROCCH(PAV(scores, labels)).Bayes_error_rate(log_odds) / priors
    actual_costs = fast_Bayes_error_rate(scores, labels, log_odds) / priors
    convex_hull_eer, cllr, min_cllr = tarnon_2_eer_cllr_mincllr(targets, nontargets)
    expected = {
        "cllr": cllr,
        "min_cllr": min_cllr,
        "min_dcf": min_costs[1],
        "act_dcf": actual_costs[1],
        "min_c_primary": min_costs.mean(),
        "act_c_primary": actual_costs.mean(),
    }
    actual = compute_shuffled_metrics(targets=targets, nontargets=nontargets)
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert -1e-6 < actual["eer"] - 100 * convex_hull_eer < 0.2


def test_huge_scores_do_not_overflow():
    metrics = compute_shuffled_metrics(targets=np.array([1e4, -1e4]), nontargets=np.array([-1e300]))
    assert metrics["cllr"] == pytest.approx(1e4 / 4 / np.log(2))
    assert metrics["eer"] == 0


@pytest.mark.parametrize(("class_name", "message"), [("targets", "no non-target"), ("nontargets", "no target")])
def test_trials_of_one_class_raise_input_error(class_name, message):
    with pytest.raises(InputError, match=message):
        compute_shuffled_metrics(**{class_name: np.arange(3.0)})
