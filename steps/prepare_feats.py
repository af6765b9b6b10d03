#!/usr/bin/env python3
"""Add deltas, normalize, and select the speech frames.

An utterance without speech stays in the table as an empty matrix, so that later steps can account for it.
Those steps can also prepare features on the fly: see their --vad.
"""

from snrplda.arrays import Array
from snrplda.data.feature_sources import UtteranceFeatures, pair_features_with_vad, warn_about_silent_utterances
from snrplda.features.preparation import PrepareOptions
from snrplda.io import tables
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(feats: str, vad: str, out_feats: str, options: PrepareOptions, jobs: Jobs) -> None:
    entries, _ = tables.index_features(feats)
    utterances = pair_features_with_vad(entries, vad, options)
    keys = [utterance.key for utterance in utterances]
    warn_about_silent_utterances(keys, (utterance.count_frames() > 0 for utterance in utterances), "are empty")
    tables.write(out_feats, jobs.each(_read_table_row, utterances, "features"))


def _read_table_row(utterance: UtteranceFeatures) -> tuple[str, Array]:
    return utterance.key, utterance.read_frames()


if __name__ == "__main__":
    run(main)
