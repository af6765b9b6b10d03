#!/usr/bin/env python3
"""Create a data directory whose utterances contain only their speech and the adjacent pauses.

Beeps, music, digital silence, crosstalk from the other channel and background noise far from any speech are removed.
An utterance without speech remains in OUT_DATA, with no samples.
"""

from pathlib import Path

from snrplda.data.augmented_sets import AugmentedSetStorageOptions, write_speech_only_set
from snrplda.io.datadir import DataDir
from snrplda.pretrained.shipped_models import DetectorOptions, open_detector
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    data: Path, out_data: Path, options: DetectorOptions, set_options: AugmentedSetStorageOptions, jobs: Jobs
) -> None:
    write_speech_only_set(DataDir(data), out_data, open_detector(options.detector), set_options, jobs.each)


if __name__ == "__main__":
    run(main)
