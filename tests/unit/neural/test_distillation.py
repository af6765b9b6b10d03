"""CAM++ in PyTorch. These tests are skipped without that optional dependency."""

from snrplda.arrays import normalize_rows
from snrplda.io import models
from snrplda.neural.campplus import Adapter, CamPlusPlus
from snrplda.neural.embedding_network import NetworkOptions, make_probe_features
from snrplda.neural.onnx_import import read_network
from snrplda.pretrained.shipped_models import MODEL_DIRECTORY

import numpy as np
import onnx
import pytest
from campplus_helpers import require_campplus

torch = pytest.importorskip("torch")

from snrplda.neural.campplus_torch import TrainableCamPlusPlus, _LowRankLinear  # noqa: E402


@pytest.fixture
def network_path(monkeypatch):
    return require_campplus(monkeypatch)


def make_student(network_path, adapter):
    network = CamPlusPlus.from_graph(onnx.load(network_path).graph)
    return TrainableCamPlusPlus(network, adapter, np.random.default_rng(0))


def compute_cosine(first, second):
    return normalize_rows(first) @ normalize_rows(second)


def test_network_without_adapter_matches_onnx_export(network_path):
    expected = read_network(network_path, NetworkOptions(quantize=False)).fingerprint
    assert compute_cosine(make_student(network_path, None).to_adapter(80).fingerprint, expected) > 0.995


def test_training_starts_at_initial_adapter(network_path):
    shipped = models.load(MODEL_DIRECTORY / "adapter.mdl", Adapter)
    assert compute_cosine(make_student(network_path, shipped).to_adapter(80).fingerprint, shipped.fingerprint) > 0.995


def test_low_rank_increments_reach_int8_graph(network_path):
    student = make_student(network_path, None)
    original = student.to_adapter(80).fingerprint
    layer_count = len(student.to_adapter(80).output_factors)
    output_factors = student.parameters[-2 * layer_count : -layer_count]
    optimizer = torch.optim.Adam(output_factors, lr=3e-3)
    for _ in range(3):
        optimizer.zero_grad()
        student(torch.tensor(make_probe_features(80)[None]))[0, :10].sum().backward()
        optimizer.step()
    adapter = student.to_adapter(80)
    assert compute_cosine(adapter.fingerprint, original) < 0.9
    assert compute_cosine(read_network(network_path, NetworkOptions(), adapter).fingerprint, adapter.fingerprint) > 0.98


def test_low_rank_gradients_match_finite_differences():
    torch.manual_seed(0)
    rows, output_factor, input_factor = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 3, 5), (4, 2), (2, 5))
    )
    weights = torch.randn(4, 5, dtype=torch.float64)
    bias = torch.randn(4, dtype=torch.float64)
    assert torch.autograd.gradcheck(_LowRankLinear.apply, (rows, weights, bias, output_factor, input_factor))
