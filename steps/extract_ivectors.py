#!/usr/bin/env python3
"""Extract an i-vector for each utterance. One without speech gets a zero vector, which later steps recognize."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.arrays import Array
from snrplda.data.feature_sources import VadTableOptions, open_features, warn_about_silent_utterances
from snrplda.errors import prefix_errors
from snrplda.features.preparation import PrepareOptions
from snrplda.io import models, tables
from snrplda.ivector.device import DeviceOptions
from snrplda.ivector.extractor import Extractor, extract_ivectors
from snrplda.options import option
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class PrecomputedVectorOptions:
    precomputed_vectors: str = option(
        "", "i-vectors from train_extractor.py --vectors on these features, to copy and not recompute", flag="known"
    )


def main(
    extractor_path: Annotated[Path, "EXTRACTOR"],
    feats: str,
    vectors: str,
    vad_options: VadTableOptions,
    options: PrecomputedVectorOptions,
    device_options: DeviceOptions,
    conf: Conf,
    jobs: Jobs,
) -> None:
    prepare_options = conf.options(PrepareOptions, "prepare_feats", conf.selected_name)
    extractor = models.load(extractor_path, Extractor)
    entries, _ = tables.index_features(feats)
    ivectors: dict[str, Array] = {}
    if options.precomputed_vectors:
        ivectors.update(zip(*tables.read_vectors(options.precomputed_vectors)))
    remaining_entries = [entry for entry in entries if entry.key not in ivectors]
    utterances, dim = open_features(remaining_entries, vad_options, prepare_options)
    with prefix_errors(f"{feats} and {extractor_path}"):
        extractor.ubm.check_dim(dim or extractor.ubm.dim)

    sources = [utterance.read_frames for utterance in utterances]
    jobs = jobs.limit_by_device(device_options.device)
    new_ivectors = extract_ivectors(extractor, sources, jobs, device_options.create_device())
    ivectors.update(zip((utterance.key for utterance in utterances), new_ivectors))

    keys = [entry.key for entry in entries]
    warn_about_silent_utterances(keys, (ivectors[key].any() for key in keys), "get a vector of zeros")
    tables.write(vectors, ((key, ivectors[key]) for key in keys))


if __name__ == "__main__":
    run(main)
