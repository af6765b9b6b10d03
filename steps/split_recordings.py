#!/usr/bin/env python3
"""Create a data directory in which each long utterance is split into equal segments of about --seconds.

No audio is written: OUT_DATA has a segments file. In utt2uniq, the segments of an utterance have the same source.
"""

from pathlib import Path

from snrplda.data.derived_sets import check_output_directory
from snrplda.data.segmentation import SplitOptions, split_utterances
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_writer import write_data_dir
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(data: Path, out_data: Path, options: SplitOptions, audio_options: AudioOptions, jobs: Jobs) -> None:
    data_dir = DataDir(data)
    check_output_directory(out_data, data_dir)
    tables = split_utterances(data_dir, options, audio_options, jobs)
    write_data_dir(out_data, tables)


if __name__ == "__main__":
    run(main)
