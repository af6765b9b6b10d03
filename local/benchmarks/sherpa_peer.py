"""sherpa-onnx on the networks of `pretrained`, as the peer of the benchmarks."""

import tempfile
from functools import cache
from typing import Any

from snrplda.arrays import Array
from snrplda.diarization.segmentation import SAMPLE_RATE
from snrplda.dsp.waveform import FULL_SCALE
from snrplda.io.audio import Utterance
from snrplda.neural.embedding_network import DEFAULT_NETWORK
from snrplda.pretrained.hub import SEGMENTATION_NETWORK, find_network_file

import numpy as np
import onnx

# sherpa-onnx reads the segmentation network's geometry from metadata that the hub's export lacks.
SEGMENTATION_METADATA = {
    "window_size": "160000",
    "sample_rate": "16000",
    "receptive_field_size": "991",
    "receptive_field_shift": "270",
    "num_speakers": "3",
    "powerset_max_classes": "2",
    "num_classes": "7",
}
CLUSTERING_THRESHOLD = 0.6


def embed_with_sherpa(utterance: Utterance, thread_count: int = 1, network: str = DEFAULT_NETWORK) -> Array:
    audio = utterance.read()
    extractor = load_sherpa_extractor(thread_count, network)
    stream = extractor.create_stream()
    stream.accept_waveform(audio.sample_rate, audio.samples / FULL_SCALE)
    stream.input_finished()
    return np.array(extractor.compute(stream))


def count_sherpa_turns(utterance: Utterance, thread_count: int = 1) -> int:
    samples = utterance.read().to_sample_rate(SAMPLE_RATE).samples / FULL_SCALE
    return load_sherpa_diarizer(thread_count).process(samples).num_segments


@cache
def load_sherpa_extractor(thread_count: int, network: str) -> Any:
    import sherpa_onnx

    return sherpa_onnx.SpeakerEmbeddingExtractor(_configure_extractor(thread_count, network))


@cache
def load_sherpa_diarizer(thread_count: int) -> Any:
    import sherpa_onnx

    segmentation = onnx.load(find_network_file(SEGMENTATION_NETWORK))
    onnx.helper.set_model_props(segmentation, SEGMENTATION_METADATA)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(segmentation, file.name)
        pyannote = sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(file.name)
        config = sherpa_onnx.OfflineSpeakerDiarizationConfig(
            segmentation=sherpa_onnx.OfflineSpeakerSegmentationModelConfig(pyannote, num_threads=thread_count),
            embedding=_configure_extractor(thread_count, DEFAULT_NETWORK),
            clustering=sherpa_onnx.FastClusteringConfig(threshold=CLUSTERING_THRESHOLD),
        )
        return sherpa_onnx.OfflineSpeakerDiarization(config)


def _configure_extractor(thread_count: int, network: str) -> Any:
    import sherpa_onnx

    return sherpa_onnx.SpeakerEmbeddingExtractorConfig(str(find_network_file(network)), num_threads=thread_count)
