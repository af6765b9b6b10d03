"""An experiment whose scores are published: its trials, and the scores of each system."""

from functools import cached_property
from typing import NamedTuple

from snrplda.arrays import Array, Mapper
from snrplda.data.evaluation_groups import add_model_identities, read_groups
from snrplda.evaluation.breakdown import TrialGroups
from snrplda.io.trial_lists import read_aligned_scores, read_scores, read_trials
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.job import Job
from snrplda.recipe.planning.layout import MAIN_TRIALS, get_published_scores_path
from snrplda.trials import Scores, Trials

import numpy as np

FULL_LENGTH = "full"  # the name of the uncut tests, beside the durations


class DurationScores(NamedTuple):
    trials: Trials  # those that every compared duration has
    scores: dict[str, dict[str, Array]]  # by duration, then by system; empty unless `trials` has both classes


class ScoredExperiment:
    def __init__(self, plan: Plan, mapper: Mapper) -> None:
        self.plan = plan
        self.mapper = mapper
        self.builders = plan.get_builders_with_trials()
        variants = plan.get_variants_with_trials()
        self.durations = [name for name in plan.recipe.duration_names if name in variants]
        self.trials = add_model_identities(read_trials(plan.data_root / "trials"), plan.data_root)
        main_scores = self._read_scores(MAIN_TRIALS, self.trials)
        self.scores = {system: scores.values for system, scores in main_scores.items()}
        has_speech = main_scores[plan.recipe.final_system].has_speech
        self.trials_without_speech = self.trials.select_rows(np.flatnonzero(~has_speech))

    @cached_property
    def groups(self) -> TrialGroups:
        return read_groups(self.trials, self.plan.data_root)

    def find_jobs(self, step_name: str) -> list[tuple[PlanBuilder, Job]]:
        """Return each job that runs `step_name`, with the builder of its gender."""
        matches = []
        for builder in self.builders:
            matches += [(builder, job) for job in builder.jobs.values() if job.step_name == step_name]
        return matches

    def read_score_values(self, trial_set: str, trials: Trials) -> dict[str, Array]:
        """Return each system's published scores for `trial_set`, in the order of `trials`."""
        return {system: scores.values for system, scores in self._read_scores(trial_set, trials).items()}

    def read_duration_scores(self, durations: list[str]) -> DurationScores:
        """Return the trials that all `durations` have, and their scores at each duration and at FULL_LENGTH."""
        is_common = np.full(len(self.trials), bool(durations))
        for duration in durations:
            path = get_published_scores_path(self.plan.experiment_dir, duration, self.plan.recipe.final_system)
            is_common &= read_scores(path)[0].find_rows(self.trials) >= 0
        trials = self.trials.select_rows(np.flatnonzero(is_common))
        if not len(trials) or trials.is_target.all() or not trials.is_target.any():
            return DurationScores(trials, {})
        scores = {duration: self.read_score_values(duration, trials) for duration in durations}
        scores[FULL_LENGTH] = self.read_score_values(MAIN_TRIALS, trials)
        return DurationScores(trials, scores)

    def _read_scores(self, trial_set: str, trials: Trials) -> dict[str, Scores]:
        systems = list(dict.fromkeys(self.plan.recipe.systems))
        paths = [get_published_scores_path(self.plan.experiment_dir, trial_set, system) for system in systems]
        return dict(zip(systems, self.mapper(lambda path: read_aligned_scores(trials, path), paths), strict=True))
