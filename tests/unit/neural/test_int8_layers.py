"""The 8-bit layers, against the same layers in floating point."""

from snrplda.diarization.int8_segmentation import quantize_lstms
from snrplda.neural.campplus import Convolution
from snrplda.neural.embedding_network import NetworkOptions, OnnxSession
from snrplda.neural.graph_builder import INPUT_NAME, GraphBuilder
from snrplda.neural.int8_layers import Encoding, QuantizedTensor, add_convolution, quantize_layer, round_kernels
from snrplda.pretrained.hub import SEGMENTATION_NETWORK, find_network_file
from snrplda.pretrained.shipped_models import open_network

import numpy as np
import pytest
from campplus_helpers import require_campplus, require_networks, synthesize_speech
from hypothesis import given
from hypothesis import strategies as st
from network_helpers import needs_onnxruntime
from onnx import TensorProto
from threadpoolctl import threadpool_limits


@given(st.integers(0, 2**32), st.integers(1, 9))
def test_rounding_preserves_each_kernel_sum(seed, tap_count):
    kernels = np.random.default_rng(seed).normal(0, 30, (4, 6, tap_count))
    rounded = round_kernels(kernels)
    assert (rounded == np.rint(rounded)).all()
    assert np.abs(rounded - kernels).max() < 1
    assert np.abs((rounded - kernels).sum(axis=2)).max() <= 0.5


@needs_onnxruntime
@pytest.mark.parametrize("zero_point", [0, 128])
def test_integer_convolution_matches_brute_force(zero_point):
    rng = np.random.default_rng(0)
    input_step_sizes = rng.uniform(0.5, 2, 16)
    input_bytes = rng.integers(0, 150, (40, 16))
    layer = Convolution(rng.normal(0, 0.1, (8, 16, 3)), rng.normal(0, 20, 8))
    padded = np.pad(input_bytes * input_step_sizes, ((1, 1), (0, 0)))
    expected = sum(padded[tap : tap + 40] @ layer.weights[:, :, tap].T for tap in range(3)) + layer.bias
    encoding = Encoding(np.abs(expected).max(axis=0) / 120, zero_point)

    graph = GraphBuilder()
    inputs = QuantizedTensor(graph.add_node("Cast", INPUT_NAME, to=TensorProto.UINT8), Encoding(input_step_sizes))
    outputs = add_convolution(graph, inputs, layer, encoding, pads=[1, 1])
    model = graph.serialize_model(graph.add_node("Cast", outputs.name, to=TensorProto.FLOAT))
    actual_bytes = OnnxSession(np.frombuffer(model, np.uint8))(input_bytes.astype(np.float32))
    assert actual_bytes == pytest.approx((expected / encoding.step_sizes + zero_point).clip(min=0), abs=2)


def test_bias_of_an_output_without_weights_fits_in_32_bits():
    layer = quantize_layer(Convolution(np.zeros((2, 4, 1)), np.array([3.0, 0.0])), np.ones(4))
    assert np.abs(layer.bias / layer.scales).max() < 2**31
    assert not layer.weights.any()


def test_int8_segmentation_matches_published_network(monkeypatch):
    require_networks(monkeypatch)
    float_graph = np.fromfile(find_network_file(SEGMENTATION_NETWORK), np.uint8)
    int8_graph = quantize_lstms(float_graph)
    samples = np.concatenate([synthesize_speech(index).to_sample_rate(16_000).samples for index in range(2)])
    expected, actual = (np.exp(OnnxSession(graph)(samples[None] / 32768)) for graph in (float_graph, int8_graph))
    assert np.abs(actual - expected).mean() < 0.01
    assert len(int8_graph) < len(float_graph) / 2


def test_int8_graph_is_independent_of_blas_thread_count(monkeypatch):
    require_campplus(monkeypatch)
    graphs = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            graphs.append(open_network(NetworkOptions(adapter="pretrained")).graph)
    assert np.array_equal(*graphs)
