#!/usr/bin/env python3
"""Train projections and a Gaussian PLDA, by plain EM or with a curriculum.

Every utterance of UTT2SPK needs a vector. Speakers with one recording are excluded.
"""

from pathlib import Path
from typing import Annotated

from snrplda.arrays import encode_labels
from snrplda.backend.curriculum import assign_stage_indices
from snrplda.backend.plda_training import PldaOptions, train_plda
from snrplda.data.selection import SelectionOptions, read_column, read_labeled_embeddings, select_keys
from snrplda.errors import prefix_errors
from snrplda.io import models
from snrplda.io.files import read_table
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    vectors: str,
    utt2spk_path: Annotated[str, "UTT2SPK"],
    plda_path: Annotated[Path, "PLDA"],
    options: PldaOptions,
    selection: SelectionOptions,
    jobs: Jobs,
) -> None:
    utt2spk = read_table(utt2spk_path, is_single_token=True)
    data_dir = selection.find_data_dir(utt2spk_path)
    keys = select_keys(data_dir, sorted(utt2spk), selection.subset)
    embeddings = read_labeled_embeddings(vectors, data_dir, keys, encode_labels(map(utt2spk.get, keys)))
    stage_indices = None
    if options.difficulty_table:
        stage_indices = assign_stage_indices(read_column(data_dir, options.difficulty_table, keys), options)
    with prefix_errors(utt2spk_path):
        plda = train_plda(embeddings, options, stage_indices, jobs.core_count)
    models.save(plda_path, plda)


if __name__ == "__main__":
    run(main)
