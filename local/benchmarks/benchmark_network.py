#!/usr/bin/env python3
"""Time extraction against sherpa-onnx, on the same network, audio and cores. It needs `pip install sherpa-onnx`.

Both read the audio of DATA, load the network and embed every utterance. Each time is the median of three runs.
Run nothing else meanwhile.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

from snrplda.data.feature_sources import compute_utterance_features
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir
from snrplda.neural.embedding_network import NetworkEmbedder, NetworkOptions
from snrplda.pretrained.shipped_models import open_network
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

from sherpa_peer import embed_with_sherpa

RUN_COUNT = 3

type EmbedFunction = Callable[[Utterance], object]


def main(data_directory: Annotated[Path, "DATA"], options: NetworkOptions, jobs: Jobs) -> None:
    def create_sherpa_embedder() -> EmbedFunction:
        return partial(embed_with_sherpa, network=options.network)

    def create_our_embedder() -> EmbedFunction:
        return partial(compute_utterance_features, NetworkEmbedder(open_network(options)))

    utterances = DataDir(data_directory).utterances()
    sherpa_seconds = time_extraction(create_sherpa_embedder, utterances, jobs)
    our_seconds = time_extraction(create_our_embedder, utterances, jobs)
    print(f"sherpa-onnx {sherpa_seconds:.1f} s, ours {our_seconds:.1f} s, ratio {sherpa_seconds / our_seconds:.2f}")


def time_extraction(create_embedder: Callable[[], EmbedFunction], utterances: Sequence[Utterance], jobs: Jobs) -> float:
    """Return the median seconds that it takes to create the embedder and to apply it to all `utterances`."""
    durations = []
    for _ in range(RUN_COUNT):
        start_time = time.perf_counter()
        list(jobs.each(create_embedder(), utterances, "embeddings", max_batch_size=8))
        durations.append(time.perf_counter() - start_time)
    return median(durations)


if __name__ == "__main__":
    run(main)
