"""All quality measures of a recording, named after the tables that store them."""

from dataclasses import dataclass
from typing import Literal

from snrplda.arrays import Array
from snrplda.dsp.waveform import ChannelPair, find_nonsilent_spans
from snrplda.options import option
from snrplda.quality.bandwidth import measure_band
from snrplda.quality.measured_snr import measure_snr
from snrplda.quality.snr_estimator import SnrEstimator, compute_band_levels
from snrplda.vad.crosstalk import remove_crosstalk
from snrplda.vad.spectral import SpectralVadOptions

import numpy as np

QUALITY_MEASURE_NAMES = ("utt2snr", "utt2speech", "utt2bandwidth", "utt2bass", "utt2decay")
_DECAY_FRAME_COUNT = 4  # 64 ms
_DECAY_BANDS = slice(2, 6)  # the columns of the band levels from 300 to 3400 Hz


@dataclass(frozen=True)
class QualityMeasureOptions(SpectralVadOptions):
    method: Literal["estimate", "paper", "pauses"] = option(
        "estimate",
        "estimate: a regression to the true SNR; paper: the P.56 level over that of all non-speech, as in Pang and "
        "Mak's section 5.2; pauses: the P.56 level over the mean power of the pauses in which neither speaker talks",
    )


def compute_quality_measures(
    recording: ChannelPair, options: QualityMeasureOptions, estimator: SnrEstimator | None
) -> tuple[float, ...]:
    """Return one value for each of QUALITY_MEASURE_NAMES. Without an `estimator`, --method=estimate acts as pauses."""
    snr, speech_seconds = measure_snr(
        recording.audio, recording.other_channel, options, use_paper_method=options.method == "paper"
    )
    primary_audio = remove_crosstalk(recording) if options.remove_crosstalk else recording.audio
    decay_db = 0.0
    if speech_seconds and (spans := find_nonsilent_spans(primary_audio)):
        band_levels = compute_band_levels(primary_audio.select_spans(spans))
        decay_db = _measure_decay(band_levels)
        if estimator and options.method == "estimate":
            snr = estimator(band_levels, snr)
    bandwidth_hz, low_band_db = measure_band(recording.audio)
    return snr, speech_seconds, bandwidth_hz, low_band_db, decay_db


def _measure_decay(band_levels: Array) -> float:
    """Return the 97th percentile of the level's drop in dB over 64 ms. Reverberation and noise both reduce it."""
    levels_db = band_levels[:, _DECAY_BANDS]
    drops_db = np.sort(levels_db[:-_DECAY_FRAME_COUNT] - levels_db[_DECAY_FRAME_COUNT:], axis=None)
    if not len(drops_db):
        return 0.0
    return round(float(drops_db[len(drops_db) * 97 // 100]), 2)
