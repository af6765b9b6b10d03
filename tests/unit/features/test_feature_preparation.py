"""Deltas, normalization and warping, against direct computation."""

from snrplda.errors import InputError
from snrplda.features.preparation import PrepareOptions, prepare_features
from snrplda.features.warping import warp_features

import numpy as np
import pytest
import python_speech_features
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

PROPERTY_SETTINGS = settings(derandomize=True, max_examples=40, deadline=None)


def make_random_features(frame_count, dim=3):
    return (5 + 3 * np.random.default_rng(frame_count).standard_normal((frame_count, dim))).astype(np.float32)


@PROPERTY_SETTINGS
@given(st.integers(10, 400), st.integers(5, 324), st.booleans())
def test_sliding_normalization_equals_per_frame_loop(frame_count, window_length, norm_vars):
    features = make_random_features(frame_count)
    is_speech = np.arange(frame_count) % 7 != 3
    expected = []
    for frame_index in np.flatnonzero(is_speech):
        start = max(min(frame_index - window_length // 2, frame_count - window_length), 0)
        window = features[start : start + window_length]  # includes non-speech frames
        std = window.std(axis=0) if norm_vars else 1
        expected.append((features[frame_index] - window.mean(axis=0)) / std)
    options = PrepareOptions(delta_order=0, cmn_window=window_length, norm_vars=norm_vars, min_speech_frames=1)
    np.testing.assert_allclose(prepare_features(features, is_speech, options), expected, atol=2e-3)


def test_frame_selection_follows_deltas_and_precedes_utterance_mean():
    features = make_random_features(60)
    is_speech = np.arange(60) % 3 > 0
    selected = np.hstack((features, python_speech_features.delta(features, 2)))[is_speech]
    actual = prepare_features(features, is_speech, PrepareOptions(delta_order=1, delta_window=2, cmn="utterance"))
    np.testing.assert_allclose(actual, selected - selected.mean(axis=0), atol=1e-4)


def test_column_order_is_guide_cepstra_pitch_weight():
    features = make_random_features(40, dim=7)
    weights = np.linspace(0, 1, 40, dtype=np.float32)  # the first frame has weight 0, and is dropped
    options = PrepareOptions(
        delta_order=1, delta_window=1, cmn="none", drop_energy=True, pitch=True, guide_ceps=2, weighted=True
    )
    guide, cepstra, pitch, weight = np.split(prepare_features(features, weights, options), [4, 12, 16], axis=1)
    np.testing.assert_allclose(cepstra[:, :4], features[1:, 1:5])
    expected_guide = np.hstack((cepstra[:, :2] - cepstra[:, :2].mean(axis=0), cepstra[:, 4:6]))
    np.testing.assert_allclose(guide, expected_guide, atol=1e-5)
    np.testing.assert_allclose(pitch[:, :2], features[1:, 5:])
    np.testing.assert_array_equal(weight[:, 0], weights[1:])


def test_too_few_speech_frames_give_no_rows():
    assert len(prepare_features(make_random_features(50), np.arange(50) < 9, PrepareOptions())) == 0


def test_vad_length_mismatch_is_rejected():
    with pytest.raises(InputError, match="same framing"):
        prepare_features(make_random_features(50), np.ones(100), PrepareOptions())


@PROPERTY_SETTINGS
@given(st.integers(1, 700), st.sampled_from([1, 2, 7, 300, 301, 601]), st.booleans())
def test_warping_equals_per_window_ranking(frame_count, window_length, has_ties):
    features = make_random_features(frame_count).round(0 if has_ties else 6)
    effective_length = min(window_length, frame_count)
    ranks = []
    for frame_index in range(frame_count):
        start = min(max(frame_index - effective_length // 2, 0), frame_count - effective_length)
        ranks.append((features[start : start + effective_length] < features[frame_index]).sum(axis=0))
    expected = norm.ppf((np.array(ranks) + 0.5) / effective_length)
    np.testing.assert_allclose(warp_features(features, window_length), expected, atol=1e-5)
