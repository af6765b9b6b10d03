"""VADs on the log energy: Kaldi's, and a soft one that weights frames by their level above the noise floor."""

from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.dsp.filters import compute_moving_average
from snrplda.options import option

import numpy as np

DEFAULT_SOFT_RANGE_DB = 12.0
_DB_PER_LOG_UNIT = 10 / float(np.log(10))
_MAX_DYNAMIC_RANGE_DB = 45.0  # further below the peaks, even a clean recording has only background
_DITHER_LEVEL_DB = 30.0  # a frame that holds only dither stays below this
_NOISE_FLUCTUATION_DB = 2.5  # stationary noise rises this far above its floor
_MIN_WEIGHT = 0.05


@dataclass(frozen=True)
class EnergyVadOptions:
    vad_energy_threshold: float = option(5.0, "constant term of the threshold on c0")
    vad_energy_mean_scale: float = option(0.5, "this times the utterance's mean c0 is added to the threshold", low=0)
    vad_frames_context: int = option(0, "context frames on each side of a decision", low=0)
    vad_proportion_threshold: float = option(
        0.6, "fraction of the frames in the context window that must exceed the threshold", low=0, high=1
    )


def compute_energy_vad(features: Array, options: EnergyVadOptions) -> Array:
    """Return (frame_count,) booleans that are true for speech. Column 0 of `features` is the log energy."""
    if not len(features):
        return np.zeros(0, bool)
    log_energy = features[:, 0]
    threshold = options.vad_energy_threshold + options.vad_energy_mean_scale * log_energy.mean()
    is_above_threshold = log_energy > threshold
    if not options.vad_frames_context:
        return is_above_threshold
    proportions = compute_moving_average(is_above_threshold, 2 * options.vad_frames_context + 1)
    return proportions >= options.vad_proportion_threshold - 1e-9


def compute_soft_vad(log_energy: Array, soft_range_db: float) -> Array:
    """Return (frame_count,) weights that rise from 0 at the noise floor to 1 at `soft_range_db` above it."""
    frame_count = len(log_energy)
    if not frame_count:
        return np.zeros(0, np.float32)
    levels_db = log_energy * _DB_PER_LOG_UNIT
    sorted_levels_db = np.sort(levels_db)
    percentile_10 = sorted_levels_db[frame_count // 10]
    percentile_95 = sorted_levels_db[frame_count * 19 // 20]
    percentile_99 = sorted_levels_db[frame_count * 99 // 100]
    floor_db = max(percentile_10, percentile_95 - _MAX_DYNAMIC_RANGE_DB, _DITHER_LEVEL_DB)
    peak_db = max(percentile_95, percentile_99 - _NOISE_FLUCTUATION_DB)
    if peak_db - floor_db < _NOISE_FLUCTUATION_DB:
        return np.zeros(frame_count, np.float32)
    weights = np.minimum((levels_db - floor_db) / soft_range_db, 1)
    return weights * (weights > _MIN_WEIGHT)
