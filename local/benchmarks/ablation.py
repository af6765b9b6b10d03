#!/usr/bin/env python3
"""Print the ablation table from a run of conf/ablation.conf: clean and noisy EER on each half of the speakers.

The evaluation speakers of each gender alternate between the halves, in the order of their first model's id.
A trial belongs to a half if both of its speakers do.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from snrplda.arrays import Array
from snrplda.data.evaluation_groups import read_groups
from snrplda.errors import InputError
from snrplda.evaluation.breakdown import ALL, CLEAN
from snrplda.evaluation.metrics import compute_roc, split_scores
from snrplda.io.datadir import DataDir
from snrplda.io.trial_lists import read_aligned_scores
from snrplda.recipe.analysis.sweeps import FinishedExperiment
from snrplda.recipe.planning.layout import MAIN_TRIALS, get_published_scores_path
from snrplda.reporting.text_tables import Table
from snrplda.runtime.step import run
from snrplda.trials import Trials

import numpy as np


def main(data_directory: Annotated[Path, "DATA"], experiment_directory: Annotated[Path, "EXP"]) -> None:
    experiment = FinishedExperiment(data_directory, experiment_directory)
    trials = experiment.trials
    groups = read_groups(trials, data_directory)
    if not groups.noisy_conditions:
        raise InputError(f"{data_directory}/test/utt2condition needs a condition `{CLEAN}` and several others")
    all_trials = np.ones(len(trials), bool)
    half_masks = split_trials_by_speaker(trials, DataDir(data_directory / "enroll").read_genders())

    def read_scores(trial_list_name: str, system: str) -> Array:
        path = get_published_scores_path(experiment_directory, trial_list_name, system)
        return read_aligned_scores(trials, path).values

    def compute_eer_percent(scores: Array, condition: str, trial_mask: Array) -> float:
        condition_rows = groups.rows[condition]
        rows = condition_rows[trial_mask[condition_rows]]
        return 100 * compute_roc(*split_scores(scores[rows], trials.is_target[rows])).compute_eer()

    def format_clean_and_noisy_eer(scores: Array, trial_mask: Array) -> str:
        clean_eer = compute_eer_percent(scores, CLEAN, trial_mask)
        noisy_eer = np.mean([compute_eer_percent(scores, name, trial_mask) for name in groups.noisy_conditions])
        return f"{clean_eer:.1f} / {noisy_eer:.1f}"

    variants = experiment.plan.recipe.test_variants
    table_rows = []
    for system in experiment.plan.recipe.systems:
        scores = read_scores(MAIN_TRIALS, system)
        row = [system]
        row += [format_clean_and_noisy_eer(scores, mask) for mask in (*half_masks, all_trials)]
        row.append(f"{compute_eer_percent(scores, ALL, all_trials):.1f}")
        row += [format_clean_and_noisy_eer(read_scores(variant, system), all_trials) for variant in variants]
        table_rows.append(row)
    header = ["system", "development", "other half", "all speakers", "pooled EER", *variants]
    print(Table("", header, table_rows).to_markdown())


def split_trials_by_speaker(trials: Trials, model_genders: Mapping[str, str]) -> list[Array]:
    """Return a trial mask for each of the two halves of the enrolled speakers."""
    model_speakers, test_speakers = trials.infer_speakers()
    speaker_halves = np.full(max(model_speakers.max(), test_speakers.max()) + 1, -1)
    sorted_models = sorted(zip(trials.model_ids, model_speakers))
    for gender in {model_genders.get(model_id) for model_id in trials.model_ids}:
        speakers = [speaker for model_id, speaker in sorted_models if model_genders.get(model_id) == gender]
        distinct_speakers = list(dict.fromkeys(speakers))
        speaker_halves[distinct_speakers] = np.arange(len(distinct_speakers)) % 2
    model_halves = speaker_halves[model_speakers][trials.model_indices]
    test_halves = speaker_halves[test_speakers][trials.test_indices]
    return [(model_halves == half) & (test_halves == half) for half in (0, 1)]


if __name__ == "__main__":
    run(main)
