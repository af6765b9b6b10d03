#!/usr/bin/env python3
"""Turn scores into log-likelihood ratios, with a model from train_calibration.py."""

from pathlib import Path
from typing import Annotated

from snrplda.calibration.quality_aware import Calibration
from snrplda.data.trial_quality import TrialVectorOptions, read_trial_quality
from snrplda.io import models
from snrplda.io.trial_lists import read_scores, write_scores
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    calibration_path: Annotated[Path, "CALIBRATION"],
    enroll_data: Path,
    test_data: Path,
    scores_path: Annotated[str, "SCORES"],
    output_path: Annotated[str, "OUT_SCORES"],
    vector_options: TrialVectorOptions,
    jobs: Jobs,
) -> None:
    calibration = models.load(calibration_path, Calibration)
    trials, scores = read_scores(scores_path, jobs.core_count)
    quality = read_trial_quality(trials, enroll_data, test_data, calibration.population, vector_options)
    write_scores(output_path, trials, calibration(scores, quality), jobs.core_count)


if __name__ == "__main__":
    run(main)
