"""The operations that differ between the CPU and a CUDA GPU: array transfers and batched linear algebra.

Symmetric matrices are stored in LAPACK's rectangular full packed (RFP) format. It needs half the memory and half the
multiplications of square storage, and its Cholesky routines are the fastest at these sizes. In shapes, `packed` stands
for rank (rank + 1) / 2.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

from snrplda.arrays import Array, split_range
from snrplda.errors import InputError
from snrplda.options import option

import numpy as np

_NOT_DEFINITE_MESSAGE = "a precision matrix is not positive definite; check the scale of the features"


class PackingIndices(NamedTuple):
    """Index arrays that convert between square and packed symmetric matrices."""

    flat: Array  # (packed,) the index of each packed element in the flattened square matrix
    square: Array  # (rank, rank) the index of each element of the square matrix in the packed array
    diagonal: Array  # (rank,) the indices of the diagonal in the packed array


@cache
def get_packing_indices(rank: int) -> PackingIndices:
    """Return the indices for (rank, rank) matrices, found by packing a matrix of flat indices."""
    from scipy.linalg.lapack import dtrttf

    index_matrix = np.arange(rank * rank, dtype=np.float64).reshape(rank, rank)
    flat = dtrttf(index_matrix, uplo="L")[0].astype(np.intp)
    triangle = np.zeros((rank, rank), np.intp)
    triangle.flat[flat] = np.arange(len(flat))
    return PackingIndices(flat, np.maximum(triangle, triangle.T), triangle.diagonal().copy())


class Device:
    """The CPU, and the base class of other devices."""

    block_element_count = 1 << 17  # the size of a float32 block that stays in the cache

    @property
    def xp(self) -> Any:
        """The array module: numpy or cupy."""
        return np

    def to_device(self, array: Array) -> Array:
        """Return `array` as float32 on this device, without a copy if it already is."""
        return self.xp.asarray(array, np.float32)

    def to_host(self, array: Array) -> Array:
        """Return this device's `array` as a numpy array."""
        return array

    def add_product(self, total: Array, left: Array, right: Array) -> None:
        """Add leftᵀ right to `total` in place. The CPU allocates no temporary of that size."""
        from scipy.linalg.blas import sgemm

        sgemm(1, right.T, left.T, 1, total.T, trans_b=True, overwrite_c=True)

    def compute_packed_grams(self, matrices: Array) -> Array:
        """Return AᵀA for each A in the (batch, rows, rank) `matrices`, as a (batch, packed) array."""
        from scipy.linalg.lapack import ssfrk

        batch_size, row_count, rank = matrices.shape
        grams = np.zeros((batch_size, rank * (rank + 1) // 2), np.float32)
        for matrix, gram in zip(matrices, grams):
            ssfrk(rank, row_count, 1, matrix.T, 1, gram, uplo="L", overwrite_c=True)
        return grams

    def multiply_sparse_matrix(
        self, row_indices: Array, column_indices: Array, values: Array, row_count: int, right: Array
    ) -> Array:
        """Return S @ right, for the (row_count, len(right)) matrix S that is given in coordinate format."""
        from scipy.sparse import coo_array

        return coo_array((values, (row_indices, column_indices)), (row_count, len(right))) @ right

    def solve_packed_systems(
        self, packed: Array, right: Array, store_second_moments: bool = False
    ) -> tuple[Array, float]:
        """Solve Ax = b for each positive definite A in `packed` and the corresponding b in `right`.

        Args:
            packed: (batch, packed) matrices, which may be overwritten.
            right: (batch, columns, rank) right-hand sides.
            store_second_moments: whether to replace each A in `packed` by A⁻¹ + xxᵀ. It needs columns = 1.

        Returns:
            The solutions, shaped like `right`, and the sum of log |A|, which is 0 without `store_second_moments`.
        """
        from scipy.linalg import lapack

        rank = right.shape[-1]
        solutions = np.empty_like(right)
        log_determinant = 0.0
        for index, matrix in enumerate(packed):
            _, error_code = lapack.spftrf(rank, matrix, uplo="L", overwrite_a=True)
            if error_code:
                raise InputError(_NOT_DEFINITE_MESSAGE)
            solutions[index] = lapack.spftrs(rank, matrix, right[index].T, uplo="L")[0].T
            if store_second_moments:
                log_determinant += 2 * float(np.log(matrix[get_packing_indices(rank).diagonal]).sum())
                lapack.spftri(rank, matrix, uplo="L", overwrite_a=True)
                lapack.ssfrk(rank, 1, 1, solutions[index].T, 1, matrix, uplo="L", overwrite_c=True)
        return solutions, log_determinant


class CudaDevice(Device):
    """One CUDA GPU, through CuPy."""

    block_element_count = 1 << 26

    @property
    def xp(self) -> Any:
        try:
            import cupy

            cupy.cuda.runtime.getDeviceCount()
        except (ImportError, RuntimeError) as error:
            raise InputError(f"--device=cuda needs a GPU and CuPy (the extra cuda12 or cuda13): {error}") from None
        return cupy

    def to_host(self, array: Any) -> Array:
        return array.get()

    def add_product(self, total: Array, left: Array, right: Array) -> None:
        total += left.T @ right

    def compute_packed_grams(self, matrices: Array) -> Array:
        flat = self.xp.asarray(get_packing_indices(matrices.shape[2]).flat)
        grams = (matrices[block].mT @ matrices[block] for block in split_range(len(matrices), 128))
        return self.xp.concatenate([gram.reshape(len(gram), -1).take(flat, axis=1) for gram in grams])

    def multiply_sparse_matrix(
        self, row_indices: Array, column_indices: Array, values: Array, row_count: int, right: Array
    ) -> Array:
        left = self.xp.zeros((row_count, len(right)), np.float32)
        left[row_indices, column_indices] = values
        return left @ right

    def solve_packed_systems(
        self, packed: Array, right: Array, store_second_moments: bool = False
    ) -> tuple[Array, float]:
        from cupyx import errstate
        from cupyx.scipy.linalg import solve_triangular

        xp = self.xp
        rank = right.shape[-1]
        flat, square, _ = map(xp.asarray, get_packing_indices(rank))
        solutions = xp.empty_like(right)
        log_determinant = 0.0
        for block in split_range(len(packed), 256):
            try:
                with errstate(linalg="raise"):  # by default CuPy silently returns a wrong factor
                    factors = xp.linalg.cholesky(packed[block].take(square, axis=1))
            except np.linalg.LinAlgError:
                raise InputError(_NOT_DEFINITE_MESSAGE) from None
            identity = xp.broadcast_to(xp.eye(rank, dtype=np.float32), factors.shape).copy()
            inverse_factors = solve_triangular(factors, identity, lower=True)
            solutions[block] = right[block] @ inverse_factors.mT @ inverse_factors
            if store_second_moments:
                log_determinant += 2 * float(xp.log(factors.diagonal(0, 1, 2)).sum(dtype=np.float64))
                moments = inverse_factors.mT @ inverse_factors + solutions[block].mT @ solutions[block]
                packed[block] = moments.reshape(len(moments), -1).take(flat, axis=1)
        return solutions, log_determinant


CPU = Device()


@dataclass(frozen=True)
class DeviceOptions:
    device: Literal["cpu", "cuda"] = option("cpu", "cuda runs on one GPU, through CuPy")

    def create_device(self) -> Device:
        return CudaDevice() if self.device == "cuda" else CPU
