#!/usr/bin/env python3
"""Convert VoxCeleb1 and one of its trial lists into the directory that run.sh --data reads.

VOXCELEB contains SPEAKER/VIDEO/CLIP.wav at any depth, and vox1_meta.csv for the genders. TRIALS has lines of
1|0 PATH PATH. The speakers that are not in the list are the training set. Ids are SPEAKER-VIDEO-CLIP.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.corpora.corpus_writer import NoiseSourceOptions, prepare_noises, write_corpus
from snrplda.corpora.voxceleb import read_voxceleb1
from snrplda.options import option
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class VoxCelebOptions(NoiseSourceOptions):
    test_snrs: tuple[float, ...] = option((), "SNRs in dB of noisy versions of the official tests", low=-30, high=60)


def main(
    corpus_directory: Annotated[Path, "VOXCELEB"],
    trials_path: Annotated[Path, "TRIALS"],
    output_directory: Annotated[Path, "OUT"],
    options: VoxCelebOptions,
    jobs: Jobs,
) -> None:
    corpus = read_voxceleb1(corpus_directory, trials_path, excluded_directory=output_directory)
    noises = prepare_noises(options.noise_path, corpus.train, output_directory)
    write_corpus(output_directory, corpus, noises, options.test_snrs, jobs)


if __name__ == "__main__":
    run(main)
