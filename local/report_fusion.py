#!/usr/bin/env python3
"""Write Pang and Mak's tables and figures, from a finished run of one of their confs.

OUT is EXP/paper by default. Tables are Markdown, CSV and LaTeX, and figures PDF and PNG. README.md and paper.tex
show them all. A second run replaces the files, so copy those that you edit.
"""

from pathlib import Path
from typing import Annotated

from snrplda.recipe.analysis.finished_experiment import DataOptions
from snrplda.recipe.analysis.fusion_figures import list_figures
from snrplda.recipe.analysis.fusion_study import ABBREVIATIONS_NOTE, TITLE, FusionStudy
from snrplda.recipe.analysis.fusion_tables import list_tables
from snrplda.reporting.paper_files import INDEX_FILE, choose_output_directory, write_paper_files
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    experiment_dir: Annotated[Path, "EXP"], options: DataOptions, jobs: Jobs, output_name: Annotated[str, "OUT"] = ""
) -> None:
    output_directory = choose_output_directory(experiment_dir, output_name)
    study = FusionStudy(experiment_dir, options.data_name, jobs.local.map)
    notes = [*study.experiment.list_notes(), ABBREVIATIONS_NOTE]
    write_paper_files(output_directory, TITLE, notes, [*list_tables(study), *list_figures(study)], jobs.local.map)
    print(f"The tables and figures are in {output_directory / INDEX_FILE}")


if __name__ == "__main__":
    run(main)
