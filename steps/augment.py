#!/usr/bin/env python3
"""Create an augmented data directory with speed perturbation, reverberation, channel effects and noise.

NOISE is a directory of audio files or a wav.scp, read only with --snr. OUT_DATA/utt2noise records the random choices
for each utterance. Speed perturbation adds a prefix to speaker and utterance ids, as in sp0.9-ID.
"""

from pathlib import Path

from snrplda.augmentation.pipeline import AugmentOptions
from snrplda.data.augmented_sets import AugmentedSetStorageOptions, write_augmented_set
from snrplda.io.datadir import DataDir
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    data: Path,
    noise: Path,
    out_data: Path,
    options: AugmentOptions,
    set_options: AugmentedSetStorageOptions,
    jobs: Jobs,
) -> None:
    write_augmented_set(DataDir(data), noise, out_data, options, set_options, jobs.each)


if __name__ == "__main__":
    run(main)
