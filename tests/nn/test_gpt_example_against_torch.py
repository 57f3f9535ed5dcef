"""The C example of a small GPT follows PyTorch's loss curve, from the same weights and passages."""

import math
import os
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np

from comparison import copy_weights, tenon, torch
from staged import BUILD

nn, layers = torch.nn, tenon.layers
TEXT = Path("/usr/share/common-licenses/GFDL-1.3")
# As in examples/char_gpt.c and characters.h
WIDTH, HEADS, BLOCKS, BATCH, TIME, RATE, SEED = 64, 4, 2, 32, 32, 0.01, 1
STEPS = 200


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(WIDTH), nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.norm2, self.widen, self.narrow = (
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.Linear(4 * WIDTH, WIDTH),
        )

    def forward(self, x):
        y = self.norm1(x)
        x = (
            x
            + self.attention(y, y, y, attn_mask=torch.ones(TIME, TIME, dtype=torch.bool).triu(1), need_weights=False)[0]
        )
        return x + self.narrow(nn.functional.gelu(self.widen(self.norm2(x))))


class Transformer(nn.Module):
    def __init__(self, alphabet):
        super().__init__()
        self.embedding, self.positions = nn.Embedding(alphabet, WIDTH), nn.Parameter(torch.empty(TIME, WIDTH))
        self.block = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, alphabet)

    def forward(self, characters):
        return self.head(self.norm(self.block(self.embedding(characters) + self.positions)))


def first_weights(alphabet):
    """The same seed, names and shapes give the example's own."""
    params = tenon.Params(SEED)
    x = layers.embedding(params, "embedding", tenon.zeros((1, TIME), "i32"), alphabet, WIDTH)
    params.param("positions", (TIME, WIDTH), ("normal", 0, 1))
    for index in range(BLOCKS):
        with params.prefix("block", index):
            layers.attention(params, "attention", layers.layer_norm(params, "norm1", x), HEADS)
            layers.dense(
                params, "narrow", layers.dense(params, "widen", layers.layer_norm(params, "norm2", x), 4 * WIDTH), WIDTH
            )
    layers.dense(params, "head", layers.layer_norm(params, "norm", x), alphabet)
    return params


def passages(length):
    params, step = tenon.Params(SEED), tenon.Step()
    draws = tenon.random_uniform(params.random_keys(BATCH), (BATCH, 1))
    starts = step.output((draws * (length - length // 10 - TIME)).astype("i32"))
    params.commit(step)
    for _ in range(STEPS):
        step.run()
        yield starts.numpy() + np.arange(TIME + 1)


def their_curve():
    text = TEXT.read_bytes()
    alphabet = list(dict.fromkeys(text))
    characters, net = torch.tensor([alphabet.index(byte) for byte in text]), Transformer(len(alphabet))
    copy_weights(first_weights(len(alphabet)), net)
    optimizer = torch.optim.AdamW(net.parameters(), RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, STEPS, pct_start=0.1, cycle_momentum=False)
    for places in passages(len(text)):
        passage = characters[places]
        loss = nn.functional.cross_entropy(net(passage[:, :-1]).flatten(0, 1), passage[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        yield loss.item() / math.log(2)


class AgainstPyTorch(unittest.TestCase):
    @unittest.skipUnless(TEXT.exists(), f"{TEXT} is missing")
    def test_the_loss_curves_agree(self):
        settings = {"TENON_DEVICE": os.environ.get("TENON_TEST_DEVICE", "cpu"), "TENON_STRICT": "1"}
        command = [BUILD / "examples" / "char_gpt", TEXT, str(STEPS)]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
        ours = {int(step): float(bits) for step, bits in re.findall(r"step (\d+): ([\d.]+) bits", done.stderr)}
        tenon.use(tenon.Context("host"))
        theirs = list(their_curve())
        assert len(ours) == 20
        assert ours[STEPS] < theirs[0] / 2
        # The example prints three decimals, and f32 drifts from f64 by less.
        np.testing.assert_allclose(list(ours.values()), [theirs[step - 1] for step in ours], atol=2e-3, rtol=0)
