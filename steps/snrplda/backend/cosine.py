"""Cosine scoring: as the authors of embedding networks use it, or after a projection against nuisance directions."""

from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.backend.interface import BackEnd
from snrplda.backend.projections import LengthNorm, Linear, Projection, Shift, apply_projections
from snrplda.covariances import compute_whitening_matrix, shrink_covariance
from snrplda.embeddings import LabeledEmbeddings

import numpy as np

UNTRAINED_MODEL = "none"  # given in place of a model's path


@dataclass(frozen=True)
class Cosine(BackEnd):
    """Scores the cosine between the test vector and the mean of the length-normalized enrollment vectors."""

    STEP = ""

    projections: tuple[Projection, ...] = (LengthNorm(),)

    def project(self, vectors: Array) -> Array:
        return apply_projections(self.projections, vectors)

    def sides(self, enrollment: LabeledEmbeddings, tests: LabeledEmbeddings) -> tuple[Array, Array]:
        """Return model rows and test rows whose dot products are cosines."""
        normalize_length = LengthNorm()
        dim = tests.vectors.shape[1]  # the squared norm after LengthNorm
        return normalize_length(enrollment.averaged().vectors) / dim, normalize_length(tests.vectors)


def make_nuisance_projection(center: Array, nuisance_covariance: Array, strength: float) -> Cosine:
    """Return a back end that centers unit vectors, and attenuates the directions of `nuisance_covariance`.

    It whitens by the identity plus `strength` times that covariance, scaled to the identity's trace.
    """
    whitening = compute_whitening_matrix(shrink_covariance(nuisance_covariance, 1 / (1 + strength)))
    offset = -np.sqrt(len(center)) * center  # LengthNorm gives the length √dim
    return Cosine((LengthNorm(), Shift(offset), Linear(whitening.astype(np.float32)), LengthNorm()))
