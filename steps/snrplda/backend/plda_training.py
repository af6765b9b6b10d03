"""Training a PLDA, with its projections, from labeled embeddings."""

import logging
from dataclasses import dataclass

from snrplda.arrays import Array, average_rows
from snrplda.backend.curriculum import CurriculumOptions, build_stages
from snrplda.backend.em import EmOptions, PldaParameters, run_em
from snrplda.backend.plda import Plda
from snrplda.backend.projections import ProjectionOptions, fit_projections
from snrplda.covariances import factorize_covariance, shrink_covariance
from snrplda.embeddings import LabeledEmbeddings, has_speech
from snrplda.errors import InputError
from snrplda.options import option

import numpy as np

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PldaOptions(CurriculumOptions, EmOptions, ProjectionOptions):
    min_recordings: int = option(2, "speakers with fewer are excluded; a recording's augmentations count once", low=1)
    within_prior: float = option(0.0, "shrinkage of Σ toward the identity, in pseudo-speakers per dimension", low=0)
    between_prior: float = option(0.0, "shrinkage of the speaker covariance ΦΦᵀ, in the same unit", low=0)
    normalize_length: bool = option(False, "also normalize lengths inside the PLDA's space when scoring, as Kaldi does")


def train_plda(
    embeddings: LabeledEmbeddings, options: PldaOptions, stage_indices: Array | None = None, thread_count: int = 1
) -> Plda:
    """Return the trained model. `stage_indices` gives each vector's curriculum stage, or is None for plain EM."""
    input_dim = embeddings.vectors.shape[1]
    is_usable = _select_usable_rows(embeddings, options.min_recordings)
    if stage_indices is not None:
        stage_indices = stage_indices[is_usable]
    projections, embeddings = fit_projections(embeddings.select_rows(is_usable), options, thread_count)
    mean = average_rows(embeddings.vectors)
    dim = len(mean)
    speaker_count = embeddings.speaker_count
    log.info("training on %d vectors of %d speakers, in %d dimensions", len(embeddings), speaker_count, dim)
    rank = _choose_rank(options.speaker_dim, dim, speaker_count)

    np.subtract(embeddings.vectors, mean, out=embeddings.vectors)  # fit_projections has copied the caller's vectors
    stages = build_stages(embeddings, stage_indices, options.iterations, options, thread_count)
    if options.residual == "full" and (weight := stages[-1].statistics.shrinkage_weight):
        log.warning("too few vectors for a residual covariance in %d dimensions; it is shrunk by %.2f", dim, weight)
    parameters, log_likelihoods = run_em(stages, rank, options, thread_count)
    log.info(
        "log-likelihood per vector: %.4f at the start, %.4f after %d iterations",
        log_likelihoods[0],
        log_likelihoods[-1],
        len(log_likelihoods) - 1,
    )
    loadings, residual_cov = _apply_priors(parameters, speaker_count, options)
    return Plda(mean, loadings, residual_cov, projections, input_dim, options.normalize_length, tuple(log_likelihoods))


def _select_usable_rows(embeddings: LabeledEmbeddings, min_recordings: int) -> Array:
    """Return a mask of the vectors that have speech, and whose speaker has `min_recordings` recordings with speech."""
    is_speech = has_speech(embeddings.vectors)
    if not is_speech.all():
        log.warning("%d utterances without speech are left out", (~is_speech).sum())
    recording_counts = embeddings.count_sources(is_speech)
    required_count = max(min_recordings, 2)
    qualified_speaker_count = (recording_counts >= required_count).sum()
    if qualified_speaker_count < 2:
        raise InputError(
            f"{qualified_speaker_count} of the {len(recording_counts)} speakers have {required_count} recordings or "
            "more, and PLDA needs at least two such to estimate the within-speaker covariance; check utt2spk"
        )
    if excluded_speaker_count := ((recording_counts > 0) & (recording_counts < min_recordings)).sum():
        cause = "one recording" if min_recordings == 2 else "too few recordings"
        log.warning("%d speakers with %s are left out", excluded_speaker_count, cause)
    return is_speech & (recording_counts >= min_recordings)[embeddings.speaker_indices]


def _choose_rank(requested_rank: int, dim: int, speaker_count: int) -> int:
    """Return `requested_rank`, limited to what the data supports. 0 requests that limit."""
    rank = min(requested_rank or dim, dim, speaker_count - 1)
    if rank < requested_rank:
        message = "%d speakers in %d dimensions support a speaker subspace of %d, not %d"
        log.warning(message, speaker_count, dim, rank, requested_rank)
    return rank


def _apply_priors(parameters: PldaParameters, speaker_count: int, options: PldaOptions) -> PldaParameters:
    """Return both covariances shrunk, each by the fraction of pseudo-speakers among all speakers."""
    loadings, residual_cov = parameters
    within_count = options.within_prior * len(residual_cov)
    between_count = options.between_prior * len(residual_cov)
    if between_count:
        between_cov = shrink_covariance(loadings @ loadings.T, between_count / (between_count + speaker_count))
        loadings = factorize_covariance(between_cov)
    return PldaParameters(loadings, shrink_covariance(residual_cov, within_count / (within_count + speaker_count)))
