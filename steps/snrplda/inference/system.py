"""A trained system, as a bundle stores it: every model and setting between the audio and the final score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from snrplda.arrays import Array, split_range
from snrplda.augmentation.pipeline import AugmentOptions
from snrplda.backend.scoring import Scorer
from snrplda.calibration.fusion import Fusion, fuse_scores
from snrplda.calibration.quality_aware import Calibration
from snrplda.calibration.quality_features import TrialQuality, aggregate_by_model, compute_quality_features
from snrplda.calibration.routing import Router
from snrplda.diarization.diarizer import DiarizationModel
from snrplda.dsp.audio_signature import AudioSignatures
from snrplda.embeddings import LabeledEmbeddings, concatenate_vectors
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.quality.measures import QualityMeasureOptions
from snrplda.quality.snr_estimator import SnrEstimator
from snrplda.streams.external import ExternalStream
from snrplda.streams.kinds import AnyStream
from snrplda.trials import Scores
from snrplda.vad.speech_detector import SpeechDetector

import numpy as np


@dataclass(frozen=True)
class NoiseExcerpt:
    """Training noise, for the augmentation of enrollment recordings."""

    samples: Array
    sample_rate: int


@dataclass(frozen=True)
class ScoringNode:
    streams: tuple[str, ...]  # whose vectors are concatenated
    scorer: Scorer


@dataclass(frozen=True)
class FusionNode:
    inputs: tuple[str, ...]  # node names
    combiner: Fusion | Router


@dataclass(frozen=True)
class CalibrationNode:
    source: str  # a node name
    calibration: Calibration


class ModelSignature(NamedTuple):
    """The properties of a model that determine an enrolled speaker's vectors and quality measures."""

    description: dict[str, Any]  # from describe_model; compared with a tolerance
    settings: dict[str, Any]  # compared exactly


class RecordingEmbeddings(NamedTuple):
    """The vectors and quality measures of some recordings.

    Every recording has the same number of consecutive rows: the original, and then one for each augmentation.
    """

    vectors: Mapping[str, Array]  # (rows, dim) by stream
    quality_measures: Mapping[str, Array]  # (rows,) by table
    recording_indices: Array  # (rows,)
    augmentation_labels: Array  # (rows,) as in utt2copy
    signature: ModelSignature | None = None  # of the model; set for an enrolled speaker

    @property
    def recording_count(self) -> int:
        return int(self.recording_indices[-1]) + 1

    def split_recordings(self) -> list[RecordingEmbeddings]:
        """Return each recording by itself."""
        row_count = len(self.recording_indices)
        return [self._select_rows(rows) for rows in split_range(row_count, row_count // self.recording_count)]

    def drop_augmentations(self) -> RecordingEmbeddings:
        return self._select_rows(slice(None, None, len(self.recording_indices) // self.recording_count))

    def clear_speech(self) -> RecordingEmbeddings:
        """Return the rows as they would be for recordings without speech."""
        return self._replace(
            vectors={stream: np.zeros_like(vectors) for stream, vectors in self.vectors.items()},
            quality_measures={**self.quality_measures, "utt2speech": np.zeros(len(self.recording_indices))},
        )

    def _select_rows(self, rows: slice) -> RecordingEmbeddings:
        recording_indices = self.recording_indices[rows]
        return RecordingEmbeddings(
            {stream: vectors[rows] for stream, vectors in self.vectors.items()},
            {table: values[rows] for table, values in self.quality_measures.items()},
            recording_indices - recording_indices[0],
            self.augmentation_labels[rows],
        )


class EmbeddedTrials(NamedTuple):
    """Trials, with the embedded recordings of their models and tests."""

    enrollment: RecordingEmbeddings
    enrollment_model_indices: Array  # (enrollment recordings,)
    enrollment_source_indices: Array  # (enrollment recordings,) equal for segments of one source recording
    tests: RecordingEmbeddings  # without augmentations
    model_indices: Array  # (trials,)
    test_indices: Array  # (trials,)

    def select_rows(self, rows: Array) -> EmbeddedTrials:
        return self._replace(model_indices=self.model_indices[rows], test_indices=self.test_indices[rows])

    def compute_model_measures(self) -> dict[str, Array]:
        """Return each model's quality measures, which are those of its recordings without augmentation."""
        is_clean = self.enrollment.augmentation_labels == CLEAN_LABEL
        clean_measures = {table: values[is_clean] for table, values in self.enrollment.quality_measures.items()}
        model_count = int(self.enrollment_model_indices.max()) + 1
        return aggregate_by_model(clean_measures, self.enrollment_model_indices, model_count)

    def compute_quality(self) -> TrialQuality:
        """Return the quality features of the trials."""
        return TrialQuality(
            compute_quality_features(self.compute_model_measures()),
            compute_quality_features(self.tests.quality_measures),
            self.model_indices,
            self.test_indices,
        )


@dataclass(frozen=True)
class System:
    streams: dict[str, AnyStream]
    enrollment_augmentations: dict[str, AugmentOptions]  # by utt2copy label
    noises: dict[str, NoiseExcerpt]
    quality_options: QualityMeasureOptions
    nodes: dict[str, ScoringNode | FusionNode | CalibrationNode]  # in topological order; the last is the final system
    detector: SpeechDetector | None = None  # removes non-speech before any other processing
    snr_estimator: SnrEstimator | None = None
    diarization: DiarizationModel | None = None  # without it, a recording's parts are only checked for agreement
    assumes_one_speaker: bool = False  # turns off diarization and every check of who speaks
    training_signatures: AudioSignatures | None = None  # of its training recordings, which must not evaluate it

    @property
    def calibration(self) -> Calibration | None:
        """The final node's calibration, if it is a CalibrationNode."""
        return self._final_node.calibration if isinstance(self._final_node, CalibrationNode) else None

    @property
    def _final_node(self) -> ScoringNode | FusionNode | CalibrationNode:
        return next(reversed(self.nodes.values()))

    @property
    def is_calibrated(self) -> bool:
        return bool(self.calibration and self.calibration.has_enough_speakers)

    @property
    def checks_speakers(self) -> bool:
        """Whether recordings are searched for further speakers. That needs LLRs, and vectors of parts of the audio."""
        has_external_stream = any(isinstance(stream, ExternalStream) for stream in self.streams.values())
        return self.is_calibrated and not has_external_stream and not self.assumes_one_speaker

    def remove_calibration(self) -> System:
        """Return the system without its final node, if that is a CalibrationNode."""
        if not self.calibration:
            return self
        return replace(self, nodes=dict(list(self.nodes.items())[:-1]))

    def replace_calibration(self, calibration: Calibration) -> System:
        """Return the system with `calibration` as its final node, in place of any that it had."""
        nodes = self.remove_calibration().nodes
        final_node = CalibrationNode(next(reversed(nodes)), calibration)
        return replace(self, nodes=nodes | {"(calibrated)": final_node})

    def compute_quality(self, trials: EmbeddedTrials, node_name: str = "") -> TrialQuality:
        """Return the quality features of `trials` for a node, by default the final one."""
        quality = trials.compute_quality()
        node = self.nodes[node_name] if node_name else self._final_node
        if not isinstance(node, CalibrationNode) or not node.calibration.population:
            return quality
        stream = self._find_stream(node.source)
        enrollment_vectors = trials.enrollment.drop_augmentations().vectors[stream]
        return quality.add_unfamiliarity(
            node.calibration.population,
            enrollment_vectors,
            trials.enrollment_model_indices,
            trials.tests.vectors[stream],
        )

    def is_non_speech(self, recording: RecordingEmbeddings) -> bool:
        """Return whether the calibration's population takes the first row of `recording` for noise or music."""
        node = self._final_node
        if not isinstance(node, CalibrationNode) or not node.calibration.population:
            return False
        return bool(node.calibration.population.is_non_speech(recording.vectors[self._find_stream(node.source)])[0])

    def _find_stream(self, node_name: str) -> str:
        """Return the first stream that a node depends on. A calibration with a population has no other."""
        node = self.nodes[node_name]
        if isinstance(node, ScoringNode):
            return node.streams[0]
        return self._find_stream(node.source if isinstance(node, CalibrationNode) else node.inputs[0])

    def compute_node_scores(self, trials: EmbeddedTrials) -> dict[str, Scores]:
        """Return the scores of `trials` by node name."""
        scores: dict[str, Scores] = {}
        for name, node in self.nodes.items():
            match node:
                case ScoringNode():
                    scores[name] = _run_scoring_node(node, trials)
                case FusionNode():
                    inputs = [scores[input_name] for input_name in node.inputs]
                    scores[name] = fuse_scores(
                        node.combiner, inputs, trials.test_indices, trials.tests.quality_measures
                    )
                case CalibrationNode():
                    scores[name] = node.calibration(scores[node.source], self.compute_quality(trials, name))
        return scores

    def score_trials(self, trials: EmbeddedTrials) -> Scores:
        """Return the scores of the final node."""
        return next(reversed(self.compute_node_scores(trials).values()))


@dataclass(frozen=True)
class Bundle:
    systems: dict[str, System]  # by gender; "" for a gender-independent system


def _run_scoring_node(node: ScoringNode, trials: EmbeddedTrials) -> Scores:
    recordings = trials.enrollment
    enrollment = LabeledEmbeddings(
        concatenate_vectors([recordings.vectors[stream] for stream in node.streams]),
        trials.enrollment_model_indices[recordings.recording_indices],
        trials.enrollment_source_indices[recordings.recording_indices],
        {table: recordings.quality_measures[table] for table in node.scorer.back_end.QUALITIES},
    )
    if labels := node.scorer.options.enrollment_augmentations:
        enrollment = enrollment.select_rows(np.isin(recordings.augmentation_labels, labels))
    test_vectors = concatenate_vectors([trials.tests.vectors[stream] for stream in node.streams])
    tests = LabeledEmbeddings.from_unlabeled(test_vectors, trials.tests.quality_measures)
    return node.scorer(enrollment, tests, trials.model_indices, trials.test_indices)
