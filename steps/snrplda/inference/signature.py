"""Checking whether enrolled vectors come from a given model, whatever its back end and its calibration."""

from collections.abc import Sequence
from typing import Any

from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.inference.embedder import Embedder
from snrplda.inference.system import System
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.pretrained.shipped_models import has_shipped_adapter, read_earlier_descriptions
from snrplda.streams.network import NetworkStream

import numpy as np

_MIN_COSINE = 0.99  # 8-bit arithmetic differs between processors
_MIN_NORM_RATIO = 0.9
_PROBE_SAMPLE_RATE = 16_000


def describe_model(embedder: Embedder) -> dict[str, Any]:
    """Return the augmentation labels, and each stream's vector for a fixed signal. Enrollment databases store this."""
    probe = ChannelPair(_make_probe_signal())
    streams = {name: embed([probe])[0].tolist() for name, embed in sorted(embedder.streams.items())}
    return {"copies": [CLEAN_LABEL, *embedder.system.enrollment_augmentations], "streams": streams}


def is_same_model(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Compare two results of `describe_model`. Streams are paired in order, whatever their names."""
    return (
        first["copies"] == second["copies"]
        and len(first["streams"]) == len(second["streams"])
        and all(map(_is_same_vector, first["streams"].values(), second["streams"].values(), strict=False))
    )


def is_compatible_model(stored: dict[str, Any], description: dict[str, Any], system: System) -> bool:
    """Return whether `system`, which has `description`, can score vectors of the model that `stored` describes."""
    return is_same_model(stored, description) or _is_earlier_release(stored, system)


def _is_earlier_release(stored: dict[str, Any], system: System) -> bool:
    """Return whether `stored` describes an earlier `pretrained`, and `system` embeds as the current one does."""
    match list(system.streams.values()):
        case [NetworkStream(network)] if not system.enrollment_augmentations and has_shipped_adapter(network):
            return any(is_same_model(stored, earlier) for earlier in read_earlier_descriptions())
    return False


def _make_probe_signal() -> Audio:
    """Return 2 s of a speech-like signal. It must never change, since stored descriptions depend on it."""
    time = np.arange(2 * _PROBE_SAMPLE_RATE) / _PROBE_SAMPLE_RATE
    phase = 2 * np.pi * (140 * time + 3 * np.sin(7 * time))
    harmonics = sum(np.sin(k * phase) * (1.1 + np.sin(k / 2 + 9 * time)) / k for k in range(1, 45))
    envelope = np.sin(8 * time) ** 4
    noise = np.sin(np.arange(len(time)) ** 2 % 10_007)
    return Audio((3000 * harmonics * envelope + 30 * noise).astype(np.float32), _PROBE_SAMPLE_RATE)


def _is_same_vector(first: Sequence[float], second: Sequence[float]) -> bool:
    min_norm, max_norm = sorted(float(np.linalg.norm(vector)) for vector in (first, second))
    return bool(
        len(first) == len(second)
        and min_norm >= _MIN_NORM_RATIO * max_norm
        and np.dot(first, second) >= _MIN_COSINE * min_norm * max_norm
    )
