"""Pang and Mak's sweeps, which fuse the stored scores of a run of conf/snr_fusion.conf in other ways."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from snrplda.arrays import Array, Mapper
from snrplda.calibration.fusion import fuse_scores, make_linear_fusion
from snrplda.calibration.routing import Router
from snrplda.data.evaluation_groups import read_groups
from snrplda.data.selection import read_quality_measures
from snrplda.errors import InputError
from snrplda.evaluation.breakdown import ALL, NOISY, EvaluationOptions, evaluate_systems
from snrplda.io import models
from snrplda.io.trial_lists import read_aligned_scores, read_scores
from snrplda.recipe.analysis.finished_experiment import FinishedExperiment
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.layout import MAIN_TRIALS
from snrplda.reporting.text_tables import METRIC_TITLES, Table, tabulate_by_group
from snrplda.trials import Scores, find_indices

import numpy as np

POOLED = "pooled"
HARD = "hard"
SOFT = "soft"


class FusionExperiment(FinishedExperiment):
    """The scores of the pooled, routed and SNR-dependent systems, and the SNR of each test."""

    def __init__(self, experiment_dir: Path, data_name: str, *other_systems: str) -> None:
        super().__init__(experiment_dir, data_name, POOLED, HARD, SOFT, *other_systems)
        self.snr_dependent_systems = self.builders[0].get_input_names("train_router", HARD)
        systems = (POOLED, HARD, SOFT, *self.snr_dependent_systems, *other_systems)
        self.scores = {system: np.empty(len(self.trials)) for system in systems}
        self.has_speech = np.empty(len(self.trials), bool)
        self.test_snrs = np.empty(len(self.trials.test_ids))
        self._rows_by_gender = {builder.gender: self._read_gender(builder) for builder in self.builders}

    def get_router(self, gender: str) -> Router:
        return models.load(self.find_job("train_router", HARD, gender).output_paths[0], Router)

    def compute_hard_scores(
        self, thresholds: tuple[float, ...] = (), shifted_system: str = "", mean_shift: float = 0.0
    ) -> Array:
        """Return the hard-decision fusion of Eq. 7, at the SNR `thresholds` in dB if any are given.

        The Z-norm mean of `shifted_system` is first raised by `mean_shift` standard deviations.
        """
        expected_count = len(self.snr_dependent_systems) - 1
        if thresholds and len(thresholds) != expected_count:
            raise InputError(
                f"--thresholds has a set of {len(thresholds)}, but this experiment's routing takes {expected_count}"
            )
        inputs = []
        for system in self.snr_dependent_systems:
            shift = mean_shift if system == shifted_system else 0.0
            inputs.append(Scores(self.scores[system] - shift, self.has_speech))
        values = np.empty(len(self.trials))
        for gender, rows in self._rows_by_gender.items():
            router = self.get_router(gender)
            router = replace(router, thresholds=thresholds or router.thresholds)
            gender_inputs = [scores.select_rows(rows) for scores in inputs]
            values[rows] = fuse_scores(
                router, gender_inputs, self.trials.test_indices[rows], {"utt2snr": self.test_snrs}
            ).values
        return values

    def compute_linear_scores(self, pooled_weight: float, routed_scores: Array) -> Array:
        """Return the linear fusion of Eq. 10, of the pooled system's scores and `routed_scores`."""
        inputs = [Scores(self.scores[POOLED], self.has_speech), Scores(routed_scores, self.has_speech)]
        return fuse_scores(make_linear_fusion((pooled_weight,), 2), inputs, self.trials.test_indices, {}).values

    def _read_gender(self, builder: PlanBuilder) -> Array:
        """Fill in the scores and SNRs of the trials that `builder` covers, and return their rows."""
        gender_trials = read_scores(builder.get_scores_path(MAIN_TRIALS, POOLED))[0]
        rows = self.trials.find_rows(gender_trials)
        for system, all_scores in self.scores.items():
            scores = read_aligned_scores(gender_trials, builder.get_scores_path(MAIN_TRIALS, system))
            all_scores[rows] = scores.values
            self.has_speech[rows] = scores.has_speech
        test_ids = gender_trials.test_ids
        quality_measures = read_quality_measures(str(builder.get_data_dir("test")), ["utt2snr"], test_ids)
        self.test_snrs[find_indices(test_ids, self.trials.test_ids)] = quality_measures["utt2snr"]
        return rows


def sweep_weights(experiment: FusionExperiment, pooled_weights: Sequence[float]) -> dict[str, Array]:
    """Return scores by row label for Table 4: the pooled system, and its fusions with the hard and the soft one."""
    scores = {POOLED: experiment.scores[POOLED]}
    for system in (HARD, SOFT):
        for weight in pooled_weights:
            scores[f"{system}, w = {weight:g}"] = experiment.compute_linear_scores(weight, experiment.scores[system])
    return scores


def sweep_thresholds(
    experiment: FusionExperiment, threshold_sets: Mapping[str, tuple[float, ...]], pooled_weight: float
) -> dict[str, Array]:
    """Return scores by row label for Table 5: the pooled system, each hard routing, and their linear fusions."""
    hard_scores = {
        f"{HARD} {label}": experiment.compute_hard_scores(thresholds) for label, thresholds in threshold_sets.items()
    }
    linear_scores = {
        f"linear-{label}": experiment.compute_linear_scores(pooled_weight, scores)
        for label, scores in hard_scores.items()
    }
    return {POOLED: experiment.scores[POOLED], **hard_scores, **linear_scores}


def sweep_znorm_means(experiment: FusionExperiment, mean_shift: float) -> dict[str, Array]:
    """Return scores by row label for Fig. 13: hard routing with the Z-norm mean of one system shifted down or up.

    `mean_shift` is in standard deviations. The router's first input is never shifted.
    """
    scores = {POOLED: experiment.scores[POOLED], HARD: experiment.compute_hard_scores()}
    for system in reversed(experiment.snr_dependent_systems[1:]):
        for shift in (-mean_shift, mean_shift):
            label = f"{HARD}, μ {system} {shift:+g}σ"
            scores[label] = experiment.compute_hard_scores(shifted_system=system, mean_shift=shift)
    return scores


def tabulate_sweep(experiment: FusionExperiment, scores: Mapping[str, Array], mapper: Mapper) -> list[Table]:
    """Return tables of the EER and of min C_Primary, with a row for each of a sweep's `scores`."""
    groups = read_groups(experiment.trials, experiment.plan.data_root)
    system_metrics = evaluate_systems(experiment.trials, scores, groups, EvaluationOptions(bootstrap=0), mapper=mapper)
    columns = [group for group in (*groups.conditions, NOISY, ALL) if group in system_metrics[POOLED]]
    return [
        tabulate_by_group(METRIC_TITLES[metric], system_metrics, columns, metric) for metric in ("eer", "min_c_primary")
    ]
