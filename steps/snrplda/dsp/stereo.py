"""Distinguishing ordinary stereo from a recording with a different speaker on each channel."""

from snrplda.arrays import Array

import numpy as np

_FRAME_SECONDS = 0.1
_SPEECH_RANGE_DB = 20.0  # active frames lie within this range of their channel's peak level
_FLUCTUATION_DB = 9.0  # a smaller level difference is not significant


def find_single_speaker_channel(samples: Array, sample_rate: int) -> int | None:
    """Return the index of the loudest channel, or None if another channel has a different speaker.

    `samples` has the shape (sample_count, channel_count). A different speaker shows as frames in which a channel
    rises both above its noise floor and above its typical level relative to the loudest channel.
    """
    frame_length = round(_FRAME_SECONDS * sample_rate)
    frame_count = len(samples) // frame_length
    frames = samples[: frame_count * frame_length].reshape(-1, frame_length, samples.shape[1])
    if frame_count < 2:
        return 0

    levels_db = 10 * np.log10(frames.var(axis=1) + 1)
    peaks_db, floors_db = np.quantile(levels_db, (0.95, 0.05), axis=0)
    loudest_channel = int(peaks_db.argmax())
    is_active = levels_db > np.maximum(peaks_db - _SPEECH_RANGE_DB, floors_db + _FLUCTUATION_DB)

    relative_levels_db = levels_db - levels_db[:, [loudest_channel]]
    is_near_peak = levels_db[:, loudest_channel] >= peaks_db[loudest_channel] - _FLUCTUATION_DB
    typical_relative_levels_db = np.median(relative_levels_db[is_near_peak], axis=0)
    is_other_speaker = is_active & (relative_levels_db > typical_relative_levels_db + _FLUCTUATION_DB)
    if (is_other_speaker.sum(axis=0) >= max(3, frame_count // 50)).any():
        return None
    return loudest_channel
