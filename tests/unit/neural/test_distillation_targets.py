"""The targets and the batches of fine-tuning, which need no PyTorch."""

from snrplda.augmentation.training_data import Recording, TrainingData
from snrplda.errors import InputError
from snrplda.neural.distillation_batches import BatchSampler
from snrplda.neural.distillation_targets import compute_targets, select_reference_recordings

import numpy as np
import pytest
from signals import make_voice, make_white_noise


def make_sampler(speaker_count, seed=0):
    samples = make_voice(seconds=3)[0].to_pcm16()
    recordings = [Recording(str(index), f"s{index // 2}", samples, 8000) for index in range(2 * speaker_count)]
    data = TrainingData(recordings, [make_white_noise(8000)], synthetic_noise_count=1)
    return BatchSampler(data, lambda audio: audio.samples[:100, None], seed)


def test_noisy_recording_defines_targets_only_if_speaker_has_no_clean_one():
    keys_and_speakers = [("a1", "a"), ("a2", "a"), ("a3", "a"), ("a1", "a"), ("b1", "b"), ("b2", "b")]
    recordings = [Recording(key, speaker, np.zeros(0), 8000) for key, speaker in keys_and_speakers]
    is_clean = np.array([True, True, False, False, False, False])
    is_reference = select_reference_recordings(recordings, is_clean)
    assert is_reference.tolist() == [True, True, False, False, True, True]

    targets = compute_targets(recordings, is_clean, is_reference, 5 * np.eye(4))
    np.testing.assert_allclose(targets.center, 0.25)
    speaker_a = np.array([1, 1, -1, -1]) / 2
    first_clean = np.array([2, 0, -1, -1]) / np.sqrt(6)
    second_clean = first_clean[[1, 0, 2, 3]]
    expected = [first_clean, second_clean, speaker_a, first_clean, -speaker_a, -speaker_a]
    np.testing.assert_allclose(targets.recording_directions, expected, atol=1e-6)


def test_validation_speakers_are_never_trained_on():
    sampler = make_sampler(speaker_count=8)
    training_speakers = set(sampler.draw_training_batch(60, step=1).recording_indices // 2)
    validation_speakers = set(sampler.draw_validation_batch(40, index=0).recording_indices // 2)
    assert (len(training_speakers), len(validation_speakers)) == (5, 3)
    assert training_speakers.isdisjoint(validation_speakers)


def test_batch_depends_only_on_seed_and_step():
    sampler = make_sampler(speaker_count=8)
    sampler.draw_training_batch(4, step=1)
    features = sampler.draw_training_batch(4, step=2).features
    np.testing.assert_array_equal(make_sampler(8).draw_training_batch(4, step=2).features, features)
    assert not np.array_equal(make_sampler(8, seed=1).draw_training_batch(4, step=2).features, features)


@pytest.mark.parametrize("speaker_count", [0, 5])
def test_too_few_speakers_are_refused(speaker_count):
    with pytest.raises(InputError, match=f"{speaker_count} speakers have two recordings"):
        make_sampler(speaker_count)
