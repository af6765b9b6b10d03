"""Computing the contents of results.json from an experiment directory."""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from snrplda.arrays import Array
from snrplda.calibration.quality_aware import MIN_CALIBRATION_SPEAKERS, Calibration
from snrplda.data.noise_sources import list_noises
from snrplda.errors import format_truncated_list, prefix_errors
from snrplda.evaluation.breakdown import (
    ALL,
    EvaluationOptions,
    SystemMetrics,
    TrialGroups,
    evaluate_systems,
    group_trials,
)
from snrplda.io import models
from snrplda.io.datadir import DataDir
from snrplda.io.input_files import open_text
from snrplda.ivector.extractor import Extractor
from snrplda.recipe.analysis.scored_experiment import ScoredExperiment
from snrplda.recipe.execution.records import JobRecord
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning import layout
from snrplda.recipe.planning.calibration_rule import discount_synthetic_speakers
from snrplda.reporting.results import Results, find_metric_warnings
from snrplda.runtime.machine import get_package_versions
from snrplda.trials import Trials

import numpy as np

_MAX_LISTED_NOISES = 12


def compute_results(experiment: ScoredExperiment) -> Results:
    """Return the experiment's results. If its trials have no labels, they hold no metrics."""
    plan = experiment.plan
    options = plan.conf.options(EvaluationOptions, "evaluate")
    with open_text(plan.experiment_dir / layout.DATA_CHECK) as file:
        data_check = json.load(file)
    calibrations = _load_final_calibrations(experiment)
    has_labels = experiment.trials.labels is not None
    speaker_count = len(np.unique(experiment.trials.infer_speakers()[0])) if has_labels else 0
    results = Results(
        synthetic=data_check["synthetic"],
        final=plan.recipe.final_system,
        baseline=plan.recipe.baseline_system,
        calibrated=_is_calibrated(plan, calibrations),
        p_target=options.p_target,
        evaluation_speakers=speaker_count,
        basis=_summarize_data(plan, speaker_count, bool(experiment.trials.model_identities)),
        sizes=_read_extractor_sizes(experiment),
        trials_without_speech=len(experiment.trials_without_speech),
        versions=get_package_versions(),
    )
    if has_labels:
        results = _add_metrics(results, experiment, options)

    data_warnings = data_check["notes"]
    caveats = [*data_warnings, *_find_protocol_warnings(experiment), *find_metric_warnings(results)]
    if calibrations and not results.calibrated:
        caveats.append(_explain_missing_calibration(calibrations))
    job_warnings = [warning for warning in _read_job_warnings(plan) if not warning.startswith(tuple(caveats))]
    return replace(results, data_warnings=data_warnings, caveats=caveats, notes=caveats + job_warnings)


def _add_metrics(results: Results, experiment: ScoredExperiment, options: EvaluationOptions) -> Results:
    """Return `results` with the metrics of the main tests, of the durations and of the test variants."""
    plan = experiment.plan

    def evaluate_scores(trials: Trials, scores: dict[str, Array], groups: TrialGroups) -> SystemMetrics:
        with prefix_errors(plan.data_root / "trials"):
            return evaluate_systems(trials, scores, groups, options, results.baseline, experiment.mapper)

    def compare_durations(durations: list[str]) -> SystemMetrics:
        """Return metrics by system and duration, on the trials that all `durations` have."""
        trials, duration_scores = experiment.read_duration_scores(durations)
        groups = group_trials(trials, {}, {}, {})
        system_metrics: SystemMetrics = {}
        for duration, scores in duration_scores.items():
            for system, group_metrics in evaluate_scores(trials, scores, groups).items():
                system_metrics.setdefault(system, {})[duration] = group_metrics[ALL]
        return system_metrics

    main_metrics = evaluate_scores(experiment.trials, experiment.scores, experiment.groups)
    single_duration_metrics = {}
    if len(experiment.durations) > 1:
        single_duration_metrics = {duration: compare_durations([duration]) for duration in experiment.durations}
    variant_metrics = {}
    for variant in plan.recipe.test_variants:
        scores = experiment.read_score_values(variant, experiment.trials)
        variant_metrics[variant] = evaluate_scores(experiment.trials, scores, experiment.groups)
    return replace(
        results,
        conditions=experiment.groups.conditions,
        systems=main_metrics,
        durations=compare_durations(experiment.durations),
        each_duration=single_duration_metrics,
        variants=variant_metrics,
    )


def _load_final_calibrations(experiment: ScoredExperiment) -> list[Calibration]:
    """Return the final system's calibration for each gender; none if that system is not a [train_calibration]."""
    return [
        models.load(job.output_paths[0], Calibration)
        for _, job in experiment.find_jobs("train_calibration")
        if job.section == experiment.plan.recipe.final_system
    ]


def _is_calibrated(plan: Plan, calibrations: list[Calibration]) -> bool:
    """Return whether the bundle, which stores `calibrations` discounted in the same way, may accept a speaker."""
    bundled_calibrations = [discount_synthetic_speakers(calibration, plan.data_root) for calibration in calibrations]
    return bool(calibrations) and all(calibration.has_enough_speakers for calibration in bundled_calibrations)


def _explain_missing_calibration(calibrations: list[Calibration]) -> str:
    """Return why a system with these trained `calibrations` does not count as calibrated."""
    if all(calibration.has_enough_speakers for calibration in calibrations):
        return (
            "Calibration was fitted to synthetic speech, so the system does not count as calibrated "
            "and the bundle accepts nobody."
        )
    min_speaker_count = min(calibration.speaker_count for calibration in calibrations)
    return (
        f"Calibration had only {min_speaker_count} speakers, and needs {MIN_CALIBRATION_SPEAKERS}, so the scores are "
        "cautious and the bundle accepts nobody. With so few speakers, conf/neural.conf serves far better."
    )


def _summarize_data(plan: Plan, speaker_count: int, is_count_exact: bool) -> str:
    """Return sentences on the speech and the noise that the experiment used."""
    sentences = [f"The trials have at most {speaker_count} enrolled speakers, as far as their labels tell."]
    if is_count_exact:
        sentences = [f"The trials have {speaker_count} enrolled speakers."]
    train_path = plan.data_root / "train"
    if any(train_path in job.input_paths or job.step_name == "split_by_gender" for job in plan.jobs):
        train_dir = DataDir(train_path)
        train_speaker_count = len(set(train_dir.utt2spk.values()))
        hours = f", about {train_dir.estimate_hours():.2g} hours" if train_dir.has_table("wav.scp") else ""
        sentences.append(f"Training had {train_speaker_count} speakers and {len(train_dir.utt2spk)} recordings{hours}.")
    noise_path = plan.data_root / "noise"
    if noise_path.exists() and any("noise" in job.inputs for job in plan.jobs):
        noise_ids = [noise.id for noise in list_noises(noise_path)]
        sentences.append(f"Its {len(noise_ids)} noises were {format_truncated_list(noise_ids, _MAX_LISTED_NOISES)}.")
    return " ".join(sentences)


def _read_extractor_sizes(experiment: ScoredExperiment) -> dict[str, Any]:
    """Return the sizes of each i-vector stream under "streams", and those of the first also at the top level."""
    stream_sizes = {}
    for builder, job in experiment.find_jobs("train_extractor"):
        extractor = models.load(job.output_paths[0], Extractor)
        stream_sizes[f"{job.section} {builder.gender}".strip()] = {
            "feature_dim": extractor.ubm.dim,
            "components": extractor.ubm.component_count,
            "ivector_dim": extractor.rank,
            "extractor_iterations": extractor.iterations,
        }
    first_sizes = next(iter(stream_sizes.values()), {})
    return {**first_sizes, "streams": stream_sizes}


def _find_protocol_warnings(experiment: ScoredExperiment) -> list[str]:
    """Return warnings about tests that contain the training noise, and about trials without speech."""
    plan = experiment.plan
    test_augmentations = {plan.recipe.degradation, *plan.recipe.test_variants}
    with_noise = {job.section for job in plan.jobs if job.section in test_augmentations and plan.adds_noise(job)}
    warnings = [
        f"The copy {name} adds the training noise to the tests, which flatters its results."
        for name in sorted(with_noise)
    ]
    if plan.recipe.degradation and experiment.trials.labels is not None and len(experiment.groups.conditions) > 1:
        warnings.append(
            f"The tests were in several conditions before {plan.recipe.degradation} degraded them, "
            "and the results for all trials and by duration pool those."
        )
    if trial_count := len(experiment.trials_without_speech):
        warnings.append(
            f"{trial_count} trials have no speech on one side, or a refused model. "
            f"They score 0 and count; {layout.TRIALS_WITHOUT_SPEECH} lists them."
        )
    return warnings


def _read_job_warnings(plan: Plan) -> list[str]:
    """Return each distinct warning of the jobs before publish_scores, followed by the name of the job."""
    job_names_by_warning = defaultdict(list)
    for job in plan.jobs:
        if job.name == "publish_scores":
            break
        if job.name == "make_synthetic_corpus":  # its warnings concern no data of the user's
            continue
        record = JobRecord.from_log(plan.experiment_dir, job.name) or JobRecord()
        for warning in record.notes:
            job_names_by_warning[warning].append(job.name)

    warnings = []
    for warning, (first_job_name, *other_job_names) in job_names_by_warning.items():
        suffix = f" and {len(other_job_names)} more" if other_job_names else ""
        warnings.append(f"{warning} ({first_job_name}{suffix})")
    return warnings
