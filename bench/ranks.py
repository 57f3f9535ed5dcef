#!/usr/bin/env python3
"""Trains `go` on random data with 1 and 2 ranks of one CPU core each, and prints the speed-up. Needs Open MPI."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

BATCH, STEPS = 128, 7
ONE_THREAD = {"POCL_MAX_PTHREAD_COUNT": "1", "POCL_CPU_MAX_CU_COUNT": "1"}


def examples_per_second(tenon: str, data: Path, ranks: int) -> float:
    launcher = ["mpirun", "--allow-run-as-root", "-n", str(ranks), "--use-hwthread-cpus", "--bind-to", "hwthread"]
    train = [tenon, "train", "--net", "go", "--data", str(data), "--batch", str(BATCH), "--epochs", "1"]
    options = ["--val-split", "0", "--optimizer", "sgd", "--lr", "0.001", "--device", "cpu", "--json"]
    output = subprocess.check_output([*launcher, *train, *options], env={**os.environ, **ONE_THREAD}, text=True)
    return float(json.loads(output.splitlines()[-1])["examples_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", default="build/tenon")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "boards.npz"
        boards = np.random.default_rng(0).integers(0, 2, (BATCH * STEPS, 7, 19, 19), dtype=np.uint8)
        np.savez(data, x=boards, y=np.arange(len(boards)) % 361)
        rounds = [[examples_per_second(arguments.tenon, data, n) for n in (1, 2)] for _ in range(arguments.rounds)]
    one, two = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    print(json.dumps({"one_rank": one, "two_ranks": two, "speedup": round(two / one, 2)}))


if __name__ == "__main__":
    main()
