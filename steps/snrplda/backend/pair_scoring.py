"""Scoring a list of (model, test) pairs without allocating the whole score matrix."""

from collections.abc import Callable
from itertools import pairwise

from snrplda.arrays import Array, Mapper, split_range

import numpy as np

SCORES_PER_BLOCK = 1 << 22
_PAIRS_PER_TASK = 1 << 18
_MAX_PAIRS_PER_RUN = 256
_MIN_DENSE_FRACTION = 1 / 50  # of all pairs; from there, scoring whole blocks is faster than gathering rows

type RowComparator = Callable[[Array, Array], Array]  # as BackEnd.compare


def score_pairs(
    compare: RowComparator,
    model_rows: Array,
    test_rows: Array,
    model_indices: Array,
    test_indices: Array,
    mapper: Mapper,
) -> Array:
    """Return the (trials,) score of `model_rows[model_indices[i]]` against `test_rows[test_indices[i]]`."""
    if 0 < len(model_indices) < _MIN_DENSE_FRACTION * len(model_rows) * len(test_rows):
        return _score_sparse_pairs(compare, model_rows, test_rows, model_indices, test_indices, mapper)
    return _score_dense_pairs(compare, model_rows, test_rows, model_indices, test_indices)


def _score_sparse_pairs(
    compare: RowComparator,
    model_rows: Array,
    test_rows: Array,
    model_indices: Array,
    test_indices: Array,
    mapper: Mapper,
) -> Array:
    """Score only the listed pairs, in runs that have one model and fit in the CPU cache."""
    # Sorting the model index and the trial index packed in one integer is several times faster than argsort.
    order = np.arange(len(model_indices))
    order += np.left_shift(model_indices, 32, dtype=np.int64)
    order.sort()
    order &= 0xFFFFFFFF

    def score_shard(shard: slice) -> Array:
        shard_models = model_indices[order[shard]]
        shard_tests = test_indices[order[shard]]
        is_run_start = np.diff(shard_models, prepend=-1) > 0
        is_run_start[::_MAX_PAIRS_PER_RUN] = True
        run_bounds = [*np.flatnonzero(is_run_start).tolist(), len(shard_models)]
        run_scores = [
            compare(model_rows[shard_models[start], None], test_rows.take(shard_tests[start:end], axis=0))
            for start, end in pairwise(run_bounds)
        ]
        return np.hstack(run_scores)[0]

    scores = np.empty(len(model_indices))
    shards = split_range(len(model_indices), _PAIRS_PER_TASK)
    for shard_scores, shard in zip(mapper(score_shard, shards), shards):
        scores[order[shard]] = shard_scores
    return scores


def _score_dense_pairs(
    compare: RowComparator, model_rows: Array, test_rows: Array, model_indices: Array, test_indices: Array
) -> Array:
    """Score each block of models against all tests, and select the listed pairs."""
    models_per_block = max(SCORES_PER_BLOCK // len(test_rows), 1)
    index_type = np.min_scalar_type(len(model_rows) // models_per_block)  # a narrow type sorts fastest
    block_indices = (model_indices // models_per_block).astype(index_type)
    trials_by_block = np.split(np.argsort(block_indices, kind="stable"), np.cumsum(np.bincount(block_indices))[:-1])
    scores = np.empty(len(model_indices))
    for block_index, trial_indices in enumerate(trials_by_block):
        start = block_index * models_per_block
        block_scores = compare(model_rows[start : start + models_per_block], test_rows)
        scores[trial_indices] = block_scores[model_indices[trial_indices] - start, test_indices[trial_indices]]
    return scores
