#!/usr/bin/env python3
"""Ranjan, Misra and Hansen's sweeps, from the stored vectors of a run of conf/curriculum.conf.

SWEEP is channels (Table 2), iterations (Table 3), seeds (the four systems from several random initializations), or
grades (their EERs by the test's channel, which shows whether the order goes from easy to hard).
Each duration is evaluated on all of the trials that it has; if tests have conditions, on the clean ones.
DATA is by default the experiment's. local/report_curriculum.py writes all of the paper's tables and figures.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.errors import InputError
from snrplda.options import option
from snrplda.recipe.analysis.curriculum_sweeps import (
    ITERATION_COUNTS,
    CurriculumExperiment,
    sweep_iterations,
    sweep_seeds,
    sweep_stages,
    tabulate_channel_eers,
)
from snrplda.runtime import log_output
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

SWEEPS = ("channels", "iterations", "seeds", "grades")


@dataclass(frozen=True)
class SweepOptions:
    iteration_counts: tuple[int, ...] = option(
        ITERATION_COUNTS, "numbers of EM iterations, the paper's n", low=1, flag="iterations"
    )
    seed_count: int = option(5, "number of random initializations", low=1, flag="seeds")


def main(
    *,
    sweep: str,
    data_name: Annotated[str, "DATA"] = "",
    experiment_dir: Annotated[Path, "EXP"],
    options: SweepOptions,
    jobs: Jobs,
) -> None:
    if sweep not in SWEEPS:
        raise InputError(f"SWEEP={sweep} is unknown; give one of {', '.join(SWEEPS)}")
    experiment = CurriculumExperiment(experiment_dir, data_name)
    log_output.logger.setLevel("ERROR")  # the experiment has already reported the warnings of PLDA training
    if sweep == "channels":
        table = sweep_stages(experiment, jobs.local.map).to_text_table()
    elif sweep == "iterations":
        table = sweep_iterations(experiment, options.iteration_counts, jobs.local.map).to_text_table()
    elif sweep == "seeds":
        table = sweep_seeds(experiment, options.seed_count, jobs.local.map)
    else:
        table = tabulate_channel_eers(experiment)
    print(table.to_markdown())


if __name__ == "__main__":
    run(main)
