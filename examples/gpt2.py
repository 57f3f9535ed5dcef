#!/usr/bin/env python3
"""Continues a text with GPT-2, from its published weights. Each token is one run of one compiled step.

usage: gpt2.py TEXT [TOKENS]        It needs the packages huggingface_hub, safetensors and tokenizers.
"""

import sys
from collections.abc import Iterator
from typing import Any

import tenon
from tenon import functional as fn

HEAD_SIZE = 64


def decode(file: dict[str, Any], prompt: list[int], count: int) -> Iterator[int]:
    """Gives the likeliest next token, `count` times."""
    weights = {name: tenon.array(values) for name, values in file.items() if not name.endswith(".attn.bias")}
    length, width = len(prompt) + count, weights["wte.weight"].shape[1]
    token, position, step = tenon.zeros(1, "i64"), tenon.zeros(1, "i64"), tenon.Step()
    places = tenon.arange(length)

    def norm(x: tenon.Array, name: str) -> tenon.Array:
        return fn.layer_norm(x, weights[name + ".weight"], weights[name + ".bias"])

    def dense(x: tenon.Array, name: str) -> tenon.Array:
        return x @ weights[name + ".weight"] + weights[name + ".bias"]

    def with_past(row: tenon.Array) -> tenon.Array:
        cache = tenon.zeros((1, length, width))
        rows = tenon.where((places == position)[:, None], row, cache)
        step.assign(cache, rows)
        return rows

    x = (tenon.take(weights["wte.weight"], token, 0) + tenon.take(weights["wpe.weight"], position, 0))[None]
    for block in (f"h.{number}." for number in range(sum(name.endswith("ln_1.bias") for name in weights))):
        query, key, value = dense(norm(x, block + "ln_1"), block + "attn.c_attn").reshape(3, 1, 1, width)
        seen = fn.attention(query, with_past(key), with_past(value), width // HEAD_SIZE, places <= position)
        x = x + dense(seen, block + "attn.c_proj")
        y = dense(norm(x, block + "ln_2"), block + "mlp.c_fc")
        x = x + dense(0.5 * y * (1 + tenon.tanh(0.7978845608 * (y + 0.044715 * y * y * y))), block + "mlp.c_proj")
    step.assign(token, fn.dense(norm(x, "ln_f"), weights["wte.weight"])[0].argmax(-1))
    step.assign(position, position + 1)
    for place in range(length - 1):
        if place < len(prompt):
            token.write([prompt[place]])
        step.run()
        if place >= len(prompt) - 1:
            yield int(token.item())


def main() -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    if len(sys.argv) not in (2, 3) or not sys.argv[1]:
        sys.exit(__doc__)
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    file = load_file(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    tokens = decode(file, tokenizer.encode(sys.argv[1]).ids, int(sys.argv[2]) if len(sys.argv) > 2 else 200)
    print(sys.argv[1] + tokenizer.decode(list(tokens)))


if __name__ == "__main__":
    main()
