"""The subcommands that take a directory of labeled speech: `calibrate` and `evaluate`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.calibration.quality_aware import MIN_CALIBRATION_SPEAKERS
from snrplda.errors import InputError, UsageError
from snrplda.evaluation.breakdown import EvaluationOptions
from snrplda.inference.batch_embedding import BatchEmbeddingOptions
from snrplda.inference.bundle_loading import read_bundle
from snrplda.inference.bundle_recalibration import RecalibratedSystem, recalibrate_systems
from snrplda.inference.system import Bundle
from snrplda.io import models
from snrplda.io.audio import AudioOptions
from snrplda.io.output_files import write_bytes
from snrplda.io.trial_lists import write_scores, write_trials
from snrplda.options import option
from snrplda.pretrained.shipped_models import PRETRAINED
from snrplda.reporting.report import PLOTS_DIRECTORY, REPORT_FILE, RESULTS_FILE, SUMMARY_FILE, truncate_summary
from snrplda.reporting.text_tables import tabulate_by_metric, tabulate_thresholds
from snrplda.runtime.jobs import Jobs

log = logging.getLogger(__name__)

_RECALIBRATION_METRICS = ("false_accept", "miss", "eer", "cllr", "min_cllr")


@dataclass(frozen=True)
class RecalibrationOptions(BatchEmbeddingOptions):
    false_accept_rate: float = option(
        0.0,
        "fraction of impostors that the new model accepts, in place of a prior",
        low=0,
        high=0.5,
        flag="false-accept",
    )


def run_calibrate(
    model: str,
    directory: Annotated[Path, "FOLDER"],
    new_model: Path,
    options: RecalibrationOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    """Adapt a model's calibration to FOLDER, which holds SPEAKER/[SESSION/]FILE or is a data directory.

    Recordings that MODEL was trained on are refused. The printed errors are for speakers who were held out of the
    fit. If MODEL is calibrated, NEW_MODEL keeps its calibration unless those errors clearly fall. The
    embeddings do not change, so enrollment databases remain valid.

    Example: snrplda calibrate pretrained calls/ my-model
    """
    if new_model.resolve() == Path(PRETRAINED).resolve():
        raise UsageError(f"NEW_MODEL={PRETRAINED} is the name of the built-in model; choose another")
    _check_output_unused(new_model)
    systems = read_bundle(model)
    new_systems = dict(systems)
    for recalibrated in recalibrate_systems(
        systems, directory, options.false_accept_rate, options, audio_options, jobs
    ):
        _print_recalibration(recalibrated, options.false_accept_rate)
        new_systems[recalibrated.gender] = recalibrated.system
    models.save(new_model / models.BUNDLE_FILE, Bundle(new_systems))


def run_evaluate(
    model: str,
    directory: Annotated[Path, "FOLDER"],
    output_directory: Annotated[Path, "OUT"],
    embedding_options: BatchEmbeddingOptions,
    options: EvaluationOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    """Write a report on a model to OUT, with its trials and scores.

    FOLDER holds SPEAKER/[SESSION/]FILE, or is a data directory, or has enroll, test and trials as run.sh --data does.

    Example: snrplda evaluate pretrained calls/ report/
    """
    from snrplda.reporting.model_evaluation import evaluate_model  # imports matplotlib, which is slow

    if output_directory.resolve() == directory.resolve():
        raise UsageError(f"OUT={output_directory} is FOLDER, which is only read; give a new output directory")
    for name in (RESULTS_FILE, SUMMARY_FILE, REPORT_FILE, PLOTS_DIRECTORY, "trials", "scores"):
        _check_output_unused(output_directory / name)
    evaluation = evaluate_model(model, directory, embedding_options, options, audio_options, jobs)
    write_trials(output_directory / "trials", evaluation.trials)
    write_scores(output_directory / "scores", evaluation.trials, evaluation.scores, jobs.core_count)
    for name, content in evaluation.render_report(f"Results on {directory.resolve().name}", jobs.local.map):
        write_bytes(output_directory / name, content)
    print(truncate_summary((output_directory / SUMMARY_FILE).read_text("utf-8")), end="")
    print(f"The whole report is {output_directory / REPORT_FILE}")


def _print_recalibration(recalibrated: RecalibratedSystem, false_accept_rate: float) -> None:
    """Print the held-out errors, each row at the threshold of its model, and a new threshold."""
    table = tabulate_by_metric("", recalibrated.gender, recalibrated.held_out_metrics, _RECALIBRATION_METRICS)
    print(table.to_markdown())
    if recalibrated.threshold_errors:
        threshold_table = tabulate_thresholds(recalibrated.threshold_errors)
        title = "\nNEW_MODEL on all speakers of FOLDER, with none held out:"
        print(title, threshold_table.to_markdown(), threshold_table.caption, sep="\n\n")
    calibration = recalibrated.system.calibration
    has_new_threshold = calibration and false_accept_rate
    if recalibrated.rejection_reason:
        consequence = "only the threshold changes" if has_new_threshold else "the model stays as it was"
        log.warning("%s, so %s", recalibrated.rejection_reason, consequence)
    if calibration and has_new_threshold:
        print(f"threshold: {calibration.threshold:.2f}")
    if not recalibrated.system.is_calibrated:
        log.warning("the new model accepts nobody, since that needs %d speakers or more", MIN_CALIBRATION_SPEAKERS)


def _check_output_unused(path: Path) -> None:
    """Raise InputError if `path` is a file or a non-empty directory."""
    if path.is_file() or any(path.glob("*")):
        raise InputError(f"{path} exists, and is never written over; give a new output directory")
