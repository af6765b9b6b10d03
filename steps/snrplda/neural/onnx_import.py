"""Importing a speaker network from an ONNX file: checking its input, and deriving its features from its metadata."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.features.filterbank import FbankOptions
from snrplda.neural.campplus import FRONT_LAYER_COUNT, Adapter, CamPlusPlus
from snrplda.neural.embedding_network import Network, NetworkOptions, OnnxSession, is_same_network, make_probe_features
from snrplda.neural.float_head import add_float_head
from snrplda.neural.int8_graph import build_int8_graph
from snrplda.neural.int8_head import add_int8_head

import numpy as np
import onnx
from google.protobuf.message import DecodeError

_WINDOW_TYPES = {"wespeaker": "hamming", "3d-speaker": "povey"}  # by framework


class _ProbedGraph(NamedTuple):
    graph: Array  # the bytes of an ONNX model
    fingerprint: Array  # its output for the probe features


def read_network(path: Path, options: NetworkOptions, adapter: Adapter | None = None) -> Network:
    """Return the network in the ONNX file at `path`. CAM++ is converted to an int8 graph if `options.quantize`."""
    try:
        model = onnx.load(path)
    except DecodeError:
        raise InputError("this is not an ONNX model, or it is truncated; export or download it again") from None
    bin_count = _get_bin_count(model.graph)
    metadata = _infer_metadata(model.graph, bin_count) | {entry.key: entry.value for entry in model.metadata_props}
    _check_metadata(metadata, options)
    if options.sample_scale == "auto":
        scales_samples = metadata["normalize_samples"].lower() in ("1", "true")
    else:
        scales_samples = options.sample_scale == "unit"
    window_type = _WINDOW_TYPES[metadata["framework"]] if options.window_type == "auto" else options.window_type
    fbank_options = FbankOptions(
        sample_frequency=options.sample_frequency or int(metadata["sample_rate"]),
        num_mel_bins=bin_count,
        dither=0,
        window_type=window_type,  # type: ignore[arg-type]
    )
    campplus = CamPlusPlus.from_graph(model.graph) if options.quantize else None
    if adapter:
        graph, fingerprint = _build_adapted_graph(campplus, adapter, bin_count)
    else:
        graph, fingerprint = _choose_fastest_graph(model, campplus, bin_count)
    return Network(graph, fbank_options, scales_samples, options.subtract_mean, fingerprint)


def _get_bin_count(graph: Any) -> int:
    """Return the size of the input's last axis. Raise InputError unless the only input is (batch, frames, bins)."""
    constant_names = {tensor.name for tensor in graph.initializer}
    input_shapes = {value.name: _get_shape(value) for value in graph.input if value.name not in constant_names}
    match list(input_shapes.values()):
        case [(_, str(), int(bin_count))]:
            return bin_count
    actual_inputs = ", ".join(f"{name} {shape}" for name, shape in input_shapes.items()) or "no input"
    raise InputError(
        f"this is not a speaker network on filterbank features: it takes {actual_inputs}, "
        "where one input of shape (batch, frames, bins) is expected"
    )


def _get_shape(value_info: Any) -> tuple[int | str, ...]:
    """Return the size of each fixed axis, and the name of each variable one."""
    return tuple(axis.dim_value or axis.dim_param for axis in value_info.type.tensor_type.shape.dim)


def _infer_metadata(graph: Any, bin_count: int) -> dict[str, str]:
    """Return the metadata that WeSpeaker's own export omits, or {} if the tensor names are not that export's."""
    input_names = [value.name for value in graph.input]
    output_names = [value.name for value in graph.output]
    if "feats" not in input_names or output_names != ["embs"]:
        return {}
    metadata = {"framework": "wespeaker", "normalize_samples": "0"}
    if bin_count == 80:  # as in its published 16 kHz models; another bin count may be a telephone model's
        metadata["sample_rate"] = "16000"
    return metadata


def _check_metadata(metadata: dict[str, str], options: NetworkOptions) -> None:
    """Raise InputError if the features are unsupported, or if neither `metadata` nor `options` defines them."""
    if "framework" in metadata and metadata["framework"] not in _WINDOW_TYPES:
        raise InputError(
            f"this is a network of {metadata['framework']}, whose features are not those of WeSpeaker or 3D-Speaker"
        )
    if (normalization := metadata.get("feature_normalize_type", "")) not in ("", "global-mean"):
        raise InputError(f"its feature_normalize_type is {normalization}; only global-mean is supported")
    is_defined = {
        "--sample-frequency": options.sample_frequency or int(metadata.get("sample_rate", 0)),
        "--samples": options.sample_scale != "auto" or "normalize_samples" in metadata,
        "--window-type": options.window_type != "auto" or "framework" in metadata,
    }
    if missing_options := [flag for flag in is_defined if not is_defined[flag]]:
        raise InputError(f"its metadata does not define its features; give {', '.join(missing_options)}")


def _probe_graph(serialized_model: bytes, bin_count: int) -> _ProbedGraph:
    graph = np.frombuffer(serialized_model, np.uint8)
    return _ProbedGraph(graph, OnnxSession(graph)(make_probe_features(bin_count)))


def _build_adapted_graph(campplus: CamPlusPlus | None, adapter: Adapter, bin_count: int) -> _ProbedGraph:
    """Return the int8 graph of `campplus` with `adapter`. Raise InputError if it was trained for another network."""
    if campplus:
        layer_shapes = [layer.weights.shape for layer in campplus.convolutions[:FRONT_LAYER_COUNT]]
        if layer_shapes == [weights.shape for weights in adapter.weights]:
            add_head = partial(add_int8_head, probe_features=make_probe_features(bin_count))
            adapted = _probe_graph(build_int8_graph(campplus.apply_adapter(adapter), add_head), bin_count)
            if is_same_network(adapted.fingerprint, adapter.fingerprint):
                return adapted
    raise InputError(
        "the adapter needs --quantize=true and the CAM++ that it was trained for; check --network, or set --adapter="
    )


def _choose_fastest_graph(model: Any, campplus: CamPlusPlus | None, bin_count: int) -> _ProbedGraph:
    """Return the int8 graph of `campplus` if it reproduces the output of `model`, and otherwise `model` itself."""
    original = _probe_graph(model.SerializeToString(), bin_count)
    if original.fingerprint.ndim != 1:
        raise InputError(
            f"its output for one recording has the shape {original.fingerprint.shape}, "
            "where a speaker network's is a vector"
        )
    if campplus:
        with suppress(InputError, ValueError):  # a network with CAM++'s layers may still connect them differently
            quantized = _probe_graph(build_int8_graph(campplus, add_float_head), bin_count)
            if is_same_network(quantized.fingerprint, original.fingerprint):
                return quantized
    return original
