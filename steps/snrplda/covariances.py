"""Regularization and factorization of (dim, dim) covariance matrices."""

from snrplda.arrays import Array

import numpy as np


def shrink_covariance(covariance: Array, weight: float) -> Array:
    """Interpolate between `covariance` (`weight` 0) and the multiple of the identity with the same trace (1)."""
    dim = len(covariance)
    return (1 - weight) * covariance + weight * np.trace(covariance) / dim * np.eye(dim)


def compute_shrinkage_weight(dim: int, degrees_of_freedom: int) -> float:
    """Return the weight for `shrink_covariance`. It falls to 0 as `degrees_of_freedom` reaches twice `dim`."""
    return float(np.clip(1 - degrees_of_freedom / (2 * dim), 0, 1))


def compute_whitening_matrix(covariance: Array) -> Array:
    """Return the symmetric W with WΣW = I. Eigenvalues are floored, which limits the gain in degenerate directions."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    floor = 1e-6 * eigenvalues.mean() + 1e-100
    return eigenvectors / np.sqrt(np.maximum(eigenvalues, floor)) @ eigenvectors.T


def factorize_covariance(covariance: Array) -> Array:
    """Return a (dim, rank) matrix Φ with ΦΦᵀ = Σ, whose columns are in descending order of variance."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    rank = max(int((eigenvalues > 1e-12 * eigenvalues[-1]).sum()), 1)
    factor = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    return factor[:, ::-1][:, :rank]
