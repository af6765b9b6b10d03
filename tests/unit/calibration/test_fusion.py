"""Linear and logistic fusion, Eq. 10 and 12 of Pang and Mak."""

from snrplda.calibration.fusion import FusionOptions, fuse_scores, make_linear_fusion, train_fusion
from snrplda.errors import InputError
from snrplda.trials import Scores

import numpy as np
import pytest
from helpers import make_scores, read_scores, run_step
from scipy.optimize import minimize

RNG = np.random.default_rng(0)
TRIAL_COUNT = 4000
IS_TARGET = RNG.random(TRIAL_COUNT) < 0.1
SYSTEM_SCORES = [2 * IS_TARGET + RNG.normal(size=TRIAL_COUNT), 3 * (IS_TARGET + RNG.normal(size=TRIAL_COUNT)) - 5]


def wrap_scores(system_scores):
    """Return each array as the Scores of trials that all have speech."""
    return [scores if isinstance(scores, Scores) else make_scores(scores) for scores in system_scores]


def apply_fusion(fusion, system_scores, quality_measures=None):
    """Return the fused scores of trials that each have a separate test."""
    scores = wrap_scores(system_scores)
    return fuse_scores(fusion, scores, np.arange(len(scores[0].values)), quality_measures or {}).values


def fit_fusion(system_scores, is_target=IS_TARGET, quality_measures=None, **options):
    test_indices = np.arange(len(is_target))
    scores = wrap_scores(system_scores)
    return train_fusion(scores, is_target, test_indices, quality_measures or {}, FusionOptions(**options))


def fuse_training_scores(system_scores, is_target=IS_TARGET, **options):
    return apply_fusion(fit_fusion(system_scores, is_target, **options), system_scores)


@pytest.mark.parametrize("prior", [0.5, 0.01])
def test_logistic_fusion_matches_general_optimizer(prior):
    def compute_cross_entropy(weights):
        log_odds = weights[0] + weights[1:] @ SYSTEM_SCORES + np.log(prior / (1 - prior))
        target_loss = np.logaddexp(0, -log_odds[IS_TARGET]).mean()
        nontarget_loss = np.logaddexp(0, log_odds[~IS_TARGET]).mean()
        return target_loss + (1 / prior - 1) * nontarget_loss

    expected_weights = minimize(compute_cross_entropy, np.zeros(3), tol=1e-9).x
    np.testing.assert_allclose(fit_fusion(SYSTEM_SCORES, prior=prior).weights[0], expected_weights, atol=2e-3)


def test_fusion_is_invariant_to_scale_and_redundant_systems():
    first, second = SYSTEM_SCORES
    ill_conditioned = [1e6 * first + 1e7, 1e-6 * second, second, np.full(TRIAL_COUNT, 0.1)]
    np.testing.assert_allclose(fuse_training_scores(ill_conditioned), fuse_training_scores(SYSTEM_SCORES), atol=1e-3)


@pytest.mark.parametrize("prior", [0.5, 0.001])
def test_separable_scores_give_bounded_llrs_of_correct_sign(prior):
    llrs = fuse_training_scores([SYSTEM_SCORES[0] + 20 * IS_TARGET, SYSTEM_SCORES[1]], prior=prior)
    assert np.array_equal(llrs > 0, IS_TARGET)
    assert np.abs(llrs).max() < 50


def test_snr_dependent_offset_and_scale_are_recovered():
    rng = np.random.default_rng(1)
    is_target = rng.random(40_000) < 0.3
    snrs = rng.uniform(0, 20, 40_000)
    true_llrs = rng.normal(np.where(is_target, 2, -2), 2)  # with a variance of twice the mean, a score is its LLR
    scores = (true_llrs - (0.2 * snrs - 1)) / (0.5 + 0.1 * snrs)
    fusion = fit_fusion([scores], is_target, {"utt2snr": snrs}, quality_tables=("utt2snr",))
    np.testing.assert_allclose(fusion.weights, [[-1, 0.5], [0.2, 0.1]], rtol=0.1)
    assert np.std(apply_fusion(fusion, [scores], {"utt2snr": snrs}) - true_llrs) < 0.1
    assert np.std(fuse_training_scores([scores], is_target) - true_llrs) > 0.5
    llr_at_max_snr, llr_beyond_max_snr = apply_fusion(fusion, [np.ones(2)], {"utt2snr": np.array([20.0, 90.0])})
    assert llr_beyond_max_snr == llr_at_max_snr


def test_snr_dependent_scale_is_recovered_without_quality_offsets():
    rng = np.random.default_rng(0)
    snrs = rng.uniform(0, 30, 60_000)
    is_target = rng.random(60_000) < 0.3
    true_llrs = np.where(is_target, 2, -2) + 2 * rng.standard_normal(60_000)
    scores = true_llrs / (0.5 + 0.05 * snrs)
    fusion = fit_fusion([scores], is_target, {"utt2snr": snrs}, quality_tables=("utt2snr",), use_quality_offsets=False)
    np.testing.assert_allclose(fusion.weights[:, 1], [0.5, 0.05], rtol=0.08)
    assert fusion.weights[1, 0] == 0


def test_linear_weights_sum_to_one():
    fused = apply_fusion(make_linear_fusion((0.7,), 2), SYSTEM_SCORES)
    np.testing.assert_allclose(fused, 0.7 * SYSTEM_SCORES[0] + 0.3 * SYSTEM_SCORES[1])
    # The two systems' true LLRs have the slopes 2 and 1/3.
    np.testing.assert_allclose(fit_fusion(SYSTEM_SCORES, method="linear").weights, [[0, 6 / 7, 1 / 7]], atol=0.03)


def test_trials_without_speech_are_excluded_from_training_and_stay_zero():
    silent_count = 500
    has_speech = np.arange(TRIAL_COUNT + silent_count) < TRIAL_COUNT
    padded_scores = [Scores(np.r_[scores, np.zeros(silent_count)], has_speech) for scores in SYSTEM_SCORES]
    fused = fuse_training_scores(padded_scores, np.r_[IS_TARGET, np.ones(silent_count, bool)])
    np.testing.assert_allclose(fused, np.r_[fuse_training_scores(SYSTEM_SCORES), np.zeros(silent_count)], atol=1e-3)


def test_external_score_of_zero_is_not_treated_as_silence(tmp_path):
    labels = np.where(IS_TARGET, "target", "nontarget")
    (tmp_path / "trials").write_text("".join(f"m t{i} {label}\n" for i, label in enumerate(labels)))
    (tmp_path / "scores").write_text("".join(f"m t{i} {score:.1f}\n" for i, score in enumerate(SYSTEM_SCORES[0])))
    (tmp_path / "new_scores").write_text("m a -0.1\nm b 0\nm c 0.1\nm silent 0e0\n")
    run_step("steps/train_fusion.py", tmp_path / "trials", tmp_path / "scores", tmp_path / "fusion")
    run_step("steps/fuse_scores.py", tmp_path / "fusion", tmp_path / "new_scores", tmp_path / "fused")
    negative_llr, zero_llr, positive_llr, silent_llr = read_scores(tmp_path / "fused").values()
    assert zero_llr == pytest.approx((negative_llr + positive_llr) / 2, abs=1e-5)
    assert zero_llr < -1
    assert silent_llr == 0


def test_training_without_target_trials_is_rejected():
    with pytest.raises(InputError, match="both target and non-target"):
        fit_fusion(SYSTEM_SCORES, np.zeros(TRIAL_COUNT, bool))


def test_mismatched_system_count_is_rejected():
    with pytest.raises(InputError, match="3 systems need"):
        make_linear_fusion((0.5,), 3)
    with pytest.raises(InputError, match="combines 3 systems"):
        apply_fusion(make_linear_fusion((0.5, 0.2), 3), SYSTEM_SCORES)
