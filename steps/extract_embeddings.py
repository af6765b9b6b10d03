#!/usr/bin/env python3
"""Extract a pretrained network's embedding of each utterance. One that is silent or too short gets a zero vector.

The network takes filterbanks, as WeSpeaker's and 3D-Speaker's exports do. The default, CAM++, is downloaded once,
unless the directory in SNRPLDA_NETWORKS contains campplus.onnx.
"""

from functools import partial
from pathlib import Path

from snrplda.data.feature_sources import compute_utterance_features
from snrplda.io import tables
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.neural.embedding_network import NetworkEmbedder, NetworkOptions
from snrplda.neural.onnx_runtime import import_onnxruntime
from snrplda.pretrained.shipped_models import open_network
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def check_options() -> None:
    import_onnxruntime()


def main(data: Path, vectors: str, options: NetworkOptions, audio_options: AudioOptions, jobs: Jobs) -> None:
    utterances = DataDir(data).utterances(audio_options)
    embed_utterance = partial(compute_utterance_features, NetworkEmbedder(open_network(options)))
    tables.write(vectors, jobs.each(embed_utterance, utterances, "embeddings", max_batch_size=8))


if __name__ == "__main__":
    run(main)
