#!/usr/bin/env python3
"""Train a total variability model by EM, or by PCA of supervectors. EXTRACTOR includes its UBM.

During training the statistics are stored on disk beside EXTRACTOR. An interrupted run resumes after its last
finished iteration.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.data.feature_sources import VadTableOptions, drop_silent_utterances, open_features
from snrplda.data.selection import SelectionOptions, read_source_indices
from snrplda.errors import InputError, prefix_errors
from snrplda.features.preparation import PrepareOptions
from snrplda.io import models, tables
from snrplda.io.checkpoint import open_scratch_directory
from snrplda.ivector.device import DeviceOptions
from snrplda.ivector.extractor_training import ExtractorTrainer
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.statistics import StatisticsOptions
from snrplda.ivector.total_variability import ExtractorOptions
from snrplda.ledger import compute_fingerprint
from snrplda.options import option
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class VectorOutputOptions:
    vectors: str = option("", "also write the i-vectors of the training utterances, for extract_ivectors.py --known")


def check_options(options: ExtractorOptions, statistics_options: StatisticsOptions) -> None:
    if statistics_options.variance_weight and options.method == "em":
        raise InputError("--variance-weight is for --method=pca; with --method=em, only the means are modeled")


def main(
    ubm_path: Annotated[Path, "UBM"],
    feats: str,
    extractor_path: Annotated[Path, "EXTRACTOR"],
    options: ExtractorOptions,
    statistics_options: StatisticsOptions,
    vad_options: VadTableOptions,
    selection: SelectionOptions,
    output_options: VectorOutputOptions,
    device_options: DeviceOptions,
    conf: Conf,
    jobs: Jobs,
) -> None:
    prepare_options = conf.options(PrepareOptions, "prepare_feats", conf.selected_name)
    ubm = models.load(ubm_path, Gmm)
    utterances, dim = open_features(selection.select_features(feats), vad_options, prepare_options)
    utterances = drop_silent_utterances(utterances)
    source_indices = read_source_indices(selection.find_data_dir(), [utterance.key for utterance in utterances])
    with prefix_errors(f"{feats} and {ubm_path}"):
        ubm.check_dim(dim or ubm.dim)

    trainer = ExtractorTrainer(
        ubm,
        utterances,
        recording_count=len(set(source_indices)),
        options=options,
        statistics_options=statistics_options,
        executor=jobs.limit_by_device(device_options.device),
        device=device_options.create_device(),
    )
    fingerprint = trainer.compute_fingerprint(compute_fingerprint(ubm_path))
    # The outputs are written inside this block, so that the checkpoint survives a failure to write them.
    with open_scratch_directory(extractor_path, fingerprint, trainer.statistics_bytes) as scratch:
        extractor = trainer.train_extractor(scratch)
        if output_options.vectors:
            keys = [utterance.key for utterance in trainer.utterances]
            tables.write(output_options.vectors, zip(keys, trainer.extract_training_ivectors(extractor, scratch)))
        models.save(extractor_path, extractor)


if __name__ == "__main__":
    run(main)
