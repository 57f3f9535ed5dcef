"""Runs the command on ONNX models, and compares it with other runtimes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
TENON = Path(os.environ.get("TENON_BUILD", ROOT / "build")) / "tenon"
SHARED = Path(os.environ.get("TENON_SHARED", ROOT.parent / "shared"))
DEVICE = os.environ.get("TENON_TEST_DEVICE", "cpu")


class RefusedError(Exception):
    """The command failed in an orderly way, with this message."""


def tenon(*arguments):
    """The command's summary."""
    command = [TENON, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode == 1:
        raise RefusedError(done.stderr)
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return json.loads(done.stdout.splitlines()[-1])


def run(model, inputs, folder, device="host", options=()):
    """The outputs of `tenon run` by name, in the model's order."""
    arguments = ["run", model, "--output-dir", folder / "out", "--device", device, "--strict", *options]
    for index, (name, value) in enumerate(inputs.items()):
        np.save(folder / f"input{index}.npy", value)
        arguments += ["--input", f"{name}={folder / f'input{index}.npy'}"]
    return {name: np.load(path) for name, path in tenon(*arguments)["outputs"].items()}


def reference(model, inputs, optimise=True):
    """The outputs of ONNX Runtime, likewise. Its optimisations may change what a quantised model computes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (value.dtype, value.shape), name
        if value.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], value, rtol=rtol, atol=atol, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], value, err_msg=name)


def make_model(nodes, inputs, outputs, weights=None, opset=17, **fields):
    """`inputs` maps names to example arrays, or to the shapes of f32 inputs; `outputs` lists names."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        if isinstance(value, np.ndarray)
        else helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value)
        for name, value in inputs.items()
    ]
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", ports, [onnx.ValueInfoProto(name=name) for name in outputs], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10, **fields)


def save(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)
