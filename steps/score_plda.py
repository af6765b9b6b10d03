#!/usr/bin/env python3
"""Score trials, and write MODEL TEST SCORE lines in their order.

A model is a speaker of ENROLL_UTT2SPK; utt2uniq and utt2copy are read from the same directory. A trial whose model or
test has no speech scores 0.
"""

from pathlib import Path
from typing import Annotated

from snrplda.backend.scoring import ScoreOptions
from snrplda.data.enrollment_tables import read_enrollment_embeddings
from snrplda.data.selection import QualitySourceOptions, read_quality_measures
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import prefix_errors
from snrplda.inference.scorer_loading import CohortOptions, read_scorer
from snrplda.io import tables
from snrplda.io.trial_lists import read_trials, warn_about_silent_trials, write_scores
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    plda_path: Annotated[Path, "PLDA"],
    enroll_vectors: str,
    enroll_utt2spk: str,
    test_vectors: str,
    trials_path: Annotated[str, "TRIALS"],
    scores_path: Annotated[str, "SCORES"],
    options: ScoreOptions,
    cohort_options: CohortOptions,
    quality_source: QualitySourceOptions,
    jobs: Jobs,
) -> None:
    scorer = read_scorer(plda_path, options, cohort_options)
    trials = read_trials(trials_path, jobs.core_count)
    quality_tables = scorer.back_end.QUALITIES
    enrollment = read_enrollment_embeddings(
        enroll_vectors, enroll_utt2spk, trials.model_ids, options.enrollment_augmentations, quality_tables
    )
    tests = LabeledEmbeddings.from_unlabeled(
        tables.read_vectors(test_vectors, trials.test_ids, "test")[1],
        read_quality_measures(quality_source.data, quality_tables, trials.test_ids),
    )
    with prefix_errors(plda_path):
        scores = scorer(enrollment, tests, trials.model_indices, trials.test_indices, jobs.local.map)
    warn_about_silent_trials(trials, scores)
    write_scores(scores_path, trials, scores, jobs.core_count)


if __name__ == "__main__":
    run(main)
