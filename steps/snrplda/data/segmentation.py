"""Deriving shorter utterances from a data directory, as rows of a segments table. No audio is written."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

from snrplda.arrays import Mapper
from snrplda.data.derived_sets import AugmentedSetOptions, inherit_label_tables
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import CHANNEL_TABLE, CROSSTALK_TABLE, MIN_SEGMENT_SECONDS, Tables, build_channel_table
from snrplda.options import option
from snrplda.runtime.jobs import Jobs
from snrplda.vad.spectral import SpectralVadOptions, compute_spectral_vad

import numpy as np

log = logging.getLogger(__name__)

_HEADERS_PER_BATCH = 512


@dataclass(frozen=True)
class SplitOptions:
    seconds: float = option(5.0, "target duration of a segment", low=0.5)
    max_segment_count: int = option(
        10, "maximum number of segments per utterance; a longer one gets longer segments", low=1, flag="most-pieces"
    )


def split_utterances(data_dir: DataDir, options: SplitOptions, audio_options: AudioOptions, jobs: Jobs) -> Tables:
    """Return the tables of a data directory in which each utterance is split into segments of equal duration."""

    def split_utterance(utterance: Utterance) -> list[tuple[str, Utterance]]:
        """Return (original id, segment) pairs."""
        start = utterance.start
        end = utterance.end
        if end < 0:
            end = max(utterance.read_header().duration_seconds, MIN_SEGMENT_SECONDS)
        segment_count = min(max(round((end - start) / options.seconds), 1), options.max_segment_count)
        boundaries = [start + (end - start) * index / segment_count for index in range(segment_count + 1)]
        return [
            (utterance.id, utterance._replace(id=f"{utterance.id}-{index:02d}", start=segment_start, end=segment_end))
            for index, (segment_start, segment_end) in enumerate(pairwise(boundaries))
        ]

    results = jobs.local.each(split_utterance, data_dir.utterances(audio_options), "cutting", _HEADERS_PER_BATCH)
    pairs = list(chain.from_iterable(results))
    original_ids = {segment.id: original_id for original_id, segment in pairs}
    return inherit_label_tables(data_dir, original_ids) | build_segment_tables([segment for _, segment in pairs])


def truncate_utterances(
    data_dir: DataDir,
    speech_seconds: float,
    vad_options: SpectralVadOptions,
    options: AugmentedSetOptions,
    mapper: Mapper,
) -> Tables:
    """Return the tables of a data directory in which each utterance ends after `speech_seconds` of speech.

    Utterances with less speech are omitted.
    """
    speech_frame_count = round(speech_seconds * 1000 / vad_options.frame_shift)

    def find_end_time(utterance: Utterance) -> float | None:
        audio, other_channel = utterance.read_channel_pair()
        duration = len(audio.samples) / audio.sample_rate
        if duration < speech_seconds:
            return None
        speech_frame_indices = np.flatnonzero(compute_spectral_vad(audio, other_channel, vad_options))
        if len(speech_frame_indices) < speech_frame_count:
            return None
        last_frame_index = speech_frame_indices[speech_frame_count - 1]
        last_frame_end = (last_frame_index * vad_options.frame_shift + vad_options.frame_length) / 1000
        return utterance.start + min(last_frame_end, duration)

    originals = options.select_utterances(data_dir)
    end_times = mapper(find_end_time, list(originals.values()), "cutting")
    segments = []
    for end, (derived_id, original) in zip(end_times, originals.items()):
        if end is not None:
            segments.append(original._replace(id=derived_id, end=end))
    log.info("%d of %d utterances have %g s of speech", len(segments), len(originals), speech_seconds)
    original_ids = {segment.id: originals[segment.id].id for segment in segments}
    return inherit_label_tables(data_dir, original_ids, options.augmentation_name) | build_segment_tables(segments)


def build_segment_tables(utterances: Sequence[Utterance]) -> Tables:
    """Return tables in which each utterance is a segment of a recording with the same id. Each must have an `end`."""
    return {
        "wav.scp": {utterance.id: utterance.source for utterance in utterances},
        "segments": {utterance.id: _format_segment_row(utterance) for utterance in utterances},
        CROSSTALK_TABLE: {utterance.id: utterance.crosstalk for utterance in utterances if utterance.crosstalk},
        CHANNEL_TABLE: build_channel_table({utterance.id: utterance.channel for utterance in utterances}),
    }


def _format_segment_row(utterance: Utterance) -> str:
    row = f"{utterance.id} {utterance.start:.6f} {utterance.end:.6f}"
    if utterance.channel > 1:  # reco2file_and_channel holds channels 0 and 1
        row += f" {utterance.channel}"
    return row
