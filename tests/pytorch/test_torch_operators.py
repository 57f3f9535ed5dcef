"""A seeded slice of PyTorch's own operator samples, on the host. `operator_samples.py` runs them all."""

import os
import random
from pathlib import Path

import pytest

os.environ["TENON_DEVICE"] = "host"
pytest.importorskip("torch")
pytest.importorskip("expecttest")
samples = pytest.importorskip("operator_samples")
LINES = Path(__file__).with_name("known_gaps.txt").read_text().splitlines()
GAPS = dict(line.split(" ", 1) for line in LINES if not line.startswith(("#", "of ")))


@pytest.mark.parametrize("name", random.Random(0).sample(sorted(samples.OPERATORS), 250))
def test_agrees_with_the_cpu(name):
    outcome = samples.try_operator(name, most_samples=6)
    gap = GAPS.get(name, "")
    assert not outcome.failure or gap.startswith("sample")
    assert not outcome.fallbacks or gap
