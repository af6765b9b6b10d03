"""The two-dimensional head of the unadapted CAM++, in float32.

Without an adapter the network is very sensitive to the empty bands of narrowband speech. Rounding there raises its EER
at 0 dB by an eighth.
"""

from collections.abc import Iterator

from snrplda.neural.campplus import HEAD_STRIDES, Convolution
from snrplda.neural.graph_builder import INPUT_NAME, GraphBuilder
from snrplda.neural.int8_layers import Encoding, QuantizedTensor

import numpy as np


def add_float_head(graph: GraphBuilder, convolutions: Iterator[Convolution], encoding: Encoding) -> QuantizedTensor:
    """Add the residual blocks and the layer that halves the frame rate."""

    def add_convolution(maps: str, frequency_stride: int) -> str:
        weights, bias = next(convolutions)
        padding = weights.shape[-1] // 2
        return graph.add_node("Conv", maps, weights, bias, strides=[frequency_stride, 1], pads=[padding] * 4)

    maps = graph.add_node("Transpose", INPUT_NAME, perm=[0, 2, 1])
    maps = graph.add_node("Unsqueeze", maps, [1])  # (1, 1, bins, frames)
    maps = graph.add_node("Relu", add_convolution(maps, 1))
    for stride in HEAD_STRIDES:
        residual = graph.add_node("Relu", add_convolution(maps, stride))
        residual = add_convolution(residual, 1)
        shortcut = add_convolution(maps, stride) if stride > 1 else maps
        maps = graph.add_node("Relu", graph.add_node("Add", residual, shortcut))
    maps = graph.add_node("Relu", add_convolution(maps, 2))

    weights, bias = next(convolutions)
    frames = graph.add_node("Reshape", maps, [1, weights.shape[1], -1])
    frames = graph.add_node("Relu", graph.add_node("Conv", frames, weights, bias, strides=[2], pads=[2, 2]))
    frames = graph.add_node("Div", graph.add_node("Transpose", frames, perm=[0, 2, 1]), encoding.step_sizes)
    return QuantizedTensor(graph.add_node("QuantizeLinear", frames, 1.0, np.uint8(encoding.zero_point)), encoding)
