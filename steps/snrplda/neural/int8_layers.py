"""ONNX convolutions from bytes to bytes, with a step size for each channel.

Channels are the last axis of every tensor. In this module a `str` is the name of a tensor in the graph.
"""

from typing import Any, NamedTuple

from snrplda.arrays import Array
from snrplda.neural.campplus import Convolution
from snrplda.neural.graph_builder import GraphBuilder

import numpy as np

MAX_BYTE = 255
_MAX_WEIGHT = 127
_MAX_WEIGHT_PAIR_SUM = 180  # saturates only if both bytes exceed 182, which is far out in their tails
_MAX_BIAS = 2**24  # in units of the weights' scale; the sums have 32 bits


class Encoding(NamedTuple):
    """A byte represents (byte − zero_point) × its channel's step size. A zero point of 0 also applies a ReLU."""

    step_sizes: Array  # (channels,)
    zero_point: int = 0


class QuantizedTensor(NamedTuple):
    name: str
    encoding: Encoding


class IntegerLayer(NamedTuple):
    """A convolution whose output is scales × (weights ∗ bytes) + bias."""

    weights: Array  # (outputs, inputs, ...), of integers
    scales: Array  # (outputs,)
    bias: Array  # (outputs,)


def quantize_layer(layer: Convolution, input_step_sizes: Array) -> IntegerLayer:
    """Return `layer` with 8-bit weights, for inputs in units of `input_step_sizes`."""
    output_count, input_count = layer.weights.shape[:2]
    kernels = layer.weights.reshape(output_count, input_count, -1) * input_step_sizes[:, None]
    scales = np.maximum(compute_weight_scales(kernels, _MAX_WEIGHT_PAIR_SUM), np.abs(layer.bias) / _MAX_BIAS)
    integer_kernels = round_kernels(kernels / scales[:, None, None]).clip(-_MAX_WEIGHT, _MAX_WEIGHT)
    return IntegerLayer(integer_kernels.reshape(layer.weights.shape), scales, layer.bias)


def compute_weight_scales(weights: Array, max_pair_sum: int) -> Array:
    """Return the scale of each output of (outputs, inputs, ...) `weights`, at which they fit in 8 bits.

    CPUs without VNNI add the products of two adjacent inputs in 16 bits, so `max_pair_sum` limits their weights' sum.
    """
    max_weights = np.abs(weights).reshape(len(weights), -1).max(axis=1)
    max_pair_sums = np.abs(weights[:, 0::2] + weights[:, 1::2]).reshape(len(weights), -1).max(axis=1)
    return np.maximum(max_weights / _MAX_WEIGHT, max_pair_sums / max_pair_sum) + 1e-20


def round_kernels(kernels: Array) -> Array:
    """Round `kernels` by the largest remainder method, so that each sum over the last axis changes by at most 0.5.

    Adjacent inputs are similar, and those of an empty band are equal, so the sum's error is the one that matters.
    """
    if kernels.shape[-1] == 1:
        return np.rint(kernels)
    floors = np.floor(kernels)
    remainders = kernels - floors
    ranks = np.argsort(np.argsort(-remainders))
    return floors + (ranks < np.rint(remainders.sum(axis=-1, keepdims=True)))


def add_integer_convolution(
    graph: GraphBuilder, inputs: str, layer: IntegerLayer, encoding: Encoding, **attributes: Any
) -> QuantizedTensor:
    """Add `layer` of the bytes `inputs`, whose zero point is 0. `attributes` are those of ONNX's Conv."""
    name = graph.add_node(
        "QLinearConv",
        inputs,
        1.0,  # the scale of the input
        np.uint8(0),
        layer.weights.astype(np.int8),
        layer.scales / encoding.step_sizes,
        np.int8(0),  # the zero point of the weights
        1.0,  # the scale of the output
        np.uint8(encoding.zero_point),
        np.rint(layer.bias / layer.scales).astype(np.int32),
        domain="com.microsoft",
        channels_last=1,
        **attributes,
    )
    return QuantizedTensor(name, encoding)


def add_convolution(
    graph: GraphBuilder, inputs: QuantizedTensor, layer: Convolution, encoding: Encoding, **attributes: Any
) -> QuantizedTensor:
    """Add the float `layer` of rectified `inputs`, in 8 bits."""
    integer_layer = quantize_layer(layer, inputs.encoding.step_sizes)
    return add_integer_convolution(graph, inputs.name, integer_layer, encoding, **attributes)
