"""Gain control of audio that is too quiet or exceeds full scale."""

from snrplda.dsp.gain import normalize_level
from snrplda.dsp.waveform import FULL_SCALE

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import make_white_noise


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(-119, -25) | st.floats(0.1, 200), st.integers(0, 100))
def test_out_of_range_audio_gets_one_gain_for_all_channels(peak_dbfs, seed):
    stereo = make_white_noise(400, seed=seed).samples.reshape(-1, 2) * [1, 0.01]
    stereo /= np.abs(stereo).max()
    actual = normalize_level((stereo * 10 ** (peak_dbfs / 20)).astype(np.float32) * FULL_SCALE)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, stereo * 16384, rtol=1e-5)
