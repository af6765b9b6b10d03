#!/usr/bin/env python3
"""Write results.json, RESULTS.md, report.html and plots/ for an experiment that has its scores."""

from pathlib import Path
from typing import Annotated

from snrplda.io.output_files import write_bytes
from snrplda.io.trial_lists import write_trials
from snrplda.recipe.analysis.experiment_results import compute_results
from snrplda.recipe.analysis.figures import list_experiment_figures
from snrplda.recipe.analysis.scored_experiment import ScoredExperiment
from snrplda.recipe.execution.experiment_sources import load_plan
from snrplda.recipe.planning import layout
from snrplda.reporting.report_files import render_report_files
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(data_root: Annotated[Path, "DATA"], experiment_dir: Annotated[Path, "EXP"], conf: Conf, jobs: Jobs) -> None:
    experiment = ScoredExperiment(load_plan(conf, experiment_dir, data_root), jobs.local.map)
    results = compute_results(experiment)
    figure_specs = list_experiment_figures(experiment, results)
    write_trials(experiment_dir / layout.TRIALS_WITHOUT_SPEECH, experiment.trials_without_speech)
    title = f"Results of {experiment_dir.name}"
    for name, content in render_report_files(title, results, figure_specs, jobs.local.map):
        write_bytes(experiment_dir / name, content)


if __name__ == "__main__":
    run(main)
