#!/usr/bin/env python3
"""Print EER, detection costs and Cllr. Scores are joined to the labeled trials by their ids."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.data.evaluation_groups import add_model_identities, read_groups
from snrplda.errors import prefix_errors
from snrplda.evaluation.breakdown import ALL, EvaluationOptions, evaluate_systems
from snrplda.io.trial_lists import read_aligned_scores, read_labeled_trials
from snrplda.options import option
from snrplda.reporting.text_tables import format_group_metrics
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class BreakdownOptions:
    json: bool = option(False, "print JSON, with the metrics of all trials at the top level")
    data_root: str = option(
        "", "directory with test/utt2condition, enroll/spk2gender and trials.NAME, for a breakdown", flag="data"
    )
    baseline_path: str = option("", "score file of another system, whose EER is subtracted", flag="baseline")


def main(
    trials_path: Annotated[str, "TRIALS"],
    scores_path: Annotated[str, "SCORES"],
    evaluation_options: EvaluationOptions,
    options: BreakdownOptions,
    jobs: Jobs,
) -> None:
    trials = read_labeled_trials(trials_path, jobs.core_count)
    trials = add_model_identities(trials, Path(options.data_root or Path(trials_path).parent))
    scores = {"system": read_aligned_scores(trials, scores_path, jobs.core_count).values}
    baseline = "baseline" if options.baseline_path else ""
    if baseline:
        scores[baseline] = read_aligned_scores(trials, options.baseline_path, jobs.core_count).values
    groups = read_groups(trials, Path(options.data_root) if options.data_root else None)
    with prefix_errors(trials_path):
        group_metrics = evaluate_systems(trials, scores, groups, evaluation_options, baseline)["system"]
    if options.json:
        print(json.dumps({**group_metrics[ALL], "groups": group_metrics}, indent=1))
    else:
        print(format_group_metrics(group_metrics, with_eer_difference=bool(baseline)))


if __name__ == "__main__":
    run(main)
