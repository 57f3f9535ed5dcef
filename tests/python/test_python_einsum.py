"""tenon.einsum, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon

CASES = [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("kj, Bk", (2, 3), (4, 2)),
    ("ii", (3, 3)),
    ("iji->ji", (3, 2, 3)),
    ("iijj,j->i", (2, 2, 3, 3), (3,)),
    ("i,j", (2,), (3,)),
    (",i->", (), (3,)),
    ("ij,ij->j", (1, 3), (2, 3)),
    ("bhid,bhjd->bhij", (2, 2, 3, 4), (2, 2, 5, 4)),
    ("...ij,jk,...kk->...ki", (2, 1, 3, 4), (4, 5), (2, 5, 5)),
    ("i...,i...", (2, 3), (2, 4, 1)),
    ("ij,jk->ik", (2, 0), (0, 3)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_values_and_gradients(case):
    equation, *shapes = case
    random = np.random.default_rng(0)
    operands = [random.normal(size=shape) for shape in shapes]
    arrays = [tenon.array(operand, "f64") for operand in operands]
    result, expected = tenon.einsum(equation, *arrays), np.einsum(equation, *operands)
    assert result.shape == expected.shape
    assert_allclose(result.numpy(), expected, atol=1e-12)
    weights = np.asarray(random.normal(size=expected.shape))
    for index, gradient in enumerate(tenon.gradients((result * weights).sum(), arrays)):
        slopes = np.zeros(shapes[index])
        for position in np.ndindex(slopes.shape):  # the sum is linear in each operand
            unit = np.zeros_like(slopes)
            unit[position] = 1
            slopes[position] = (np.einsum(equation, *operands[:index], unit, *operands[index + 1 :]) * weights).sum()
        assert_allclose(gradient.numpy(), slopes, atol=1e-12)


@pytest.mark.parametrize("types", [("i4", "i8"), ("u1", "u1"), ("?", "?"), ("u1", "f4")])
@pytest.mark.parametrize("equation", ["ij,jk->k", "ij,jk->ik"])
def test_types(equation, types):
    a, b = (np.arange(9).reshape(3, 3).astype(name) for name in types)
    assert_array_equal(tenon.einsum(equation, a, b).numpy(), np.einsum(equation, a, b), strict=True)


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("ij", "1 terms for 2 operands"),
        ("ij,k", "gives operand 1 1 axes"),
        ("ij,jk", "axis 0 of operand 1 has length 2, not 3"),
        ("ii,jk", "axis 1 of operand 0 has length 3, not 2"),
        ("ij,ij->ii", "'i' twice"),
        ("ij,ij->k", "no operand has"),
        ("i1,ij", "only letters"),
        ("......,ij", "one '...'"),
        ("ij,ij->abcdefghijklmnopqrstuvwxyz", "more than 10 axes"),
    ],
)
def test_bad_equations(equation, cause):
    with pytest.raises(tenon.TenonError, match=cause):
        tenon.einsum(equation, np.ones((2, 3)), np.ones((2, 3)))


def test_limits():
    with pytest.raises(tenon.TenonError, match="more than 10 axes"):
        tenon.einsum("abcdef,ghijkl,abcdefghij->kl", np.ones((1,) * 6), np.ones((1,) * 6), np.ones((1,) * 10))
    with pytest.raises(tenon.TenonError, match="the limit is 64"):
        tenon.einsum("," * 64, *[1.0] * 65)
    with pytest.raises(ValueError, match="no operands"):
        tenon.einsum("")
