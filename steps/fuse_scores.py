#!/usr/bin/env python3
"""Combine score files with a model from train_fusion.py or train_router.py. The files are joined by ids."""

from pathlib import Path
from typing import Annotated

from snrplda.calibration.fusion import Combiner, fuse_scores
from snrplda.data.selection import QualitySourceOptions, read_quality_measures
from snrplda.errors import prefix_errors
from snrplda.io import models
from snrplda.io.trial_lists import read_aligned_scores, read_scores, write_scores
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    model_path: Annotated[Path, "MODEL"],
    score_paths: Annotated[list[str], "SCORES"],
    output_path: Annotated[str, "OUT_SCORES"],
    quality_source: QualitySourceOptions,
    jobs: Jobs,
) -> None:
    combiner: Combiner = models.load(model_path, Combiner)
    trials, first_scores = read_scores(score_paths[0], jobs.core_count)
    system_scores = [first_scores]
    for path in score_paths[1:]:
        system_scores.append(read_aligned_scores(trials, path, jobs.core_count, require_same_trials=True))
    quality_measures = read_quality_measures(quality_source.data, combiner.quality_tables, trials.test_ids)
    with prefix_errors(model_path):
        fused_scores = fuse_scores(combiner, system_scores, trials.test_indices, quality_measures)
    write_scores(output_path, trials, fused_scores, jobs.core_count)


if __name__ == "__main__":
    run(main)
