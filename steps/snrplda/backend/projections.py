"""The transforms before PLDA: centering, whitening, WCCN, length normalization and LDA."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from snrplda.arrays import (
    Array,
    Mapper,
    average_rows,
    compute_gram_matrix,
    make_thread_mapper,
    map_serially,
    split_range,
)
from snrplda.covariances import compute_shrinkage_weight, compute_whitening_matrix, shrink_covariance
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError
from snrplda.options import option

import numpy as np

log = logging.getLogger(__name__)

_ROWS_PER_BLOCK = 1024  # so that a block fits in the CPU cache


@dataclass(frozen=True)
class ProjectionOptions:
    projections: tuple[Literal["center", "whiten", "wccn", "length-norm", "lda"], ...] = option(
        ("center", "whiten", "length-norm"), "projections, in order; each is fitted on the output of the one before"
    )
    lda_dim: int = option(0, "output dimension of LDA; 0 for the number of speakers minus one", low=0)


@dataclass(frozen=True)
class Shift:
    offset: Array  # (dim,)

    def __call__(self, vectors: Array) -> Array:
        return vectors + self.offset


@dataclass(frozen=True)
class Linear:
    matrix: Array  # (input dim, output dim)

    def __call__(self, vectors: Array) -> Array:
        return vectors @ self.matrix


@dataclass(frozen=True)
class LengthNorm:
    """Scales each vector to the length √dim, as Kaldi does. An all-zero vector stays zero."""

    def __call__(self, vectors: Array) -> Array:
        mean_squares = np.vecdot(vectors, vectors) / vectors.shape[1]
        return vectors / np.sqrt(np.maximum(mean_squares, 1e-100))[:, None]


Projection = Shift | Linear | LengthNorm


def apply_projections(projections: tuple[Projection, ...], vectors: Array) -> Array:
    """Return a float64 copy of the (utterances, dim) `vectors` after each projection in order."""

    def project_block(block: Array) -> Array:
        block = block.astype(np.float64)
        for projection in projections:
            block = projection(block)
        return block

    output_dim = project_block(vectors[:0]).shape[1]
    return _transform_blocks(project_block, vectors, np.empty((len(vectors), output_dim)), map_serially)


def fit_projections(
    embeddings: LabeledEmbeddings, options: ProjectionOptions, thread_count: int = 1
) -> tuple[tuple[Projection, ...], LabeledEmbeddings]:
    """Return the fitted projections, and a float64 copy of `embeddings` after them."""
    mapper = make_thread_mapper(thread_count)
    names = ["span", *options.projections]
    if options.lda_dim and "lda" not in names:
        names.append("lda")
    vectors = _transform_blocks(np.asarray, embeddings.vectors, np.empty(embeddings.vectors.shape), mapper)
    embeddings = embeddings.replace_vectors(vectors)
    projections: list[Projection] = []
    for name in names:
        if projection := _fit_projection(name, embeddings, options, mapper):
            projections.append(projection)
            output_dim = projection(vectors[:1]).shape[1]
            vectors = _transform_blocks(projection, vectors, vectors[:, :output_dim], mapper)
            embeddings = embeddings.replace_vectors(vectors)
    return tuple(projections), embeddings


def _transform_blocks(transform: Callable[[Array], Array], vectors: Array, output: Array, mapper: Mapper) -> Array:
    """Write `transform(vectors)` to `output` in blocks of rows, and return `output`. It may be a view of `vectors`."""

    def write_block(row_slice: slice) -> None:
        np.copyto(output[row_slice], transform(vectors[row_slice]))

    list(mapper(write_block, split_range(len(vectors), _ROWS_PER_BLOCK)))
    return output


def _fit_projection(
    name: str, embeddings: LabeledEmbeddings, options: ProjectionOptions, mapper: Mapper
) -> Projection | None:
    """Return the projection called `name`, or None if it would be the identity."""
    match name:
        case "span":
            return _fit_span(embeddings.vectors, mapper)
        case "center":
            return Shift(-average_rows(embeddings.vectors))
        case "length-norm":
            return LengthNorm()
        case "whiten":
            total_cov = _compute_covariance(embeddings.vectors, mapper)
            return Linear(_fit_whitening_matrix(total_cov, len(embeddings) - 1, "total"))
    within_cov, between_cov = embeddings.compute_covariances()
    wccn_matrix = _fit_whitening_matrix(within_cov, len(embeddings) - embeddings.speaker_count, "within-speaker")
    if name == "wccn":
        return Linear(wccn_matrix)
    return _fit_lda(wccn_matrix, between_cov, embeddings.speaker_count, options.lda_dim)


def _fit_lda(wccn_matrix: Array, between_cov: Array, speaker_count: int, lda_dim: int) -> Linear:
    dim = len(between_cov)
    max_dim = min(speaker_count - 1, dim)
    if lda_dim > max_dim:
        log.warning("%d speakers in %d dimensions support LDA to %d, not %d", speaker_count, dim, max_dim, lda_dim)
    directions = np.linalg.eigh(wccn_matrix @ between_cov @ wccn_matrix)[1][:, ::-1]
    output_dim = min(lda_dim or max_dim, max_dim)
    return Linear(wccn_matrix @ directions[:, :output_dim])


def _fit_span(vectors: Array, mapper: Mapper) -> Linear | None:
    """Return the projection on the subspace in which `vectors` vary, or None if that is the whole space.

    It removes constant and duplicated dimensions.
    """
    variances, directions = np.linalg.eigh(_compute_covariance(vectors, mapper))
    mean_squared_norm = np.vecdot(vectors[:1000], vectors[:1000]).mean()
    has_variance = variances > 1e-11 * mean_squared_norm
    if not has_variance.any():
        raise InputError("all of the training vectors are the same; check their extraction")
    if has_variance.all():
        return None
    message = "the training vectors vary in %d of their %d dimensions; the rest are dropped"
    log.warning(message, has_variance.sum(), len(variances))
    return Linear(directions[:, has_variance])


def _fit_whitening_matrix(covariance: Array, degrees_of_freedom: int, covariance_name: str) -> Array:
    """Return the whitening matrix of `covariance`, which is shrunk first if it has too few `degrees_of_freedom`."""
    dim = len(covariance)
    if weight := compute_shrinkage_weight(dim, degrees_of_freedom):
        message = "too few vectors for a %s covariance in %d dimensions; it is shrunk by %.2f"
        log.warning(message, covariance_name, dim, weight)
    return compute_whitening_matrix(shrink_covariance(covariance, weight))


def _compute_covariance(vectors: Array, mapper: Mapper) -> Array:
    mean = average_rows(vectors)
    return compute_gram_matrix(vectors, mapper) / len(vectors) - np.outer(mean, mean)
