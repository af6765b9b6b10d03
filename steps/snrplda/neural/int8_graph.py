"""CAM++ as a minimal ONNX graph, with 8-bit arithmetic in its dense blocks.

The dense layers normalize all earlier outputs, rectify them, and multiply them by a matrix. Since

    relu(g x + o) = g max(x, t) + o,  where t = −o/g and g > 0,

the outputs are stored once, as bytes, and each layer is one maximum and one integer product, with g and o folded into
its weights. The running statistics of the batch normalizations give each channel's range, so calibration needs no
audio.

In this module a `str` is the name of a tensor in the graph.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.neural.campplus import DENSE_BLOCKS, SEGMENT_FRAMES, BatchNorm, CamPlusPlus, Convolution
from snrplda.neural.graph_builder import GraphBuilder
from snrplda.neural.int8_layers import MAX_BYTE, Encoding, QuantizedTensor, add_integer_convolution, quantize_layer

import numpy as np
from onnx import TensorProto

# Standard deviations that 127 steps span. The outputs have long upper tails, and the ReLU removes the lower ones.
_RANGE_IN_STDS = 6
_ZERO_POINT = 80  # the byte that represents 0
# The range of a rectified output above its mean, in the standard deviations that uncorrelated inputs would give it.
_RECTIFIED_RANGE_IN_STDS = 12


class _Context(NamedTuple):
    """The tensors from which the context-aware mask of every dense layer is computed."""

    pooling_matrix: str  # (segments, frames); its product with frames is each segment's mean plus the global mean
    segment_indices: str  # (frames,)


type HeadBuilder = Callable[[GraphBuilder, Iterator[Convolution], Encoding], QuantizedTensor]


def build_int8_graph(network: CamPlusPlus, add_head: HeadBuilder) -> bytes:
    """Return a serialized ONNX model that maps (1, frames, bins) features to a (1, dim) embedding.

    `add_head` adds the layers before the dense blocks, and returns their (1, frames / 2, channels) output.
    """
    graph = GraphBuilder()
    convolutions = iter(network.convolutions)
    norms = deque(network.norms)  # norms[0] is the next one to apply, whose statistics give its input's range
    frames = add_head(graph, convolutions, _choose_encoding(norms[0]))
    context = _add_context(graph, frames.name)
    for layer_count, dilation in DENSE_BLOCKS:
        for _ in range(layer_count):
            bottleneck = _add_normalized_layer(graph, frames, norms.popleft(), next(convolutions))
            old_step_sizes = frames.encoding.step_sizes
            new_step_sizes = _choose_encoding(norms[0]).step_sizes[len(old_step_sizes) :]
            new_channels = _add_masked_convolution(graph, bottleneck, convolutions, dilation, context, new_step_sizes)
            encoding = Encoding(np.concatenate((old_step_sizes, new_step_sizes)), _ZERO_POINT)
            frames = QuantizedTensor(graph.add_node("Concat", frames.name, new_channels, axis=2), encoding)
        norm = norms.popleft()
        next_encoding = _choose_encoding(norms[0]) if len(norms) > 1 else None  # the last norm is the embedding's
        frames = _add_normalized_layer(graph, frames, norm, next(convolutions), next_encoding)
    statistics = _add_statistics_pooling(graph, _add_float_rows(graph, frames))
    embedding = _add_linear_layer(graph, statistics, next(convolutions), np.tile(frames.encoding.step_sizes, 2))
    embedding = graph.add_node("Mul", embedding, norms[0].gain)
    embedding = graph.add_node("Add", embedding, norms[0].offset)
    return graph.serialize_model(embedding)


def _add_context(graph: GraphBuilder, frames: str) -> _Context:
    frame_count = graph.add_node("Squeeze", graph.add_node("Shape", frames, start=1, end=2))
    segment_indices = graph.add_node("Div", graph.add_node("Range", 0, frame_count, 1), SEGMENT_FRAMES)
    segment_count = graph.add_node("Div", graph.add_node("Add", frame_count, SEGMENT_FRAMES - 1), SEGMENT_FRAMES)
    segments = graph.add_node("Unsqueeze", graph.add_node("Range", 0, segment_count, 1), [1])
    membership = graph.add_node("Cast", graph.add_node("Equal", segments, segment_indices), to=TensorProto.FLOAT)
    global_weight = graph.add_node("Reciprocal", graph.add_node("Cast", frame_count, to=TensorProto.FLOAT))
    segment_weights = graph.add_node("Div", membership, graph.add_node("ReduceSum", membership, [1]))
    return _Context(graph.add_node("Add", segment_weights, global_weight), segment_indices)


def _add_masked_convolution(
    graph: GraphBuilder,
    bottleneck: QuantizedTensor,
    convolutions: Iterator[Convolution],
    dilation: int,
    context: _Context,
    step_sizes: Array,
) -> str:
    """Add a dilated convolution and its context-aware mask. Return (1, frames, channels) bytes with `step_sizes`."""
    local_layer = next(convolutions)
    squeeze_layer = next(convolutions)
    excitation_layer = next(convolutions)

    local = _add_dilated_convolution(graph, bottleneck, local_layer.weights / step_sizes[:, None, None], dilation)
    segment_contexts = graph.add_node("MatMul", context.pooling_matrix, _add_float_rows(graph, bottleneck))
    hidden = _add_linear_layer(graph, segment_contexts, squeeze_layer, bottleneck.encoding.step_sizes)
    logits = _add_linear_layer(graph, graph.add_node("Relu", hidden), excitation_layer)
    masks = graph.add_node("Gather", graph.add_node("Sigmoid", logits), context.segment_indices)
    return graph.add_node("QuantizeLinear", graph.add_node("Mul", local, masks), 1.0, np.uint8(_ZERO_POINT))


def _add_dilated_convolution(graph: GraphBuilder, frames: QuantizedTensor, weights: Array, dilation: int) -> str:
    """Convolve `frames` with (outputs, inputs, 3) `weights`, as one integer product with the stacked taps.

    The output is float32, since its range before the mask is unknown: up to a hundred times that after it.
    """
    layer = quantize_layer(Convolution(weights, np.zeros(len(weights), np.float32)), frames.encoding.step_sizes)
    padded = graph.add_node("Pad", frames.name, [0, dilation, 0, 0, dilation, 0])
    stop_rows = (-2 * dilation, -dilation, np.iinfo(np.int64).max)
    taps = [graph.add_node("Slice", padded, [tap * dilation], [stop], [1]) for tap, stop in enumerate(stop_rows)]
    return graph.add_node(
        "MatMulIntegerToFloat",
        graph.add_node("Concat", *taps, axis=2),
        layer.weights.T.reshape(-1, len(weights)).astype(np.int8),
        1.0,  # the scale of the input
        layer.scales,
        domain="com.microsoft",
    )


def _add_float_rows(graph: GraphBuilder, frames: QuantizedTensor) -> str:
    """Return rectified (1, frames, channels) bytes as float32 (frames, channels), in units of their step sizes."""
    return graph.add_node("Squeeze", graph.add_node("Cast", frames.name, to=TensorProto.FLOAT), [0])


def _add_statistics_pooling(graph: GraphBuilder, frames: str) -> str:
    """Return the (1, 2 × channels) mean and unbiased standard deviation of (frames, channels)."""
    mean = graph.add_node("ReduceMean", frames, [0])
    frame_count = graph.add_node("Cast", graph.add_node("Shape", frames, end=1), to=TensorProto.FLOAT)
    sum_of_squares = graph.add_node("ReduceSumSquare", graph.add_node("Sub", frames, mean), [0])
    variance = graph.add_node("Div", sum_of_squares, graph.add_node("Sub", frame_count, 1.0))
    return graph.add_node("Concat", mean, graph.add_node("Sqrt", variance), axis=1)


def _add_linear_layer(graph: GraphBuilder, rows: str, layer: Convolution, input_units: Array | float = 1) -> str:
    return graph.add_node("Gemm", rows, (layer.weights[:, :, 0] * input_units).T, layer.bias)


def _choose_encoding(norm: BatchNorm) -> Encoding:
    """Return the encoding of the input of `norm`."""
    return Encoding((np.abs(norm.mean) + _RANGE_IN_STDS * norm.std) / 127, _ZERO_POINT)


def _add_normalized_layer(
    graph: GraphBuilder, inputs: QuantizedTensor, norm: BatchNorm, layer: Convolution, encoding: Encoding | None = None
) -> QuantizedTensor:
    """Add the pointwise `layer` of relu(norm(inputs)). Without an `encoding` of its output, a ReLU follows."""
    step_sizes = inputs.encoding.step_sizes
    thresholds = _ZERO_POINT - norm.offset / norm.gain / step_sizes  # t, on the scale of the bytes
    integer_thresholds = np.clip(np.rint(thresholds), 0, MAX_BYTE)

    # The moments of max(x − t, 0), in steps, assuming normally distributed inputs.
    stds = norm.std / step_sizes
    z_scores = (norm.mean + norm.offset / norm.gain) / norm.std  # of the mean above the threshold
    active_probabilities = np.array([math.erfc(-z_score / math.sqrt(2)) / 2 for z_score in z_scores.tolist()])
    densities = np.exp(-(z_scores**2) / 2) / math.sqrt(2 * math.pi)
    mean_excess = stds * (z_scores * active_probabilities + densities)
    excess_variances = (stds**2 * active_probabilities + stds * z_scores * mean_excess - mean_excess**2).clip(min=0)

    weights = layer.weights[:, :, 0] * (norm.gain * step_sizes)
    output_means = layer.bias + weights @ mean_excess
    if encoding is None:
        output_stds = np.sqrt(weights**2 @ excess_variances)
        encoding = Encoding((output_means.clip(min=0) + _RECTIFIED_RANGE_IN_STDS * output_stds + 1e-6) / MAX_BYTE)

    # The bias cancels the mean error of rounding the weights and the thresholds.
    integer_layer = quantize_layer(layer, norm.gain * step_sizes)
    mean_rounding_errors = (integer_thresholds - thresholds) * (1 - active_probabilities) * (thresholds >= 0)
    mean_bytes = thresholds + mean_excess + mean_rounding_errors
    bias = output_means - integer_layer.scales * (integer_layer.weights[:, :, 0] @ mean_bytes)
    rectified = graph.add_node("Max", inputs.name, integer_thresholds.astype(np.uint8))
    return add_integer_convolution(graph, rectified, integer_layer._replace(bias=bias), encoding)
