"""Results that rounding, padding or overflow could spoil silently, against NumPy in float64 and exact integers."""

import math

import numpy as np
import pytest

import tenon

# The device's own schedules, and those of cards that are emulated on it.
OWN = ("", "fp32")


@pytest.fixture
def open_as(device, monkeypatch):
    def open_context(schedules, precision, winograd=None):
        for name, value in ("TENON_SCHEDULES", schedules), ("TENON_WINOGRAD", winograd):
            if value:
                monkeypatch.setenv(name, value)
        return tenon.Context("host" if schedules == "host" else device, precision=precision, strict=True)

    return open_context


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def convolve(x, w, slope, stride, padding, groups=1):
    """The output and the input's gradient, weight by weight."""
    padded = np.pad(x.astype("d"), [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2])
    height, width = ((length - size) // stride + 1 for length, size in zip(padded.shape[2:], w.shape[2:], strict=True))
    y, gradient = np.zeros((len(x), len(w), height, width)), np.zeros_like(padded)
    for i, j in np.ndindex(w.shape[2:]):
        window = np.s_[:, :, i : i + height * stride : stride, j : j + width * stride : stride]
        if groups > 1:
            y += padded[window] * w[:, 0, i, j, None, None]
            gradient[window] += slope(y.shape) * w[:, 0, i, j, None, None]
        else:
            y += np.einsum("bcyx,oc->boyx", padded[window], w[:, :, i, j])
            gradient[window] += np.einsum("boyx,oc->bcyx", slope(y.shape), w[:, :, i, j])
    return y, gradient[:, :, padding : padding + x.shape[2], padding : padding + x.shape[3]]


@pytest.mark.parametrize(
    ("setting", "planes", "size", "stride", "padding", "groups", "tolerance"),
    [
        (OWN, 3, 3, 2, 0, 1, 1e-5),
        (OWN, 3, 4, 2, 1, 1, 1e-5),
        (OWN, 8, 3, 2, 1, 8, 1e-5),
        (("fma", "fp32"), 4, 2, 3, 0, 1, 1e-5),
        (("mma", "bf16"), 3, 7, 2, 3, 1, 2e-2),
        ((*OWN, "1"), 8, 3, 1, 1, 1, 1e-5),
        ((*OWN, "1"), 16, 3, 1, 1, 1, 1e-5),
        (("fma", "fp32", "1"), 4, 5, 1, 2, 1, 2e-5),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_what_is_not_finite_reaches_only_what_reads_it(
    open_as, setting, planes, size, stride, padding, groups, tolerance
):
    def slope(shape):
        values = normal(*shape, seed=2)
        values[0, 0, 3, 2], values[1, 1, 2, 3] = np.nan, np.inf
        return values

    x, w = normal(2, planes, 17, 18), normal(max(planes, 8), planes // groups, size, size, seed=1)
    x[0, 1, 8, 8], x[1, 0, 5, 10] = np.nan, np.inf
    expected = convolve(x, w, slope, stride, padding, groups)
    inputs = tenon.array(x, context=open_as(*setting))
    y = tenon.functional.conv(inputs, w, stride=stride, padding=padding, groups=groups)
    for found, wanted in zip((y, tenon.gradient((y * slope(y.shape)).sum(), inputs)), expected, strict=True):
        largest = np.abs(wanted[np.isfinite(wanted)]).max()
        np.testing.assert_allclose(found.numpy(), wanted, atol=tolerance * largest)


@pytest.mark.parametrize("setting", [("host", "fp32"), OWN, ("fma", "fp32"), ("mma", "tf32"), ("wgmma", "tf32")])
@pytest.mark.parametrize(("rows", "after_product"), [(24, False), (70001, False), (1000, True)])
def test_batch_norm_of_a_large_mean(open_as, setting, rows, after_product):
    context = open_as(*setting)
    x = np.round(normal(rows, 8) * 64) / 64
    inputs = tenon.array(x, context=context)
    inputs = (inputs @ np.eye(8, dtype="f") if after_product else inputs) + np.float32(10000.5)
    params = tenon.Params(context=context)
    params.begin(training=True)
    found = tenon.layers.batch_norm(params, "norm", inputs).numpy()
    # A few of f32's last places at 10,000, which are 0.001 each.
    np.testing.assert_allclose(found, (x - x.mean(0, dtype="d")) / np.sqrt(x.var(0, dtype="d") + 1e-5), atol=4e-3)


def rounded_to_tf32(x):
    return ((x.view("u4") + 0x1000) & 0xFFFFE000).view("f").astype("d")


@pytest.mark.parametrize("card", ["sm_86", "sm_90", "gfx942"])
def test_tf32_rounds_its_operands_and_nothing_else(open_as, card):
    context = open_as(card, "tf32")
    a, b = np.abs(normal(40, 96)), np.abs(normal(96, 48, seed=1))
    stored = tenon.array(a, context=context)
    doubled = stored * 2
    step = tenon.Step(context)
    outputs = [step.output(value) for value in (stored @ b, doubled @ b, doubled - doubled.max(0))]
    step.run()
    expected = rounded_to_tf32(a) @ rounded_to_tf32(b)
    # Cutting the operands short would be off by 7e-4.
    np.testing.assert_allclose(outputs[0].numpy(), expected, rtol=1e-5)
    np.testing.assert_allclose(outputs[1].numpy(), 2 * expected, rtol=1e-5)
    np.testing.assert_array_equal(outputs[2].numpy(), 2 * a - 2 * a.max(0))


def test_a_bf16_operand_leaves_the_slices_of_its_view_exact(open_as):
    context = open_as("", "bf16")
    x = normal(16, 16)
    view = tenon.array(x, context=context)[2:10]
    step = tenon.Step(context)
    outputs = [step.output(view[row : row + 1] + 0.5) for row in range(6)]
    step.output(view @ normal(16, 8))
    step.run()
    np.testing.assert_array_equal(np.concatenate([output.numpy() for output in outputs]), x[2:8] + 0.5)


@pytest.mark.parametrize("setting", [OWN, ("fma", "fp32")])
def test_a_long_dot_product(open_as, setting):
    x = np.full(4_000_000, 1.1, "f")
    held = tenon.array(x, context=open_as(*setting))
    assert float(held @ held) == pytest.approx(x.astype("d") @ x.astype("d"), rel=1e-3)


def test_the_gradient_of_a_pool_whose_windows_overhang(open_as):
    x = normal(3, 3, 4, 1, 3)
    held = tenon.array(x, context=open_as("fma", "fp32"))
    y = tenon.functional.max_pool(held, (4, 3, 2), stride=5, dilation=(2, 2, 1), round_up=True)
    window = x[:, :, ::2, :, :2]
    expected = np.zeros_like(x)
    expected[:, :, ::2, :, :2] = 2 * window * (window == window.max((2, 3, 4), keepdims=True))
    np.testing.assert_array_equal(tenon.gradient((y * y).sum(), held).numpy(), expected)


@pytest.mark.parametrize("setting", [("host", "fp32"), OWN])
@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.filterwarnings("ignore:overflow")
def test_integer_powers_and_quotients_are_exact(open_as, setting, dtype):
    context, limits = open_as(*setting), np.iinfo(dtype)
    a = np.array([limits.min, limits.min + 1, -46341, -7, 0, 3, 4097, limits.max], dtype)
    b = np.array([3, 2, 2, 11, 0, 19, 2, 1], dtype)
    divisors = np.array([3, -1, 5, -2, 7, -4, limits.min, -2], dtype)
    x, y = tenon.array(a, context=context), tenon.array(b, context=context)
    for found, expected in (x**y, a**b), (x**2, a**2), (3**y, 3**b), (x // divisors, a // divisors), (x // 3, a // 3):
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)
    assert (y[:2] ** -1).numpy() == pytest.approx([1 / 3, 1 / 2])
    assert (y[:2] ** [-1, 2]).numpy() == pytest.approx([1 / 3, 4])


def test_a_real_floor_division_by_zero():
    np.testing.assert_array_equal(
        (tenon.array([1.0, -1, 0, 7]) // [0.0, 0, 0, -2]).numpy(), [np.inf, -np.inf, np.nan, -4]
    )


def test_a_wide_product_covers_its_bands_of_tiles(open_as):
    context = open_as("fma", "fp32")
    a, b = normal(2500, 8), normal(8, 7001, seed=1)
    product = tenon.array(a, context=context) @ tenon.array(b, context=context)
    assert np.abs(product.numpy() - a @ b).max() < 1e-4


@pytest.mark.parametrize("norm", [tenon.functional.layer_norm, tenon.functional.rms_norm])
def test_a_norm_of_f16_whose_squares_overflow(open_as, norm):
    x = tenon.array([[-700, 100, 700, -100]], "f16", open_as("host", "fp32"))
    np.testing.assert_allclose(norm(x).numpy(), [[-1.4, 0.2, 1.4, -0.2]], rtol=1e-3)


def test_erf_keeps_to_its_range_and_to_opencls_16_units_in_the_last_place(open_as):
    sizes = np.concatenate([np.linspace(0, 5, 4000), np.geomspace(1e-30, 1e30, 94), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype("f")
    found = tenon.erf(tenon.array(x, context=open_as(*OWN))).numpy()
    np.testing.assert_allclose(found, [math.erf(each) for each in x], rtol=16 * 2.0**-24)
    assert np.nanmax(abs(found)) == 1
    assert (abs(found[abs(x) > 4]) == 1).all()
