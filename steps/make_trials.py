#!/usr/bin/env python3
"""Make trials among the speakers of a labeled data directory, to train fusion and calibration on.

Writes OUT/trials, the data directories OUT/enroll and OUT/test, and OUT/fit, which lists the utterances that a PLDA
for these trials may train on. Target trials cross sessions if DATA has a utt2session.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_writer import write_data_dir
from snrplda.io.trial_lists import write_trials
from snrplda.options import option
from snrplda.protocols.calibration_trials import CalibrationTrialOptions, build_calibration_protocol
from snrplda.runtime.step import run


@dataclass(frozen=True)
class InputOptions(AudioOptions):
    augmented_directory: str = option(
        "",
        "data directory of augmented utterances, excluded from OUT/fit; by default they are the tests of DATA's models",
        flag="copies",
    )


def main(
    data_directory: Annotated[Path, "DATA"],
    output_directory: Annotated[Path, "OUT"],
    options: CalibrationTrialOptions,
    input_options: InputOptions,
) -> None:
    data_dir = DataDir(data_directory)
    augmented_dir = DataDir(input_options.augmented_directory) if input_options.augmented_directory else None
    protocol = build_calibration_protocol(data_dir, augmented_dir, options, input_options)
    write_data_dir(output_directory / "fit", protocol.training_tables)
    write_data_dir(output_directory / "enroll", protocol.enrollment_tables)
    write_data_dir(output_directory / "test", protocol.test_tables)
    write_trials(output_directory / "trials", protocol.trials)


if __name__ == "__main__":
    run(main)
