"""Results whose size depends on the data, against NumPy and torchvision."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

TYPES = ["f32", "f64", "f16", "bf16", "i32", "i64", "u8", "bool"]
SHAPES = [(), (0,), (7,), (2, 0, 3), (3, 4, 5)]
CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def samples(dtype):
    """Arrays with many zeros and repeats, each with its contents."""
    random = np.random.default_rng(0)
    values = [0, 0, 1, 200] if dtype in ("u8", "bool") else [0, 0, 1, -3, 200]
    if "f" in dtype:
        values += [-0.0, 0.5, np.nan, -np.nan, np.inf, -np.inf]
    if dtype == "i64":
        values += [2**62, 2**62 + 1, -(2**63), 2**63 - 1]
    for data in [*(random.choice(values, shape) for shape in SHAPES), 0, 1, np.zeros((2, 3))]:
        x = tenon.array(data, dtype)
        yield x, x.numpy()


@pytest.mark.parametrize("dtype", TYPES)
def test_nonzero(dtype):
    for x, data in samples(dtype):
        positions = tenon.nonzero(x)
        assert positions.is_stored
        assert_array_equal(positions.numpy(), np.argwhere(data), strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_unique(dtype):
    for x, data in samples(dtype):
        values, inverse, counts = np.unique(data, return_inverse=True, return_counts=True)
        results = tenon.unique(x, return_inverse=True, return_counts=True)
        assert results[0].dtype == dtype
        for ours, theirs in zip(results, (values, inverse.reshape(data.shape), counts), strict=True):
            assert ours.is_stored
            assert_array_equal(ours.numpy(), theirs, strict=True)


def test_unique_gives_only_what_is_asked_for():
    assert tenon.unique([5, 2, 5]).numpy().tolist() == [2, 5]
    assert [part.numpy().tolist() for part in tenon.unique([5, 2, 5], return_counts=True)] == [[2, 5], [1, 2]]
    assert [part.numpy().tolist() for part in tenon.unique([5, 2, 5], return_inverse=True)] == [[2, 5], [1, 0, 1]]


@pytest.mark.parametrize("dtype", TYPES)
def test_masks_of_every_type(dtype):
    for x, data in samples(dtype):
        assert x[x != 0].dtype == dtype
        assert_array_equal(x[x != 0].numpy(), data[data != 0], strict=True)
        x[x == 0] = 2.5
        data[data == 0] = 2.5
        assert_array_equal(x.numpy(), data, strict=True)


def random_key(random):
    """A mask of 0 to 3 axes, among integers, slices, None and `...`."""
    first = random.integers(4)
    end = random.integers(first, 4)
    others = [[1, -1, slice(None), slice(None, None, -2)][choice] for choice in random.integers(4, size=3)]
    mask = random.random(CUBE.shape[first:end]) < random.choice([0, 0.5, 0.5, 1])
    parts = [*others[:first], mask, *others[end:]]
    for extra in (None, ...):
        if random.random() < 0.3:
            parts.insert(random.integers(len(parts) + 1), extra)
    return tuple(parts)


def test_masks_among_other_indices():
    random = np.random.default_rng(1)
    plain = [True, False, [True, False, True], (..., CUBE[0] > 7), (0, slice(None), CUBE[0, 0] > 2)]
    for key in [*plain, *(random_key(random) for _ in range(200))]:
        x, expected = tenon.array(CUBE), CUBE.copy()
        assert_array_equal(x[key].numpy(), CUBE[key], strict=True)
        x[key] = expected[key] = -1
        assert_array_equal(x.numpy(), expected)


def test_a_selection_is_a_formula_with_a_gradient(device):
    x = tenon.array(CUBE, context=tenon.Context(device, strict=True))
    chosen = x[x % 7 == 0]
    assert_array_equal(tenon.gradient((chosen * chosen).sum(), x).numpy(), np.where(CUBE % 7 == 0, 2 * CUBE, 0))
    assert_array_equal(tenon.gradient(x[x < 0].sum(), x).numpy(), np.zeros_like(CUBE))
    x.write(CUBE + 1)
    assert_array_equal(chosen.numpy(), CUBE[CUBE % 7 == 0] + 1)


def test_a_function_chooses_again_at_each_call(device):
    context = tenon.Context(device)
    positive = tenon.Function(lambda x: x[x > 0], context=context)
    for data in ([1.0, -2, 3], [-1.0, 2, 4], [5.0, 6, -7], [-1.0, -2, 3]):
        assert positive(tenon.array(data, context=context)).numpy().tolist() == [value for value in data if value > 0]


def test_wrong_masks():
    x = tenon.array(CUBE)
    for key in (CUBE[0] > 0, CUBE[None] > 0, (CUBE[:, 0, 0] > 0, [0]), (0, CUBE > 0)):
        with pytest.raises(IndexError):
            x[key]
        with pytest.raises(IndexError):
            x[key] = 0
    with pytest.raises(IndexError, match="integers"):
        x[[0, 1]] = 0
    with pytest.raises(ValueError, match="one number"):
        x[x > 57] = [1, 2]
    with pytest.raises(ValueError, match="another context"):
        x[tenon.array(CUBE > 0, context=tenon.Context("host"))]
    with pytest.raises(ValueError, match="out of range"):
        tenon.nonzero(x[[7]])
    assert_array_equal(x.numpy(), CUBE)


def torchvision_nms(boxes, scores, threshold):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    dtype = torch.float64 if boxes.dtype == np.float64 else torch.float32
    return torchvision.ops.nms(torch.tensor(boxes, dtype=dtype), torch.tensor(scores, dtype=dtype), threshold).numpy()


@pytest.mark.parametrize("dtype", TYPES)
def test_nms(dtype):
    """Small whole numbers make equal scores, empty and inverted boxes, and overlaps right at the threshold."""
    random = np.random.default_rng(2)
    for count in (0, 1, 150):
        corners = random.integers(1, 9, (count, 2))
        boxes, scores = np.hstack([corners, corners + random.integers(-1, 6, (count, 2))]), random.integers(0, 9, count)
        if "f" in dtype and count > 1:
            boxes, scores = boxes / random.choice([1, 10], (count, 1)), scores - 4.0
            boxes[range(8), [0, 1, 2, 3] * 2] = [np.nan] * 4 + [-np.inf, -np.inf, np.inf, np.inf]
            scores[[3, 20, 21, 22, 23]] = 9, np.nan, np.nan, np.inf, -np.inf
        boxes, scores = tenon.array(boxes, dtype), tenon.array(scores, dtype)
        for threshold in (0, 0.2, 1 / 3, 0.5, 0.6, 1):
            kept = tenon.nms(boxes, scores, threshold)
            assert kept.is_stored
            assert_array_equal(kept.numpy(), torchvision_nms(boxes.numpy(), scores.numpy(), threshold), strict=True)


def test_wrong_boxes():
    boxes, scores = np.zeros((3, 4), "f"), np.zeros(3, "f")
    for wrong in ((boxes.T, scores), (boxes, scores[:2]), (boxes, scores[:, None]), (boxes[0], 1.0)):
        with pytest.raises(tenon.ArgumentError, match=r"boxes \[n, 4\] and scores \[n\]"):
            tenon.nms(*wrong, 0.5)
    for threshold in (-0.1, 50, np.nan):
        with pytest.raises(tenon.ArgumentError, match="threshold"):
            tenon.nms(boxes, scores, threshold)
