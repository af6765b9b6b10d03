"""Whitened distances of scattered (frame, component) pairs, arranged in tiles for batched matrix products."""

from snrplda.arrays import Array, split_range
from snrplda.ivector.device import Device

import numpy as np

_TILE_SIZE = 16  # frames that share one component's matrix in a batched product


def compute_whitened_distances(
    affine_frames: Array, whiteners: Array, frame_indices: Array, component_indices: Array, device: Device
) -> Array:
    """Return |affine_frames[frame_indices[i]] @ whiteners[component_indices[i]]|² for each pair i.

    The pairs are sorted by component, and each component's are padded to a whole number of tiles.

    Args:
        affine_frames: (frames, 1 + dim) rows [1, x].
        whiteners: (components, 1 + dim, dim) affine maps, which center and whiten a frame.
    """
    xp = device.xp
    order = xp.argsort(component_indices.astype(np.uint16), kind="stable")
    pair_counts = xp.bincount(component_indices, minlength=len(whiteners))
    padding = -pair_counts % _TILE_SIZE
    sorted_components = component_indices[order]
    padded_indices = xp.arange(len(order)) + (xp.cumsum(padding) - padding)[sorted_components]

    tile_count = int((pair_counts + padding).sum()) // _TILE_SIZE
    tile_frames = xp.zeros(tile_count * _TILE_SIZE, np.intp)
    tile_frames[padded_indices] = frame_indices[order]
    tile_components = xp.zeros(tile_count, np.intp)
    tile_components[padded_indices // _TILE_SIZE] = sorted_components

    affine_frames = xp.ascontiguousarray(affine_frames)
    tile_distances = xp.empty((tile_count, _TILE_SIZE), np.float32)
    for block in split_range(tile_count, device.block_element_count // whiteners[0].size):
        rows = affine_frames.take(tile_frames.reshape(tile_count, _TILE_SIZE)[block], axis=0)
        whitened = rows @ whiteners.take(tile_components[block], axis=0)
        tile_distances[block] = xp.einsum("tfd,tfd->tf", whitened, whitened)

    distances = xp.empty(len(order), np.float32)
    distances[order] = tile_distances.ravel()[padded_indices]
    return distances
