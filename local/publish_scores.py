#!/usr/bin/env python3
"""Write the listed systems' scores to EXP/scores and EXP/variants, with the genders joined and in trial order."""

from pathlib import Path
from typing import Annotated

from snrplda.recipe.execution.experiment_sources import load_plan
from snrplda.recipe.execution.score_publication import publish_scores
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    trials_path: Annotated[Path, "TRIALS"], experiment_dir: Annotated[Path, "EXP"], conf: Conf, jobs: Jobs
) -> None:
    publish_scores(load_plan(conf, experiment_dir), trials_path, jobs.local.map)


if __name__ == "__main__":
    run(main)
