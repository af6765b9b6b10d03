"""Copying the systems' scores from the working files to EXP/scores and EXP/variants."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from snrplda.arrays import Mapper
from snrplda.io.output_files import open_output
from snrplda.io.trial_lists import read_scores, read_trials, write_scores
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning.layout import MAIN_TRIALS
from snrplda.trials import Scores, Trials

import numpy as np


def publish_scores(plan: Plan, trials_path: Path, mapper: Mapper) -> None:
    """Write each published score file, with the genders' scores joined in the order of the list at `trials_path`."""
    builders = plan.get_builders_with_trials()
    sources = plan.map_published_scores(builders, (MAIN_TRIALS, *plan.get_variants_with_trials()))
    all_trials = read_trials(trials_path) if len(builders) > 1 else None

    def publish_file(output_path: Path) -> None:
        if all_trials is None:
            _copy_file(sources[output_path][0], output_path)
        else:
            _join_score_files(sources[output_path], all_trials, output_path)

    list(mapper(publish_file, list(sources)))


def _copy_file(source_path: Path, output_path: Path) -> None:
    with open(source_path, "rb") as source, open_output(output_path) as output:
        shutil.copyfileobj(source, output)


def _join_score_files(score_paths: Sequence[Path], all_trials: Trials, output_path: Path) -> None:
    """Write the scores of disjoint subsets of `all_trials` as one file, in the order of `all_trials`."""
    rows_by_file = []
    scores_by_file = []
    for trials, scores in map(read_scores, score_paths):
        rows_by_file.append(all_trials.find_rows(trials))
        scores_by_file.append(scores)
    rows = np.concatenate(rows_by_file)
    joined_scores = Scores(*(np.concatenate(arrays) for arrays in zip(*scores_by_file)))
    write_scores(output_path, all_trials.select_rows(np.sort(rows)), joined_scores.select_rows(np.argsort(rows)))
