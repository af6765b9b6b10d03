"""Adapting the calibration of each system of a bundle to labeled speech from a new domain."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels
from snrplda.calibration.quality_aware import DEFAULT_PRIOR, compute_target_prior
from snrplda.calibration.recalibration import InDomainTrials, adapt_calibration
from snrplda.errors import InputError, prefix_errors
from snrplda.evaluation.breakdown import EvaluationOptions, Metrics, make_bootstrap
from snrplda.evaluation.metrics import compute_metrics
from snrplda.evaluation.thresholds import compute_threshold_errors
from snrplda.inference.batch_embedding import BatchEmbeddingOptions, embed_trials
from snrplda.inference.decisions import OperatingPoint, ScoredTrials
from snrplda.inference.directory_tasks import make_directory_task
from snrplda.inference.system import System
from snrplda.io.audio import AudioOptions
from snrplda.runtime.jobs import Jobs
from snrplda.trials import Trials, find_indices

import numpy as np

log = logging.getLogger(__name__)


class RecalibratedSystem(NamedTuple):
    gender: str  # the system's key in the bundle
    system: System
    held_out_metrics: dict[str, dict[str, float]]  # "before" and "after", on speakers that were not in the fit
    rejection_reason: str  # why the new calibration was not adopted; "" if it was
    threshold_errors: list[Metrics]  # of `system` on all the trials; empty if it is not calibrated


def recalibrate_systems(
    systems: Mapping[str, System],
    directory: Path,
    false_accept_rate: float,
    options: BatchEmbeddingOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> Iterator[RecalibratedSystem]:
    """Yield each system that has trials in `directory`, with its calibration adapted to them.

    If `false_accept_rate` is not 0, the calibration stores it as the operating point. In the fit, a test with several
    speakers counts by its best-matching voice.
    """
    task, test_speaker_ids = make_directory_task(directory, systems.values(), audio_options, jobs.local.each)
    trials = task.trials
    model_speakers, test_speakers = trials.infer_speakers(encode_labels(test_speaker_ids))
    has_genders = bool(task.model_genders) and all(task.model_genders.values())
    for gender, system, rows, hypothesis_trials, has_model in embed_trials(systems, task, options, jobs):
        hypothesis_scores = system.score_trials(hypothesis_trials.expanded)
        embedded_trials = hypothesis_trials.select_best_hypotheses(hypothesis_scores.values)
        raw_scores = system.remove_calibration().score_trials(embedded_trials)
        is_usable = raw_scores.has_speech & has_model & hypothesis_trials.is_consistent
        domain_trials = InDomainTrials(
            raw_scores.values,
            system.compute_quality(embedded_trials),
            trials.is_target[rows],
            model_speakers[trials.model_indices[rows]],
            test_speakers[trials.test_indices[rows]],
        ).select_rows(is_usable)
        if not domain_trials.has_both_classes:
            raise InputError(
                f"{directory} has too little usable speech for both target and impostor trials; add recordings"
            )

        result = adapt_calibration(domain_trials, system.calibration, has_genders)
        new_system = system.replace_calibration(result.calibration) if result.calibration else system
        stored_rate = system.calibration.false_accept_rate if system.calibration and result.calibration else 0
        if new_system.calibration and (rate := false_accept_rate or stored_rate):
            # The threshold applies to the scores of whole tests, as `verify` computes them.
            calibration = replace(new_system.calibration, false_accept_rate=0)
            scores = hypothesis_trials.compute_scores(system.replace_calibration(calibration))
            is_impostor = ~trials.is_target[rows] & is_usable
            calibration = calibration.replace_impostors(scores.values[is_impostor], domain_trials.speaker_pair_count)
            new_system = system.replace_calibration(replace(calibration, false_accept_rate=rate))
        had_allowance = system.calibration and system.calibration.shared_distortion
        if had_allowance and result.calibration and not result.calibration.shared_distortion:
            log.warning(
                "the new model makes no allowance for a distortion that enrollment and test share, since that would "
                "reject most true claims; use it only on audio like that in %s",
                directory,
            )
        with prefix_errors("--false-accept" if false_accept_rate else "the --false-accept that MODEL stores"):
            held_out_metrics = {
                "before": _compute_metrics(result.llrs_before, result.is_target, system),
                "after": _compute_metrics(result.llrs_after, result.is_target, new_system),
            }
        scored_trials = ScoredTrials(new_system, hypothesis_trials, has_model)
        threshold_errors = _compute_threshold_errors(scored_trials, trials, rows, test_speakers)
        yield RecalibratedSystem(gender, new_system, held_out_metrics, result.reason, threshold_errors)


def _compute_threshold_errors(
    scored_trials: ScoredTrials, trials: Trials, rows: Array, test_speakers: Array
) -> list[Metrics]:
    """`scored_trials` are the `rows` of `trials`, and `test_speakers` has a speaker index for each test of `trials`."""
    system = scored_trials.system
    if not system.is_calibrated:
        return []
    subset = trials.select_rows(rows)
    subset_speakers = test_speakers[find_indices(subset.test_ids, trials.test_ids)]
    bootstrap = make_bootstrap(subset, EvaluationOptions().bootstrap, subset_speakers)
    threshold = OperatingPoint().compute_threshold(system)
    return compute_threshold_errors(scored_trials.acceptable_llrs, subset.is_target, threshold, bootstrap)


def _compute_metrics(llrs: Array, is_target: Array, system: System) -> dict[str, float]:
    """Return the metrics at the threshold of `system`."""
    prior = compute_target_prior(system.calibration.threshold) if system.calibration else DEFAULT_PRIOR
    return compute_metrics(llrs, is_target.astype(np.int8), prior)
