"""Sorting, running sums and sampling, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i8", "u1", "?"])
def test_every_length_sorts_stably(dtype):
    host = tenon.Context("host")
    for length in range(20):
        data = RANDOM.integers(0, 5, (2, length, 3)).astype(dtype)
        x = tenon.array(data, context=host)
        assert_array_equal(tenon.argsort(x, 1).numpy(), np.argsort(data, 1, kind="stable"), strict=True)
        for count in {0, min(1, length), length // 3, length}:
            expected = np.argsort(-data.astype(float), 1, kind="stable")[:, :count]
            assert_array_equal(tenon.top_k(x, count, 1)[1].numpy(), expected)


def test_long_rows_with_nan_and_their_gradient():
    data = RANDOM.normal(size=(3, 700)).astype("f").round(2)
    data[1, [5, 300]], data[2, 9] = np.nan, np.inf
    x = tenon.array(data)
    assert_array_equal(tenon.sort(x).numpy(), np.sort(data))
    values, positions = tenon.top_k(x, 5)
    assert_array_equal(values.numpy(), np.sort(data)[:, :-6:-1])
    expected = np.zeros_like(data)
    np.put_along_axis(expected, positions.numpy(), 1, 1)
    assert_array_equal(tenon.gradient(values.sum(), x).numpy(), expected)
    assert x.context.count("fallbacks") == 0
    with pytest.raises(ValueError, match="701 positions"):
        tenon.top_k(x, 701)


def test_running_sums():
    data = RANDOM.normal(size=(37, 3)).astype("f")
    x = tenon.array(data)
    assert_allclose(tenon.cumsum(x, 0).numpy(), data.cumsum(0, float), atol=1e-5)
    assert_array_equal(tenon.cumsum(x > 0, -1).numpy(), (data > 0).cumsum(-1), strict=True)
    assert_array_equal(tenon.gradient(tenon.cumsum(x, 0).sum(), x).numpy()[:, 0], np.arange(37, 0, -1))


def test_choices_follow_the_softmax():
    shares, draws = np.array([0.1, 0, 0.6, 0.3], "f"), 20000
    with np.errstate(divide="ignore"):
        logits = tenon.broadcast_to(tenon.array(np.log(shares) + 5), (draws, 4))
    counts = np.bincount(tenon.random_choice(7, logits).numpy(), minlength=4)
    assert (abs(counts - draws * shares) <= 4 * np.sqrt(draws * shares * (1 - shares))).all()
