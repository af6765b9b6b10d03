#!/usr/bin/env python3
"""Train a universal background model with diagonal or full covariances."""

from pathlib import Path

from snrplda.data.feature_sources import VadTableOptions, open_features
from snrplda.data.selection import SelectionOptions
from snrplda.features.preparation import PrepareOptions
from snrplda.io import models
from snrplda.ivector.ubm import UbmOptions
from snrplda.ivector.ubm_training import train_ubm
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    feats: str,
    ubm: Path,
    options: UbmOptions,
    vad_options: VadTableOptions,
    selection: SelectionOptions,
    conf: Conf,
    jobs: Jobs,
) -> None:
    prepare_options = conf.options(PrepareOptions, "prepare_feats", conf.selected_name)
    utterances, dim = open_features(selection.select_features(feats), vad_options, prepare_options)
    models.save(ubm, train_ubm(utterances, dim, options, jobs))


if __name__ == "__main__":
    run(main)
