"""The weights of CAM++ (Wang et al., 2023), read from its ONNX export, and the adapters that fine-tune them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from snrplda.arrays import Array

import numpy as np

HEAD_STRIDES = (2, 1, 2, 1)  # along frequency, of the residual blocks between the head's first and last convolution
DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))  # the layer count and the dilation of each dense block
SEGMENT_FRAMES = 100  # frames whose mean is a layer's local context
FRONT_LAYER_COUNT = 13  # the head's twelve convolutions, and the one that halves the frame rate

LOW_RANK = 8  # of an adapter's increments to the pointwise layers

_DENSE_LAYER_COUNT = sum(layer_count for layer_count, _ in DENSE_BLOCKS)
_OTHER_LAYER_COUNT = len(DENSE_BLOCKS) + 1  # a transition after each dense block, and the embedding layer
_CONVOLUTIONS_PER_DENSE_LAYER = 4
_CONVOLUTION_COUNT = FRONT_LAYER_COUNT + _CONVOLUTIONS_PER_DENSE_LAYER * _DENSE_LAYER_COUNT + _OTHER_LAYER_COUNT
_BATCH_NORM_COUNT = _DENSE_LAYER_COUNT + _OTHER_LAYER_COUNT


def list_pointwise_indices() -> list[int]:
    """Return the index among the convolutions of each dense layer's bottleneck, each transition, and the last layer."""
    indices = [FRONT_LAYER_COUNT]
    for layer_count, _ in DENSE_BLOCKS:
        for stride in (*layer_count * [_CONVOLUTIONS_PER_DENSE_LAYER], 1):
            indices.append(indices[-1] + stride)
    return indices


class Convolution(NamedTuple):
    weights: Array  # (outputs, inputs, ...)
    bias: Array  # (outputs,)


class BatchNorm(NamedTuple):
    """Batch normalization as gain × input + offset, with the running statistics of its input. All are (channels,)."""

    gain: Array
    offset: Array
    mean: Array
    std: Array


@dataclass(frozen=True)
class Adapter:
    """Increments to the front layers, to every batch normalization, and, of low rank, to the pointwise layers."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    log_gains: tuple[Array, ...]
    offsets: tuple[Array, ...]
    fingerprint: Array  # the adapted network's embedding of the probe features, which identifies the base network
    output_factors: tuple[Array, ...] = ()  # (outputs, rank) for each of `list_pointwise_indices`, or none
    input_factors: tuple[Array, ...] = ()  # (rank, inputs); the product of both factors is the increment


@dataclass(frozen=True)
class CamPlusPlus:
    """The network's layers, in execution order."""

    convolutions: tuple[Convolution, ...]
    norms: tuple[BatchNorm, ...]

    @classmethod
    def from_graph(cls, graph: Any) -> CamPlusPlus | None:
        """Return the weights in an ONNX `graph`, or None if its layer counts are not those of CAM++.

        The connections between the layers are not checked. To verify them, compare the outputs of both networks.
        """
        convolution_nodes = [node for node in graph.node if node.op_type == "Conv"]
        norm_nodes = [node for node in graph.node if node.op_type == "BatchNormalization"]
        if len(convolution_nodes) != _CONVOLUTION_COUNT or len(norm_nodes) != _BATCH_NORM_COUNT:
            return None
        constants = _index_constants(graph)
        convolutions = tuple(_make_convolution(*_read_parameters(node, constants)) for node in convolution_nodes)
        norms = tuple(_make_batch_norm(*_read_parameters(node, constants)) for node in norm_nodes)
        return cls(convolutions, norms)

    def apply_adapter(self, adapter: Adapter) -> CamPlusPlus:
        """Return the network with the increments of `adapter` added."""
        layers = list(self.convolutions)
        for index, (weights, bias) in enumerate(zip(adapter.weights, adapter.biases)):
            layers[index] = Convolution(layers[index].weights + weights, layers[index].bias + bias)
        factor_pairs = zip(adapter.output_factors, adapter.input_factors)
        for index, (output_factor, input_factor) in zip(list_pointwise_indices(), factor_pairs):
            increment = (output_factor.astype(np.float64) @ input_factor).astype(np.float32)  # the same on every CPU
            layers[index] = layers[index]._replace(weights=layers[index].weights + increment[:, :, None])
        norms = tuple(
            norm._replace(gain=norm.gain * np.exp(log_gain, dtype=np.float32), offset=norm.offset + offset)
            for norm, log_gain, offset in zip(self.norms, adapter.log_gains, adapter.offsets)
        )
        return replace(self, convolutions=tuple(layers), norms=norms)


def _index_constants(graph: Any) -> dict[str, Any]:
    """Return the graph's constant tensors by name: initializers, Constant nodes, and Identity nodes of either."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _read_parameters(node: Any, constants: dict[str, Any]) -> list[Array]:
    """Return the values of the node's inputs after the first, which is its activation."""
    from onnx.numpy_helper import to_array

    return [to_array(constants[name]) for name in node.input[1:]]


def _make_convolution(weights: Array, bias: Array | None = None) -> Convolution:
    if bias is None:
        bias = np.zeros(len(weights), np.float32)
    return Convolution(weights, bias)


def _make_batch_norm(scale: Array, shift: Array, mean: Array, variance: Array) -> BatchNorm:
    std = np.sqrt(variance + np.float32(1e-5))
    return BatchNorm(gain=scale / std, offset=shift - mean * scale / std, mean=mean, std=std)
