"""CAM++ in PyTorch, with frozen weights and a trainable adapter. Importing this module requires PyTorch."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from snrplda.arrays import Array
from snrplda.neural.campplus import (
    DENSE_BLOCKS,
    FRONT_LAYER_COUNT,
    HEAD_STRIDES,
    LOW_RANK,
    SEGMENT_FRAMES,
    Adapter,
    CamPlusPlus,
    list_pointwise_indices,
)
from snrplda.neural.embedding_network import make_probe_features

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_HAS_FAST_BFLOAT16 = torch.backends.cpu.get_cpu_capability() == "AVX512"  # elsewhere it is emulated, very slowly
_INPUT_FACTOR_UNIT = 2  # relative to its initial standard deviation


class _Layer(NamedTuple):
    weights: Tensor
    bias: Tensor
    factors: tuple[Tensor, Tensor] | None = None  # (outputs, rank) and (rank, inputs), of an increment to `weights`


class _Norm(NamedTuple):
    gain: Tensor
    offset: Tensor


class _Increments:
    """Trainable tensors. Each is learned in its own unit, so that one learning rate suits all."""

    def __init__(self, initial_values: Iterable[Array], units: Iterable[float]) -> None:
        self._units = [float(unit) for unit in units]
        self.parameters = [
            torch.tensor(value.astype(np.float32) / unit, requires_grad=True)
            for value, unit in zip(initial_values, self._units, strict=True)
        ]

    def compute_values(self) -> list[Tensor]:
        return [parameter * unit for parameter, unit in zip(self.parameters, self._units)]

    def to_float16(self) -> tuple[Array, ...]:
        return tuple(value.detach().half().numpy() for value in self.compute_values())


class TrainableCamPlusPlus:
    """CAM++ with an adapter. Only the tensors in `parameters` are trained."""

    def __init__(self, network: CamPlusPlus, initial: Adapter | None, rng: np.random.Generator) -> None:
        """The adapter starts as `initial`, or else at zero. `rng` draws the input factors that it lacks."""
        self._layers = [_Layer(torch.tensor(weights), torch.tensor(bias)) for weights, bias in network.convolutions]
        self._norms = [_Norm(torch.tensor(norm.gain), torch.tensor(norm.offset)) for norm in network.norms]
        weights, biases = zip(*network.convolutions[:FRONT_LAYER_COUNT])
        offsets = [norm.offset for norm in network.norms]
        if not initial:
            zeros = [tuple(map(np.zeros_like, arrays)) for arrays in (weights, biases, offsets, offsets)]
            initial = Adapter(zeros[0], zeros[1], zeros[2], zeros[3], fingerprint=np.zeros(0))
        self._weights = _Increments(initial.weights, map(_compute_rms, weights))
        self._biases = _Increments(initial.biases, map(_compute_rms, biases))
        self._log_gains = _Increments(initial.log_gains, len(offsets) * [1.0])
        self._offsets = _Increments(initial.offsets, map(_compute_rms, offsets))

        matrices = [network.convolutions[index].weights[:, :, 0] for index in list_pointwise_indices()]
        input_counts = [matrix.shape[1] for matrix in matrices]
        self._output_factors = _Increments(
            initial.output_factors or [np.zeros((len(matrix), LOW_RANK)) for matrix in matrices],
            [_compute_rms(matrix) * count**0.5 for matrix, count in zip(matrices, input_counts)],
        )
        self._input_factors = _Increments(
            initial.input_factors or [rng.normal(0, count**-0.5, (LOW_RANK, count)) for count in input_counts],
            [_INPUT_FACTOR_UNIT * count**-0.5 for count in input_counts],
        )

    @property
    def parameters(self) -> list[Tensor]:
        groups = self._weights, self._biases, self._log_gains, self._offsets, self._output_factors, self._input_factors
        return [parameter for group in groups for parameter in group.parameters]

    def __call__(self, features: Tensor) -> Tensor:
        """Return the (batch, dim) embeddings of (batch, frames, bins) `features`."""
        layers = iter(self._compute_adapted_layers())
        norms = iter(self._compute_adapted_norms())
        with torch.autocast("cpu", enabled=_HAS_FAST_BFLOAT16):
            frames = _apply_head(features, layers)
            frames = _apply_dense_blocks(frames, layers, norms)
        frames = frames.relu().float()
        statistics = torch.cat((frames.mean(dim=1), (frames.var(dim=1) + 1e-8).sqrt()), dim=1)
        gain, offset = next(norms)
        return _apply_linear_layer(statistics, next(layers)) * gain + offset

    def to_adapter(self, bin_count: int) -> Adapter:
        """Return the current increments in float16. `bin_count` is that of the network's input features."""
        probe_features = torch.tensor(make_probe_features(bin_count))
        return Adapter(
            weights=self._weights.to_float16(),
            biases=self._biases.to_float16(),
            log_gains=self._log_gains.to_float16(),
            offsets=self._offsets.to_float16(),
            fingerprint=self(probe_features[None])[0].detach().numpy(),
            output_factors=self._output_factors.to_float16(),
            input_factors=self._input_factors.to_float16(),
        )

    def _compute_adapted_layers(self) -> list[_Layer]:
        layers = list(self._layers)
        for index, (weights, bias) in enumerate(zip(self._weights.compute_values(), self._biases.compute_values())):
            layers[index] = _Layer(layers[index].weights + weights, layers[index].bias + bias)
        factor_pairs = zip(self._output_factors.compute_values(), self._input_factors.compute_values())
        for index, factors in zip(list_pointwise_indices(), factor_pairs):
            layers[index] = layers[index]._replace(factors=factors)
        return layers

    def _compute_adapted_norms(self) -> list[_Norm]:
        log_gains = self._log_gains.compute_values()
        offsets = self._offsets.compute_values()
        return [
            _Norm(norm.gain * log_gain.exp(), norm.offset + offset)
            for norm, log_gain, offset in zip(self._norms, log_gains, offsets)
        ]


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _apply_head(features: Tensor, layers: Iterator[_Layer]) -> Tensor:
    """Apply the 2-D residual blocks and the layer that halves the frame rate. Return (batch, frames / 2, channels)."""

    def apply_convolution(maps: Tensor, frequency_stride: int) -> Tensor:
        weights, bias, _ = next(layers)
        return functional.conv2d(maps, weights, bias, stride=(frequency_stride, 1), padding=weights.shape[-1] // 2)

    maps = features.mT[:, None].contiguous(memory_format=torch.channels_last)
    maps = apply_convolution(maps, 1).relu()
    for stride in HEAD_STRIDES:
        residual = apply_convolution(maps, stride).relu()
        residual = apply_convolution(residual, 1)
        shortcut = apply_convolution(maps, stride) if stride > 1 else maps
        maps = (residual + shortcut).relu()
    frames = apply_convolution(maps, 2).relu().flatten(1, 2)
    weights, bias, _ = next(layers)
    return functional.conv1d(frames, weights, bias, stride=2, padding=2).relu().mT.contiguous()


def _apply_dense_blocks(frames: Tensor, layers: Iterator[_Layer], norms: Iterator[_Norm]) -> Tensor:
    """Apply each dense block and its transition layer to (batch, frames, channels)."""
    frame_count = frames.shape[1]
    segment_indices = torch.arange(frame_count) // SEGMENT_FRAMES
    membership = functional.one_hot(segment_indices).T
    # (segments, frames); its product with frames is each segment's mean plus the global mean.
    pooling_matrix = membership / membership.sum(dim=1, keepdim=True) + 1 / frame_count
    for layer_count, dilation in DENSE_BLOCKS:
        for _ in range(layer_count):
            bottleneck = _apply_normalized_layer(frames, next(norms), next(layers)).relu()
            local = functional.conv1d(bottleneck.mT, next(layers).weights, padding=dilation, dilation=dilation).mT
            hidden = _apply_linear_layer(pooling_matrix @ bottleneck, next(layers)).relu()
            segment_masks = _apply_linear_layer(hidden, next(layers)).sigmoid()
            frames = torch.cat((frames, local * segment_masks[:, segment_indices]), dim=2)
        frames = _apply_normalized_layer(frames, next(norms), next(layers))
    return frames


def _apply_normalized_layer(rows: Tensor, norm: _Norm, layer: _Layer) -> Tensor:
    """Return the pointwise `layer` of relu(norm(rows))."""
    normalized = torch.addcmul(norm.offset.to(rows.dtype), rows, norm.gain.to(rows.dtype))
    return _apply_linear_layer(normalized.relu_(), layer)


def _apply_linear_layer(rows: Tensor, layer: _Layer) -> Tensor:
    """Apply a pointwise convolution to the last axis of `rows`."""
    weights = layer.weights[:, :, 0]
    if not layer.factors:
        return functional.linear(rows, weights, layer.bias)
    return _LowRankLinear.apply(rows, weights, layer.bias, *layer.factors)


class _LowRankLinear(torch.autograd.Function):
    """A linear layer whose weights have a low-rank increment. It never computes the gradient of the full matrix."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(
        context: Any, rows: Tensor, weights: Tensor, bias: Tensor, output_factor: Tensor, input_factor: Tensor
    ) -> Tensor:
        merged_weights = torch.addmm(weights, output_factor, input_factor)
        context.save_for_backward(rows, merged_weights, output_factor, input_factor)
        return functional.linear(rows, merged_weights, bias)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, merged_weights, output_factor, input_factor = context.saved_tensors
        flat_rows = rows.flatten(0, -2)
        flat_gradient = gradient.flatten(0, -2)
        output_gradient = flat_gradient.T @ (flat_rows @ input_factor.T)
        input_gradient = (flat_gradient @ output_factor).T @ flat_rows
        return gradient @ merged_weights, None, None, output_gradient, input_gradient
