#!/usr/bin/env python3
"""Create a data directory in which each utterance is truncated after a given duration of speech.

Utterances with less speech are omitted, never padded. No audio is written: OUT_DATA has a segments file.
"""

from dataclasses import dataclass
from pathlib import Path

from snrplda.data.derived_sets import AugmentedSetOptions, check_output_directory
from snrplda.data.segmentation import truncate_utterances
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_writer import write_data_dir
from snrplda.options import option
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run
from snrplda.vad.spectral import SpectralVadOptions


@dataclass(frozen=True)
class CutOptions:
    seconds: float = option(10.0, "seconds of speech to keep", low=0.1)


def main(
    data: Path,
    out_data: Path,
    options: CutOptions,
    vad_options: SpectralVadOptions,
    set_options: AugmentedSetOptions,
    jobs: Jobs,
) -> None:
    data_dir = DataDir(data)
    check_output_directory(out_data, data_dir)
    tables = truncate_utterances(data_dir, options.seconds, vad_options, set_options, jobs.each)
    write_data_dir(out_data, tables)


if __name__ == "__main__":
    run(main)
