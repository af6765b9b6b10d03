"""Running a speaker embedding network on onnxruntime."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from snrplda.arrays import Array, Mapper, map_serially, split_range
from snrplda.dsp.waveform import FULL_SCALE, Audio
from snrplda.errors import InputError
from snrplda.features.filterbank import Fbank, FbankOptions
from snrplda.neural.onnx_runtime import import_onnxruntime
from snrplda.options import option

import numpy as np

DEFAULT_NETWORK = "campplus"
MAX_SEGMENT_SECONDS = 60  # a longer recording is embedded in equal segments, which bounds the memory
MIN_FRAME_COUNT = 20
_MIN_FINGERPRINT_COSINE = 0.98  # allows for the error of 8-bit arithmetic
_FATAL_LOG_SEVERITY = 4  # onnxruntime then prints no errors, which it raises as exceptions anyway


@dataclass(frozen=True)
class NetworkOptions:
    network: str = option(
        DEFAULT_NETWORK, "campplus, an ONNX file, or OWNER/REPOSITORY[@REVISION]/FILE.onnx on the Hugging Face hub"
    )
    adapter: str = option("", "adapter for CAM++'s weights: `pretrained`, which makes it robust to noise, or a file")
    quantize: bool = option(True, "run CAM++ mostly in 8 bits, about twice as fast; other networks are not changed")
    sample_frequency: int = option(0, "the network's sample rate in Hz; 0 reads it from the metadata", low=0)
    sample_scale: Literal["auto", "unit", "integer"] = option(
        "auto", "scale of the samples: unit is −1 to 1, integer is 16-bit; auto reads the metadata", flag="samples"
    )
    subtract_mean: bool = option(True, "subtract each band's mean over the utterance from the features")
    window_type: Literal["auto", "povey", "hamming"] = option(
        "auto", "auto is hamming for WeSpeaker's networks, and povey for 3D-Speaker's"
    )


@dataclass(frozen=True)
class Network:
    """A network and the definition of its input features, as a bundle stores them."""

    graph: Array  # the bytes of an ONNX model, from (1, frames, bins) features to a (1, dim) embedding
    fbank_options: FbankOptions
    scales_samples: bool  # whether samples are converted from the 16-bit scale to between −1 and 1
    removes_mean: bool
    fingerprint: Array  # its embedding of `make_probe_features`


def make_probe_features(bin_count: int) -> Array:
    """Return fixed, speech-like (400, bin_count) features, on which two exports of one network agree."""
    frame, band = np.ogrid[:400, :bin_count]
    loudness = 3 * np.sin(frame / 5)
    formants = 2 * np.sin(band / 6 + 3 * np.sin(frame / 9))
    harmonics = np.cos(band * (1.5 + np.sin(frame / 23) / 3))
    noise = np.sin((frame * bin_count + band) ** 2 % 1009)
    features = loudness + formants + harmonics + noise / 2
    return (features - features.mean(axis=0)).astype(np.float32)


def is_same_network(first: Array, second: Array) -> bool:
    """Return whether two fingerprints come from one network, within the error of 8-bit arithmetic."""
    if first.shape != second.shape:
        return False
    return first @ second >= _MIN_FINGERPRINT_COSINE * np.linalg.norm(first) * np.linalg.norm(second)


class OnnxSession:
    """Runs an ONNX model on one thread. Each process loads it on first use, so it can be forked or pickled."""

    def __init__(self, graph: Array) -> None:
        self.graph = graph
        self._sessions_by_pid: dict[int, Any] = {}
        self._run_semaphore = threading.Semaphore(os.process_cpu_count() or 1)  # bounds the memory of nested threads
        self._creation_lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return OnnxSession, (self.graph,)

    def __call__(self, features: Array) -> Array:
        """Return the model's last output for (frames, bins) `features`, without the batch axis."""
        onnxruntime = import_onnxruntime()
        try:
            session = self._get_session(onnxruntime)
            input_name = session.get_inputs()[0].name
            output_name = session.get_outputs()[-1].name
            with self._run_semaphore:
                [embeddings] = session.run([output_name], {input_name: features[None]})
            return embeddings[0]
        except MemoryError:
            raise
        except Exception as error:  # onnxruntime's errors have no common base class
            message = " ".join(str(error).split())
            raise InputError(f"onnxruntime cannot run the network: {message}") from None

    def _get_session(self, onnxruntime: Any) -> Any:
        """Return this process's InferenceSession, which the first call creates."""
        pid = os.getpid()
        with self._creation_lock:
            if pid not in self._sessions_by_pid:
                self._sessions_by_pid[pid] = _create_session(onnxruntime, self.graph.tobytes(), pid)
        return self._sessions_by_pid[pid]


@lru_cache(maxsize=2)  # so that the adapter's check, a stream and the diarizer load their common network once
def _create_session(onnxruntime: Any, content: bytes, pid: int) -> Any:
    """`pid` is only a key of the cache, since a forked process cannot use its parent's session."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_LOG_SEVERITY
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


class NetworkEmbedder:
    """Computes a network's embedding of audio when called."""

    def __init__(self, network: Network) -> None:
        import_onnxruntime()  # fail before any audio is read
        self.network = network
        self.fbank = Fbank(network.fbank_options)
        self.session = OnnxSession(network.graph)

    def compute_features(self, audio: Audio) -> Array:
        """Return the network's (frames, bins) input for `audio`."""
        scale = np.float32(1 / FULL_SCALE if self.network.scales_samples else 1)
        features = self.fbank(Audio(audio.samples * scale, audio.sample_rate))
        if self.network.removes_mean and len(features):
            return features - features.mean(axis=0)
        return features

    def __call__(self, audio: Audio) -> Array:
        """Return the mean embedding of the segments of `audio`, or zeros if it is silent or shorter than 0.2 s."""
        return self.embed_recordings([audio])[0]

    def embed_recordings(self, recordings: Sequence[Audio], mapper: Mapper = map_serially) -> Array:
        """Return the result of a call for each of `recordings`. `mapper` runs the segments of all of them."""
        segments = [
            (index, Audio(audio.samples[span], audio.sample_rate))
            for index, audio in enumerate(recordings)
            for span in split_range(len(audio.samples), MAX_SEGMENT_SECONDS * audio.sample_rate)
        ]
        embeddings: list[list[Array]] = [[] for _ in recordings]
        for (index, _), embedding in zip(segments, mapper(self._embed_segment, [audio for _, audio in segments])):
            if embedding is not None:
                embeddings[index].append(embedding)
        return np.array([np.mean(rows or [np.zeros_like(self.network.fingerprint)], axis=0) for rows in embeddings])

    def _embed_segment(self, audio: Audio) -> Array | None:
        if np.ptp(audio.samples) == 0:
            return None
        features = self.compute_features(audio)
        return self.session(features) if len(features) >= MIN_FRAME_COUNT else None
