"""A minimal ONNX network, and the marker for tests that run one."""

from importlib.util import find_spec

import onnx
import pytest

needs_onnxruntime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="onnxruntime is not installed")


def peak_network(path, shape=("batch", "frames", 80), input_name="x", output_name="y"):
    """Write a network that returns each band's maximum, and return its path."""
    node = onnx.helper.make_node("ReduceMax", [input_name], [output_name], axes=[1], keepdims=0)
    input_info = onnx.helper.make_tensor_value_info(input_name, onnx.TensorProto.FLOAT, shape)
    output_info = onnx.helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, shape[::2])
    graph = onnx.helper.make_graph([node], "peak", [input_info], [output_info])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8), path)
    return str(path)
