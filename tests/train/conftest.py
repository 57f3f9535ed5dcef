import pytest

from train_support import write_npz


@pytest.fixture
def data(tmp_path):
    return write_npz(tmp_path / "data.npz")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.safetensors"
