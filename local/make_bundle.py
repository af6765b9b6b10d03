#!/usr/bin/env python3
"""Write EXP/model: all that the final system needs, in a directory that can be moved anywhere."""

from pathlib import Path
from typing import Annotated

from snrplda.io import models
from snrplda.recipe.execution.bundle_assembly import assemble_bundle
from snrplda.recipe.execution.experiment_sources import load_plan
from snrplda.recipe.planning import layout
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(noise_dir: Annotated[Path, "NOISE"], experiment_dir: Annotated[Path, "EXP"], conf: Conf, jobs: Jobs) -> None:
    plan = load_plan(conf, experiment_dir)
    models.save(experiment_dir / layout.BUNDLE, assemble_bundle(plan, noise_dir, jobs.local.each))


if __name__ == "__main__":
    run(main)
