"""Writes the seeds of fuzz_netdef.c into a folder."""

import sys
from pathlib import Path

SEEDS = [
    "rt2-rp8-flip-2*(4c3{z,relu,skip=1}-mp2)-drop-5n{nobias,tanh}-3n",
    "4c3zs2-bn-res(4c1-gelu)-res(6c3zs2)-ap3zs1-drop0.25-gap",
    "resnet18",
]
for index, seed in enumerate(SEEDS):
    Path(sys.argv[1], f"{index}.txt").write_text(seed)
