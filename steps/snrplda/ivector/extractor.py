"""The total variability model (Dehak et al., 2011): an utterance's supervector is m + Tw, with w standard normal."""

from collections.abc import Sequence
from dataclasses import dataclass

from snrplda.arrays import Array, split_range_for_workers
from snrplda.ivector.device import CPU, Device, get_packing_indices
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.interfaces import Executor, FrameSource
from snrplda.ivector.statistics import Statistics, StatisticsCollector, StatisticsOptions

BATCH_SIZE = 256  # utterances whose precision matrices are computed in one matrix product
_MIN_BATCH_SIZE = 16
_INTERPRETER_BYTES = 1.5e8


@dataclass(frozen=True)
class Extractor:
    """A trained i-vector extractor with its UBM, as a model file stores it."""

    ubm: Gmm
    loadings: Array  # (components, statistics_dim, rank): T, in each component's whitened coordinates
    options: StatisticsOptions
    residual_gmm: Gmm | None = None  # means and covariances that differ from the UBM's, as in Kaldi's extractors
    iterations: int = 0  # the number of training iterations
    relevance: float = 0.0  # if not 0, the loadings are the principal components of MAP supervectors

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]

    def create_collector(self, device: Device = CPU) -> StatisticsCollector:
        return StatisticsCollector(self.ubm, self.residual_gmm or self.ubm, self.options, device)


class IvectorPosterior:
    """The posterior of w given the statistics. Its precision is L = I + Σ_c N_c T_cᵀT_c, and its mean is L⁻¹TᵀF."""

    def __init__(self, loadings: Array, device: Device = CPU) -> None:
        rank = loadings.shape[2]
        loadings = device.to_device(loadings)
        self.device = device
        self.loadings = loadings.reshape(-1, rank)  # (components × statistics_dim, rank)
        self.grams = device.compute_packed_grams(loadings)  # (components, packed): T_cᵀT_c
        self._diagonal_indices = device.xp.asarray(get_packing_indices(rank).diagonal)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the loadings. A cluster job recomputes the Gram matrices, which are far larger."""
        component_count = len(self.grams)
        rank = self.loadings.shape[1]
        return IvectorPosterior, (self.loadings.reshape(component_count, -1, rank), self.device)

    def compute_natural_parameters(self, statistics: Statistics) -> tuple[Array, Array]:
        """Return the (utterances, packed) precisions L and the (utterances, 1, rank) linear terms TᵀF."""
        precisions = statistics.counts @ self.grams
        precisions[:, self._diagonal_indices] += 1
        return precisions, (statistics.sums @ self.loadings)[:, None]


class IvectorEstimator:
    """Computes i-vectors with an extractor, whose constant terms it precomputes on a device."""

    def __init__(self, extractor: Extractor, device: Device = CPU) -> None:
        self.device = device
        self.collector = extractor.create_collector(device)
        self.relevance = extractor.relevance
        self.loadings = device.to_device(extractor.loadings)
        self.posterior = None if self.relevance else IvectorPosterior(self.loadings, device)

    def __call__(self, utterances: Sequence[FrameSource]) -> Array:
        """Return (utterances, rank) i-vectors. An utterance without frames gets the prior mean: all zeros."""
        return self.estimate_ivectors(self.collector(utterances))

    def estimate_ivectors(self, statistics: Statistics) -> Array:
        """Return (utterances, rank) posterior means, or projected MAP supervectors for a PCA extractor."""
        statistics = statistics.to_device(self.device)
        if self.posterior:
            precisions, linear_terms = self.posterior.compute_natural_parameters(statistics)
            means, _ = self.device.solve_packed_systems(precisions, linear_terms)
            return self.device.to_host(means[:, 0])
        supervectors = statistics.scale_sums(1 / (statistics.counts + self.relevance))
        return self.device.to_host(supervectors @ self.loadings.reshape(supervectors.shape[1], -1))


def extract_ivectors(
    extractor: Extractor, utterances: Sequence[FrameSource], executor: Executor, device: Device = CPU
) -> list[Array]:
    """Return the i-vector of each utterance, computed in parallel batches on as many workers as memory allows."""
    component_count, statistics_dim, rank = extractor.loadings.shape
    shared_bytes, worker_bytes = estimate_extractor_memory(component_count, statistics_dim, rank, is_training=False)
    executor = executor.limit_by_memory(shared_bytes, worker_bytes, "this extractor")
    estimator = IvectorEstimator(extractor, device)
    blocks = split_range_for_workers(len(utterances), BATCH_SIZE, executor.concurrency, min_size=_MIN_BATCH_SIZE)
    ivector_batches = executor.map(estimator, [utterances[block] for block in blocks], "i-vectors")
    return [ivector for batch in ivector_batches for ivector in batch]


def estimate_extractor_memory(
    component_count: int, statistics_dim: int, rank: int, is_training: bool
) -> tuple[float, float]:
    """Return the bytes that all workers share, and the further bytes that each worker needs."""
    packed_size = rank * (rank + 1) // 2
    model_bytes = 4 * component_count * (packed_size + statistics_dim * rank)
    batch_bytes = 4 * BATCH_SIZE * (packed_size + 2 * component_count * statistics_dim)
    if is_training:
        # Each worker's accumulators are as large as the model, and so is their sum in the parent process.
        return _INTERPRETER_BYTES + model_bytes * 2.2, _INTERPRETER_BYTES + batch_bytes + model_bytes
    return _INTERPRETER_BYTES + model_bytes, _INTERPRETER_BYTES + batch_bytes
