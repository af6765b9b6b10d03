"""Computing a system's vectors and quality measures from recordings, with the functions that the recipe's steps use."""

from collections.abc import Iterable, Iterator, Sequence

from snrplda.arrays import Array, Mapper, map_serially
from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.pipeline import apply_augmentation
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.errors import InputError, prefix_errors
from snrplda.inference.system import RecordingEmbeddings, ScoringNode, System
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.pretrained.shipped_models import open_snr_estimator
from snrplda.quality.measures import QUALITY_MEASURE_NAMES, QualityMeasureOptions, compute_quality_measures
from snrplda.streams.external import ExternalStream
from snrplda.streams.network import NetworkStream

import numpy as np


class Embedder:
    def __init__(self, system: System, command: str = "", mapper: Mapper = map_serially) -> None:
        """`command` is the extractor of the system's external stream, if it has one. `mapper` runs a network."""
        external_names = [name for name, stream in system.streams.items() if isinstance(stream, ExternalStream)]
        if len(external_names) > 1:
            raise InputError(
                f"a bundle can call only one external extractor, and this system has {', '.join(external_names)}"
            )
        self.system = system
        self.streams = {}
        for name, stream in system.streams.items():
            with prefix_errors(f"the stream {name}"):
                self.streams[name] = (
                    stream.embedder(command, mapper) if isinstance(stream, NetworkStream) else stream.embedder(command)
                )
        scoring_nodes = (node for node in system.nodes.values() if isinstance(node, ScoringNode))
        # Only a back end with QUALITIES needs the measures of each augmentation; otherwise it inherits its original's.
        self.measures_augmentations = any(node.scorer.back_end.QUALITIES for node in scoring_nodes)
        self.noise_bank = NoiseBank.from_audio(
            {name: Audio(noise.samples, noise.sample_rate) for name, noise in system.noises.items()}
        )

    def __call__(self, recordings: Sequence[ChannelPair], is_enrollment: bool = False) -> RecordingEmbeddings:
        """Return a row for each recording, followed by a row for each of its augmentations if `is_enrollment`."""
        return self.embed_speech([self.detect_speech(recording) for recording in recordings], is_enrollment)

    def detect_speech(self, recording: ChannelPair) -> ChannelPair:
        """Return the speech in `recording`, or all of it if the system has no detector."""
        detector = self.system.detector
        return ChannelPair(detector(*recording).quantize_to_16_bits()) if detector else recording

    def embed_speech(self, recordings: Sequence[ChannelPair], is_enrollment: bool = False) -> RecordingEmbeddings:
        """Return the rows that a call returns, for results of `detect_speech`."""
        recording_indices = []
        labels = []
        variants = []
        for recording_index, recording in enumerate(recordings):
            for label, variant in self._generate_variants(recording, is_enrollment):
                recording_indices.append(recording_index)
                labels.append(label)
                variants.append(variant)
        if self.measures_augmentations:
            measure_matrix = self._measure_quality(variants)
        else:
            measure_matrix = self._measure_quality(recordings)[recording_indices]
        quality_measures = dict(zip(QUALITY_MEASURE_NAMES, measure_matrix.T))
        vectors = {name: embed_recordings(variants) for name, embed_recordings in self.streams.items()}
        return RecordingEmbeddings(vectors, quality_measures, np.array(recording_indices), np.array(labels))

    def estimate_snr(self, recording: ChannelPair, embeddings: RecordingEmbeddings) -> float:
        """Return the SNR in dB to show to users: that of the trained estimator, whichever method the system uses."""
        if self.system.quality_options.method == "estimate":
            return float(embeddings.quality_measures["utt2snr"][0])
        return compute_quality_measures(recording, QualityMeasureOptions(), open_snr_estimator())[0]

    def _generate_variants(self, recording: ChannelPair, is_enrollment: bool) -> Iterator[tuple[str, ChannelPair]]:
        """Yield (utt2copy label, audio) for `recording` itself and, if `is_enrollment`, for its augmentations."""
        yield CLEAN_LABEL, recording
        if not is_enrollment:
            return
        for name, options in self.system.enrollment_augmentations.items():
            augmented_recording, _ = apply_augmentation(recording, self.noise_bank, options, name, utterance_id="")
            yield name, augmented_recording

    def _measure_quality(self, recordings: Sequence[ChannelPair]) -> Array:
        """Return a (recording_count, measure_count) array, with columns in the order of QUALITY_MEASURE_NAMES."""
        options = self.system.quality_options
        snr_estimator = self.system.snr_estimator
        return np.array([compute_quality_measures(recording, options, snr_estimator) for recording in recordings])


def concatenate_embeddings(batches: Iterable[RecordingEmbeddings]) -> RecordingEmbeddings:
    """Return the rows of all `batches`, with recording indices that continue from one batch to the next."""
    batches = list(batches)
    vectors = {name: np.concatenate([batch.vectors[name] for batch in batches]) for name in batches[0].vectors}
    quality_measures = {
        name: np.concatenate([batch.quality_measures[name] for batch in batches])
        for name in batches[0].quality_measures
    }
    recording_counts = [batch.recording_count for batch in batches]
    offsets = np.cumsum([0, *recording_counts])
    recording_indices = np.concatenate([batch.recording_indices + offset for batch, offset in zip(batches, offsets)])
    labels = np.concatenate([batch.augmentation_labels for batch in batches])
    return RecordingEmbeddings(vectors, quality_measures, recording_indices, labels)
