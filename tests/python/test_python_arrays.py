"""Arrays behave as NumPy's do."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon

CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_operators(name, dtype):
    apply, a, b = getattr(operator, name), np.array([[7, -7, 2, 6]], dtype), np.array([[2], [-3]], dtype)
    for left, right in [(a, b), (a, 2), (-2.5, b)]:
        ours = [tenon.array(side) if isinstance(side, np.ndarray) else side for side in (left, right)]
        for mixed in ((ours[0], ours[1]), (ours[0], right), (left, ours[1])):
            if any(isinstance(side, tenon.Array) for side in mixed):
                assert_allclose(apply(*mixed).numpy().astype(float), apply(left, right), rtol=1e-6)


def test_other_operators_and_functions():
    x = tenon.array(CUBE)
    assert_allclose((x[0] @ x[1].T) ** 0.5, (CUBE[0] @ CUBE[1].T) ** 0.5, rtol=1e-6)
    assert_array_equal(~((x > 9) & (x < 20) | (x == 0)), ~((CUBE > 9) & (CUBE < 20) | (CUBE == 0)))
    assert_array_equal(tenon.where(x > 30, 0.5, abs(-x)), np.where(CUBE > 30, 0.5, CUBE))
    assert_array_equal(tenon.where(x > 30, 0.5, 2), np.where(CUBE > 30, 0.5, 2))
    assert_array_equal(tenon.concat([x, CUBE], 1), np.concatenate([CUBE, CUBE], 1))
    assert_array_equal(x.transpose(2, 0, 1).reshape(5, -1), CUBE.transpose(2, 0, 1).reshape(5, -1))
    assert_array_equal(tenon.take(x, 2, 1), CUBE[:, 2])
    for axis in (None, 1, (0, -1), ()):
        assert_array_equal(x.sum(axis, keepdims=True), CUBE.sum(axis, keepdims=True))
    assert (tenon.array([200], "u8") + 1000).item() == 1200
    assert (tenon.array([0]) + (2**60 + 1)).item() == 2**60 + 1
    assert (tenon.array([1], "f16") * 2.5).dtype == "f16"
    assert float(tenon.gradient((x**2).sum(), x)[2, 3, 4]) == 118


def random_key(random):
    def part():
        bounds = [None if random.random() < 0.3 else int(random.integers(-7, 7)) for _ in range(2)]
        return [int(random.integers(-3, 3)), slice(*bounds, int(random.choice([1, 2, -1, -3])))][random.integers(2)]

    parts = [part() for _ in range(random.integers(4))]
    for extra in (None, ...):
        if random.random() < 0.3:
            parts.insert(random.integers(len(parts) + 1), extra)
    return tuple(parts)


def test_reading_and_assigning_parts():
    random = np.random.default_rng(1)
    for _ in range(300):
        key, x, expected = random_key(random), tenon.array(CUBE), CUBE.copy()
        assert_array_equal(x[key].numpy(), CUBE[key], strict=True)
        x[key] = -x[key]
        expected[key] = -CUBE[key]
        assert_array_equal(x, expected)
    assert_array_equal(tenon.array(CUBE)[1:, [[0, -1]], ::2], CUBE[1:, [[0, -1]], ::2])


@pytest.mark.parametrize("key", [3, (0, 0, 0, 0), (..., ...), ([0], [0]), CUBE[0, 0] > 0, 0.5])
def test_wrong_indices(key):
    with pytest.raises(IndexError):
        tenon.array(CUBE)[key]


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u2", "i4", "u4", "i8", "uint64", "f2", "f4", ">f8", "g"])
def test_any_type_and_layout(dtype):
    values = CUBE.astype(dtype)
    for view in (
        values,
        values.T,
        values[::-1, ::2],
        values[0, 0, 1],
        values[:0],
        np.broadcast_to(values[0, 1], (2, 5)),
    ):
        assert tenon.array(view).shape == view.shape
        assert_array_equal(tenon.array(view), view)


def test_exchange():
    assert tenon.array([1.5]).dtype == "f32"
    assert_array_equal(tenon.array([1, 1 + 2**-8, 1 + 3 * 2**-8, np.nan], "bf16"), [1, 1, 1 + 2**-6, np.nan])
    assert_array_equal(np.from_dlpack(tenon.from_dlpack(CUBE.T) + 1), CUBE.T + 1)


def test_errors_become_exceptions_and_are_then_gone():
    x = tenon.array(CUBE)
    with pytest.raises(tenon.ArgumentError, match=r"add.*\[3, 4, 5\].*\[4\]"):
        x + [1, 2, 3, 4]
    with pytest.raises(ValueError, match="out of range"):
        x[[7]].numpy()
    with pytest.raises(ValueError, match=r"\(3, 4, 5\).*\(5, 4, 3\)"):
        x.write(CUBE.T)
    with pytest.raises(ValueError, match="another context"):
        x + tenon.zeros(5, context=tenon.Context("host"))
    with pytest.raises(OverflowError):
        x.swapaxes(0, 2**32)
    for wrong in ([1j], ["a"], [None]):
        with pytest.raises(TypeError):
            tenon.array(wrong)
    with pytest.raises(tenon.DeviceError, match="no such thing"):
        tenon.Context("no such thing")
    assert x.max().item() == 59


def test_formulas_follow_stored_arrays():
    x, step = tenon.zeros(2), tenon.Step()
    doubled, before = x * 2, (x * 2).store()
    step.assign(x, x + [1, 2])
    step.run()
    step.run()
    assert_array_equal(doubled, [4, 8])
    assert_array_equal(before, [0, 0])
