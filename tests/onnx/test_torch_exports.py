"""Nets exported from PyTorch, and a published text encoder, against ONNX Runtime. TENON_TEST_LONG adds the big ones."""

import os
import subprocess
import warnings

import numpy as np
import pytest

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from torch import nn

from harness import DEVICE, TENON, assert_same, normal, reference, run

LONG = bool(os.environ.get("TENON_TEST_LONG"))
long_test = pytest.mark.skipif(not LONG, reason="set TENON_TEST_LONG for the large nets")
SIZE = 224


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [(3, 8), (8, 16), (16, 32), (32, 16), (24, 8)]
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in widths
        )
        self.up, self.head = nn.ConvTranspose2d(32, 16, 2, 2), nn.Conv2d(8, 2, 1)

    def forward(self, x):
        top = self.blocks[0](x)
        middle = self.blocks[1](nn.functional.max_pool2d(top, 2))
        x = self.blocks[2](nn.functional.max_pool2d(middle, 2))
        x = self.blocks[3](torch.cat([middle, self.up(x)], 1))
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
        return self.head(self.blocks[4](torch.cat([top, x], 1)))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(6, 8, 2, batch_first=True, bidirectional=True), nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def vision_transformer(*arguments):
    net = torchvision.models.VisionTransformer(*arguments)
    nn.init.normal_(net.heads.head.weight, std=0.1)  # it starts as zeros, which would hide every fault
    return net


def large(name):
    return pytest.param(lambda: torchvision.models.get_model(name), (3, SIZE, SIZE), id=name, marks=long_test)


NETS = [
    pytest.param(UNet, (3, 16, 16), id="unet"),
    pytest.param(Tagger, (5, 6), id="lstm"),
    pytest.param(lambda: vision_transformer(16, 4, 2, 2, 16, 32), (3, 16, 16), id="vit"),
    pytest.param(lambda: vision_transformer(SIZE, 16, 12, 12, 768, 3072), (3, SIZE, SIZE), id="vit_b", marks=long_test),
    *map(large, ["alexnet", "vgg16", "resnet18", "resnet50", "mobilenet_v2", "densenet121", "efficientnet_b0"]),
]


def settle(net, shape):
    """Gives batch norms real statistics, without which a deep net's outputs fade to nothing."""
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        net.train()(torch.from_numpy(normal(3, *shape)))
    return net.eval()


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize(("make", "shape"), NETS)
def test_an_exported_net_matches_onnx_runtime(make, shape, dynamo, tmp_path):
    compare(*export(make, shape, dynamo, tmp_path), tmp_path)


class Attention(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.attend, self.project = attend, nn.Linear(16, 48)

    def forward(self, x):
        seen = (x[:, :, 0] > -1)[:, None, None, :]
        return self.attend(*self.project(x).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4), seen)


SPELLINGS = {
    "built_in": nn.functional.scaled_dot_product_attention,
    "filled": lambda q, k, v, seen: (q @ k.transpose(2, 3) / k.size(3) ** 0.5).masked_fill(~seen, -1e9).softmax(3) @ v,
    "einsum": lambda q, k, v, _: torch.einsum("bhij,bhjd->bhid", torch.einsum("bhid,bhjd->bhij", q, k).softmax(3), v),
}


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_exported_attention_is_fused(spelling, dynamo, tmp_path):
    path, inputs = export(lambda: Attention(SPELLINGS[spelling]), (20, 16), dynamo, tmp_path)
    assert "attention 4x20x20x8" in subprocess.check_output(
        [TENON, "kernels", f"{path}:2", "--infer", "--for", "cpu"], text=True
    )
    assert_same(run(path, inputs, tmp_path, DEVICE), reference(path, inputs))


def export(make, shape, dynamo, folder):
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    inputs, path = {"x": normal(2, *shape)}, folder / "net.onnx"
    free_batch = {} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.from_numpy(inputs["x"]),)
        torch.onnx.export(settle(make(), shape), example, path, input_names=["x"], dynamo=dynamo, **free_batch)
    return path, inputs


def compare(path, inputs, folder):
    actual, expected = run(path, inputs, folder, DEVICE if LONG else "host"), reference(path, inputs)
    for name, value in expected.items():
        print(f"largest difference {np.abs(actual[name] - value).max():.1e} on values up to {np.abs(value).max():.1e}")
    assert_same(actual, expected, rtol=0, atol=1e-3)


@long_test
def test_a_sentence_encoder_matches_onnx_runtime(tmp_path):
    path = pytest.importorskip("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    # Long enough for fused attention
    tokens = np.array([[101, *4 * [2023, 2003, 1037, 3231, 6251], 102], [101, 7592, 2088, 102, *18 * [0]]])
    inputs = {"input_ids": tokens, "attention_mask": np.sign(tokens), "token_type_ids": 0 * tokens}
    compare(path, inputs, tmp_path)
