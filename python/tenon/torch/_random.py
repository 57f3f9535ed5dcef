"""Each random operator gets a key of its own, from the seed and a count. Tenon's numbers are functions of their key."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

import torch

_WORD = (1 << 64) - 1


@dataclass
class State:
    seed: int
    count: int = 0


state = State(secrets.randbits(63))


def next_key(generator: torch.Generator | None = None) -> int:
    """In the range of i32."""
    if generator is not None:
        return int(torch.randint(-(1 << 31), 1 << 31, (), generator=generator, device="cpu"))
    state.count += 1
    mixed = state.seed
    for word in (0, state.count):  # SplitMix64
        mixed = (mixed + word + 0x9E3779B97F4A7C15) & _WORD
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _WORD
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _WORD
    return (mixed >> 32) - (1 << 31)
