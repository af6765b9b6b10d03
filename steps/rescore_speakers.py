#!/usr/bin/env python3
"""Score trials as EXP's bundle will: from the whole recordings, which may have several speakers.

SCORES are the final system's for one speaker in each recording. They are kept if that system is not calibrated.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.errors import InputError
from snrplda.inference.batch_embedding import BatchEmbeddingOptions, MismatchOptions
from snrplda.inference.batch_scoring import revise_scores
from snrplda.inference.scoring_tasks import read_data_dir_task
from snrplda.inference.stored_tasks import attach_test_embeddings
from snrplda.io.audio import AudioOptions
from snrplda.io.trial_lists import read_scores, write_scores
from snrplda.options import option
from snrplda.recipe.execution.bundle_assembly import assemble_system
from snrplda.recipe.execution.experiment_sources import load_plan
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class RescoringOptions(MismatchOptions):
    gender: str = option("", "f or m, in a gender-dependent experiment; the recipe sets it")
    test_vectors: str = option("", "the vectors of TEST_DATA, of a system with one stream; they are not computed again")
    test_measures: str = option("", "with --test-vectors, the data directory that has the tests' quality measures")

    def __post_init__(self) -> None:
        if self.test_vectors and not self.test_measures:
            raise InputError("--test-vectors needs --test-measures, the data directory with the tests' measures")


def main(
    experiment_dir: Annotated[Path, "EXP"],
    enroll_data: Path,
    test_data: Path,
    scores_path: Annotated[str, "SCORES"],
    output_path: Annotated[str, "OUT_SCORES"],
    options: RescoringOptions,
    audio_options: AudioOptions,
    conf: Conf,
    jobs: Jobs,
) -> None:
    plan = load_plan(conf, experiment_dir)
    system = assemble_system(plan, options.gender, plan.data_root / "noise")
    trials, scores = read_scores(scores_path, jobs.core_count)
    if system.checks_speakers:
        task = read_data_dir_task(trials, enroll_data, test_data, audio_options)
        if options.test_vectors:
            task = attach_test_embeddings(task, system, options.test_vectors, options.test_measures)
        embedding_options = BatchEmbeddingOptions(allows_mismatch=options.allows_mismatch)
        scores = revise_scores(system, task, scores, embedding_options, jobs)
    write_scores(output_path, trials, scores, jobs.core_count)


if __name__ == "__main__":
    run(main)
