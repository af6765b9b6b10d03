"""Converting between a Plda's projections and the programs that Kaldi's recipes run before PLDA scoring."""

import logging
import shlex
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from snrplda.arrays import Array
from snrplda.backend.plda import Plda
from snrplda.backend.projections import LengthNorm, Linear, Projection, Shift, apply_projections
from snrplda.errors import InputError
from snrplda.io.kaldi_objects import KaldiObjectWriter, open_object_reader
from snrplda.options import option

import numpy as np

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KaldiPldaOptions:
    mean: str = option("", "plda: the vector of ivector-subtract-global-mean, such as mean.vec")
    lda: str = option("", "plda: the matrix of ivector-transform, such as transform.mat")
    mean_after_lda: bool = option(
        False, "plda: the mean is subtracted after --lda; needed only if its dimension fits either order"
    )
    input_dim: int = option(
        0, "plda: dimension of the vectors; without it and --mean, the last column of --lda is an offset", low=0
    )
    length_norm: Literal["none", "before", "between", "after", "both"] = option(
        "none",
        "plda: where ivector-normalize-length runs, relative to the mean and the matrix; "
        "between is after the matrix and before a mean that follows it",
    )
    normalize_length: bool = option(True, "plda: ivector-plda-scoring's option, which acts inside the PLDA space")


def attach_projections(plda: Plda, options: KaldiPldaOptions) -> Plda:
    """Return `plda` with the projections of the Kaldi pipeline that `options` describes.

    Each stage is optional. Their order is: length normalization, mean subtraction, LDA, length normalization,
    mean subtraction, length normalization.
    """
    mean = _read_mean(options.mean) if options.mean else None
    lda_matrix = _read_lda_matrix(options.lda) if options.lda else None
    is_mean_after_lda = options.mean_after_lda or _fits_only_lda_output(mean, lda_matrix)
    plda_dim = len(plda.mean)
    input_dim = options.input_dim  # 0 while it is unknown
    projections: list[Projection] = []

    if options.length_norm in ("before", "both"):
        projections.append(LengthNorm())

    if mean is not None and not is_mean_after_lda:
        if input_dim and len(mean) != input_dim:
            raise InputError(
                f"--mean={options.mean} has {len(mean)} dimensions, and --input-dim is {input_dim}; correct one of them"
            )
        projections.append(Shift(-mean))
        input_dim = len(mean)

    if lda_matrix is not None:
        if not input_dim:
            column_count = lda_matrix.shape[1]
            input_dim = column_count - 1
            log.info("the last column of %s is an offset; if it is not, give --input-dim=%d", options.lda, column_count)
        projections += _convert_lda_matrix(options.lda, lda_matrix, input_dim, plda_dim)
    elif input_dim and input_dim != plda_dim:
        raise InputError(
            f"{options.mean or '--input-dim'} has {input_dim} dimensions and the PLDA {plda_dim}; "
            "name the matrix between them with --lda"
        )

    if options.length_norm == "between":
        projections.append(LengthNorm())

    if mean is not None and is_mean_after_lda:
        if len(mean) != plda_dim:
            raise InputError(
                f"--mean={options.mean} has {len(mean)} dimensions and the PLDA {plda_dim}, "
                "so it cannot be subtracted after --lda"
            )
        projections.append(Shift(-mean))

    if options.length_norm in ("after", "both"):
        projections.append(LengthNorm())

    return replace(
        plda, projections=tuple(projections), input_dim=input_dim or plda_dim, normalize_length=options.normalize_length
    )


def _read_mean(name: str) -> Array:
    with open_object_reader(name) as reader:
        return reader.read_vector()


def _read_lda_matrix(name: str) -> Array:
    with open_object_reader(name) as reader:
        return reader.read_matrix()


def _fits_only_lda_output(mean: Array | None, lda_matrix: Array | None) -> bool:
    """Whether `mean` has the matrix's output dimension, and not its input dimension with or without an offset."""
    if mean is None or lda_matrix is None:
        return False
    row_count, column_count = lda_matrix.shape
    return len(mean) == row_count and column_count not in (len(mean), len(mean) + 1)


def _convert_lda_matrix(name: str, lda_matrix: Array, input_dim: int, plda_dim: int) -> list[Projection]:
    """Return the projections of a (plda_dim, input_dim) matrix. One further column is an offset."""
    row_count, column_count = lda_matrix.shape
    has_offset = column_count == input_dim + 1
    if row_count != plda_dim or not (has_offset or column_count == input_dim):
        raise InputError(
            f"{name}: a {row_count} x {column_count} matrix cannot map vectors of {input_dim} dimensions to the PLDA's "
            f"{plda_dim}; give the mean and the matrix that the PLDA was trained with"
        )
    projections: list[Projection] = [Linear(lda_matrix[:, :input_dim].T)]
    if has_offset:
        projections.append(Shift(lda_matrix[:, input_dim]))
    return projections


def write_projections(prefix: str, plda: Plda, is_binary: bool) -> list[str]:
    """Write the affine projections as PREFIX.1.mat and so on. Return the Kaldi commands that apply all projections."""
    commands = []
    dim = plda.input_dim or len(plda.mean)
    matrix_count = 0
    for is_length_norm, projections in groupby(plda.projections, lambda projection: isinstance(projection, LengthNorm)):
        if is_length_norm:
            commands.append("ivector-normalize-length ark:- ark:-")
            continue
        affine_matrix = _compose_affine_matrix(tuple(projections), dim)
        dim = len(affine_matrix)
        matrix_count += 1
        matrix_name = f"{prefix}.{matrix_count}.mat"
        writer = KaldiObjectWriter(is_binary)
        writer.write_matrix(affine_matrix)
        writer.save_file(matrix_name)
        commands.append(f"ivector-transform {shlex.quote(matrix_name)} ark:- ark:-")
    return commands


def _compose_affine_matrix(projections: tuple[Projection, ...], input_dim: int) -> Array:
    """Return consecutive shifts and linear maps as one (output_dim, input_dim + 1) matrix, with the offset last."""
    basis_and_origin = np.eye(input_dim + 1, input_dim)
    images = apply_projections(projections, basis_and_origin)
    images[:-1] -= images[-1]
    return images.T
