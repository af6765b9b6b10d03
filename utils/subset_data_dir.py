#!/usr/bin/env python3
"""Create a data directory with the utterances that satisfy every option given. No audio is copied."""

from pathlib import Path

from snrplda.data.derived_sets import check_output_directory
from snrplda.data.subsetting import DataDirSubsetOptions, subset_data_dir
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_writer import write_data_dir
from snrplda.runtime.step import run


def main(data: Path, out_data: Path, options: DataDirSubsetOptions) -> None:
    if not options.has_criterion:
        raise InputError("no selection is given; use --utt-list, --spk-list, --subset, --speakers or --count")
    data_dir = DataDir(data)
    check_output_directory(out_data, data_dir)
    write_data_dir(out_data, subset_data_dir(data_dir, options))


if __name__ == "__main__":
    run(main)
