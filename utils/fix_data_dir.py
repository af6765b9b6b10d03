#!/usr/bin/env python3
"""Repair a data directory in place: sort its tables, write spk2utt, and remove the invalid rows.

Those are malformed lines, ids with conflicting lines, and utterances without audio or without a speaker.
The original tables are first copied to DATA/.backup/N, with a new N each time.
"""

from dataclasses import dataclass
from pathlib import Path

from snrplda.data.repair import repair_data_dir
from snrplda.io.datadir import DataDir
from snrplda.options import option
from snrplda.runtime.step import run


@dataclass(frozen=True)
class FixOptions:
    prefix_speaker: bool = option(
        False, "prefix each utterance id with its speaker, as Kaldi requires; utt2old keeps the old ids"
    )


def main(data: Path, options: FixOptions) -> None:
    repair_data_dir(DataDir(data), options.prefix_speaker)


if __name__ == "__main__":
    run(main)
