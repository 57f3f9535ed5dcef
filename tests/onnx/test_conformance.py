"""ONNX's own test cases: each passes, or is refused with the name of an operator. None may give a wrong number."""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

from harness import DEVICE, RefusedError, assert_same, reference, run, save, tenon

DATA = Path("/usr/share/libonnx-testdata/data")
RANDOM = {"Bernoulli", "RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"}
TRAINING = {"Dropout", "BatchNormalization"}  # exported in evaluation mode, whatever the case says
PLAIN_TYPES = {onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT64, onnx.TensorProto.BOOL}
# Its averages count the part of a window that lies past the padding. ONNX Runtime's and PyTorch's don't, nor do ours.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
# These stored examples align corners with a length that isn't whole. ONNX Runtime and later examples round it first.
OUTDATED = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")}
KNOWN_FAILURES = set(re.findall(r"^test_\w+", Path(__file__).with_name("known_failures.txt").read_text(), re.MULTILINE))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the package libonnx-testdata is not installed")

# One case for each kind of kernel and element type.
DEVICE_SAMPLE = """
    add_bcast argmax_keepdims_random_select_last_index averagepool_2d_ceil bitshift_right_uint32 cast_FLOAT_to_FLOAT16
    concat_2d_axis_1 conv_with_strides_and_asymmetric_padding convtranspose_pads cumsum_2d_axis_1 det_nd edge_pad
    gather_1 gemm_all_attributes lstm_with_peepholes matmul_4d max_int8 maxpool_2d_pads
    maxpool_with_argmax_2d_precomputed_pads mod_mixed_sign_int64 qlinearconv reduce_log_sum_exp_keepdims_random
    reshape_negative_dim resize_upsample_scales_cubic scatternd_add sce_mean_weight_ii_3d slice_neg_steps softmax_axis_1
    stft_with_window top_k unique_sorted_with_axis_3d where_example
"""


def operators(graph):
    names = set()
    for node in graph.node:
        names |= {node.op_type}.union(*(operators(attribute.g) for attribute in node.attribute))
    return names


def widened(port, value):
    """A type that NumPy lacks, as the command takes and gives it. Old cases hold the bits of bfloat16 as uint16."""
    name = onnx.TensorProto.DataType.Name(port.type.tensor_type.elem_type)
    if name == "BFLOAT16":
        return (np.asarray(value).view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if re.fullmatch("U?INT[24]", name):
        return np.asarray(value).astype(np.uint8 if name[0] == "U" else np.int8)
    return np.asarray(value).astype(np.float32) if re.match("FLOAT[48]E", name) else value


def passes(model, inputs, outputs, folder, device="host", **tolerance):
    """Whether the case passed. `inputs` and `outputs` are lists, and may hold what .npy files can't."""
    initialised = {tensor.name for tensor in model.graph.initializer}
    ports = [port for port in model.graph.input if port.name not in initialised]
    values = {port.name: widened(port, value) for port, value in zip(ports, inputs, strict=False)}
    given = {
        name: value
        for name, value in values.items()
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiub"
    }
    try:
        actual = run(save(model, folder / "model.onnx"), given, folder, device)
    except RefusedError as refusal:
        assert any(name in str(refusal) for name in operators(model.graph)), refusal
        assert "not supported" in str(refusal) or "random" in str(refusal), refusal
        return False
    if not operators(model.graph) & RANDOM:
        expected = {
            port.name: np.asarray(widened(port, value)) for port, value in zip(model.graph.output, outputs, strict=True)
        }
        # The expected values of 16-bit cases were rounded at other places than ours.
        if any(port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for port in model.graph.output):
            tolerance = {"rtol": 1.6e-2, "atol": 2e-3}
        elif any(value.dtype == np.float16 for value in expected.values()):
            tolerance = {"rtol": 4e-3, "atol": 2e-3}
        assert_same(actual, expected, **tolerance)
    return True


def stored_tensors(case, side):
    if side == "output" and case.name in OUTDATED:
        return list(reference(case / "model.onnx", dict(zip(("X", "scales"), stored_tensors(case, "input")))).values())
    paths = sorted((case / "test_data_set_0").glob(f"{side}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def stored_case_passes(case, folder, device="host"):
    model = onnx.load(case / "model.onnx")
    has_tensors = all(port.type.HasField("tensor_type") for port in [*model.graph.input, *model.graph.output])
    inputs, outputs = (stored_tensors(case, side) if has_tensors else [] for side in ("input", "output"))
    if re.match("test_castlike_.*BFLOAT16", case.name):  # their stored `like` lacks its declared shape
        inputs[1] = np.resize(inputs[1], inputs[0].shape)
    return passes(model, inputs, outputs, folder, device, rtol=1e-3, atol=1e-6)


def passing(cases, check):
    """The names of those that pass. It runs all the cases, so that one report names every failure."""
    passed, failures = set(), []
    for name, case in cases.items():
        try:
            passed |= {name} if check(case) else set()
        except Exception as failure:  # noqa: BLE001 - ONNX Runtime raises classes of its own
            failures.append(f"{name}: {' '.join(str(failure).split())[:300]}")
    print(f"{len(passed)} of {len(cases)} pass")
    assert not failures, "\n".join(failures)
    return passed


def assert_only_known_failures(cases, folder, device="host"):
    refused = cases.keys() - passing(cases, lambda case: stored_case_passes(case, folder, device))
    assert cases
    assert refused == KNOWN_FAILURES & cases.keys()


@needs_data
@pytest.mark.parametrize("suite", ["node", "pytorch-converted", "pytorch-operator", "simple"])
def test_stored_cases_on_the_host(suite, tmp_path):
    assert_only_known_failures({case.name: case for case in sorted((DATA / suite).iterdir())}, tmp_path)


def exports_alike(case, folder):
    """Whether the case, with all inputs but the first as weights, is exported for any batch size."""
    model, path = onnx.load(case / "model.onnx"), folder / "exported.onnx"
    ports = [*model.graph.input, *model.graph.output]
    if not model.graph.input or any(port.type.tensor_type.elem_type not in PLAIN_TYPES for port in ports):
        return False
    first, *rest = stored_tensors(case, "input")
    for port, value in zip(model.graph.input[1:], rest, strict=False):
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
    try:
        tenon("export", save(model, folder / "model.onnx"), path)
    except RefusedError:
        return False
    exported = onnx.load(path)
    if exported.producer_name != "tenon" or operators(model.graph) & (RANDOM | TRAINING):
        return False
    onnx.checker.check_model(exported, full_check=True)
    expected = dict(zip([port.name for port in model.graph.output], stored_tensors(case, "output"), strict=True))
    assert_same(reference(path, {model.graph.input[0].name: first}), expected, rtol=1e-3)
    return True


@needs_data
def test_stored_cases_give_the_same_once_exported(tmp_path):
    """A first axis of fixed length has the graph traced, which takes in every primitive."""
    pytest.importorskip("onnxruntime")
    cases = {case.name: case for suite in ("node", "pytorch-converted") for case in sorted((DATA / suite).iterdir())}
    assert len(passing(cases, lambda case: exports_alike(case, tmp_path))) >= 300


@needs_data
def test_a_sample_on_the_device(tmp_path):
    names = DEVICE_SAMPLE.split()[: 4 if os.environ.get("TENON_TEST_SMALL") else None]
    cases = {name: DATA / "node" / f"test_{name}" for name in names}
    if os.environ.get("TENON_TEST_LONG"):
        cases = {case.name: case for case in sorted((DATA / "node").iterdir())}
    assert_only_known_failures(cases, tmp_path, DEVICE)


@pytest.mark.skipif(not os.environ.get("TENON_TEST_LONG"), reason="set TENON_TEST_LONG to generate the latest cases")
def test_the_cases_of_the_installed_onnx_package(tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    def check(case):
        inputs, outputs = (
            [onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in side]
            for side in case.data_sets[0]
        )
        return passes(case.model, inputs, outputs, tmp_path, rtol=case.rtol, atol=max(case.atol, 1e-5))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = {case.name: case for case in collect_testcases(None) if case.name not in DISPUTED}
    assert len(passing(cases, check)) >= len(cases) * 7 / 8
