"""Unsupervised PLDA adaptation, as in Kaldi's ivector-adapt-plda."""

from dataclasses import dataclass, replace

from snrplda.arrays import Array
from snrplda.backend.plda import Plda
from snrplda.covariances import factorize_covariance
from snrplda.embeddings import has_speech
from snrplda.errors import InputError
from snrplda.options import option

import numpy as np


@dataclass(frozen=True)
class AdaptationOptions:
    within_covar_scale: float = option(0.3, "fraction of the excess variance that is added within speakers", low=0)
    between_covar_scale: float = option(0.7, "fraction of the excess variance that is added between speakers", low=0)
    mean_diff_scale: float = option(1.0, "weight with which the shift of the mean counts as variance", low=0)


def adapt_plda(plda: Plda, vectors: Array, options: AdaptationOptions) -> Plda:
    """Return `plda` with the mean of the in-domain `vectors`, and their excess variance added to its covariances."""
    projected = plda.project(vectors[has_speech(vectors)])
    if len(projected) < 2:
        raise InputError(f"adaptation needs at least two in-domain vectors with speech, and has {len(projected)}")
    mean = projected.mean(axis=0)
    centered = projected - mean
    mean_shift = mean - plda.mean
    in_domain_cov = centered.T @ centered / len(centered) + options.mean_diff_scale * np.outer(mean_shift, mean_shift)
    between_cov = plda.speaker_loadings @ plda.speaker_loadings.T
    # Where the model's total covariance is the identity, any variance above 1 is excess.
    total_factor = np.linalg.cholesky(between_cov + plda.residual_cov)
    whitened_cov = np.linalg.solve(total_factor, np.linalg.solve(total_factor, in_domain_cov).T)
    variances, directions = np.linalg.eigh(whitened_cov)
    excess = total_factor @ directions * np.sqrt(np.maximum(variances - 1, 0))
    return replace(
        plda,
        mean=mean,
        speaker_loadings=factorize_covariance(between_cov + options.between_covar_scale * excess @ excess.T),
        residual_cov=plda.residual_cov + options.within_covar_scale * excess @ excess.T,
    )
