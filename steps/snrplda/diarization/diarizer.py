"""Finding who speaks when: segmentation in windows, an embedding of each speech segment, and clustering."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import NamedTuple

from snrplda.arrays import Array, Mapper, map_serially
from snrplda.diarization.clustering import find_speaker_centroids
from snrplda.diarization.merge_model import MergeModel
from snrplda.diarization.segmentation import FRAME_SECONDS, extract_window, plan_windows, segment_window
from snrplda.diarization.speech_segments import SpeechSegment, embed_segments
from snrplda.diarization.turns import SpeakerTurns, join_segments
from snrplda.dsp.waveform import Audio
from snrplda.neural.embedding_network import Network, NetworkEmbedder, OnnxSession
from snrplda.options import option
from snrplda.quality.bandwidth import measure_band

import numpy as np

_MAX_NARROWBAND_HZ = 4500


@dataclass(frozen=True)
class DiarizationOptions:
    speaker_count: int = option(0, "number of speakers in each recording; 0 finds it", low=0, flag="num-speakers")


@dataclass(frozen=True)
class DiarizationModel:
    """All that diarization needs, as a bundle stores it."""

    segmentation_graph: Array  # the bytes of an ONNX model
    network: Network  # the embedding network that `merge_model` was trained with
    merge_model: MergeModel


class Excerpt(NamedTuple):
    """All that clustering needs of a recording, or of a part of one."""

    segments: list[SpeechSegment]
    is_narrowband: bool
    end_seconds: float


class Diarizer:
    def __init__(self, model: DiarizationModel) -> None:
        self.model = model
        self._segmenter = OnnxSession(model.segmentation_graph)
        self._embedder = NetworkEmbedder(model.network)

    def __call__(self, audio: Audio, speaker_count: int = 0, mapper: Mapper = map_serially) -> SpeakerTurns:
        """Return each speaker's turns. `speaker_count` is 0 if it is unknown. `mapper` runs the windows."""
        return self.find_turns([self.analyze_excerpt(audio, 0, mapper)], speaker_count)

    def analyze_excerpt(self, audio: Audio, start_seconds: float, mapper: Mapper = map_serially) -> Excerpt:
        """Segment and embed `audio`, which begins at `start_seconds` of its recording."""
        first_frame = round(start_seconds / FRAME_SECONDS)

        def analyze_window(window: slice) -> list[SpeechSegment]:
            window_audio = extract_window(audio, window)
            activity = segment_window(self._segmenter, window_audio, window.stop - window.start)
            recording_frames = slice(first_frame + window.start, first_frame + window.stop)
            return embed_segments(self._embedder, window_audio, recording_frames, activity)

        segments = list(chain.from_iterable(mapper(analyze_window, plan_windows(audio))))
        is_narrowband = measure_band(audio).bandwidth_hz <= _MAX_NARROWBAND_HZ
        return Excerpt(segments, is_narrowband, start_seconds + len(audio.samples) / audio.sample_rate)

    def find_turns(self, excerpts: Sequence[Excerpt], speaker_count: int = 0) -> SpeakerTurns:
        """Cluster the segments of one recording's `excerpts`."""
        segments = [segment for excerpt in excerpts for segment in excerpt.segments]
        if not any(segment.seconds for segment in segments):
            return []
        is_narrowband = 2 * sum(excerpt.is_narrowband for excerpt in excerpts) > len(excerpts)
        labels = label_segments(segments, self.model.merge_model, is_narrowband, speaker_count)
        return join_segments(segments, labels, max(excerpt.end_seconds for excerpt in excerpts))


def label_segments(
    segments: Sequence[SpeechSegment], model: MergeModel, is_narrowband: bool, speaker_count: int = 0
) -> Array:
    """Return the index of the speaker nearest to each segment. One without an embedding follows its neighbor."""
    is_embedded = np.array([segment.seconds > 0 for segment in segments])
    embedded_segments = list(compress(segments, is_embedded))
    centroids = find_speaker_centroids(embedded_segments, model, is_narrowband, speaker_count)
    labels = np.argmax(np.array([segment.embedding for segment in embedded_segments]) @ centroids.T, axis=1)
    return labels[np.maximum(np.cumsum(is_embedded) - 1, 0)]
