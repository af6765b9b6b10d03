"""The speaker bootstrap, against explicitly repeating the trials."""

from typing import NamedTuple

from snrplda.evaluation.bootstrap import SpeakerBootstrap, compute_confidence_interval
from snrplda.evaluation.metrics import compute_metrics
from snrplda.trials import Trials

import numpy as np
import pytest


class ScoredTrials(NamedTuple):
    trials: Trials
    scores: np.ndarray
    model_speakers: np.ndarray  # of each trial
    test_speakers: np.ndarray


def make_scored_trials(speaker_count, separation=2.0, decimals=9):
    """Return all trials among speakers with two models and ten tests each, whose ids do not reveal the speaker."""
    rng = np.random.default_rng(0)
    model_ids = [f"m{index}" for index in range(2 * speaker_count)]
    test_ids = [f"t{index}" for index in range(10 * speaker_count)]
    model_indices, test_indices = np.divmod(np.arange(len(model_ids) * len(test_ids)), len(test_ids))
    model_speakers = model_indices % speaker_count
    test_speakers = test_indices // 10
    is_target = model_speakers == test_speakers
    scores = rng.normal(size=len(is_target))
    scores += is_target * rng.normal(separation, 0.7, speaker_count)[model_speakers]
    trials = Trials(model_ids, test_ids, model_indices, test_indices, is_target.astype(int))
    return ScoredTrials(trials, scores.round(decimals), model_speakers, test_speakers)


def compute_eer(trials, scores, rows):
    return compute_metrics(scores[rows], trials.labels[rows])["eer"]


def compute_replicates(bootstrap, scores, rows=None):
    if rows is None:
        rows = np.arange(len(scores))
    return bootstrap.compute_eers(scores, rows, compute_eer(bootstrap.trials, scores, rows))


def test_models_and_tests_joined_by_target_trials_are_one_speaker():
    rows = [[0, 0, 1], [1, 0, 1], [1, 1, 1], [2, 1, 0], [2, 2, 1], [0, 3, 0]]
    model_indices, test_indices, labels = np.array(rows).T
    trials = Trials(list("abc"), list("wxyz"), model_indices, test_indices, labels)
    model_speakers, test_speakers = trials.infer_speakers()
    assert model_speakers.tolist() == [0, 0, 1]
    assert test_speakers.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("separation", "decimals", "row_step"), [(2, 9, 1), (4, 9, 1), (0, 9, 1), (2, 0, 1), (2, 9, 3)]
)
def test_each_replicate_is_the_eer_of_the_repeated_trials(separation, decimals, row_step):
    speaker_count = 15
    trials, scores, model_speakers, test_speakers = make_scored_trials(speaker_count, separation, decimals)
    rows = np.arange(0, len(trials), row_step)
    bootstrap = SpeakerBootstrap(trials, 40)
    actual = compute_replicates(bootstrap, scores, rows)

    expected = []
    for draw_counts in bootstrap.draw_counts[bootstrap.model_speakers[:speaker_count]].T.astype(int):
        assert draw_counts.sum() == speaker_count
        repeat_counts = draw_counts[model_speakers] * np.where(trials.is_target, 1, draw_counts[test_speakers])
        expected.append(compute_eer(trials, scores, np.repeat(rows, repeat_counts[rows])))
    assert np.abs(actual - expected).max() < 0.25 * np.std(expected)
    expected_interval = np.quantile(expected, (0.025, 0.975))
    assert compute_confidence_interval(actual) == pytest.approx(expected_interval, abs=0.15 * np.std(expected))


def test_paired_difference_is_significant_where_intervals_overlap():
    trials, scores, _, _ = make_scored_trials(15)
    worse_eers = compute_replicates(SpeakerBootstrap(trials, 200), scores)
    better_eers = compute_replicates(SpeakerBootstrap(trials, 200), scores + 0.2 * trials.is_target)
    assert compute_confidence_interval(worse_eers)[0] < compute_confidence_interval(better_eers)[1]
    assert compute_confidence_interval(worse_eers - better_eers)[0] > 0


def test_replicates_without_impostors_are_nan_and_excluded_from_the_interval():
    trials, scores, _, _ = make_scored_trials(2)
    bootstrap = SpeakerBootstrap(trials, 30)
    eers = compute_replicates(bootstrap, scores)
    has_one_speaker = bootstrap.draw_counts.max(axis=0) == 2
    assert has_one_speaker.any()
    assert np.array_equal(np.isnan(eers), has_one_speaker)
    assert np.isfinite(compute_confidence_interval(eers)).tolist() == [True, True]


def test_interval_is_empty_without_finite_replicates():
    assert compute_confidence_interval(np.full(3, np.nan)) == []
