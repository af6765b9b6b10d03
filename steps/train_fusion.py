#!/usr/bin/env python3
"""Train a fusion of one or more systems on labeled trials. fuse_scores.py applies it.

Logistic fusion gives calibrated log-likelihood ratios. --subset selects trials by their tests. With --weights,
nothing is read or trained.
"""

import logging
from pathlib import Path
from typing import Annotated

from snrplda.calibration.fusion import FusionOptions, make_linear_fusion, train_fusion
from snrplda.data.selection import QualitySourceOptions, SubsetOptions, read_quality_measures, select_trials_by_test
from snrplda.errors import InputError, prefix_errors
from snrplda.io import models
from snrplda.io.datadir import DataDir
from snrplda.io.trial_lists import read_aligned_scores, read_labeled_trials
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

log = logging.getLogger("snrplda")


def check_options(options: FusionOptions) -> None:
    if options.weights and options.method != "linear":
        raise InputError("--weights are for --method=linear; logistic fusion trains its weights")


def main(
    trials_path: Annotated[str, "TRIALS"],
    score_paths: Annotated[list[str], "SCORES"],
    fusion_path: Annotated[Path, "FUSION"],
    options: FusionOptions,
    quality_source: QualitySourceOptions,
    selection: SubsetOptions,
    jobs: Jobs,
) -> None:
    if options.weights:
        fusion = make_linear_fusion(options.weights, len(score_paths))
    else:
        trials = read_labeled_trials(trials_path, jobs.core_count)
        test_dir = DataDir(quality_source.data) if quality_source.data else None
        trials = select_trials_by_test(test_dir, trials, selection.subset)
        system_scores = [read_aligned_scores(trials, path, jobs.core_count) for path in score_paths]
        quality_measures = read_quality_measures(quality_source.data, options.quality_tables, trials.test_ids)
        with prefix_errors(trials_path):
            fusion = train_fusion(system_scores, trials.is_target, trials.test_indices, quality_measures, options)
    log.info("offset and weights: %s", fusion.weights.round(4).tolist())
    models.save(fusion_path, fusion)


if __name__ == "__main__":
    run(main)
