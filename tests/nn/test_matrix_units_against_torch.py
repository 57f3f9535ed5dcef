"""Fused attention and recurrent layers in 16 bits agree with PyTorch in f64.

With $TENON_TEST_DEVICE, every case runs on that device's matrix units. Without it, a case that has all of attention's
options runs on each emulated instruction.
"""

import math
import os

import numpy as np
import pytest

from comparison import assert_close, both_sides, computed, normal, tenon, torch

fn, c = tenon.functional, tenon._library
DEVICE = os.environ.get("TENON_TEST_DEVICE")
EMULATED = {"sm_75": "fp16", "sm_86": "bf16", "sm_90": "fp16", "gfx1100": "bf16", "gfx1201": "fp16", "gfx942": "bf16"}
EMULATED |= {"dg2": "fp16", "bmg": "bf16"}
# Of the largest element: a few roundings of the operands and the shares, which the scores' size magnifies.
TOLERANCES = {"bf16": 3e-2, "fp16": 4e-3}
BATCH, HEADS = 2, 4

EVERYTHING = {"causal": True, "window": 30, "past": 20, "key_heads": 2, "dropout": 0.25, "mask": "added", "scale": 0.2}
# name: queries, keys, head size, options
ATTENTIONS = {
    "cross": (197, 333, 64, {}),
    "causal": (600, 600, 64, {"causal": True}),
    "padded": (130, 130, 64, {"mask": "padding"}),
    "added": (70, 200, 32, {"mask": "added"}),
    "window": (500, 500, 80, {"window": 100}),
    "grouped": (300, 300, 128, {"key_heads": 1, "causal": True}),
    "dropout": (150, 150, 96, {"dropout": 0.25}),
    "past": (40, 2100, 256, {"past": 2060, "causal": True}),
    "odd_head": (100, 400, 40, {"scale": 0.3}),
    "everything": (270, 290, 64, EVERYTHING),
}


def compare(ours, theirs, our_inputs, their_inputs, precision, kernel):
    mixture = normal(*theirs.shape, seed=99)
    slopes = tenon.gradients((ours * tenon.array(mixture, "f32")).sum(), our_inputs)
    expected = torch.autograd.grad((theirs * torch.tensor(mixture)).sum(), their_inputs)
    for index, pair in enumerate(zip(computed([ours, *slopes]), [theirs, *expected], strict=True)):
        assert_close(*pair, TOLERANCES[precision], f"gradient {index}" if index else "value")
    context, step, names = ours.context, tenon.Step(), []
    step.output(slopes[1])
    note = context._callback(
        "tn_kernel_handler", lambda k: names.append(c.struct_at("tn_kernel_source", k).description)
    )
    context._call("tn_step_kernels", step, None, None, note, None)
    assert sum(name.startswith(kernel) for name in names) == 2, names
    assert context.count("fallbacks") == 0


def attention(precision, queries, keys, size, options):
    options, scores = dict(options), (BATCH, HEADS, queries, keys)
    key_heads = options.get("key_heads", HEADS)
    ours, theirs, *_ = both_sides([(BATCH, queries, HEADS * size), *2 * [(BATCH, keys, key_heads * size)]], "f32")
    distance = np.arange(queries)[:, None] + options.get("past", 0) - np.arange(keys)
    seen = (abs(distance) < options.get("window", math.inf)) & ((distance >= 0) | ("causal" not in options))
    bias = np.where(seen, 0, -np.inf)
    if options.get("mask") == "padding":
        options["mask"] = np.arange(keys) < np.array([keys, keys // 3]).reshape(BATCH, 1, 1, 1)
        bias = bias + np.where(options["mask"], 0, -np.inf)
    elif "mask" in options:
        options["mask"] = normal(HEADS, queries, keys).astype(np.float32)
        bias = bias + options["mask"]
    factors = tenon.layers.dropout(tenon.Params(seed=5), tenon.full(scores, 1, "f32"), options.get("dropout", 0))
    q, k, v = (x.unflatten(2, (-1, size)).transpose(1, 2) for x in theirs)
    k, v = (x.repeat_interleave(HEADS // key_heads, 1) for x in (k, v))
    shares = (q @ k.mT * options.get("scale", size**-0.5) + torch.tensor(bias)).softmax(-1)
    expected = (shares * torch.tensor(factors.numpy()) @ v).transpose(1, 2).flatten(2)
    y = fn.attention(*ours, HEADS, params=tenon.Params(seed=5), **options)
    compare(y, expected, ours, theirs, precision, b"attention")


def recurrent(precision, cell, length, batch, width):
    rows = {"lstm": 4, "gru": 3}[cell] * width
    weights = normal(rows, 8) / 2, normal(rows, width, seed=1) / math.sqrt(width)
    ours, theirs, *_ = both_sides([(length, batch, 8), *(w.astype(np.float32).astype(float) for w in weights)], "f32")
    zeros = torch.zeros(1, batch, width, dtype=torch.float64)
    first = (zeros, zeros) if cell == "lstm" else zeros
    expected = getattr(torch, cell)(theirs[0], first, theirs[1:], False, 1, 0, False, False, False)[0]
    compare(getattr(fn, cell)(ours[0], ours[1:])[0], expected, ours, theirs, precision, b"recurrent")


def use_matrix_units(precision):
    context = tenon.use(tenon.Context(DEVICE or "cpu", precision))
    if not context.has_matrix_units(precision):
        pytest.skip(f"the device has no matrix units for {precision}")


if DEVICE:

    @pytest.mark.parametrize("precision", TOLERANCES)
    @pytest.mark.parametrize("name", ATTENTIONS)
    def test_attention(name, precision):
        use_matrix_units(precision)
        attention(precision, *ATTENTIONS[name])

    @pytest.mark.parametrize("case", [("bf16", "lstm", 50, 70, 650), ("fp16", "gru", 40, 3, 1024)], ids=str)
    def test_recurrent(case):
        use_matrix_units(case[0])
        recurrent(*case)

else:

    @pytest.mark.parametrize("card", EMULATED)
    def test_emulated_attention(card, monkeypatch):
        monkeypatch.setenv("TENON_SCHEDULES", card)
        use_matrix_units(EMULATED[card])
        attention(EMULATED[card], 21, 41, 32, EVERYTHING)

    def test_emulated_recurrent(monkeypatch):
        monkeypatch.setenv("TENON_SCHEDULES", "sm_86")
        use_matrix_units("bf16")
        recurrent("bf16", "lstm", 6, 3, 20)
