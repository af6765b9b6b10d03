#!/usr/bin/env python3
"""Train the calibration that turns one system's scores into log-likelihood ratios. calibrate_scores.py applies it.

ENROLL_DATA and TEST_DATA need the five tables of measure_snr.py, and TEST_DATA/utt2spk should name the true speakers.
No speaker of the trials may have trained the back end. If TRIALS is `none`, --start is copied unchanged.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from snrplda.backend.cosine import UNTRAINED_MODEL
from snrplda.calibration.training import CalibrationOptions, train_calibration
from snrplda.data.trial_quality import (
    UNDISTORTED_LABEL,
    TrialVectorOptions,
    read_calibration_trials,
    read_distortion_names,
)
from snrplda.errors import prefix_errors
from snrplda.io import models
from snrplda.io.trial_lists import read_aligned_scores, read_labeled_trials
from snrplda.pretrained.shipped_models import CalibrationInitOptions, open_initial_calibration
from snrplda.runtime.step import run

log = logging.getLogger("snrplda")


def main(
    trials_path: Annotated[str, "TRIALS"],
    enroll_data: Path,
    test_data: Path,
    scores_path: Annotated[str, "SCORES"],
    calibration_path: Annotated[Path, "CALIBRATION"],
    options: CalibrationOptions,
    init_options: CalibrationInitOptions,
    vector_options: TrialVectorOptions,
) -> None:
    initial = open_initial_calibration(init_options)
    if initial and trials_path == UNTRAINED_MODEL:
        models.save(calibration_path, initial)
        return
    trial_list = read_labeled_trials(trials_path)
    scores = read_aligned_scores(trial_list, scores_path)
    population = initial.population if initial else None
    with prefix_errors(trials_path):
        trials = read_calibration_trials(trial_list, scores, enroll_data, test_data, population, vector_options)
        is_distorted = read_distortion_names(trial_list, test_data)[scores.has_speech] != UNDISTORTED_LABEL
        counts = trials.count_speakers()
        calibration = train_calibration(
            trials.scores, trials.quality, trials.is_target, counts, options, initial, is_distorted, population
        )
    calibration = replace(calibration, system_id=init_options.system_id or calibration.system_id)
    weights = calibration.weights.round(2).tolist()
    log.info("%d speakers; weights of the offset and of the slope: %s", counts[0], weights)
    models.save(calibration_path, calibration)


if __name__ == "__main__":
    run(main)
