"""PLDA training, against the model's dense likelihood and against known generating parameters."""

from snrplda.backend.plda_training import PldaOptions, train_plda
from snrplda.backend.scoring import ScoreOptions, Scorer
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError

import numpy as np
import pytest
from scipy.stats import multivariate_normal

RNG = np.random.default_rng(0)
TRUE_MEAN = RNG.normal(size=5)
TRUE_LOADINGS = RNG.normal(size=(5, 2))
RESIDUAL_FACTOR = np.eye(5) + RNG.normal(size=(5, 5)) / 4
PROJECTION_LISTS = [(), ("center", "whiten", "length-norm"), ("wccn", "length-norm", "lda")]


def label_vectors(vectors, speaker_indices):
    return LabeledEmbeddings(vectors, speaker_indices, np.arange(len(vectors)))


def sample_embeddings(vector_counts, residual_factor=RESIDUAL_FACTOR, seed=1):
    """Draw `vector_counts[i]` vectors of speaker i from the true model."""
    rng = np.random.default_rng(seed)
    speaker_indices = np.repeat(np.arange(len(vector_counts)), vector_counts)
    speaker_offsets = rng.normal(size=(len(vector_counts), 2)) @ TRUE_LOADINGS.T
    residuals = rng.normal(size=(len(speaker_indices), 5)) @ residual_factor.T
    return label_vectors(TRUE_MEAN + speaker_offsets[speaker_indices] + residuals, speaker_indices)


def compute_dense_log_likelihood(plda, embeddings):
    """Return the log-likelihood per vector, from the joint Gaussian of each speaker's vectors."""
    between_cov = plda.speaker_loadings @ plda.speaker_loadings.T
    total = 0
    for speaker in range(embeddings.speaker_count):
        vectors = embeddings.vectors[embeddings.speaker_indices == speaker] - plda.mean
        count = len(vectors)
        covariance = np.kron(np.ones((count, count)), between_cov) + np.kron(np.eye(count), plda.residual_cov)
        total += multivariate_normal(cov=covariance).logpdf(vectors.ravel())
    return total / len(embeddings)


def score_all_pairs(plda, model_vectors, test_vectors):
    """Return the (models, tests) score matrix."""
    shape = (len(model_vectors), len(test_vectors))
    model_indices, test_indices = np.indices(shape).reshape(2, -1)
    enrollment = LabeledEmbeddings.from_unlabeled(model_vectors, {})
    tests = LabeledEmbeddings.from_unlabeled(test_vectors, {})
    return Scorer(plda, ScoreOptions())(enrollment, tests, model_indices, test_indices).values.reshape(shape)


@pytest.mark.parametrize("init", ["pca", "random"])
@pytest.mark.parametrize("residual", ["full", "diag"])
@pytest.mark.parametrize("min_divergence", [True, False])
def test_em_never_lowers_true_likelihood(init, residual, min_divergence):
    embeddings = sample_embeddings([2] * 30 + [3, 3, 4, 7])  # the first group is large enough to be compressed
    options = PldaOptions(projections=(), speaker_dim=3, init=init, residual=residual, min_divergence=min_divergence)
    plda = train_plda(embeddings, options)
    log_likelihoods = plda.log_likelihoods
    assert len(log_likelihoods) == 11
    assert np.diff(log_likelihoods).min() > -1e-9
    assert log_likelihoods[-1] > log_likelihoods[0] + 0.01
    assert log_likelihoods[-1] == pytest.approx(compute_dense_log_likelihood(plda, embeddings), abs=1e-8)


@pytest.mark.parametrize(
    ("residual", "residual_factor"), [("full", RESIDUAL_FACTOR), ("diag", np.diag([0.5, 1, 1.5, 0.7, 1.2]))]
)
@pytest.mark.parametrize("init", ["pca", "random"])
def test_generating_parameters_are_recovered(residual, residual_factor, init):
    embeddings = sample_embeddings([2, 3, 6] * 3000, residual_factor)
    options = PldaOptions(projections=(), speaker_dim=2, residual=residual, init=init, iterations=40)
    plda = train_plda(embeddings, options)
    for actual, expected in (
        (plda.speaker_loadings @ plda.speaker_loadings.T, TRUE_LOADINGS @ TRUE_LOADINGS.T),
        (plda.residual_cov, residual_factor @ residual_factor.T),
    ):
        assert np.linalg.norm(actual - expected) < 0.04 * np.linalg.norm(expected)
    np.testing.assert_allclose(plda.mean, TRUE_MEAN, atol=0.05)


def test_random_initialization_depends_only_on_seed():
    def train_residual_cov(seed):
        options = PldaOptions(init="random", iterations=1, seed=seed)
        return train_plda(sample_embeddings([3] * 20), options).residual_cov

    assert np.array_equal(train_residual_cov(1), train_residual_cov(1))
    assert not np.allclose(train_residual_cov(1), train_residual_cov(2))


@pytest.mark.parametrize("projections", PROJECTION_LISTS)
def test_constant_and_duplicated_dimensions_change_no_score(projections):
    def add_redundant_dimensions(vectors):
        duplicated = vectors[:, :1] / np.sqrt(2)
        constants = np.tile([0, 3], (len(vectors), 1))
        return np.column_stack((duplicated, vectors[:, 1:], duplicated, constants))

    options = PldaOptions(projections=projections)
    training = sample_embeddings([4] * 40)
    held_out = sample_embeddings([2] * 8, seed=2).vectors
    expected = score_all_pairs(train_plda(training, options), held_out[::2], held_out[1::2])
    plda = train_plda(training.replace_vectors(add_redundant_dimensions(training.vectors)), options)
    padded = add_redundant_dimensions(held_out)
    np.testing.assert_allclose(score_all_pairs(plda, padded[::2], padded[1::2]), expected, atol=1e-6)


@pytest.mark.parametrize("projections", PROJECTION_LISTS)
def test_fewer_vectors_than_dimensions_still_separate_speakers(projections, caplog):
    rng = np.random.default_rng(3)
    speaker_means = rng.normal(size=(52, 6)) @ rng.normal(size=(6, 100))
    vectors = np.repeat(speaker_means, 3, axis=0) + rng.normal(size=(156, 100))
    training = label_vectors(vectors[:36], np.arange(36) // 3)
    plda = train_plda(training, PldaOptions(projections=projections, speaker_dim=50))
    scores = score_all_pairs(plda, vectors[36::3], vectors[37::3])
    target_scores = scores.diagonal()
    nontarget_scores = scores[~np.eye(40, dtype=bool)]
    assert np.isfinite(scores).all()
    assert (target_scores[:, None] > nontarget_scores).mean() > 0.9
    assert "not 50" in caplog.text


def test_one_recording_per_speaker_is_rejected_despite_augmentations():
    with pytest.raises(InputError, match="0 of the 20 speakers"):
        train_plda(sample_embeddings([1] * 20), PldaOptions())
    embeddings = sample_embeddings([3] * 20)
    speaker_indices = embeddings.speaker_indices
    augmented = LabeledEmbeddings(embeddings.vectors, speaker_indices, source_indices=speaker_indices)
    with pytest.raises(InputError, match="0 of the 20 speakers"):
        train_plda(augmented, PldaOptions())


def test_single_recording_speakers_and_silent_vectors_are_excluded_and_logged(caplog):
    embeddings = sample_embeddings([3] * 20 + [1, 1, 2])
    embeddings.vectors[-1] = 0
    actual = train_plda(embeddings, PldaOptions())
    expected = train_plda(embeddings.select_rows(embeddings.speaker_indices < 20), PldaOptions())
    np.testing.assert_allclose(actual.residual_cov, expected.residual_cov)
    assert "3 speakers with one recording" in caplog.text
    assert "1 utterances without speech" in caplog.text


def test_model_is_bit_identical_for_any_thread_count():
    embeddings = sample_embeddings([2, 3, 4] * 1500)
    options = PldaOptions(iterations=2)
    stage_indices = np.arange(len(embeddings)) % 3
    serial_plda = train_plda(embeddings, options, stage_indices, thread_count=1)
    threaded_plda = train_plda(embeddings, options, stage_indices, thread_count=3)
    assert np.array_equal(serial_plda.residual_cov, threaded_plda.residual_cov)
    assert serial_plda.log_likelihoods == threaded_plda.log_likelihoods
