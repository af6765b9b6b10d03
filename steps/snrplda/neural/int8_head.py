"""The two-dimensional head of an adapted CAM++, in 8 bits.

The export has no statistics of these layers, so each channel's range is derived from its output for the probe features.
"""

from collections.abc import Iterator
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.neural.campplus import HEAD_STRIDES, Convolution
from snrplda.neural.graph_builder import INPUT_NAME, GraphBuilder
from snrplda.neural.int8_layers import MAX_BYTE, Encoding, QuantizedTensor, add_convolution

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_PROBE_FRAME_COUNT = 64
_HEADROOM = 3  # a channel's range over its maximum for the probe features; the maximum for speech is about twice that
_MIN_RELATIVE_RANGE = 0.6  # of a channel that the probe features hardly activate, relative to the median channel
_SIGNED_ZERO_POINT = 128


class _Maps(NamedTuple):
    tensor: QuantizedTensor  # (1, frames, bins, channels)
    probe_values: Array  # (frames, bins, channels), its float values for the probe features


def add_int8_head(
    graph: GraphBuilder, convolutions: Iterator[Convolution], encoding: Encoding, probe_features: Array
) -> QuantizedTensor:
    """Add the residual blocks and the layer that halves the frame rate. `probe_features` are (frames, bins)."""
    # In float32 the ranges, and with them every rounding, would depend on the CPU and on the BLAS thread count.
    probe_excerpt = probe_features[:_PROBE_FRAME_COUNT].astype(np.float64)
    maps = _add_input_layer(graph, next(convolutions), probe_excerpt)
    for stride in HEAD_STRIDES:
        maps = _add_residual_block(graph, maps, convolutions, stride)
    maps = _add_rectified_layer(graph, maps, next(convolutions), stride=2)
    return _add_downsampling_layer(graph, maps.tensor, next(convolutions), encoding)


def _add_downsampling_layer(
    graph: GraphBuilder, maps: QuantizedTensor, layer: Convolution, encoding: Encoding
) -> QuantizedTensor:
    """Add the layer from (1, frames, bins, channels) `maps` to (1, frames / 2, channels), and its ReLU."""
    output_count, input_count, tap_count = layer.weights.shape
    channel_count = len(maps.encoding.step_sizes)
    step_sizes = np.tile(maps.encoding.step_sizes, input_count // channel_count)
    inputs = QuantizedTensor(graph.add_node("Reshape", maps.name, [1, -1, input_count]), Encoding(step_sizes))
    weights = layer.weights.reshape(output_count, channel_count, -1, tap_count).swapaxes(1, 2)
    reordered_layer = layer._replace(weights=weights.reshape(layer.weights.shape))
    outputs = add_convolution(graph, inputs, reordered_layer, encoding, strides=[2], pads=[2, 2])
    return outputs._replace(name=graph.add_node("Max", outputs.name, np.uint8(encoding.zero_point)))


def _add_input_layer(graph: GraphBuilder, layer: Convolution, probe_features: Array) -> _Maps:
    """Add the first convolution, which takes the features in float32."""
    probe_values = _convolve_maps(probe_features[:, :, None], layer, stride=1).clip(min=0)
    encoding = _choose_encoding(probe_values)
    weights = layer.weights.mT / encoding.step_sizes[:, None, None, None]
    maps = graph.add_node("Unsqueeze", INPUT_NAME, [1])
    maps = graph.add_node("Conv", maps, weights, layer.bias / encoding.step_sizes, pads=[1] * 4)
    maps = graph.add_node("Transpose", maps, perm=[0, 2, 3, 1])
    return _Maps(QuantizedTensor(graph.add_node("QuantizeLinear", maps, 1.0, np.uint8(0)), encoding), probe_values)


def _add_rectified_layer(graph: GraphBuilder, maps: _Maps, layer: Convolution, stride: int) -> _Maps:
    probe_values = _convolve_maps(maps.probe_values, layer, stride).clip(min=0)
    return _Maps(_add_layer(graph, maps, layer, _choose_encoding(probe_values), stride), probe_values)


def _add_residual_block(graph: GraphBuilder, maps: _Maps, convolutions: Iterator[Convolution], stride: int) -> _Maps:
    """The sum needs both terms' step sizes proportional to its own, so a block with a stride of 1 keeps its input's."""
    hidden = _add_rectified_layer(graph, maps, next(convolutions), stride)
    residual_layer = next(convolutions)
    residual_values = _convolve_maps(hidden.probe_values, residual_layer, stride=1)
    if stride == 1:
        probe_values = (residual_values + maps.probe_values).clip(min=0)
        shortcut = maps.tensor
        step_sizes = shortcut.encoding.step_sizes
    else:
        shortcut_layer = next(convolutions)
        probe_values = (residual_values + _convolve_maps(maps.probe_values, shortcut_layer, stride)).clip(min=0)
        step_sizes = _choose_encoding(probe_values).step_sizes
        shortcut = _add_layer(graph, maps, shortcut_layer, _make_signed_encoding(step_sizes), stride)
    residual = _add_layer(graph, hidden, residual_layer, _make_signed_encoding(step_sizes), stride=1)
    gain = np.median(_choose_encoding(probe_values).step_sizes / step_sizes)
    return _Maps(_add_sum(graph, residual, shortcut, Encoding(gain * step_sizes)), probe_values)


def _add_sum(
    graph: GraphBuilder, first: QuantizedTensor, second: QuantizedTensor, encoding: Encoding
) -> QuantizedTensor:
    """Add the sum of two tensors whose step sizes are proportional to those of `encoding`."""
    operands = [
        operand
        for name, (step_sizes, zero_point) in (first, second)
        for operand in (name, step_sizes[0] / encoding.step_sizes[0], np.uint8(zero_point))
    ]
    name = graph.add_node("QLinearAdd", *operands, 1.0, np.uint8(encoding.zero_point), domain="com.microsoft")
    return QuantizedTensor(name, encoding)


def _add_layer(
    graph: GraphBuilder, maps: _Maps, layer: Convolution, encoding: Encoding, stride: int
) -> QuantizedTensor:
    """`layer` has kernels of (bins, frames), and `stride` is along the bins."""
    transposed_layer = layer._replace(weights=layer.weights.mT)
    paddings = 4 * [layer.weights.shape[-1] // 2]
    return add_convolution(graph, maps.tensor, transposed_layer, encoding, strides=[1, stride], pads=paddings)


def _convolve_maps(maps: Array, layer: Convolution, stride: int) -> Array:
    """Apply `layer` to (frames, bins, channels) `maps`, with `stride` along the bins."""
    size = layer.weights.shape[-1]
    padded = np.pad(maps, [(size // 2, size // 2), (size // 2, size // 2), (0, 0)])
    windows = sliding_window_view(padded, (size, size), axis=(0, 1))[:, ::stride]
    return np.tensordot(windows, layer.weights, axes=((3, 4, 2), (3, 2, 1))) + layer.bias


def _choose_encoding(probe_values: Array) -> Encoding:
    maxima = probe_values.max(axis=(0, 1))
    return Encoding(np.maximum(maxima, _MIN_RELATIVE_RANGE * np.median(maxima) + 1e-6) * _HEADROOM / MAX_BYTE)


def _make_signed_encoding(step_sizes: Array) -> Encoding:
    """Return an encoding for both signs of the range that rectified values have with `step_sizes`."""
    return Encoding(2 * step_sizes, _SIGNED_ZERO_POINT)
