"""Clustering of speech segments whose embeddings are drawn around known speakers."""

from snrplda.diarization.clustering import Clusters
from snrplda.diarization.diarizer import label_segments
from snrplda.diarization.merge_model import MergeModel
from snrplda.diarization.speech_segments import SpeechSegment
from snrplda.io import models
from snrplda.pretrained.shipped_models import MODEL_DIRECTORY

import numpy as np
import pytest

MODEL = models.load(MODEL_DIRECTORY / "merge.mdl", MergeModel)
DIM = 192


def make_segments(speakers, seconds=2.0, seed=0):
    """Return a segment for each of `speakers`, four to a window. Two of one speaker have a cosine of about 0.7."""
    rng = np.random.default_rng(seed)
    embeddings = np.eye(DIM)[speakers] + rng.normal(0, 0.047, (len(speakers), DIM))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    durations = np.broadcast_to(seconds, len(speakers))
    return [
        SpeechSegment(slice(index // 4, index // 4 + 1), index % 3, np.ones(1, bool), embeddings[index], duration)
        for index, duration in enumerate(durations)
    ]


def is_same_partition(first, second):
    return len(set(zip(first, second))) == len(set(first)) == len(set(second))


@pytest.mark.parametrize(("speaker_count", "segment_count"), [(1, 1), (1, 20), (2, 8), (5, 60), (4, 1500)])
def test_known_speakers_are_recovered(speaker_count, segment_count):
    speakers = np.random.default_rng(1).permutation(segment_count) % speaker_count
    assert is_same_partition(label_segments(make_segments(speakers), MODEL, False), speakers)


@pytest.mark.parametrize("requested_count", [1, 2, 3, 5])
def test_requested_speaker_count_is_met(requested_count):
    labels = label_segments(make_segments(np.arange(30) % 3), MODEL, False, requested_count)
    assert len(set(labels)) == requested_count


def test_speaker_count_is_limited_by_segment_count():
    assert len(set(label_segments(make_segments([0, 1]), MODEL, False, 5))) == 2


@pytest.mark.parametrize(("main_segment_count", "expected_count"), [(3, 2), (30, 1)])
def test_one_second_is_a_speaker_only_in_a_short_recording(main_segment_count, expected_count):
    segments = make_segments([0] * main_segment_count + [1], seconds=[2.0] * main_segment_count + [1.0])
    assert len(set(label_segments(segments, MODEL, False))) == expected_count


def test_segment_without_embedding_follows_its_neighbor():
    segments = make_segments([0, 0, 1, 1, 1])
    segments[-1] = segments[-1]._replace(embedding=np.zeros(DIM), seconds=0.0)
    assert is_same_partition(label_segments(segments, MODEL, False), [0, 0, 1, 1, 1])


@pytest.mark.parametrize("seed", range(5))
def test_incremental_merges_equal_those_computed_anew(seed):
    rng = np.random.default_rng(seed)
    segments = make_segments(rng.integers(3, size=14), rng.uniform(0.5, 3.5, 14), seed)
    clusters = Clusters(segments, np.arange(14), MODEL, True)
    merge_count = 0
    for merge in clusters.iterate_merges():
        expected = next(Clusters(segments, clusters.labels, MODEL, True).iterate_merges())
        assert merge.log_odds == pytest.approx(expected.log_odds)
        assert merge.features == pytest.approx(expected.features)
        merge_count += 1
    assert merge_count == 13


def test_shorter_clusters_merge_at_a_lower_cosine():
    def compute_log_odds(seconds):
        return next(Clusters(make_segments([0, 0], seconds), np.arange(2), MODEL, False).iterate_merges()).log_odds

    assert compute_log_odds(1.0) > compute_log_odds(10.0) + 2
