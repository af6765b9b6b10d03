"""Building an ONNX graph node by node. A `str` is the name of a tensor in the graph."""

from typing import Any

from snrplda.arrays import Array

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INPUT_NAME = "features"


class GraphBuilder:
    """Collects the nodes and constants of an ONNX graph."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. Each input is a tensor's name or a constant."""
        input_names = [value if isinstance(value, str) else self._add_constant(np.asarray(value)) for value in inputs]
        output_name = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def serialize_model(self, output_name: str) -> bytes:
        inputs = [helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, None)]
        outputs = [helper.make_tensor_value_info(output_name, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "CAM++", inputs, outputs, self._constants)
        operator_sets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=operator_sets, ir_version=8).SerializeToString()

    def _add_constant(self, value: Array) -> str:
        if value.dtype == np.float64:
            value = value.astype(np.float32)
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value, name))
        return name
