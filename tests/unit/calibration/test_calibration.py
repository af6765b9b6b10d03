"""Quality-aware calibration and recalibration, against scores whose true LLRs are known."""

from typing import NamedTuple

from snrplda.calibration.quality_features import QUALITY_FEATURES, SNR_COLUMN, TrialQuality
from snrplda.calibration.recalibration import InDomainTrials, adapt_calibration
from snrplda.calibration.training import CalibrationOptions, train_calibration
from snrplda.errors import InputError

import numpy as np
import pytest

FEATURE_COUNT = len(QUALITY_FEATURES)


class SimulatedTrials(NamedTuple):
    scores: np.ndarray
    quality: TrialQuality
    is_target: np.ndarray
    true_llrs: np.ndarray


def make_quality(test_features):
    """Return the quality of one trial for each test, all against one clean model."""
    trial_count = len(test_features)
    return TrialQuality(np.zeros((1, FEATURE_COUNT)), test_features, np.zeros(trial_count, int), np.arange(trial_count))


def simulate_trials(trial_count=60_000, shift=0.0, seed=0):
    """Draw scores from unit Gaussians 3 apart, whose LLR is 3 (s − mean) − 4.5. Test noise raises both means."""
    rng = np.random.default_rng(seed)
    test_features = np.zeros((trial_count, FEATURE_COUNT))
    test_features[:, 0] = rng.random(trial_count)
    is_target = rng.random(trial_count) < 0.3
    clean_scores = rng.normal(3.0 * is_target)
    scores = clean_scores + 2 * test_features[:, 0] + shift
    return SimulatedTrials(scores, make_quality(test_features), is_target, 3 * clean_scores - 4.5)


def simulate_domain(speaker_count, shift):
    """Return in-domain trials whose scores are offset by `shift`, and their true LLRs."""
    trials = simulate_trials(6000, shift, seed=2)
    rng = np.random.default_rng(3)
    model_speakers = rng.integers(speaker_count, size=len(trials.scores))
    impostors = (model_speakers + rng.integers(1, speaker_count, len(trials.scores))) % speaker_count
    test_speakers = np.where(trials.is_target, model_speakers, impostors)
    domain = InDomainTrials(trials.scores, trials.quality, trials.is_target, model_speakers, test_speakers)
    return domain, trials.true_llrs


def fit_calibration(speaker_count, speaker_pair_count):
    trials = simulate_trials()
    counts = (speaker_count, speaker_pair_count)
    return train_calibration(trials.scores, trials.quality, trials.is_target, counts, CalibrationOptions())


@pytest.fixture(scope="module")
def calibration():
    return fit_calibration(speaker_count=500, speaker_pair_count=100_000)


def test_true_llrs_are_recovered(calibration):
    trials = simulate_trials(seed=1)
    errors = np.abs(calibration.compute_llrs(trials.scores, trials.quality) - trials.true_llrs)
    assert errors[np.abs(trials.true_llrs) < 6].max() < 0.4
    assert calibration.has_enough_speakers


def test_few_speakers_bound_llrs_and_do_not_count_as_calibrated():
    calibration = fit_calibration(speaker_count=3, speaker_pair_count=3)
    trials = simulate_trials(seed=1)
    assert np.abs(calibration.compute_llrs(trials.scores, trials.quality)).max() < np.log(99)
    assert not calibration.has_enough_speakers


def test_mismatched_audio_gives_zero_llr_and_reason(calibration):
    quality = make_quality(3 * np.eye(1, FEATURE_COUNT))
    assert abs(calibration.compute_llrs(np.array([20.0]), quality)[0]) < 0.01
    assert calibration.find_mismatches(quality) == [FEATURE_COUNT + SNR_COLUMN]


def test_threshold_gives_requested_false_accept_rate_on_new_trials(calibration):
    trials = simulate_trials(seed=1)
    impostor_llrs = calibration.compute_llrs(trials.scores, trials.quality)[~trials.is_target]
    assert (impostor_llrs >= calibration.find_threshold(0.01)).mean() == pytest.approx(0.01, abs=0.003)


def test_unsupported_false_accept_rate_is_rejected(calibration):
    with pytest.raises(InputError, match="support rates from"):
        calibration.find_threshold(1e-6)


def test_recalibration_removes_domain_shift(calibration):
    domain, true_llrs = simulate_domain(speaker_count=12, shift=2.0)
    errors = np.abs(domain.compute_llrs(adapt_calibration(domain, calibration).calibration) - true_llrs)
    assert errors[np.abs(true_llrs) < 5].max() < 0.8


@pytest.mark.parametrize(("speaker_count", "shift", "reason"), [(3, 2.0, "too few"), (12, 0.0, "not clearly help")])
def test_calibration_is_not_replaced_without_validated_gain(calibration, speaker_count, shift, reason):
    domain, _ = simulate_domain(speaker_count, shift)
    result = adapt_calibration(domain, calibration)
    assert result.calibration is None
    assert reason in result.reason
