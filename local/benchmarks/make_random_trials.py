#!/usr/bin/env python3
"""Write random vectors and trials of a given size, for timing the back end. They say nothing about accuracy.

OUT gets train.ark, utt2spk, spk2utt, enroll.ark, enroll.utt2spk, test.ark, utt2snr and trials.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.arrays import Array, make_rng
from snrplda.io import tables
from snrplda.io.datadir_writer import write_data_dir
from snrplda.io.files import write_table
from snrplda.io.trial_lists import write_trials
from snrplda.options import option
from snrplda.runtime.step import run
from snrplda.trials import Trials

import numpy as np

WITHIN_SPEAKER_STD = 2  # the between-speaker std is 1


@dataclass(frozen=True)
class SizeOptions:
    """The defaults are those of the curriculum paper."""

    vector_count: int = option(56_000, "training vectors", low=4, flag="vectors")
    speaker_count: int = option(5913, "training speakers", low=2, flag="speakers")
    dim: int = option(200, "dimension of the vectors", low=1)
    model_count: int = option(305, "enrolled models", low=2, flag="models")
    test_count: int = option(10_617, "test vectors", low=1, flag="tests")
    models_per_test: int = option(305, "trials of each test, one of them a target", low=2)


def main(output_directory: Annotated[Path, "OUT"], sizes: SizeOptions) -> None:
    rng = make_rng("random trials")
    write_training_set(output_directory, sizes, rng)
    write_evaluation_set(output_directory, sizes, rng)


def write_training_set(directory: Path, sizes: SizeOptions, rng: np.random.Generator) -> None:
    """Give each speaker two vectors, as far as there are enough, and the remaining vectors to random speakers."""
    first_speakers = np.repeat(np.arange(sizes.speaker_count), 2)
    random_speakers = rng.integers(sizes.speaker_count, size=sizes.vector_count)
    speakers = np.sort(np.r_[first_speakers, random_speakers][: sizes.vector_count])
    utt2spk = {f"s{speaker:06d}-{index:07d}": f"s{speaker:06d}" for index, speaker in enumerate(speakers)}
    snrs = rng.uniform(0, 30, len(utt2spk)).round(2)
    write_data_dir(directory, {"utt2spk": utt2spk, "utt2snr": dict(zip(utt2spk, map(str, snrs)))})
    speaker_means = rng.standard_normal((sizes.speaker_count, sizes.dim), np.float32)
    write_random_vectors(directory / "train.ark", list(utt2spk), speaker_means[speakers], rng)


def write_evaluation_set(directory: Path, sizes: SizeOptions, rng: np.random.Generator) -> None:
    """Pair each test with its target model, and with the models at fixed random offsets from it."""
    model_ids = [f"m{index:06d}" for index in range(sizes.model_count)]
    test_ids = [f"t{index:06d}" for index in range(sizes.test_count)]
    speaker_means = rng.standard_normal((sizes.model_count, sizes.dim), np.float32)
    target_models = rng.integers(sizes.model_count, size=sizes.test_count)
    write_random_vectors(directory / "enroll.ark", model_ids, speaker_means, rng)
    write_random_vectors(directory / "test.ark", test_ids, speaker_means[target_models], rng)
    write_table(directory / "enroll.utt2spk", {model_id: model_id for model_id in model_ids})

    offsets = np.r_[0, 1 + rng.permutation(sizes.model_count - 1)[: sizes.models_per_test - 1]]
    model_indices = ((target_models + offsets[:, None]) % sizes.model_count).ravel()
    test_indices = np.tile(np.arange(sizes.test_count), len(offsets))
    labels = (model_indices == target_models[test_indices]).astype(np.int8)
    write_trials(directory / "trials", Trials(model_ids, test_ids, model_indices, test_indices, labels))


def write_random_vectors(ark_path: Path, keys: list[str], means: Array, rng: np.random.Generator) -> None:
    """Write one Gaussian vector around each row of `means` (len(keys), dim)."""
    vectors = means + WITHIN_SPEAKER_STD * rng.standard_normal(means.shape, np.float32)
    tables.write(f"ark:{ark_path}", zip(keys, vectors))


if __name__ == "__main__":
    run(main)
