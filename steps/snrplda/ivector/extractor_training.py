"""The i-vector extractor's training loop: store the statistics once, then run PCA, or EM with checkpoints."""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from snrplda.arrays import Array, make_rng, split_range
from snrplda.ivector.device import CPU, Device
from snrplda.ivector.extractor import BATCH_SIZE, Extractor, IvectorEstimator, estimate_extractor_memory
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.interfaces import Executor, FeatureReader
from snrplda.ivector.statistics import Statistics, StatisticsCollector, StatisticsOptions, StatisticsSource
from snrplda.ivector.total_variability import (
    ExtractorOptions,
    choose_rank,
    compute_pca_loadings,
    initialize_loadings,
    run_em_iteration,
)

import numpy as np

log = logging.getLogger(__name__)

_PCA_UTTERANCES_PER_DIM = 30  # PCA gains nothing from more, so it trains on a sample
_BATCH_COUNT_MULTIPLE = 4  # so that the batches divide evenly into halves, and each half between two workers
_MIN_UTTERANCES_PER_DIM_FOR_HALVES = 8  # with fewer, one half is too small for an EM iteration


class StoredBatch(Protocol):
    """The storage for one batch of statistics. Calling it reads them."""

    def write_statistics(self, statistics: Statistics) -> None: ...

    def __call__(self) -> Statistics: ...


class EmState(Protocol):
    """The loadings after `iteration_count` EM iterations."""

    @property
    def iteration_count(self) -> int: ...

    @property
    def loadings(self) -> Array: ...


class TrainingStore(Protocol):
    """Scratch storage that all workers can reach. `io.checkpoint.ScratchDirectory` implements it."""

    def get_stored_batch(self, index: int) -> StoredBatch: ...

    def load_checkpoint(self) -> EmState | None: ...

    def save_checkpoint(self, iteration_count: int, loadings: Array) -> None: ...


class ExtractorTrainer:
    """Trains an extractor.

    The constructor chooses the rank, the utterances and the worker counts, so that the caller can size and identify
    the `TrainingStore` before any statistics are computed.
    """

    def __init__(
        self,
        ubm: Gmm,
        utterances: Sequence[FeatureReader],
        recording_count: int,
        options: ExtractorOptions,
        statistics_options: StatisticsOptions,
        executor: Executor,
        device: Device = CPU,
    ) -> None:
        """All `utterances` must have frames. In `recording_count`, all augmentations of a recording count as one."""
        self._ubm = ubm
        self._options = options
        self._statistics_options = statistics_options
        self._device = device
        self._collector = StatisticsCollector(ubm, ubm, statistics_options, device)
        self.rank = choose_rank(options, recording_count, ubm.component_count * self._collector.statistics_dim)
        if options.method == "pca":
            utterances = _sample_utterances(utterances, self.rank * _PCA_UTTERANCES_PER_DIM, options.seed)
        self.utterances = utterances
        self._batch_slices = _split_into_batches(len(utterances))
        self._em_executor = self._limit_workers(executor, is_training=True)
        self._statistics_executor = self._limit_workers(executor, is_training=False)

    @property
    def statistics_bytes(self) -> int:
        """The size of the statistics that `train_extractor` writes to its store."""
        return 4 * len(self.utterances) * self._ubm.component_count * (self._collector.statistics_dim + 1)

    def compute_fingerprint(self, ubm_fingerprint: object) -> str:
        """Return a hash of the inputs and options. It omits `iterations`, which a resumed run may change."""
        feature_fingerprints = [utterance.fingerprint for utterance in self.utterances]
        options = replace(self._options, iterations=0)
        inputs = (ubm_fingerprint, feature_fingerprints, self.rank, options, self._statistics_options)
        return hashlib.sha1(repr(inputs).encode()).hexdigest()

    def train_extractor(self, store: TrainingStore) -> Extractor:
        """Return the trained extractor. EM resumes from the checkpoint in `store`, if there is one."""
        batches = self._get_stored_batches(store)
        self._store_statistics(batches)
        if self._options.method == "pca":
            mapper = self._statistics_executor.map_threaded
            loadings = compute_pca_loadings(batches, self._ubm.weights, self.rank, self._options, self._device, mapper)
            relevance = self._options.relevance
        else:
            loadings = self._run_em(batches, store)
            relevance = 0.0
        return Extractor(
            self._ubm, loadings, self._statistics_options, iterations=self._options.iterations, relevance=relevance
        )

    def extract_training_ivectors(self, extractor: Extractor, store: TrainingStore) -> Array:
        """Return the i-vectors of `self.utterances`, from the statistics that `train_extractor` wrote to `store`."""
        estimator = IvectorEstimator(extractor, self._device)

        def estimate_batch(read_batch: StatisticsSource) -> Array:
            return estimator.estimate_ivectors(read_batch())

        batches = self._get_stored_batches(store)
        return np.concatenate(list(self._statistics_executor.local.map(estimate_batch, batches, "i-vectors")))

    def _limit_workers(self, executor: Executor, is_training: bool) -> Executor:
        component_count = self._ubm.component_count
        shared_bytes, worker_bytes = estimate_extractor_memory(
            component_count, self._collector.statistics_dim, self.rank, is_training
        )
        description = f"an extractor of {component_count} components and {self.rank} dimensions"
        return executor.limit_by_memory(shared_bytes, worker_bytes, description)

    def _get_stored_batches(self, store: TrainingStore) -> list[StoredBatch]:
        return [store.get_stored_batch(index) for index in range(len(self._batch_slices))]

    def _store_statistics(self, batches: Sequence[StoredBatch]) -> None:
        def store_batch(index: int) -> None:
            utterances = self.utterances[self._batch_slices[index]]
            statistics = self._collector([utterance.read_frames for utterance in utterances])
            batches[index].write_statistics(statistics.to_host(self._device))

        list(self._statistics_executor.map(store_batch, range(len(batches)), "statistics"))

    def _run_em(self, batches: Sequence[StatisticsSource], store: TrainingStore) -> Array:
        """Return the loadings after the last iteration. Save a checkpoint after each one."""
        executor = self._em_executor
        finished_count, loadings = self._resume_or_initialize(batches, store)
        for iteration in range(finished_count + 1, self._options.iterations + 1):
            label = f"iteration {iteration}"
            selected_batches = self._select_batches(batches, iteration)
            batches_per_task = math.ceil(len(selected_batches) / executor.concurrency)
            groups = [selected_batches[block] for block in split_range(len(selected_batches), batches_per_task)]
            loadings, gain = run_em_iteration(loadings, groups, executor.map, self._device, label, executor.local.map)
            store.save_checkpoint(iteration, loadings)
            log.info("%s: log-likelihood %.5f per frame above the UBM's", label, gain)
        return loadings

    def _resume_or_initialize(self, batches: Sequence[StatisticsSource], store: TrainingStore) -> tuple[int, Array]:
        """Return the number of finished iterations, and the loadings after them."""
        checkpoint = store.load_checkpoint()
        if checkpoint and checkpoint.iteration_count <= self._options.iterations:
            log.info("resuming after iteration %d", checkpoint.iteration_count)
            return checkpoint.iteration_count, checkpoint.loadings
        mapper = self._em_executor.map_threaded
        return 0, initialize_loadings(batches, self.rank, self._options.seed, self._device, mapper)

    def _select_batches(self, batches: Sequence[StatisticsSource], iteration: int) -> Sequence[StatisticsSource]:
        """Return alternating halves of the batches in the first `half_iterations`, and all of them afterwards."""
        has_enough_utterances = (len(batches) - 1) * BATCH_SIZE >= _MIN_UTTERANCES_PER_DIM_FOR_HALVES * self.rank
        if iteration <= self._options.half_iterations and has_enough_utterances:
            return batches[iteration % 2 :: 2]
        return batches


def _sample_utterances(utterances: Sequence[FeatureReader], max_count: int, seed: int) -> list[FeatureReader]:
    """Return at most `max_count` random utterances, in their original order."""
    indices = make_rng("sample", seed).permutation(len(utterances))[:max_count]
    return [utterances[index] for index in sorted(indices.tolist())]


def _split_into_batches(utterance_count: int) -> list[slice]:
    """Return slices of at most BATCH_SIZE utterances. Beyond four, their number is rounded up to a multiple of four."""
    round_count = math.ceil(utterance_count / (_BATCH_COUNT_MULTIPLE * BATCH_SIZE))
    if round_count == 1:
        return split_range(utterance_count, BATCH_SIZE)
    return split_range(utterance_count, math.ceil(utterance_count / (_BATCH_COUNT_MULTIPLE * round_count)))
