"""The segmentation network with 8-bit LSTMs, which take over half of its time in float32."""

from typing import Any

from snrplda.arrays import Array
from snrplda.neural.int8_layers import compute_weight_scales

import numpy as np
import onnx
from onnx import helper, numpy_helper

_DOMAIN = "com.microsoft"
_MAX_WEIGHT_PAIR_SUM = 127  # never saturates, although the inputs use all 255 steps
_LSTM_INPUT_COUNT = 8  # with the optional ones; the scales and zero points follow them


def quantize_lstms(graph: Array) -> Array:
    """Return the bytes of the ONNX model `graph`, with 8-bit weights in each of its LSTMs."""
    model = onnx.load_from_string(graph.tobytes())
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "LSTM":
            node.op_type = "DynamicQuantizeLSTM"
            node.domain = _DOMAIN
            node.input.extend([""] * (_LSTM_INPUT_COUNT - len(node.input)))
            for name in node.input[1:3]:  # the input weights and the recurrent weights
                parameters = _quantize_weights(constants[name])
                model.graph.initializer.extend(parameters)
                node.input.extend(parameter.name for parameter in parameters)
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    return np.frombuffer(model.SerializeToString(), np.uint8)


def _quantize_weights(tensor: Any) -> tuple[Any, Any]:
    """Replace the (directions, outputs, inputs) `tensor` by its int8 transpose. Return its scales and zero points."""
    weights = numpy_helper.to_array(tensor)
    scales = np.array([compute_weight_scales(matrix, _MAX_WEIGHT_PAIR_SUM) for matrix in weights])
    integer_weights = np.rint(weights / scales[:, :, None]).astype(np.int8)
    tensor.CopyFrom(numpy_helper.from_array(integer_weights.mT, tensor.name))
    return (
        numpy_helper.from_array(scales, f"{tensor.name}/scales"),
        numpy_helper.from_array(np.zeros(scales.shape, np.int8), f"{tensor.name}/zero_points"),
    )
