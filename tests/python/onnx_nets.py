"""Small ONNX files for the tests of models."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, weights, shape, **options):
    """A graph from x to y."""
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path, **options)
    return path


def linear(path, w, ending="Identity", batch="batch", **options):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node(ending, ["z"], ["y"])]
    return save(path, nodes, {"w": w}, [batch, len(w)], **options)


def reference(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"x": np.float32(x)})[0]
