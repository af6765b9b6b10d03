"""Evaluating a trained model on a directory of labeled speech, for `snrplda evaluate`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, Mapper, encode_labels
from snrplda.calibration.quality_aware import compute_bayes_threshold, compute_target_prior
from snrplda.data.evaluation_groups import read_groups
from snrplda.evaluation.breakdown import EvaluationOptions, evaluate_systems, make_bootstrap
from snrplda.evaluation.thresholds import compute_threshold_errors
from snrplda.inference.batch_embedding import BatchEmbeddingOptions, assign_systems
from snrplda.inference.batch_scoring import score_task
from snrplda.inference.bundle_loading import read_bundle
from snrplda.inference.directory_tasks import has_trial_list, make_directory_task
from snrplda.inference.system import System
from snrplda.io.audio import AudioOptions
from snrplda.io.trial_lists import read_labeled_trials
from snrplda.reporting import plots
from snrplda.reporting.report_files import FigureSpec, list_decision_figures, render_report_files
from snrplda.reporting.results import Results, find_metric_warnings
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.machine import get_package_versions
from snrplda.trials import Scores, Trials

import numpy as np

_SYSTEM_NAME = "final"
_REJECTION_MARGIN = 0.01


class ModelEvaluation(NamedTuple):
    trials: Trials
    scores: Scores
    results: Results

    def render_report(self, title: str, mapper: Mapper) -> Iterator[tuple[str, bytes]]:
        """Yield the relative path and the content of each file of the report."""
        scores = self.scores.values
        labels = self.trials.labels
        assert labels is not None
        det_spec = FigureSpec("det", "DET curve.", partial(plots.plot_det_curves, {_SYSTEM_NAME: (scores, labels)}))
        figure_specs = [det_spec, *list_decision_figures(scores, labels, self.results)]
        return render_report_files(title, self.results, figure_specs, mapper)


def evaluate_model(
    model: str,
    directory: Path,
    embedding_options: BatchEmbeddingOptions,
    options: EvaluationOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> ModelEvaluation:
    """Return the trials of `directory`, their scores and metrics under `model`, a bundle's path or "pretrained"."""
    systems = {gender: _set_prior(system, options.p_target) for gender, system in read_bundle(model).items()}
    task, test_speaker_ids = make_directory_task(directory, systems.values(), audio_options, jobs.local.each)
    trials = task.trials
    batch = score_task(systems, task, embedding_options, jobs)
    scores = batch.scores

    has_user_trials = has_trial_list(directory)
    if has_user_trials:
        groups = read_groups(trials, directory, read_labeled_trials(directory / "trials"))
    else:
        groups = read_groups(trials, None)
    test_speakers = encode_labels(test_speaker_ids)
    model_speakers, _ = trials.infer_speakers(test_speakers)
    speaker_count = len(set(model_speakers))
    # The labels of a trial list may not reveal that two models are of one speaker.
    count_text = f"at most {speaker_count}" if has_user_trials and not trials.model_identities else str(speaker_count)
    thresholds = np.array([_get_threshold(system, options.p_target) for system in systems.values()])
    if thresholds[0] != compute_bayes_threshold(options.p_target):
        options = replace(options, p_target=compute_target_prior(thresholds[0]))
    model_thresholds = thresholds[assign_systems(systems, task)]
    decision_scores = _align_thresholds(scores, model_thresholds[trials.model_indices], thresholds[0])
    system_metrics = evaluate_systems(
        trials, {_SYSTEM_NAME: decision_scores}, groups, options, known_test_speakers=test_speakers
    )
    is_calibrated = all(system.is_calibrated for system in systems.values())
    threshold_errors = []
    if is_calibrated:
        bootstrap = make_bootstrap(trials, options.bootstrap, test_speakers)
        threshold_errors = compute_threshold_errors(batch.acceptable_llrs, trials.is_target, thresholds[0], bootstrap)
    results = Results(
        final=_SYSTEM_NAME,
        baseline=_SYSTEM_NAME,
        calibrated=is_calibrated,
        p_target=options.p_target,
        evaluation_speakers=speaker_count,
        basis=f"The model is {model}, and {directory} has {count_text} enrolled speakers.",
        conditions=groups.conditions,
        systems=system_metrics,
        thresholds=threshold_errors,
        trials_without_speech=int((~scores.has_speech).sum()),
        data_warnings=[task.bias_warning] if task.bias_warning else [],
        versions=get_package_versions(),
    )
    warnings = _list_warnings(results)
    return ModelEvaluation(trials, scores, replace(results, caveats=warnings, notes=warnings))


def _set_prior(system: System, prior: float) -> System:
    """Return a system that keeps the LLRs of trials which `verify` would refuse below the threshold of `prior`."""
    return system.replace_calibration(replace(system.calibration, prior=prior)) if system.calibration else system


def _get_threshold(system: System, p_target: float) -> float:
    return system.calibration.threshold if system.calibration else compute_bayes_threshold(p_target)


def _align_thresholds(scores: Scores, trial_thresholds: Array, threshold: float) -> Array:
    """Return scores that reach `threshold` where `verify` accepts: with speech, and at the trial's own threshold."""
    shifted_scores = scores.values + (threshold - trial_thresholds)
    return np.where(scores.has_speech, shifted_scores, min(threshold - _REJECTION_MARGIN, 0))


def _list_warnings(results: Results) -> list[str]:
    warnings = results.data_warnings + find_metric_warnings(results)
    if results.trials_without_speech:
        warnings.append(
            f"{results.trials_without_speech} trials have no speech on one side, or a refused model, and score 0."
        )
    return warnings
