"""What limits a calibration's LLRs: a shared distortion, unfamiliar vectors, and trials that must not be accepted."""

from dataclasses import replace

from snrplda.backend.cosine import make_nuisance_projection
from snrplda.calibration.population import Population
from snrplda.calibration.quality_aware import NO_MISMATCH, UNFAMILIAR
from snrplda.calibration.quality_features import QUALITY_FEATURES, TrialQuality
from snrplda.calibration.shared_distortion import SharedDistortion
from snrplda.calibration.training import CalibrationOptions, train_calibration

import numpy as np
import pytest
from inference_helpers import make_cosine_system

FEATURE_COUNT = len(QUALITY_FEATURES)
VOICE_STDS = np.r_[np.ones(20), np.full(10, 0.2)]  # voices hardly vary in the last ten dimensions


def make_clean_quality(trial_count):
    indices = np.zeros(trial_count, int)
    return TrialQuality(np.zeros((1, FEATURE_COUNT)), np.zeros((1, FEATURE_COUNT)), indices, indices)


def draw_voices(count, seed):
    return VOICE_STDS * np.random.default_rng(seed).standard_normal((count, len(VOICE_STDS)))


def draw_scores(trial_count, seed):
    """Return scores whose targets are 3 above the impostors. A shared distortion adds 3 to a quarter of all."""
    rng = np.random.default_rng(seed)
    is_target = rng.random(trial_count) < 0.3
    is_distorted = rng.random(trial_count) < 0.25
    return rng.normal(3.0 * is_target + 3.0 * is_distorted), is_target, is_distorted


@pytest.fixture(scope="module")
def population():
    return Population.from_vectors(draw_voices(3000, 0), np.ones(3000), draw_voices(3000, 1))


@pytest.fixture
def calibration():
    return make_cosine_system().calibration


def test_shared_distortion_is_harmonic_mean_of_likelihood_ratios():
    llrs = np.linspace(-20, 20, 41)
    expected = -np.log(0.7 / np.exp(llrs) + 0.3 / np.exp(-1 + 0.5 * llrs))
    np.testing.assert_allclose(SharedDistortion(0.3, offset=-1, slope=0.5)(llrs), expected)


def test_distorted_trials_train_only_the_allowance_for_them():
    scores, is_target, is_distorted = draw_scores(80_000, seed=0)
    quality = make_clean_quality(len(scores))
    calibration = train_calibration(scores, quality, is_target, (500, 10**5), CalibrationOptions(), None, is_distorted)
    np.testing.assert_allclose(calibration.compute_clean_llrs(np.array([0.0, 3.0])), [-4.5, 4.5], atol=0.2)
    assert calibration.shared_distortion.offset == pytest.approx(-9, abs=0.9)
    assert calibration.shared_distortion.slope == pytest.approx(1, abs=0.1)

    is_distorted_impostor = is_distorted & ~is_target
    ordinary_llrs = calibration.compute_unbounded_llrs(scores, quality)
    assert np.mean(ordinary_llrs[is_distorted_impostor] >= calibration.threshold) > 0.4
    assert np.mean(calibration.compute_llrs(scores, quality)[is_distorted_impostor] >= calibration.threshold) < 0.01


def test_calibration_on_two_speakers_stays_informative_under_an_offset():
    scores, is_target, _ = draw_scores(4000, seed=0)
    quality = make_clean_quality(len(scores))
    calibration = train_calibration(scores, quality, is_target, (2, 1), CalibrationOptions())
    llrs = calibration.compute_llrs(scores + 6, quality)
    cllr = (np.logaddexp(0, -llrs[is_target]).mean() + np.logaddexp(0, llrs[~is_target]).mean()) / (2 * np.log(2))
    assert cllr < 1


def test_new_voices_have_standardized_unfamiliarity(population):
    low, median, high = np.quantile(population.compute_recording_unfamiliarity(draw_voices(5000, 2)), [0.16, 0.5, 0.84])
    assert (median, high - low) == pytest.approx((0, 2), abs=0.1)


def test_model_unfamiliarity_ignores_duplicates_and_silence(population):
    first, second = draw_voices(2, 2)
    vectors = np.array([first, first, second, 0 * first, 0 * first])
    expected = population.compute_recording_unfamiliarity(np.array([first, second])).mean()
    actual = population.compute_model_unfamiliarity(vectors, np.array([0, 0, 0, 0, 1]), model_count=2)
    np.testing.assert_allclose(actual, [expected, 0], atol=1e-3)


def test_only_positive_llrs_with_two_unfamiliar_sides_shrink(population, calibration):
    familiar = draw_voices(1, 2)[0] * (VOICE_STDS == 1)
    unfamiliar = familiar + 3 * (VOICE_STDS < 1)
    vectors = np.array([familiar, unfamiliar])
    quality = TrialQuality(*np.zeros((2, 2, FEATURE_COUNT)), np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0]))
    quality = quality.add_unfamiliarity(population, vectors, np.arange(2), vectors)
    calibration = replace(calibration, population=population)

    llrs = calibration.compute_llrs(np.ones(4), quality)
    assert 0 < llrs[0] < calibration.threshold
    np.testing.assert_allclose(llrs[1:], 10, atol=0.01)
    np.testing.assert_allclose(calibration.compute_llrs(np.zeros(4), quality), -10, atol=0.01)
    assert calibration.find_mismatches(quality)[0] == UNFAMILIAR

    unfamiliar_trial = quality.select_rows([0])
    adapted = calibration.raise_unfamiliarity_threshold(unfamiliar_trial)
    assert adapted.compute_llrs(np.ones(1), unfamiliar_trial) == pytest.approx(10, abs=0.01)


def test_non_speech_classifier_separates_new_vectors(population):
    noise_offset = 2 * (VOICE_STDS < 1)
    assert not population.is_non_speech(draw_voices(5, 2) + noise_offset).any()
    population = population.fit_non_speech(draw_voices(500, 3), draw_voices(50, 4) + noise_offset)
    assert population.is_non_speech(draw_voices(100, 5) + noise_offset).all()
    assert not population.is_non_speech(draw_voices(100, 6)).any()


def test_projection_lowers_cosine_of_shared_nuisance():
    nuisance = np.eye(len(VOICE_STDS))[0]
    first, second = draw_voices(200, 0) + 4 * nuisance, draw_voices(200, 1) + 4 * nuisance

    def compute_mean_cosine(strength):
        back_end = make_nuisance_projection(np.zeros(len(nuisance)), np.outer(nuisance, nuisance), strength)
        return np.vecdot(back_end.project(first), back_end.project(second)).mean() / len(nuisance)

    assert compute_mean_cosine(0) > 0.35
    assert compute_mean_cosine(0.3) < 0.1


def test_threshold_for_any_rate_rejects_trial_without_evidence(calibration):
    calibration = calibration.replace_impostors(np.linspace(-20, -5, 10_000), speaker_pair_count=1000)
    calibration = replace(calibration, false_accept_rate=0.01)
    assert 0 < calibration.llr_limit < calibration.threshold < 0.1


@pytest.mark.parametrize("side", ["model_features", "test_features"])
def test_trial_that_verify_refuses_is_below_threshold(calibration, side):
    duration_feature = 1 / np.sqrt(0.4 + 0.2)  # of 0.4 s of speech
    short_speech = make_clean_quality(1)._replace(**{side: duration_feature * np.eye(1, FEATURE_COUNT, 1)})
    assert calibration.compute_llrs(np.ones(1), short_speech) == pytest.approx(np.log(10))

    mismatched = replace(calibration, max_quality_features=np.zeros(FEATURE_COUNT))
    noisy = make_clean_quality(1)._replace(**{side: 0.09 * np.eye(1, FEATURE_COUNT)})
    assert mismatched.find_mismatches(noisy)[0] != NO_MISMATCH
    assert mismatched.compute_llrs(np.full(1, 2.0), noisy) == pytest.approx(np.log(10))
