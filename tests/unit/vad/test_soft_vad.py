"""The soft VAD, which weights frames by their level above the noise floor."""

from snrplda.features.mfcc import Mfcc, MfccOptions
from snrplda.vad.energy import compute_soft_vad

import numpy as np
import pytest
from signals import make_white_noise


def test_weight_is_linear_in_level_above_noise_floor():
    levels_db = np.r_[np.full(50, 60.0), 63, 66, np.full(48, 80.0)]
    log_energy = (levels_db * np.log(10) / 10).astype(np.float32)
    weights = compute_soft_vad(log_energy, soft_range_db=12)
    np.testing.assert_allclose(weights[48:54], [0, 0, 0.25, 0.5, 1, 1], atol=1e-4)


@pytest.mark.parametrize("frame_length", [10, 25])
def test_stationary_noise_gets_zero_weight(frame_length):
    mfcc = Mfcc(MfccOptions(sample_frequency=8000, frame_length=frame_length))
    log_energy = mfcc(make_white_noise(80_000, 30))[:, 0]
    assert not compute_soft_vad(log_energy, soft_range_db=12).any()
