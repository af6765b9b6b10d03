"""Scoring a trial list with a bundle."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.calibration.quality_aware import MAX_UNRELIABLE_LLR
from snrplda.errors import InputError
from snrplda.inference.bad_files import BadFileHandler
from snrplda.inference.batch_embedding import BatchEmbeddingOptions, embed_trials
from snrplda.inference.decisions import Decision, OperatingPoint, ScoredTrials
from snrplda.inference.scoring_tasks import ScoringTask
from snrplda.inference.system import System
from snrplda.runtime.jobs import Jobs
from snrplda.trials import Scores, Trials

import numpy as np


class TrialDecision(NamedTuple):
    """The fields are columns of `snrplda score`'s CSV and JSON Lines."""

    speaker: str
    test: str
    llr: float
    decision: Decision
    threshold: float
    snr: float
    speech_seconds: float
    reason: str


class BatchScores(NamedTuple):
    """The scored trials of a task, in its order. Those of skipped files are absent."""

    trials: Trials
    scores: Scores
    system_trials: list[ScoredTrials]  # one for each system that has trials
    system_indices: Array  # (trials,)
    system_rows: Array  # (trials,) each trial's row among those of its system

    @property
    def acceptable_llrs(self) -> Array:
        """As in `ScoredTrials`."""
        llrs = np.empty(len(self.trials))
        for index, scored_trials in enumerate(self.system_trials):
            llrs[self.system_indices == index] = scored_trials.acceptable_llrs
        return llrs

    def iterate_decisions(self, operating_point: OperatingPoint) -> Iterator[TrialDecision]:
        thresholds = [operating_point.compute_threshold(scored_trials.system) for scored_trials in self.system_trials]
        trials = self.trials
        for index, (system_index, row) in enumerate(zip(self.system_indices.tolist(), self.system_rows.tolist())):
            scored_trials = self.system_trials[system_index]
            test = scored_trials.trials.tests[scored_trials.trials.test_indices[row]]
            decision, reason = scored_trials.decide_trial(row, thresholds[system_index])
            yield TrialDecision(
                trials.model_ids[trials.model_indices[index]],
                trials.test_ids[trials.test_indices[index]],
                round(float(self.scores.values[index]), 6),
                decision,
                round(thresholds[system_index], 6),
                round(test.snr, 2),
                round(test.speech_seconds, 2),
                reason,
            )


def score_task(
    systems: Mapping[str, System],
    task: ScoringTask,
    options: BatchEmbeddingOptions,
    jobs: Jobs,
    bad_files: BadFileHandler | None = None,
) -> BatchScores:
    """Return the final score of each trial, from the system of its model's gender."""
    subsets = list(embed_trials(systems, task, options, jobs, bad_files))
    if not subsets:
        raise InputError("every trial has a recording that was skipped, so there is nothing to score")
    system_trials = [subset.compute_scores() for subset in subsets]
    rows = np.concatenate([subset.rows for subset in subsets])
    order = np.argsort(rows, kind="stable")
    scores = Scores(*map(np.concatenate, zip(*(scored_trials.scores for scored_trials in system_trials)))).select_rows(
        order
    )
    system_indices = np.repeat(np.arange(len(system_trials)), [len(subset.rows) for subset in subsets])
    system_rows = np.concatenate([np.arange(len(subset.rows)) for subset in subsets])
    return BatchScores(
        task.trials.select_rows(rows[order]), scores, system_trials, system_indices[order], system_rows[order]
    )


def revise_scores(
    system: System, task: ScoringTask, scores: Scores, options: BatchEmbeddingOptions, jobs: Jobs
) -> Scores:
    """Return the result of `score_task`, given the system's `scores` for one speaker in each recording."""
    # Without diarization, the checks can only lower a high score, so the other trials need no audio.
    rows = np.arange(len(task.trials)) if system.diarization else np.flatnonzero(scores.values > MAX_UNRELIABLE_LLR)
    revised = Scores(scores.values.copy(), scores.has_speech.copy())
    if len(rows):
        revised.values[rows], revised.has_speech[rows] = score_task(
            {"": system}, task.select_rows(rows), options, jobs
        ).scores
    return revised
