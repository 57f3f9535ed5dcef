"""Forms of Resize and Upsample, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from harness import DEVICE, assert_same, make_model, reference, run, save

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
]
SCALES = [(1, 1, 0.6, 0.75), (1, 1, 2.3, 1), (1, 1, 1.05, 1.05), (1, 1, 0.5, 3)]
CROP = np.float32([0, 0, 0.23, -0.11, 1, 1, 0.87, 1.13])


def compare(folder, forms, dtype="f4", opset=19, device="host"):
    """Each form is (attributes, scales), and one output of a model."""
    low = 0 if dtype == "u1" else -128
    x = np.random.default_rng(0).integers(low, low + 256, (2, 3, 9, 7)).astype(dtype)
    weights = {f"scales{i}": np.float32(scales) for i, (_, scales) in enumerate(forms)} | {"roi": CROP}
    kind, inputs = "Upsample" if opset < 10 else "Resize", ["x"] if opset < 11 else ["x", "roi"]
    nodes = [
        onnx.helper.make_node(kind, [*inputs, f"scales{i}"], [f"{i}"], **form) for i, (form, _) in enumerate(forms)
    ]
    path = save(make_model(nodes, {"x": x}, [node.output[0] for node in nodes], weights, opset), folder / "m.onnx")
    actual, expected = run(path, {"x": x}, folder, device), reference(path, {"x": x})
    if dtype == "f4":
        assert_same(actual, expected, atol=2e-3)  # of 128; ONNX Runtime's positions are f32
        return
    for form, ours, theirs in zip(forms, actual.values(), expected.values(), strict=True):
        assert (ours.dtype.kind, ours.shape) == (theirs.dtype.kind, theirs.shape)
        # ONNX Runtime truncates, or works in fixed point.
        assert np.abs(ours.astype(int) - theirs).max() <= 1, form


def forms_of(mappings=MAPPINGS, scales=SCALES, **attributes):
    pairs = itertools.product(mappings, scales)
    return [(attributes | {"coordinate_transformation_mode": mapping}, each) for mapping, each in pairs]


@pytest.mark.parametrize("opset", [11, 13, 19])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_filters(tmp_path, mode, opset):
    compare(tmp_path, forms_of(mode=mode), opset=opset)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest(tmp_path, rounding):
    compare(
        tmp_path, forms_of(nearest_mode=rounding) + forms_of(["half_pixel"], [(1, 1, 1 / 3, 1)], nearest_mode=rounding)
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crops(tmp_path, mode):
    compare(tmp_path, forms_of(["tf_crop_and_resize"], SCALES[::3], mode=mode, extrapolation_value=5.0))


@pytest.mark.parametrize("dtype", ["f4", "u1", "i4"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing(tmp_path, mode, dtype):
    compare(tmp_path, forms_of(scales=[*SCALES, (1, 1, 1.05, 0.5)], mode=mode, antialias=1), dtype)


@pytest.mark.parametrize(("dtype", "device"), [("u1", "host"), ("i1", "host"), ("i4", "host"), ("u1", DEVICE)])
def test_integers(tmp_path, dtype, device):
    forms = forms_of(scales=[*SCALES, (1, 2, 1.5, 1)], mode="linear")
    compare(tmp_path, forms if device == "host" else forms[:1], dtype, device=device)


@pytest.mark.parametrize("opset", [9, 10])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(tmp_path, mode, opset):
    compare(tmp_path, [({"mode": mode}, scales) for scales in SCALES if opset == 10 or min(scales) >= 1], opset=opset)
