#!/usr/bin/env python3
"""Combine data directories whose utterance ids are distinct.

Missing rows get defaults: the utterance itself in utt2uniq and utt2session, clean in utt2copy, src in utt2channel,
and other in utt2condition. Any other table that only some directories have is kept for their utterances, unless Kaldi
requires it to be complete.
"""

from pathlib import Path

from snrplda.data.combining import combine_data_dirs
from snrplda.data.derived_sets import check_output_directory
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_writer import write_data_dir
from snrplda.runtime.step import run


def main(data: list[str], out_data: Path, audio_options: AudioOptions) -> None:
    data_dirs = [DataDir(path) for path in data]
    for data_dir in data_dirs:
        check_output_directory(out_data, data_dir)
    write_data_dir(out_data, combine_data_dirs(data_dirs, audio_options))


if __name__ == "__main__":
    run(main)
