"""Metrics of systems over groups of trials: conditions, genders and additional trial lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from snrplda.arrays import Array, Mapper, map_serially
from snrplda.evaluation.bootstrap import SpeakerBootstrap, compute_confidence_interval, compute_eer_interval
from snrplda.evaluation.metrics import compute_metrics
from snrplda.options import option
from snrplda.trials import Trials, find_indices

import numpy as np

type Metrics = dict[str, Any]  # metric name: value
type GroupMetrics = dict[str, Metrics]  # by group name
type SystemMetrics = dict[str, GroupMetrics]  # by system name

ALL = "all"
CLEAN = "clean"
NOISY = "noisy"
GENDERS = {"f": "female", "m": "male"}
MIN_BOOTSTRAP_SPEAKERS = 5  # with fewer, most replicates merely repeat the original trials


@dataclass(frozen=True)
class EvaluationOptions:
    p_target: float = option(0.01, "target prior of minDCF and actDCF, with unit costs", low=1e-9, high=1 - 1e-9)
    bootstrap: int = option(500, "bootstrap replicates for 95% confidence intervals; 0 for none", low=0)


@dataclass(frozen=True)
class TrialGroups:
    rows: dict[str, Array]  # group name: indices of its trials
    conditions: list[str]  # the groups that are test conditions, easiest first

    @property
    def noisy_conditions(self) -> list[str]:
        """The conditions that are averaged as NOISY: all but CLEAN, if there is that one and at least two more."""
        other_conditions = [name for name in self.conditions if name != CLEAN]
        if CLEAN in self.conditions and len(other_conditions) > 1 and NOISY not in self.rows:
            return other_conditions
        return []


class _SystemEvaluation(NamedTuple):
    metrics: GroupMetrics
    eer_replicates: dict[str, Array]  # group name: (replicate_count,); empty without a bootstrap


def group_trials(
    trials: Trials,
    test_conditions: Mapping[str, str],
    model_genders: Mapping[str, str],
    trial_list_rows: Mapping[str, Array],
) -> TrialGroups:
    """Return the groups ALL, each condition, each gender, each gender in each condition, and `trial_list_rows`.

    A group other than ALL is omitted unless it has both target and non-target trials.
    """
    condition_masks = _make_condition_masks(trials, test_conditions)
    masks = {ALL: np.ones(len(trials), bool), **condition_masks}
    for gender_code, gender in GENDERS.items():
        model_has_gender = np.array([model_genders.get(model_id) == gender_code for model_id in trials.model_ids])
        gender_mask = model_has_gender[trials.model_indices]
        masks[gender] = gender_mask
        for condition, condition_mask in condition_masks.items():
            masks[f"{gender} {condition}"] = gender_mask & condition_mask

    candidate_rows = {name: np.flatnonzero(mask).astype(np.int32) for name, mask in masks.items()}
    candidate_rows.update(trial_list_rows)
    is_target = trials.is_target
    group_rows = {}
    for name, rows in candidate_rows.items():
        if name == ALL or 0 < is_target[rows].sum() < len(rows):
            group_rows[name] = rows
    return TrialGroups(group_rows, [name for name in condition_masks if name in group_rows])


def evaluate_systems(
    trials: Trials,
    scores: Mapping[str, Array],
    groups: TrialGroups,
    options: EvaluationOptions,
    baseline: str = "",
    mapper: Mapper = map_serially,
    known_test_speakers: Array | None = None,
) -> SystemMetrics:
    """Return the metrics of each system in each group, with confidence intervals for the EER.

    `scores` maps each system to its (trial_count,) scores. If `baseline` names one of them, every other system also
    gets "eer_difference", its EER minus the baseline's. `known_test_speakers` is passed to SpeakerBootstrap.
    """
    assert trials.labels is not None
    labels = trials.labels
    bootstrap = make_bootstrap(trials, options.bootstrap, known_test_speakers)

    def evaluate_system(system: str) -> _SystemEvaluation:
        return _evaluate_scores(scores[system], labels, groups, options.p_target, bootstrap)

    systems = list(scores)
    evaluations = dict(zip(systems, mapper(evaluate_system, systems, "metrics"), strict=True))
    for system, evaluation in evaluations.items():
        _add_eer_intervals(evaluation)
        if baseline and system != baseline:
            _add_eer_differences(evaluation, evaluations[baseline])
    return {system: evaluation.metrics for system, evaluation in evaluations.items()}


def _make_condition_masks(trials: Trials, test_conditions: Mapping[str, str]) -> dict[str, Array]:
    """Return a (trial_count,) boolean mask for each test condition, easiest condition first."""
    unique_conditions = {test_conditions[test_id] for test_id in trials.test_ids if test_id in test_conditions}
    conditions = sorted(unique_conditions, key=_get_difficulty_key)
    test_condition_indices = find_indices([test_conditions.get(test_id, "") for test_id in trials.test_ids], conditions)
    trial_condition_indices = test_condition_indices.astype(np.int32)[trials.test_indices]
    masks = {}
    for index, condition in enumerate(conditions):
        name = f"{condition} (condition)" if condition == ALL else condition
        masks[name] = trial_condition_indices == index
    return masks


def _get_difficulty_key(condition: str) -> tuple[bool, float, str]:
    """Return a sort key that puts CLEAN first, then SNRs such as "6dB" in descending order, then other names."""
    try:
        snr = float(condition.lower().removesuffix("db"))
    except ValueError:
        return condition != CLEAN, float("inf"), condition
    return True, -snr, condition


def make_bootstrap(trials: Trials, replicate_count: int, known_test_speakers: Array | None) -> SpeakerBootstrap | None:
    """Return None if there are no replicates, or too few speakers."""
    if not replicate_count:
        return None
    bootstrap = SpeakerBootstrap(trials, replicate_count, known_test_speakers)
    return bootstrap if bootstrap.speaker_count >= MIN_BOOTSTRAP_SPEAKERS else None


def _evaluate_scores(
    scores: Array, labels: Array, groups: TrialGroups, p_target: float, bootstrap: SpeakerBootstrap | None
) -> _SystemEvaluation:
    metrics: GroupMetrics = {}
    eer_replicates = {}
    for name, rows in groups.rows.items():
        metrics[name] = compute_metrics(scores[rows], labels[rows], p_target)
        if bootstrap:
            eer_replicates[name] = bootstrap.compute_eers(scores, rows, metrics[name]["eer"])
    if noisy_conditions := groups.noisy_conditions:
        metrics[NOISY] = _average_metrics([metrics[name] for name in noisy_conditions])
        if bootstrap:
            eer_replicates[NOISY] = np.mean([eer_replicates[name] for name in noisy_conditions], axis=0)
    return _SystemEvaluation(metrics, eer_replicates)


def _average_metrics(condition_metrics: list[Metrics]) -> Metrics:
    """Return the unweighted mean of each metric, and the sum of each trial count."""
    averages: Metrics = {}
    for key in condition_metrics[0]:
        values = [metrics[key] for metrics in condition_metrics]
        averages[key] = sum(values) if key in ("targets", "nontargets") else float(np.mean(values))
    return averages


def _add_eer_intervals(evaluation: _SystemEvaluation) -> None:
    for name, replicates in evaluation.eer_replicates.items():
        metrics = evaluation.metrics[name]
        metrics["eer_interval"] = compute_eer_interval(replicates, min(metrics["targets"], metrics["nontargets"]))


def _add_eer_differences(evaluation: _SystemEvaluation, baseline: _SystemEvaluation) -> None:
    for name, metrics in evaluation.metrics.items():
        metrics["eer_difference"] = metrics["eer"] - baseline.metrics[name]["eer"]
        if evaluation.eer_replicates:
            differences = evaluation.eer_replicates[name] - baseline.eer_replicates[name]
            metrics["eer_difference_interval"] = compute_confidence_interval(differences)
