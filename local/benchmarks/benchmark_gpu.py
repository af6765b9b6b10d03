#!/usr/bin/env python3
"""Time the i-vector kernels on the CPU and on a GPU, with random models and frames, and compare their results."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from snrplda.arrays import Array, make_rng, split_range
from snrplda.ivector.device import CPU, CudaDevice, Device
from snrplda.ivector.extractor import BATCH_SIZE, Extractor, IvectorEstimator
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.statistics import Statistics, StatisticsCollector, StatisticsOptions
from snrplda.ivector.total_variability import run_em_iteration
from snrplda.options import option
from snrplda.reporting.text_tables import Table
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

import numpy as np

FEATURE_DIM = 60
FRAMES_PER_SECOND = 100
MAX_EM_SHARD_COUNT = 4


@dataclass(frozen=True)
class SizeOptions:
    component_count: int = option(2048, "UBM components", low=1, flag="components")
    ivector_dim: int = option(600, "dimension of the i-vectors", low=1)
    utterance_count: int = option(1024, "utterances", low=1, flag="utterances")
    utterance_seconds: int = option(30, "seconds of speech per utterance", low=1, flag="seconds")


class Timing(NamedTuple):
    seconds: float
    result: Array


def main(sizes: SizeOptions, jobs: Jobs) -> None:
    rng = make_rng("benchmark")
    shape = (sizes.component_count, FEATURE_DIM)
    weights = np.full(sizes.component_count, 1 / sizes.component_count)
    ubm = Gmm(weights, rng.standard_normal(shape) / 2, np.ones(shape))
    loadings = 0.02 * rng.standard_normal((*shape, sizes.ivector_dim), np.float32)
    frame_count = sizes.utterance_seconds * FRAMES_PER_SECOND
    frames = rng.standard_normal((sizes.utterance_count, frame_count, FEATURE_DIM), np.float32)

    # The CPU goes first: workers cannot be forked once the GPU is in use.
    cpu_timings = time_kernels(ubm, loadings, frames, CPU, jobs)
    gpu_timings = time_kernels(ubm, loadings, frames, CudaDevice(), jobs.limit_by_device("cuda"))

    rows = []
    for name, cpu in cpu_timings.items():
        gpu = gpu_timings[name]
        speed = sizes.utterance_count * sizes.utterance_seconds / gpu.seconds
        relative_error = np.linalg.norm(gpu.result - cpu.result) / np.linalg.norm(cpu.result)
        rows.append([name, f"{cpu.seconds:.2f}", f"{gpu.seconds:.2f}", f"{speed:,.0f}", f"{relative_error:.0e}"])
    header = ["work", f"{jobs.core_count} CPU cores, s", "GPU, s", "GPU, times real time", "relative difference"]
    print(Table("", header, rows).to_markdown())


def time_kernels(ubm: Gmm, loadings: Array, frames: Array, device: Device, jobs: Jobs) -> dict[str, Timing]:
    """Return each kernel's timing, transfers to and from `device` included. GPU kernels are warmed up first.

    `frames` has the shape (utterance_count, frame_count, dim).
    """
    frame_sources = [partial(frames.__getitem__, index) for index in range(len(frames))]
    batch_size = min(BATCH_SIZE, math.ceil(len(frames) / jobs.core_count))
    batches = [frame_sources[block] for block in split_range(len(frames), batch_size)]
    extractor = Extractor(ubm, loadings, StatisticsOptions())
    diagonal_collector = extractor.create_collector(device)
    full_collector = Extractor(ubm.to_full(), loadings, StatisticsOptions()).create_collector(device)
    estimator = IvectorEstimator(extractor, device)

    statistics = list(jobs.map(lambda batch: Statistics(*map(device.to_host, diagonal_collector(batch))), batches))
    statistics_sources = [partial(statistics.__getitem__, index) for index in range(len(statistics))]
    shard_size = math.ceil(len(statistics) / min(jobs.core_count, MAX_EM_SHARD_COUNT))
    shards = [statistics_sources[block] for block in split_range(len(statistics), shard_size)]

    def collect_counts(collector: StatisticsCollector) -> Array:
        return np.vstack(list(jobs.map(lambda batch: device.to_host(collector(batch).counts), batches)))

    kernels: dict[str, Callable[[], Array]] = {
        "posteriors and statistics": partial(collect_counts, diagonal_collector),
        "the same, full covariances": partial(collect_counts, full_collector),
        "extraction, from frames": lambda: np.vstack(list(jobs.map(estimator, batches))),
        "extractor iteration": lambda: run_em_iteration(loadings, shards, jobs.map, device, "", jobs.map)[0],
    }
    timings = {}
    for name, kernel in kernels.items():
        if device is not CPU:
            kernel()
        start_time = time.perf_counter()
        result = kernel()
        timings[name] = Timing(time.perf_counter() - start_time, result)
    return timings


if __name__ == "__main__":
    run(main)
