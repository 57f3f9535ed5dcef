"""These tests plan for cards that are not here, and share bench/'s way of compiling for them."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench"))


@pytest.fixture(scope="session")
def tenon():
    return Path(os.environ.get("TENON_BUILD", ROOT / "build")).resolve() / "tenon"
