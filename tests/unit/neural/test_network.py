"""Importing and running speaker networks: minimal ones, and CAM++ if its file is available."""

from snrplda.errors import InputError
from snrplda.neural.embedding_network import NetworkEmbedder, NetworkOptions
from snrplda.neural.onnx_runtime import import_onnxruntime
from snrplda.pretrained.shipped_models import open_network

import numpy as np
import onnx
import pytest
from campplus_helpers import require_campplus, synthesize_speech
from network_helpers import needs_onnxruntime, peak_network

pytestmark = needs_onnxruntime


def compute_cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def test_options_replace_missing_metadata(tmp_path):
    path = peak_network(tmp_path / "peak.onnx")
    with pytest.raises(InputError, match=r"give --sample-frequency, --samples, --window-type$"):
        open_network(NetworkOptions(path))
    with pytest.raises(InputError, match=r"give --window-type$"):
        open_network(NetworkOptions(path, sample_frequency=16_000, sample_scale="integer"))
    options = NetworkOptions(path, sample_frequency=16_000, sample_scale="integer", window_type="povey")
    embedder = NetworkEmbedder(open_network(options))
    audio = synthesize_speech(0)
    assert embedder(audio) == pytest.approx(embedder.compute_features(audio).max(axis=0))


def test_wespeaker_export_is_recognized_by_tensor_names(tmp_path):
    path = peak_network(tmp_path / "wespeaker.onnx", input_name="feats", output_name="embs")
    for options in (NetworkOptions(path, sample_frequency=16_000, sample_scale="integer"), NetworkOptions(path)):
        network = open_network(options)
        assert network.fbank_options.window_type == "hamming"
        assert network.fbank_options.sample_frequency == 16_000
        assert network.removes_mean
        assert not network.scales_samples
    assert open_network(NetworkOptions(path, window_type="povey")).fbank_options.window_type == "povey"


def test_wespeaker_export_with_other_bin_count_needs_sample_frequency(tmp_path):
    path = peak_network(tmp_path / "telephone.onnx", ("batch", "frames", 64), "feats", "embs")
    with pytest.raises(InputError, match=r"give --sample-frequency$"):
        open_network(NetworkOptions(path))


@pytest.mark.parametrize(
    ("framework", "normalize_samples", "window_type"), [("wespeaker", "0", "hamming"), ("3d-speaker", "1", "povey")]
)
def test_metadata_defines_features(tmp_path, framework, normalize_samples, window_type):
    path = peak_network(tmp_path / "peak.onnx")
    model = onnx.load(path)
    metadata = {"framework": framework, "sample_rate": "8000", "normalize_samples": normalize_samples}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    network = open_network(NetworkOptions(path))
    assert network.fbank_options.sample_frequency == 8000
    assert network.fbank_options.window_type == window_type
    assert network.scales_samples == (normalize_samples == "1")


def test_file_that_is_not_onnx_is_rejected(tmp_path):
    path = tmp_path / "text.onnx"
    path.write_text("no network")
    with pytest.raises(InputError, match=r"text\.onnx.* not an ONNX model"):
        open_network(NetworkOptions(str(path), sample_frequency=16_000, sample_scale="unit"))


@pytest.mark.parametrize("input_shape", [("batch", "samples"), ("batch", 200, 80), ("batch", "frames", "bins")])
def test_network_with_other_input_shape_is_rejected(tmp_path, input_shape):
    path = peak_network(tmp_path / "other.onnx", input_shape)
    with pytest.raises(InputError, match=r"other\.onnx.* not a speaker network"):
        open_network(NetworkOptions(path, sample_frequency=16_000, sample_scale="unit"))


def test_float_and_int8_graphs_match_published_network(monkeypatch):
    session = import_onnxruntime().InferenceSession(require_campplus(monkeypatch))
    float_embedder = NetworkEmbedder(open_network(NetworkOptions(quantize=False)))
    int8_embedder = NetworkEmbedder(open_network(NetworkOptions(quantize=True)))
    audio = synthesize_speech(0)
    inputs = {session.get_inputs()[0].name: float_embedder.compute_features(audio)[None]}
    expected = session.run(None, inputs)[-1][0]
    assert compute_cosine(float_embedder(audio), expected) > 0.9999
    assert compute_cosine(int8_embedder(audio), expected) > 0.98
    # A wrong int8 graph is silently replaced by the float one, which would pass the check above.
    assert b"QLinearConv" in int8_embedder.network.graph.tobytes()


@pytest.mark.parametrize(("adapter", "has_int8_head"), [("", False), ("pretrained", True)])
def test_head_is_quantized_only_with_an_adapter(monkeypatch, adapter, has_int8_head):
    require_campplus(monkeypatch)
    assert (b"QLinearAdd" in open_network(NetworkOptions(adapter=adapter)).graph.tobytes()) == has_int8_head
