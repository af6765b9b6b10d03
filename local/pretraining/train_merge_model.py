#!/usr/bin/env python3
"""Train the model that decides which clusters diarization merges, on conversations simulated from the SPEECH.

Each SPEECH is a data directory, and they are drawn from in turn. The examples are the merges that clustering itself
proposes, so training alternates between clustering and a logistic regression.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.calibration.logistic import fit_logistic_regression
from snrplda.data.noise_sources import open_noise_bank
from snrplda.diarization.clustering import Clusters
from snrplda.diarization.diarizer import Diarizer
from snrplda.diarization.merge_model import FEATURE_COUNT, MergeModel
from snrplda.diarization.segmentation import FRAME_SECONDS
from snrplda.diarization.speech_segments import SpeechSegment
from snrplda.io import models
from snrplda.io.datadir import DataDir
from snrplda.options import option
from snrplda.pretrained.shipped_models import open_diarization_model
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

import numpy as np
from conversations import Conversation, group_speakers, simulate_conversation

log = logging.getLogger("snrplda")

_ITERATION_COUNT = 3
_MIN_PURITY = 0.8  # of a cluster whose merge has a definite label
_PENALTY = 1e-6
_COSINE_COLUMN = 1  # of the features


@dataclass(frozen=True)
class TrainingOptions:
    conversation_count: int = option(700, "number of simulated recordings", low=1, flag="conversations")


class LabeledRecording(NamedTuple):
    segments: list[SpeechSegment]
    is_narrowband: bool
    frame_counts: Array  # (segments, speakers): the frames of each segment in which each true speaker talks


def main(
    speech: list[str],
    noise: Path,
    model_path: Annotated[Path, "MERGE_MODEL"],
    options: TrainingOptions,
    jobs: Jobs,
) -> None:
    corpora = [group_speakers(DataDir(path)) for path in speech]
    noise_bank = open_noise_bank(noise)
    diarizer = Diarizer(open_diarization_model())

    def make_recording(index: int) -> LabeledRecording:
        conversation = simulate_conversation(corpora[index % len(corpora)], noise_bank, make_rng("conversation", index))
        return _label_segments(diarizer, conversation)

    recordings = list(jobs.each(make_recording, range(options.conversation_count), "conversations"))
    model = MergeModel(np.eye(FEATURE_COUNT)[_COSINE_COLUMN])
    for _ in range(_ITERATION_COUNT):
        features, is_same = _collect_merges(recordings, model)
        penalty = _PENALTY * np.eye(FEATURE_COUNT)
        weights, _ = fit_logistic_regression(features, is_same, float(is_same.mean()), penalty, np.zeros(FEATURE_COUNT))
        model = MergeModel(weights)
        error_rate = np.mean((model.compute_log_odds(features) > 0) != is_same)
        log.info("%d merges, of which %.1f%% are misjudged", len(is_same), 100 * error_rate)
    models.save(model_path, model)


def _label_segments(diarizer: Diarizer, conversation: Conversation) -> LabeledRecording:
    excerpt = diarizer.analyze_excerpt(conversation.audio, 0)
    speaker_count = 1 + max((speaker for speaker, _, _ in conversation.turns), default=0)
    is_talking = np.zeros((speaker_count, round(excerpt.end_seconds / FRAME_SECONDS) + 1), bool)
    for speaker, start, end in conversation.turns:
        is_talking[speaker, int(start / FRAME_SECONDS) : int(end / FRAME_SECONDS)] = True
    segments = [segment for segment in excerpt.segments if segment.seconds]
    frame_counts = [is_talking[:, segment.window][:, segment.activity].sum(axis=1) for segment in segments]
    return LabeledRecording(segments, excerpt.is_narrowband, np.array(frame_counts))


def _collect_merges(recordings: Sequence[LabeledRecording], model: MergeModel) -> tuple[Array, Array]:
    """Return the features of the merges down to one cluster that `model` orders, and whether each is right."""
    features = []
    is_same = []
    for segments, is_narrowband, frame_counts in recordings:
        if not segments:
            continue
        segment_lengths = np.array([segment.activity.sum() for segment in segments])
        totals = np.maximum(segment_lengths, frame_counts.sum(axis=1))
        clusters = Clusters(segments, np.arange(len(segments)), model, is_narrowband)
        for merge in clusters.iterate_merges():
            is_member = clusters.labels == np.array([[merge.target_index], [merge.source_index]])
            speaker_fractions = (is_member @ frame_counts) / (is_member @ totals)[:, None]
            if speaker_fractions.max(axis=1).min() >= _MIN_PURITY:
                features.append(merge.features)
                is_same.append(np.ptp(speaker_fractions.argmax(axis=1)) == 0)
    return np.array(features), np.array(is_same)


if __name__ == "__main__":
    run(main)
