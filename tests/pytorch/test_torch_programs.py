"""Other people's libraries, with only the device's name changed, against PyTorch's CPU. None may fall back."""

import os

import pytest

os.environ["TENON_DEVICE"] = "host"
pytest.importorskip("torch")
programs = pytest.importorskip("programs")
NEEDS = {"resnet": "timm", "lora": "peft", "diffusion": "diffusers", "gan": "torch", "dqn": "torch"}


@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_matches_the_cpu(name):
    pytest.importorskip(NEEDS.get(name, "transformers"))
    assert programs.compare(name, is_tiny=True)
