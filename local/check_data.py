#!/usr/bin/env python3
"""Validate the directory that run.sh --data reads, and list all errors at once. Nothing in it is changed.

REPORT_JSON receives warnings for the results, such as a speaker in both training and evaluation. Audio files must
exist, and are decoded only to compare dev with train; utils/validate_data_dir.py --read-audio decodes them all.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.data.experiment_data import check_experiment_data
from snrplda.io.audio import AudioOptions
from snrplda.io.files import write_text
from snrplda.options import option
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class RequiredSetOptions:
    needs_noise: bool = option(False, "require DATA/noise")
    needs_train: bool = option(True, "require DATA/train")


def main(
    data_directory: Annotated[Path, "DATA"],
    report_path: Annotated[Path, "REPORT_JSON"],
    options: RequiredSetOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    result = check_experiment_data(
        data_directory, options.needs_noise, options.needs_train, audio_options, jobs.local.each
    )
    report = {"notes": result.warnings, "synthetic": result.is_synthetic}
    write_text(report_path, json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    run(main)
