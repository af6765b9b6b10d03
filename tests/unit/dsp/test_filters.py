"""FIR filtering, against direct convolution."""

from snrplda.dsp.filters import apply_fir

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import make_white_noise


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 5000), st.integers(1, 700))
def test_overlap_save_equals_direct_convolution(sample_count, tap_count):
    samples = make_white_noise(sample_count).samples
    taps = make_white_noise(tap_count, std=1, seed=2).samples
    expected = np.convolve(samples, taps)[tap_count // 2 :][:sample_count] if sample_count else []
    np.testing.assert_allclose(apply_fir(samples, taps), expected, atol=0.05)
