"""Frame offsets, against direct indexing."""

from snrplda.dsp.framing import FrameOptions

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 700), st.sampled_from([(25, 10), (10, 10), (5, 20)]))
def test_unsnipped_frames_mirror_signal_ends(sample_count, geometry_ms):
    length, shift = (8 * milliseconds for milliseconds in geometry_ms)
    samples = np.arange(sample_count, dtype=np.float32)
    frames = FrameOptions(*geometry_ms, snip_edges=False).extract_frames(samples, 8000)
    assert frames.shape == ((sample_count + shift // 2) // shift, length)
    for frame_index, frame in enumerate(frames):
        mirrored = np.pad(samples, 1000, mode="symmetric")
        start = 1000 + frame_index * shift + shift // 2 - length // 2
        np.testing.assert_array_equal(frame, mirrored[start : start + length])
