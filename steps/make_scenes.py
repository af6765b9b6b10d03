#!/usr/bin/env python3
"""Make calibration trials among the speakers of a labeled data directory, in simulated acoustic conditions.

In each condition ("scene"), several speakers are enrolled and tested with the same room, microphone, background noise
and telephone channel, or with two different sets of them. Writes OUT/enroll, OUT/test and OUT/trials. NOISE is a
directory of audio or a wav.scp. Synthetic noise is used as well, or alone if NOISE does not exist.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.data.noise_sources import open_noise_bank
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_writer import write_data_dir
from snrplda.io.trial_lists import write_trials
from snrplda.ledger import ledger
from snrplda.options import option
from snrplda.protocols.simulated_trials import (
    build_simulated_protocol,
    select_training_labels,
    write_simulated_utterances,
)
from snrplda.protocols.simulation_design import SimulationOptions
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class TrainingSetOptions:
    train_directory: str = option(
        "", "data directory of DATA's speakers; OUT/fit gets its labels, without the held-out speakers", flag="train"
    )


def main(
    data_directory: Annotated[Path, "DATA"],
    noise_path: Annotated[Path, "NOISE"],
    output_directory: Annotated[Path, "OUT"],
    options: SimulationOptions,
    training_options: TrainingSetOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    data_dir = DataDir(data_directory)
    ledger.read([noise_path])
    noise_bank = open_noise_bank(noise_path) if noise_path.exists() else NoiseBank({})
    protocol = build_simulated_protocol(data_dir, options, audio_options)
    write_simulated_utterances(output_directory / "enroll", protocol.enrollments, noise_bank, jobs)
    write_simulated_utterances(output_directory / "test", protocol.tests, noise_bank, jobs)
    if training_options.train_directory:
        train_dir = DataDir(training_options.train_directory)
        write_data_dir(output_directory / "fit", select_training_labels(train_dir, protocol.held_out_sources))
    write_trials(output_directory / "trials", protocol.trials)


if __name__ == "__main__":
    run(main)
