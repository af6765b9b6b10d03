"""Each projection has its defining property, on the output of the one before."""

from snrplda.backend.projections import LengthNorm, ProjectionOptions, apply_projections, fit_projections
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError

import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles


def sample_embeddings(speaker_count=30, dim=6):
    rng = np.random.default_rng(0)
    speaker_indices = np.repeat(np.arange(speaker_count), rng.integers(4, 12, speaker_count))
    speaker_means = rng.normal(size=(speaker_count, dim)) * np.arange(1, dim + 1)
    residuals = rng.normal(size=(len(speaker_indices), dim)) @ rng.normal(size=(dim, dim))
    vectors = speaker_means[speaker_indices] + residuals + 5
    return LabeledEmbeddings(vectors, speaker_indices, np.arange(len(vectors)))


def project_embeddings(embeddings, *names, lda_dim=0):
    """Fit the projections, check that applying them gives the training output, and return those vectors."""
    projections, projected = fit_projections(embeddings, ProjectionOptions(names, lda_dim))
    np.testing.assert_array_equal(apply_projections(projections, embeddings.vectors), projected.vectors)
    return projected.vectors


def compute_covariances(vectors, speaker_indices):
    """Return the within-speaker and the between-speaker covariance."""
    means = np.array([vectors[speaker_indices == speaker].mean(axis=0) for speaker in speaker_indices])
    return np.cov((vectors - means).T, bias=True), np.cov(means.T, bias=True)


def test_centering_and_whitening_give_zero_mean_and_identity_covariance():
    vectors = project_embeddings(sample_embeddings(), "center", "whiten")
    np.testing.assert_allclose(vectors.mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(np.cov(vectors.T, bias=True), np.eye(6), atol=1e-9)


def test_wccn_whitens_within_speakers_after_length_normalization():
    embeddings = sample_embeddings()
    vectors = project_embeddings(embeddings, "length-norm", "wccn")
    within_cov, _ = compute_covariances(vectors, embeddings.speaker_indices)
    np.testing.assert_allclose(within_cov, np.eye(6), atol=1e-9)


def test_length_normalization_preserves_directions_and_zero_vectors():
    normalized = LengthNorm()(np.array([[3.0, -4], [0, 0]]))
    np.testing.assert_allclose(normalized, np.sqrt(2) * np.array([[0.6, -0.8], [0, 0]]))


def test_lda_solves_generalized_eigenproblem():
    embeddings = sample_embeddings()
    within_cov, between_cov = compute_covariances(embeddings.vectors, embeddings.speaker_indices)
    eigenvalues, eigenvectors = eigh(between_cov, within_cov)
    vectors = project_embeddings(embeddings, "lda", lda_dim=3)
    assert subspace_angles(vectors, embeddings.vectors @ eigenvectors[:, -3:]).max() < 1e-6
    within_cov, between_cov = compute_covariances(vectors, embeddings.speaker_indices)
    np.testing.assert_allclose(within_cov, np.eye(3), atol=1e-8)
    np.testing.assert_allclose(between_cov, np.diag(eigenvalues[::-1][:3]), atol=1e-8)


def test_lda_dim_enables_lda_and_is_limited_by_speaker_count(caplog):
    assert project_embeddings(sample_embeddings(speaker_count=4), "center", lda_dim=5).shape[1] == 3
    assert "LDA to 3, not 5" in caplog.text


def test_singular_covariance_is_shrunk_with_warning(caplog):
    projections, _ = fit_projections(sample_embeddings(speaker_count=3, dim=40), ProjectionOptions(("wccn",)))
    held_out = np.random.default_rng(1).normal(size=(10, 40))
    assert np.abs(apply_projections(projections, held_out)).max() < 10
    assert "shrunk" in caplog.text


def test_identical_vectors_are_rejected():
    embeddings = sample_embeddings()
    constant_embeddings = embeddings.replace_vectors(np.full_like(embeddings.vectors, 0.1))
    with pytest.raises(InputError, match="the same"):
        project_embeddings(constant_embeddings, "whiten")
