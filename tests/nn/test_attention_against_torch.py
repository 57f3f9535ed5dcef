"""Attention's options, and the ways people write it by hand, agree with PyTorch and reach the fused kernels."""

import math

import numpy as np

from comparison import as_test_case, both_sides, check, normal, tenon, torch

F, fn, c = torch.nn.functional, tenon.functional, tenon._library
CASES = {}
BATCH, HEADS, QUERIES, KEYS, SIZE = 2, 4, 18, 21, 8
SCORES = (BATCH, HEADS, QUERIES, KEYS)
DISTANCE = np.arange(QUERIES)[:, None] - np.arange(KEYS)  # from a key to a query
SEEN = normal(BATCH, 1, QUERIES, KEYS) > 0
SEEN[:, :, :, 0] = True
SOME_BLIND = SEEN & (np.arange(QUERIES) % 5 != 0)[:, None]


def assert_fused(y, inputs):
    """On a CPU: the output's kernel, and the two of the gradients. f64 is never fused."""
    step, names = tenon.Step(), []
    for gradient in tenon.gradients((y * y).sum(), inputs):
        step.output(gradient)
    note = y.context._callback(
        "tn_kernel_handler", lambda kernel: names.append(c.struct_at("tn_kernel_source", kernel).description)
    )
    y.context._call("tn_step_kernels", step, "cpu", None, note, None)
    assert sum(name.startswith(b"attention") for name in names) == (3 if y.dtype == "f32" else 0), names


def compare(name, ours, theirs, *inputs):
    def case(dtype):
        our_inputs, their_inputs, *reals = both_sides(inputs, dtype)
        y = ours(*our_inputs)
        check(dtype, y, theirs(*their_inputs), *reals)
        assert_fused(y, our_inputs[:3])

    CASES[name] = case


def option(name, mask=None, **options):
    key_heads = options.get("key_heads", HEADS)

    def theirs(*rows):
        heads = [x.unflatten(2, (-1, SIZE)).transpose(1, 2) for x in rows]
        allowed = None if mask is None else torch.tensor(mask)
        y = F.scaled_dot_product_attention(*heads, allowed, scale=options.get("scale"), enable_gqa=True)
        return y.transpose(1, 2).flatten(2)

    shapes = (BATCH, QUERIES, HEADS * SIZE), *2 * [(BATCH, KEYS, key_heads * SIZE)]
    compare(name, lambda *rows: fn.attention(*rows, HEADS, **options), theirs, *shapes)


option("grouped", DISTANCE >= 0, key_heads=2, causal=True)
option("one_key_head", key_heads=1, scale=0.7)
option("window", abs(DISTANCE) < 4, window=4)
option("causal_window", (DISTANCE >= 0) & (DISTANCE < 4), window=4, causal=True)
option("past", (DISTANCE >= -3) & (DISTANCE < 2), window=5, past=3, causal=True)


def dropout_factors(dtype):
    return tenon.layers.dropout(tenon.Params(seed=5), tenon.full(SCORES, 1, dtype), 0.25).numpy()


def dropout(dtype):
    ours, theirs, *reals = both_sides([(BATCH, QUERIES, HEADS * SIZE), *2 * [(BATCH, KEYS, HEADS * SIZE)]], dtype)
    factors = torch.tensor(dropout_factors(dtype)).double()
    assert 0.2 < (factors == 0).double().mean() < 0.3
    q, k, v = (x.unflatten(2, (-1, SIZE)).transpose(1, 2) for x in theirs)
    expected = ((q @ k.mT / math.sqrt(SIZE)).softmax(-1) * factors @ v).transpose(1, 2).flatten(2)
    params = tenon.Params(seed=5)
    check(dtype, fn.attention(*ours, HEADS, dropout=0.25, params=params), expected, *reals)
    params.begin(False)
    np.testing.assert_array_equal(fn.attention(*ours, HEADS, dropout=0.25, params=params), fn.attention(*ours, HEADS))


CASES["dropout"] = dropout


def by_hand(name, weights, *extras, lead=(BATCH, HEADS)):
    """`weights(scores, softmax, where, *extras)` runs on both sides."""

    def ours(q, k, v, *rest):
        return weights(q @ k.swapaxes(-1, -2), lambda x: fn.softmax(x, -1), tenon.where, *rest) @ v

    def theirs(q, k, v, *rest):
        return weights(q @ k.mT, lambda x: x.softmax(-1), torch.where, *rest) @ v

    compare("by_hand_" + name, ours, theirs, (*lead, QUERIES, SIZE), *2 * [(*lead, KEYS, SIZE)], *extras)


by_hand("matrices", lambda s, softmax, _: softmax(s), lead=())
by_hand("stacks", lambda s, softmax, _: softmax(s / 3), lead=(3,))
by_hand("five_axes", lambda s, softmax, _: softmax(0.5 * s), lead=(2, 1, 3))
by_hand("bias_then_scale", lambda s, softmax, _, bias: softmax((bias + s) * 0.5 - bias), (HEADS, QUERIES, KEYS))
by_hand("hidden", lambda s, softmax, where, seen: softmax(where(seen, s, -math.inf)), SEEN)
by_hand("filled", lambda s, softmax, where, seen: softmax(where(~seen, -1e9, s / 2)), SOME_BLIND)
by_hand("filled_gently", lambda s, softmax, where, seen: softmax(where(seen, s, -1.0) / 2), SEEN)
by_hand("reshaped", lambda s, softmax, _: softmax(s.reshape(SCORES) / 2).reshape(s.shape), lead=(BATCH * HEADS,))
by_hand("heads_masked", lambda s, softmax, _, kept: softmax(s) * kept / 0.5, np.array([1, 0, 1, 1]).reshape(4, 1, 1))


def with_nan_removed(dtype):
    ours, theirs, *reals = both_sides([(BATCH, HEADS, QUERIES, SIZE), *2 * [(BATCH, HEADS, KEYS, SIZE)]], dtype)
    q, k, v = ours
    shares = fn.softmax(q @ k.swapaxes(-1, -2) + tenon.array(np.where(SOME_BLIND, 0, -np.inf), dtype), -1)
    expected = F.scaled_dot_product_attention(*theirs, torch.tensor(SOME_BLIND), scale=1)
    y = tenon.where(shares != shares, 0.0, shares) @ v  # noqa: PLR0124
    check(dtype, y, expected, *reals)
    assert_fused(y, ours)


def gradients_by_its_parts(dtype):
    """Attention maps are differentiated by, as in Grad-CAM, and so are scales and the weights of heads."""
    given = [(HEADS, QUERIES, SIZE), *2 * [(HEADS, KEYS, SIZE)], (HEADS, 1, 1)]
    sides = []
    for (q, k, v, heads), softmax, scale in zip(
        both_sides(given, dtype)[:2],
        (fn.softmax, torch.softmax),
        (tenon.full((), 0.5, dtype), torch.tensor(0.5, dtype=torch.float64, requires_grad=True)),
        strict=True,
    ):
        scores = q @ k.swapaxes(-1, -2)
        shares = softmax(scores * scale, -1)
        sides.append(((shares * heads) @ v, [scores, shares, scale, heads]))
    (ours, our_parts), (theirs, their_parts) = sides
    for our_part, their_part in zip(our_parts, their_parts, strict=True):
        check(dtype, ours, theirs, [our_part], [their_part])


def repeated_positions(dtype):
    """A group's queries lie one after the other, so a query's position is not its row."""
    (q, k, v), theirs, *reals = both_sides([(2 * 16, SIZE), (16, SIZE), (16, SIZE)], dtype)
    positions = tenon.broadcast_to(tenon.arange(16).reshape(16, 1), (2, 16, 1)).reshape(32, 1)
    y = fn.softmax(tenon.where(tenon.arange(16) <= positions, q @ k.swapaxes(0, 1), -math.inf)) @ v
    check(
        dtype, y, F.scaled_dot_product_attention(*theirs, torch.ones(16, 16).tril().repeat(2, 1) > 0, scale=1), *reals
    )


def rows_that_straddle_others(dtype):
    ours, theirs, *reals = both_sides([(2, 16, 16), (3, 16, 16), (17, 24)], dtype)

    def attend(q, k, v, softmax, spread):
        k = k.swapaxes(0, 1).reshape(16, 48)[:, 8:40].reshape(16, 2, 16).swapaxes(0, 1)
        return softmax(q @ k.swapaxes(1, 2) / 4, -1) @ spread(v[:, :16].reshape(-1)[8:264].reshape(16, 16), q.shape)

    check(
        dtype, attend(*ours, fn.softmax, tenon.broadcast_to), attend(*theirs, torch.softmax, torch.broadcast_to), *reals
    )


def sixteen_bits_with_a_mean(dtype):
    """Keys and values far from 0 make the queries' gradient a difference of large numbers."""
    data = [normal(HEADS, 12, 64, seed=at) + mean for at, mean in enumerate((0, 3, 3))]
    q, k, v = (tenon.array(x, "bf16") for x in data)
    theirs = [torch.tensor(x.astype("f64").numpy(), requires_grad=True) for x in (q, k, v)]
    y = fn.softmax((q @ k.swapaxes(1, 2)).astype(dtype) / 8).astype("bf16") @ v
    found = tenon.gradient((y.astype(dtype) * tenon.array(data[0], dtype)).sum(), q).astype("f64").numpy()
    (F.scaled_dot_product_attention(*theirs) * torch.tensor(data[0])).sum().backward()
    # A few roundings of 2^-9; from the rounded output, it would be 8%.
    assert np.linalg.norm(found - theirs[0].grad.numpy()) < 0.03 * theirs[0].grad.norm()


def other_softmaxes_stay_apart(dtype):
    ours, theirs, *reals = both_sides(3 * [(HEADS, KEYS, KEYS)], dtype)
    (q, k, v), (their_q, their_k, their_v) = ours, theirs
    check(dtype, fn.softmax(q @ k, 1) @ v, (their_q @ their_k).softmax(1) @ their_v, *reals)
    check(dtype, fn.softmax((q @ k) * -2, 2) @ v, (their_q @ their_k * -2).softmax(2) @ their_v, *reals)
    transposed = (their_q @ their_k).transpose(0, 1).softmax(2).reshape(HEADS, KEYS, KEYS)
    check(dtype, fn.softmax((q @ k).swapaxes(0, 1), 2).reshape(q.shape) @ v, transposed @ their_v, *reals)


ODD_ONES = with_nan_removed, repeated_positions, rows_that_straddle_others
CASES |= {
    case.__name__: case
    for case in (*ODD_ONES, gradients_by_its_parts, sixteen_bits_with_a_mean, other_softmaxes_stay_apart)
}
AgainstPyTorch = as_test_case(
    CASES, ["past", "dropout", "by_hand_filled", "by_hand_stacks", *(case.__name__ for case in ODD_ONES)]
)
