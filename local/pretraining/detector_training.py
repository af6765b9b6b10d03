"""Training the speech detector, a small residual network of dilated convolutions, in PyTorch."""

import logging

from snrplda.arrays import make_rng
from snrplda.augmentation.training_data import TrainingData
from snrplda.runtime.log_output import track_progress
from snrplda.vad.speech_detector import DILATIONS, SpeechDetector

import numpy as np
import torch
from detector_examples import EXAMPLE_FRAME_COUNT, draw_example
from numpy.random import Generator
from torch import Tensor
from torch.nn import Conv1d, functional

log = logging.getLogger("snrplda")

_BATCH_SIZE = 32
_HIDDEN_DIM = 48
_CLASS_COUNT = 3
_CROP_FRAME_COUNTS = (EXAMPLE_FRAME_COUNT, EXAMPLE_FRAME_COUNT, 100, 200)  # each batch draws one
_MAX_LEARNING_RATE = 4e-3
_LOG_INTERVAL = 1000  # steps


def train_detector(data: TrainingData, example_count: int, step_count: int) -> SpeechDetector:
    """Return a detector trained for `step_count` batches, drawn from `example_count` examples held in memory."""
    rng = make_rng("detector")
    torch.manual_seed(0)
    features, labels = _draw_examples(data, example_count, rng)
    layers = _create_layers(feature_dim=features.shape[2])
    parameters = [parameter for layer in layers for parameter in layer.parameters()]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, _MAX_LEARNING_RATE, step_count, pct_start=0.1)
    losses = []
    for step in track_progress(range(1, step_count + 1), step_count, "detector"):
        example_indices = rng.integers(example_count, size=_BATCH_SIZE)
        frame_count = int(rng.choice(_CROP_FRAME_COUNTS))
        start = int(rng.integers(EXAMPLE_FRAME_COUNT - frame_count + 1))
        crop = slice(start, start + frame_count)
        logits = _compute_logits(layers, features[example_indices, crop].float().mT)
        loss = functional.cross_entropy(logits, labels[example_indices, crop])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
        if step % _LOG_INTERVAL == 0:
            log.info("step %d: cross-entropy %.3f", step, np.mean(losses[-_LOG_INTERVAL:]))
    return _export_detector(layers)


def _draw_examples(data: TrainingData, example_count: int, rng: Generator) -> tuple[Tensor, Tensor]:
    """Return (examples, frames, dim) features and (examples, frames) labels."""
    examples = (draw_example(data, rng) for _ in track_progress(range(example_count), example_count, "examples"))
    features, labels = zip(*examples)
    return torch.tensor(np.array(features)), torch.tensor(np.array(labels))


def _create_layers(feature_dim: int) -> list[Conv1d]:
    """Return a hidden layer for each dilation, followed by the output layer."""
    layers = []
    input_dim = feature_dim
    for dilation in DILATIONS:
        layers.append(Conv1d(input_dim, _HIDDEN_DIM, kernel_size=3, padding=dilation, dilation=dilation))
        input_dim = _HIDDEN_DIM
    layers.append(Conv1d(_HIDDEN_DIM, _CLASS_COUNT, kernel_size=1))
    return layers


def _compute_logits(layers: list[Conv1d], features: Tensor) -> Tensor:
    """Return the (batch, classes, frames) logits of (batch, dim, frames) `features`."""
    input_layer, *residual_layers, output_layer = layers
    hidden = input_layer(features).relu()
    for layer in residual_layers:
        hidden = layer(hidden).relu() + hidden
    return output_layer(hidden)


def _export_detector(layers: list[Conv1d]) -> SpeechDetector:
    """Return the numpy model, in which each layer's weights are a (taps × inputs, outputs) matrix."""
    weights = tuple(layer.weight.detach().permute(2, 1, 0).flatten(0, 1).numpy() for layer in layers)
    biases = tuple(layer.get_parameter("bias").detach().numpy() for layer in layers)
    return SpeechDetector(weights, biases)
