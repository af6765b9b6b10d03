#!/usr/bin/env python3
"""Create an augmented data directory with noise added at a target SNR, as FaNT does.

NOISE is a directory of audio files or a wav.scp. OUT_DATA/utt2noise records the random choices for each utterance,
and utt2uniq its source.
"""

from pathlib import Path

from snrplda.augmentation.additive_noise import NoiseOptions
from snrplda.augmentation.pipeline import AugmentOptions
from snrplda.data.augmented_sets import AugmentedSetStorageOptions, write_augmented_set
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def check_options(options: NoiseOptions) -> None:
    if not options.snr:
        raise InputError("--snr is needed; give the SNR in dB, or a range as LOW,HIGH")


def main(
    data: Path, noise: Path, out_data: Path, options: NoiseOptions, set_options: AugmentedSetStorageOptions, jobs: Jobs
) -> None:
    augment_options = AugmentOptions(**vars(options))
    write_augmented_set(DataDir(data), noise, out_data, augment_options, set_options, jobs.each)


if __name__ == "__main__":
    run(main)
