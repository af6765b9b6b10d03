"""Scores against ratios of Gaussian densities, and their normalization against brute force."""

from snrplda.backend import pair_scoring
from snrplda.backend.plda import Plda
from snrplda.backend.projections import Shift
from snrplda.backend.scoring import ScoreOptions, Scorer
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal


def make_random_plda(rng, dim=4, rank=2):
    mixing = rng.normal(size=(dim, 3 * dim))
    projections = (Shift(rng.normal(size=dim)),)
    return Plda(rng.normal(size=dim), rng.normal(size=(dim, rank)), mixing @ mixing.T / dim, projections)


def make_random_embeddings(rng, vector_counts, dim=4):
    speaker_indices = np.repeat(np.arange(len(vector_counts)), vector_counts)
    row_count = len(speaker_indices)
    return LabeledEmbeddings(rng.normal(size=(row_count, dim)), speaker_indices, np.arange(row_count))


def group_by_speaker(embeddings):
    return [embeddings.vectors[embeddings.speaker_indices == speaker] for speaker in range(embeddings.speaker_count)]


def compute_joint_log_density(plda, vectors):
    """Return the log density of `vectors`, given that they all have the same speaker."""
    count = len(vectors)
    between_cov = plda.speaker_loadings @ plda.speaker_loadings.T
    covariance = np.kron(np.ones((count, count)), between_cov) + np.kron(np.eye(count), plda.residual_cov)
    centered = vectors + plda.projections[0].offset - plda.mean
    return multivariate_normal(cov=covariance).logpdf(centered.ravel())


def compute_reference_llrs(plda, models, test_vectors):
    """Return the (models, tests) LLRs by their definition. Each of `models` is an array of enrollment vectors."""

    def compute_llr(enrollment_vectors, test_vector):
        return (
            compute_joint_log_density(plda, np.vstack((enrollment_vectors, test_vector)))
            - compute_joint_log_density(plda, enrollment_vectors)
            - compute_joint_log_density(plda, test_vector[None])
        )

    return np.array([[compute_llr(model, test_vector) for test_vector in test_vectors] for model in models])


def score_all_pairs(scorer, enrollment, test_vectors):
    """Return the (models, tests) score matrix."""
    shape = (enrollment.speaker_count, len(test_vectors))
    model_indices, test_indices = np.indices(shape).reshape(2, -1)
    tests = LabeledEmbeddings.from_unlabeled(test_vectors, {})
    return scorer(enrollment, tests, model_indices, test_indices).values.reshape(shape)


def standardize_rows(scores, cohort_scores, top_count=None):
    """Standardize each row of `scores` by the `top_count` highest values in that row of `cohort_scores`."""
    top_scores = np.sort(cohort_scores, axis=1)[:, ::-1][:, :top_count]
    return (scores - top_scores.mean(axis=1, keepdims=True)) / top_scores.std(axis=1, keepdims=True)


RNG = np.random.default_rng(0)
PLDA = make_random_plda(RNG)
TEST_VECTORS = RNG.normal(size=(5, 4))
ENROLLMENT = make_random_embeddings(RNG, [1, 3, 2])
COHORT = make_random_embeddings(RNG, [2, 3, 1, 4])
RAW_SCORES = compute_reference_llrs(PLDA, group_by_speaker(ENROLLMENT), TEST_VECTORS)
MODEL_COHORT_SCORES = compute_reference_llrs(PLDA, group_by_speaker(ENROLLMENT), COHORT.vectors)


def compute_normalized_scores(**options):
    scorer = Scorer(PLDA, ScoreOptions(**options)).fit_cohort(COHORT)
    return score_all_pairs(scorer, ENROLLMENT, TEST_VECTORS)


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 6), st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_scores_are_ratios_of_gaussian_densities(seed, dim, rank, vector_counts):
    rng = np.random.default_rng(seed)
    plda = make_random_plda(rng, dim, rank)
    enrollment = make_random_embeddings(rng, vector_counts, dim)
    test_vectors = rng.normal(size=(2, dim))
    groups = group_by_speaker(enrollment)
    means = [group.mean(axis=0, keepdims=True) for group in groups]
    for mode, models in (("exact", groups), ("mean", means)):
        actual = score_all_pairs(Scorer(plda, ScoreOptions(enrollment_mode=mode)), enrollment, test_vectors)
        np.testing.assert_allclose(actual, compute_reference_llrs(plda, models, test_vectors), atol=1e-8)


def test_scores_mode_averages_single_recording_llrs():
    groups = group_by_speaker(ENROLLMENT)
    expected = [compute_reference_llrs(PLDA, group[:, None], TEST_VECTORS).mean(axis=0) for group in groups]
    scorer = Scorer(PLDA, ScoreOptions(enrollment_mode="scores"))
    np.testing.assert_allclose(score_all_pairs(scorer, ENROLLMENT, TEST_VECTORS), expected)


def test_cosine_method_scores_projected_vectors():
    model_vectors = PLDA.project(np.array([group.mean(axis=0) for group in group_by_speaker(ENROLLMENT)]))
    test_vectors = PLDA.project(TEST_VECTORS)
    norm_products = np.outer(np.linalg.norm(model_vectors, axis=1), np.linalg.norm(test_vectors, axis=1))
    actual = score_all_pairs(Scorer(PLDA, ScoreOptions(method="cosine")), ENROLLMENT, TEST_VECTORS)
    np.testing.assert_allclose(actual, model_vectors @ test_vectors.T / norm_products)


def test_augmentations_of_one_recording_count_once():
    enrollment = LabeledEmbeddings(TEST_VECTORS[:3], np.zeros(3, int), source_indices=np.zeros(3, int))
    expected = compute_reference_llrs(PLDA, [enrollment.vectors.mean(axis=0, keepdims=True)], TEST_VECTORS)
    np.testing.assert_allclose(score_all_pairs(Scorer(PLDA, ScoreOptions()), enrollment, TEST_VECTORS), expected)


@pytest.mark.parametrize("trial_count", [40, 900], ids=["sparse", "dense"])
def test_unordered_trial_list_matches_full_score_matrix(trial_count, monkeypatch):
    rng = np.random.default_rng(1)
    scorer = Scorer(PLDA, ScoreOptions())
    enrollment = make_random_embeddings(rng, [1, 2, 3] * 30)
    test_vectors = rng.normal(size=(70, 4))
    score_matrix = score_all_pairs(scorer, enrollment, test_vectors)
    monkeypatch.setattr(pair_scoring, "SCORES_PER_BLOCK", 500)
    model_indices = rng.choice(np.r_[:20, 50:80], trial_count)  # some blocks of models have no trial
    test_indices = rng.integers(70, size=trial_count)
    scores = scorer(enrollment, LabeledEmbeddings.from_unlabeled(test_vectors, {}), model_indices, test_indices)
    np.testing.assert_allclose(scores.values, score_matrix[model_indices, test_indices], atol=1e-10)


def test_znorm_uses_impostor_trials_within_cohort():
    cohort_scores = compute_reference_llrs(PLDA, group_by_speaker(COHORT), COHORT.vectors)
    impostor_scores = cohort_scores[np.arange(COHORT.speaker_count)[:, None] != COHORT.speaker_indices]
    expected = (RAW_SCORES - impostor_scores.mean()) / impostor_scores.std()
    np.testing.assert_allclose(compute_normalized_scores(norm="znorm"), expected)


def test_speaker_znorm_uses_whole_cohort_for_each_model():
    expected = standardize_rows(RAW_SCORES, MODEL_COHORT_SCORES)
    np.testing.assert_allclose(compute_normalized_scores(norm="speaker-znorm", cohort_top=3), expected)


@pytest.mark.parametrize("cohort_top", [0, 4, 300])
def test_adaptive_snorm_averages_model_and_test_normalization(cohort_top):
    test_cohort_scores = compute_reference_llrs(PLDA, COHORT.vectors[:, None], TEST_VECTORS).T
    by_model = standardize_rows(RAW_SCORES, MODEL_COHORT_SCORES, cohort_top or None)
    by_test = standardize_rows(RAW_SCORES.T, test_cohort_scores, cohort_top or None).T
    np.testing.assert_allclose(compute_normalized_scores(norm="snorm", cohort_top=cohort_top), (by_model + by_test) / 2)


def test_trial_without_speech_scores_zero_and_silent_enrollment_is_ignored():
    enrollment_vectors = ENROLLMENT.vectors.copy()
    enrollment_vectors[:2] = 0  # the only recording of model 0, and one of the three of model 1
    test_vectors = np.vstack((TEST_VECTORS, np.zeros(4)))
    scores = score_all_pairs(Scorer(PLDA, ScoreOptions()), ENROLLMENT.replace_vectors(enrollment_vectors), test_vectors)
    assert not scores[0].any()
    assert not scores[:, -1].any()
    expected = compute_reference_llrs(PLDA, np.split(ENROLLMENT.vectors[2:], 2), TEST_VECTORS)
    np.testing.assert_allclose(scores[1:, :-1], expected)


def test_vectors_of_wrong_dimension_are_rejected():
    with pytest.raises(InputError, match="3 dimensions and the PLDA takes 4"):
        score_all_pairs(Scorer(PLDA, ScoreOptions()), ENROLLMENT, TEST_VECTORS[:, :3])
