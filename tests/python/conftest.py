"""The package under test is staged from the checkout. It runs on the host, unless a test asks for a device."""

import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
staged = importlib.import_module("staged")
staged.stage()
os.environ["TENON_DEVICE"] = "host"


@pytest.fixture
def device():
    return os.environ.get("TENON_TEST_DEVICE", "cpu")


@pytest.fixture
def fashion():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("the package dataset-fashion-mnist is not installed")
    return folder


@pytest.fixture
def shared():
    folder = Path(os.environ.get("TENON_SHARED", staged.ROOT.parent / "shared")) / "data"
    if not folder.is_dir():
        pytest.skip("../shared is missing")
    return folder


@pytest.fixture
def script(tmp_path):
    """Runs Python source in a new process, outside the checkout, and gives what it printed."""

    def run(source, **environment):
        command = [sys.executable, "-c", textwrap.dedent(source)]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        assert "Exception ignored" not in done.stderr
        return done.stdout

    return run
