"""The UBM's training loop: grow a diagonal mixture on a sample of frames, refine it, and make it full if requested."""

import logging
import operator
from collections.abc import Sequence
from functools import partial

from snrplda.arrays import Array, make_rng
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.interfaces import Executor, FeatureReader, FrameSource
from snrplda.ivector.ubm import FRAMES_PER_TASK, UbmOptions, UbmTrainer, choose_component_count

import numpy as np

log = logging.getLogger(__name__)

_MIN_SAMPLE_SIZE = 250_000  # frames
_FULL_COVARIANCE_FRAME_FACTOR = 5  # times `frames_per_component`, for the last full-covariance iteration
_MAX_STRIDE = 3  # beyond this, whole utterances are skipped instead of being read for a few frames
_MIN_SAMPLED_UTTERANCES = 2000  # long utterances get a larger stride, so that the sample covers this many


def train_ubm(utterances: Sequence[FeatureReader], dim: int, options: UbmOptions, executor: Executor) -> Gmm:
    """Return a UBM for the `dim`-dimensional features of `utterances`. Those without frames are skipped."""
    frame_counts = np.array([utterance.count_frames() for utterance in utterances], np.int64)
    component_count = choose_component_count(options, int(frame_counts.sum()), dim)
    shared_bytes, worker_bytes = estimate_ubm_memory(component_count, dim, options)
    executor = executor.limit_by_memory(shared_bytes, worker_bytes, f"a UBM of {component_count} components")

    rng = make_rng("frames", options.seed)
    nonempty_indices = np.flatnonzero(frame_counts)
    order = nonempty_indices[rng.permutation(len(nonempty_indices))]
    sampler = FrameSampler([utterances[index] for index in order.tolist()], frame_counts[order])
    sample_size = compute_sample_size(component_count, options)
    trainer = UbmTrainer(_read_shuffled_frames(sampler.make_sources(sample_size), rng, executor), options)
    gmm = trainer.grow_mixture(component_count, executor.map_threaded)

    iteration_count = options.iterations
    if options.covariance == "full":
        iteration_count += options.full_iterations
    for iteration in range(1, iteration_count + 1):
        if iteration <= options.iterations:
            sources = trainer.split_sample()
        else:
            gmm = gmm.to_full()
            # Full-covariance iterations cost the most, and only the last needs many frames: each earlier one gets half.
            final_frame_count = _FULL_COVARIANCE_FRAME_FACTOR * component_count * options.frames_per_component
            frame_count = final_frame_count // 2 ** (iteration_count - iteration)
            sources = sampler.make_sources(max(frame_count, sample_size // 2))
        gmm, log_likelihood = trainer.run_em_iteration(gmm, sources, executor.map, f"iteration {iteration}")
        log.info("iteration %d: log-likelihood %.4f per frame", iteration, log_likelihood)
    return gmm


def compute_sample_size(component_count: int, options: UbmOptions) -> int:
    """Return the number of frames to hold in memory for the diagonal iterations."""
    return max(component_count * options.frames_per_component, _MIN_SAMPLE_SIZE)


def estimate_ubm_memory(component_count: int, dim: int, options: UbmOptions) -> tuple[float, float]:
    """Return the bytes that all workers share, and the further bytes that each worker needs."""
    values_per_component = dim * dim if options.covariance == "full" else 2 * dim
    model_bytes = 8 * component_count * values_per_component
    sample_bytes = 8 * compute_sample_size(component_count, options) * dim  # in float32, before and after shuffling
    return 1.5e8 + sample_bytes + 6 * model_bytes, 1e8 + 2 * model_bytes


class FrameSampler:
    """Selects frames from across a corpus: every n-th frame of as many utterances as are needed."""

    def __init__(self, utterances: Sequence[FeatureReader], frame_counts: Array) -> None:
        """`utterances` must be in random order, and `frame_counts` holds their lengths."""
        self._utterances = utterances
        self._cumulative_counts = np.cumsum(frame_counts)

    def make_sources(self, frame_count: int) -> list[FrameSource]:
        """Return tasks of about FRAMES_PER_TASK frames each, which together read about `frame_count` frames."""
        stride = self._choose_stride(frame_count)
        utterance_count = np.searchsorted(self._cumulative_counts, stride * frame_count) + 1
        task_indices = self._cumulative_counts[:utterance_count] // (stride * FRAMES_PER_TASK)
        task_starts = np.flatnonzero(np.diff(task_indices)) + 1
        sources: list[FrameSource] = []
        for indices in np.split(np.arange(len(task_indices)), task_starts):
            utterances = [self._utterances[index] for index in indices.tolist()]
            sources.append(partial(_read_strided_frames, utterances, stride))
        return sources

    def _choose_stride(self, frame_count: int) -> int:
        covering_stride = self._cumulative_counts[:_MIN_SAMPLED_UTTERANCES][-1] // frame_count
        max_stride = max(_MAX_STRIDE, covering_stride)
        return int(np.clip(self._cumulative_counts[-1] // frame_count, 1, max_stride))


def _read_strided_frames(utterances: Sequence[FeatureReader], stride: int) -> Array:
    """Return every `stride`-th frame of each utterance, from an offset that varies between utterances."""
    # Each slice is copied, since a view would keep all frames of its utterance in memory.
    return np.concatenate(
        [utterance.read_frames()[index % stride :: stride].copy() for index, utterance in enumerate(utterances)]
    )


def _read_shuffled_frames(sources: Sequence[FrameSource], rng: np.random.Generator, executor: Executor) -> Array:
    frames = np.concatenate(list(executor.local.map(operator.call, sources, "sample")))
    return frames.take(rng.permutation(len(frames)), axis=0)
