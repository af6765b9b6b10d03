"""Rows of reco2crosstalk: the intervals in which the other speaker of a two-channel recording is active.

A mono augmentation of such a recording stores them, since its VAD can no longer compare the channels.
"""

import re

from snrplda.dsp.waveform import Audio, CrosstalkMask, find_runs
from snrplda.errors import InputError

import numpy as np

_INTERVAL_PATTERN = re.compile(r"(\d+\.?\d*)-(\d+\.?\d*)")


def format_crosstalk_intervals(mask: Audio) -> str:
    """Return the row for a crosstalk `mask`: START-END in seconds for each run of true samples."""
    sample_rate = mask.sample_rate
    return " ".join(f"{run.start / sample_rate:.6f}-{run.stop / sample_rate:.6f}" for run in find_runs(mask.samples))


def parse_crosstalk_mask(row: str, segment: Audio, segment_start: float) -> CrosstalkMask:
    """Return the mask for the samples of `segment`, which begins `segment_start` seconds into the recording."""
    is_crosstalk = np.zeros(len(segment.samples), bool)
    for interval in row.split():
        if not (match := _INTERVAL_PATTERN.fullmatch(interval)):
            raise InputError(f"its row of reco2crosstalk must list START-END in seconds, but contains {interval}")
        start_index = round((float(match[1]) - segment_start) * segment.sample_rate)
        stop_index = round((float(match[2]) - segment_start) * segment.sample_rate)
        is_crosstalk[max(start_index, 0) : max(stop_index, 0)] = True
    return CrosstalkMask(is_crosstalk, segment.sample_rate)
