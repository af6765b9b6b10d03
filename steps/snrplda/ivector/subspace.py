"""The principal directions of supervectors, by randomized subspace iteration over batches."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from snrplda.arrays import Array, Mapper, compute_gram_matrix, make_rng, split_range
from snrplda.ivector.device import Device

import numpy as np

_MAX_TASK_COUNT = 8  # independent of the worker count, so that the rounding of the sums is too
_ROWS_PER_BLOCK = 2048  # rows of the basis that are converted to float64 at a time


def estimate_principal_subspace(
    batches: Sequence[Callable[[], Array]], rank: int, pass_count: int, seed: int, device: Device, mapper: Mapper
) -> tuple[Array, Array]:
    """Return an orthonormal (dim, rank) basis, and the mean square of the rows along each of its directions.

    Each of the `batches` returns (rows, dim) supervectors when called. They are not centered.
    """
    dim = batches[0]().shape[1]
    basis = device.to_device(make_rng("subspace", seed).standard_normal((dim, rank), np.float32))
    batches_per_task = math.ceil(len(batches) / _MAX_TASK_COUNT)
    tasks = [batches[block] for block in split_range(len(batches), batches_per_task)]
    for _ in range(pass_count):
        product = device.xp.zeros_like(basis)
        row_count = 0
        for task_product, task_row_count in mapper(partial(_multiply_by_scatter, basis), tasks):
            product += task_product
            row_count += task_row_count
        basis, singular_values = _orthonormalize_columns(product, device, mapper)
    return basis, singular_values / row_count


def _multiply_by_scatter(basis: Array, batches: Sequence[Callable[[], Array]]) -> tuple[Array, int]:
    """Return XᵀX @ basis, where X holds the rows of all `batches`, and the row count of X."""
    product = 0 * basis  # zeros on the device of the basis
    row_count = 0
    for read_rows in batches:
        rows = read_rows()
        product += rows.T @ (rows @ basis)
        row_count += len(rows)
    return product, row_count


def _orthonormalize_columns(matrix: Array, device: Device, mapper: Mapper) -> tuple[Array, Array]:
    """Return the left singular vectors of a tall `matrix`, and its singular values in ascending order."""
    eigenvalues, eigenvectors = np.linalg.eigh(device.to_host(compute_gram_matrix(matrix, mapper)))
    singular_values = np.sqrt(np.maximum(eigenvalues, 1e-12 * eigenvalues[-1] + 1e-100))
    transform = device.xp.asarray(eigenvectors / singular_values)

    def transform_rows(block: slice) -> Array:
        return device.to_device(matrix[block] @ transform)

    transformed_blocks = mapper(transform_rows, split_range(len(matrix), _ROWS_PER_BLOCK))
    return device.xp.concatenate(list(transformed_blocks)), singular_values
