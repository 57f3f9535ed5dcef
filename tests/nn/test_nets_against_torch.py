"""ConvNeXt, ViT and the nets on tokens give the logits of the modules that they are timed against."""

import importlib
import sys
import unittest
from pathlib import Path

import numpy as np

from comparison import as_test_case, assert_close, computed, normal, tenon, torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
peers = importlib.import_module("pytorch_nets")
CASES = {}
# Both sides are in f32, through up to 18 blocks.
TOLERANCE = 1e-4


def share_weights(params, module, their_name=str):
    """Parameters that start as constants get noise first, or they would hide themselves and the layers before."""
    generator, state = np.random.default_rng(0), {}
    for name, array in params.items():
        values = array.numpy()
        if values.flat[0] == values.flat[-1]:
            values = values + 0.1 * generator.standard_normal(values.shape, np.float32)
            array.write(values)
        state[their_name(name)] = torch.from_numpy(values)
    module.load_state_dict(state, assign=True)
    return module.eval().requires_grad_(False)


def on_images(name, shape):
    def case(dtype):
        try:
            importlib.import_module("torchvision")
        except ImportError:
            raise unittest.SkipTest("torchvision is not installed") from None
        params, images = tenon.Params(), normal(*shape).astype(np.float32)
        logits = tenon.layers.net(params, name, tenon.array(images, dtype), 10)
        with torch.device("meta"):
            module = peers.torchvision_net(name, shape[-1], 10)
        assert list(params) == list(module.state_dict())
        expected = share_weights(params, module)(torch.tensor(images))
        assert_close(*computed([logits]), expected, TOLERANCE, name)

    CASES[name] = case


def as_stacked_lstm(name):
    return name.replace("_l0", "_l1").replace("lstm2", "lstm") if "lstm2" in name else name.replace("lstm1", "lstm")


def on_tokens(name, words, classes):
    def case(dtype):
        params, tokens = tenon.Params(), np.array([[3, words - 1, 0], [7, 7, 2]])
        logits = tenon.layers.net(params, name, tenon.array(tokens, "i32"), classes)
        with torch.device("meta"):
            module = peers.token_net(name, words, tokens.shape[1])
        expected = share_weights(params, module, as_stacked_lstm)(torch.tensor(tokens))
        assert_close(*computed([logits]), expected.transpose(0, 1) if name == "lstm" else expected, TOLERANCE, name)

    CASES[name] = case


on_images("convnext_tiny", (1, 3, 32, 64))
on_images("vit_b_16", (1, 3, 32, 32))
on_tokens("bert", 30528, 0)
on_tokens("gpt2", 11, 11)
on_tokens("lstm", 256, 0)

AgainstPyTorch = as_test_case(CASES, [], only_f32=CASES)
