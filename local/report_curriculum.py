#!/usr/bin/env python3
"""Write Ranjan, Misra and Hansen's tables and figure, from a finished run of one of their confs.

OUT is EXP/paper by default. Tables are Markdown, CSV and LaTeX, and figures PDF and PNG. README.md and paper.tex
show them all. A second run replaces the files, so copy those that you edit.
"""

from pathlib import Path
from typing import Annotated

from snrplda.recipe.analysis.curriculum_paper import TITLE, list_notes, list_tables_and_figures
from snrplda.recipe.analysis.curriculum_sweeps import BASELINE, CurriculumExperiment
from snrplda.recipe.analysis.finished_experiment import DataOptions
from snrplda.reporting.paper_files import INDEX_FILE, choose_output_directory, write_paper_files
from snrplda.runtime import log_output
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    experiment_dir: Annotated[Path, "EXP"], options: DataOptions, jobs: Jobs, output_name: Annotated[str, "OUT"] = ""
) -> None:
    output_directory = choose_output_directory(experiment_dir, output_name)
    experiment = CurriculumExperiment(experiment_dir, options.data_name, BASELINE)
    log_output.logger.setLevel("ERROR")  # the experiment has already reported the warnings of PLDA training
    items = list(list_tables_and_figures(experiment, jobs.local.map))
    write_paper_files(output_directory, TITLE, list_notes(experiment), items, jobs.local.map)
    print(f"The tables and figures are in {output_directory / INDEX_FILE}")


if __name__ == "__main__":
    run(main)
