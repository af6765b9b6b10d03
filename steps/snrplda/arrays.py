"""Array types, and the array and mapping functions that all algorithms share."""

import hashlib
import math
import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

GB = 1e9
_GRAM_BLOCK_ROWS = 4096
_SUM_BLOCK_ROWS = 2048


class Mapper(Protocol):
    """Applies a function to tasks, wherever they run, and yields the results in order."""

    def __call__[T, R](self, function: Callable[[T], R], tasks: Sequence[T], label: str = "") -> Iterator[R]: ...


def map_serially[T, R](function: Callable[[T], R], tasks: Sequence[T], label: str = "") -> Iterator[R]:
    """The Mapper that runs in the calling thread."""
    return map(function, tasks)


def map_on_threads[T, R](function: Callable[[T], R], tasks: Iterable[T], thread_count: int) -> Iterator[R]:
    """Yield `function(task)` in order, with at most two tasks for each thread submitted ahead."""
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[R]] = deque()
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > 2 * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def make_thread_mapper(thread_count: int) -> Mapper:
    """Return a Mapper on `thread_count` threads. With one thread or one task, it runs in the calling thread."""

    def map_tasks[T, R](function: Callable[[T], R], tasks: Sequence[T], label: str = "") -> Iterator[R]:
        if min(thread_count, len(tasks)) > 1:
            return map_on_threads(function, tasks, thread_count)
        return map(function, tasks)

    return map_tasks


def split_range(length: int, max_size: int) -> list[slice]:
    """Return the fewest slices of near-equal size, at most `max_size`, that cover range(length)."""
    slice_count = math.ceil(length / max(max_size, 1))
    return [slice(length * index // slice_count, length * (index + 1) // slice_count) for index in range(slice_count)]


def split_range_for_workers(length: int, max_size: int, worker_count: int, min_size: int = 1) -> list[slice]:
    """Split range(length) into a multiple of `worker_count` slices, unless that makes them smaller than `min_size`."""
    slices_per_worker = max(math.ceil(length / (max_size * worker_count)), 1)
    size = math.ceil(length / (slices_per_worker * worker_count))
    return split_range(length, max(size, min_size))


def average_rows(rows: Array) -> Array:
    """Return the (dim,) mean of (row_count, dim) rows. A matrix product is several times faster than mean()."""
    return np.full(len(rows), 1 / len(rows), rows.dtype) @ rows


def normalize_rows(rows: Array) -> Array:
    """Return the rows scaled to unit length. An all-zero row stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), np.float32(1e-20))


def compute_gram_matrix(rows: Array, mapper: Mapper = map_serially) -> Array:
    """Return rowsᵀ rows in float64. The blocks are the same for any mapper, and so is the rounding."""

    def multiply_block(row_slice: slice) -> Array:
        block = rows[row_slice].astype(np.float64, copy=False)
        return block.T @ block

    row_slices = split_range(len(rows), _GRAM_BLOCK_ROWS) or [slice(0)]
    return reduce(operator.iadd, mapper(multiply_block, row_slices))


def encode_labels(labels: Iterable[Hashable]) -> Array:
    """Return an integer for each label, counting distinct labels from 0 in order of first appearance."""
    index_by_label: dict[Hashable, int] = {}
    return np.array([index_by_label.setdefault(label, len(index_by_label)) for label in labels], dtype=np.intp)


def sum_by_group(values: Array, group_indices: Array, group_count: int) -> Array:
    """Return the (group_count, dim) float64 sums of the (row_count, dim) `values` in each group."""
    sums = np.zeros((group_count, values.shape[1]))
    row_order = np.argsort(group_indices, kind="stable")
    group_sizes = np.bincount(group_indices, minlength=group_count)
    group_offsets = np.cumsum(group_sizes) - group_sizes
    # Groups of one size are summed together, which is far faster than np.add.at or reduceat.
    for size in set(group_sizes.tolist()) - {0}:
        groups = np.flatnonzero(group_sizes == size)
        for block in split_range(len(groups), _SUM_BLOCK_ROWS // size):
            rows = row_order[group_offsets[groups[block], None] + np.arange(size)]
            sums[groups[block]] = values[rows].sum(axis=1, dtype=np.float64)
    return sums


def label_connected_components(sources: Array, targets: Array, node_count: int) -> Array:
    """Return each node's component index, in the undirected graph with the edges (sources[i], targets[i])."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    adjacency = coo_array((np.ones(len(sources), bool), (sources, targets)), (node_count, node_count))
    return connected_components(adjacency, directed=False)[1].astype(np.intp)


def make_rng(*keys: object) -> np.random.Generator:
    """Return a generator that depends only on the repr of `keys`, and not on the process or the order of work."""
    digest = hashlib.sha256(repr(keys).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))
