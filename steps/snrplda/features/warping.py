"""Feature warping (Pelecanos and Sridharan): each value becomes the normal quantile of its rank in a window."""

from functools import cache
from statistics import NormalDist

from snrplda.arrays import Array, split_range

import numpy as np
from numpy.lib.stride_tricks import as_strided

_VALUES_PER_BLOCK = 1 << 12
_MAX_UINT8 = 255


def warp_features(features: Array, window_length: int) -> Array:
    """Return warped (frame_count, dim) features. Equal values all get the lowest of their ranks.

    The window is centered on each frame, and shifted near the ends so that it keeps `window_length` frames.
    """
    window_length = min(window_length, len(features))
    ranks = _rank_columns(features[:window_length])
    if window_length < len(features):
        leading_count = window_length // 2
        trailing_count = (window_length - 1) // 2
        trailing_ranks = _rank_columns(features[-window_length:])[window_length - trailing_count :]
        ranks = np.concatenate((ranks[:leading_count], _rank_window_centers(features, window_length), trailing_ranks))
    return _compute_normal_quantiles(window_length).take(ranks)


@cache
def _compute_normal_quantiles(rank_count: int) -> Array:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / rank_count) for rank in range(rank_count)], np.float32)


def _rank_columns(features: Array) -> Array:
    """Return, for each element, the count of smaller values in its column."""
    frame_count = len(features)
    columns = np.ascontiguousarray(features.T)
    flat_order = np.argsort(columns, axis=1) + np.arange(0, columns.size, frame_count)[:, None]
    sorted_columns = columns.take(flat_order)
    is_new_value = sorted_columns[:, 1:] != sorted_columns[:, :-1]
    run_starts = np.zeros(columns.shape, np.uint16)
    run_starts[:, 1:] = is_new_value * np.arange(1, frame_count, dtype=np.uint16)
    ranks = np.empty(columns.size, np.uint16)
    ranks[flat_order] = np.maximum.accumulate(run_starts, axis=1)
    return ranks.reshape(columns.shape).T


def _rank_window_centers(features: Array, window_length: int) -> Array:
    """Return (frame_count - window_length + 1, dim) ranks, for the center frame of each complete window."""
    dim = features.shape[1]
    values = features.ravel()
    rank_count = (len(features) - window_length + 1) * dim
    # Row k is the flattened signal, advanced by k frames. Long rows make the comparison fast.
    strides = (dim * values.itemsize, values.itemsize)
    shifted = as_strided(values, (window_length, rank_count), strides, writeable=False)
    ranks = np.zeros(rank_count, np.uint16)
    for columns in split_range(rank_count, _VALUES_PER_BLOCK):
        for rows in split_range(window_length, _MAX_UINT8):  # so that the uint8 sum cannot overflow
            is_smaller = shifted[rows, columns] < shifted[window_length // 2, columns]
            ranks[columns] += is_smaller.view(np.uint8).sum(axis=0, dtype=np.uint8)
    return ranks.reshape(-1, dim)
