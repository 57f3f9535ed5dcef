"""Pretrained timm models: their outputs and training against timm's, and the hub against a local server."""

import csv
import hashlib
import importlib
import json
import os
import re
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from train_support import failure, lines, metadata, run, weights

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
importlib.import_module("staged").stage()
tenon = importlib.import_module("tenon")

QUICK = [
    "resnet18",
    "mobilenetv2_050",
    "mobilenetv3_small_100",
    "efficientnet_b0",
    "convnext_atto",
    "vit_tiny_patch16_224",
]
TABLE = (Path(__file__).parents[2] / "src/model/timm/nets.c").read_text()
NETS = re.findall(r'\{"(\w+)"', TABLE) if os.environ.get("TENON_TEST_ALL_NETS") else QUICK
SMALL = "mobilenetv3_small_100"
NAME = "timm/small.test"


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (8, 3, size, size), np.uint8)


def publish(folder, architecture, classes=5, **settings):
    """Saves a net as timm does. No tensor keeps a neutral value, and running statistics suit the weights."""
    torch.manual_seed(0)
    net = timm.create_model(architecture, num_classes=classes)
    size = 224 if architecture.startswith("vit") else 40
    with torch.no_grad():
        for value in net.parameters():
            value += (0.1 if value.ndim == 1 else 0.01) * torch.randn_like(value)
        norms = [module for module in net.modules() if isinstance(module, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1.0
        if norms:
            net(normalized(net, noise(size)))
        for norm in norms:
            norm.momentum = 0.1
    net.pretrained_cfg = {**net.pretrained_cfg, "input_size": (3, size, size), **settings}
    timm.models._hub.save_for_hf(net, folder, safe_serialization=True)
    return net.eval()


def paint(path, seed, size=(75, 58)):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(60, 195, (20, 20, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.NEAREST).save(path)
    return path


def as_timm_reads(net, *paths):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    return torch.stack([transform(Image.open(path)) for path in paths])


def normalized(net, pixels):
    mean, deviation = (torch.tensor(net.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    return (torch.tensor(pixels) / 255 - mean) / deviation


@torch.no_grad()
def embeddings(net, x):
    return net.forward_head(net.forward_features(x), pre_logits=True).numpy()


def probabilities(model, source, **options):
    rows = lines("predict", model, source, "--top", 5, **options)[:-1]
    return np.array([[e["probability"] for e in sorted(row["top"], key=lambda e: e["index"])] for row in rows])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return folder, publish(folder, SMALL)


@pytest.fixture
def picture(tmp_path):
    return paint(tmp_path / "picture.png", 0)


@pytest.mark.parametrize("architecture", NETS)
def test_outputs_are_timms(architecture, tmp_path):
    net = publish(tmp_path / "net", architecture)
    pixels = noise(net.pretrained_cfg["input_size"][1])[:1]
    np.save(tmp_path / "x.npy", pixels)
    expected = net(normalized(net, pixels)).softmax(1).detach().numpy()
    assert expected.min() > 1e-20  # else the softmax would hide errors
    np.testing.assert_allclose(probabilities(tmp_path / "net", tmp_path / "x.npy"), expected, rtol=2e-3)
    shutil.rmtree(tmp_path / "net")


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({"crop_pct": 0.8, "interpolation": "bicubic"}, (75, 58)),
        ({"crop_pct": 0.95, "interpolation": "bilinear", "mean": (0.2, 0.5, 0.7)}, (31, 90)),
        ({"crop_pct": 0.9, "interpolation": "bicubic", "crop_mode": "squash"}, (120, 58)),
    ],
)
def test_pictures_are_read_as_the_configuration_says(settings, size, tmp_path):
    net = publish(tmp_path / "net", "convnext_atto", classes=0, **settings)
    path = paint(tmp_path / "picture.png", 1, size)
    header, row = csv.reader(run("predict", tmp_path / "net", path, "--embeddings", "--csv").stdout.splitlines())
    assert header[:2] == ["input", "embedding1"]
    ours, expected = np.array(row[1:], float), embeddings(net, as_timm_reads(net, path))[0]
    # Pillow rounds to bytes between its two passes. That must matter far less than the filter does.
    np.testing.assert_allclose(ours, expected, atol=0.05)
    net.pretrained_cfg["interpolation"] = "bilinear" if settings["interpolation"] == "bicubic" else "bicubic"
    assert np.linalg.norm(ours - expected) < np.linalg.norm(ours - embeddings(net, as_timm_reads(net, path))[0]) / 2
    assert "has no last layer" in failure("predict", tmp_path / "net", path)


def test_the_recipe_is_the_same_as_in_pytorch(tmp_path, out):
    net = publish(tmp_path / "net", "resnet18", classes=2, input_size=(3, 8, 8))
    pixels, labels = np.random.default_rng(0).integers(0, 256, (6, 3, 8, 8), np.uint8), np.arange(6) % 2
    np.savez(tmp_path / "data.npz", x=pixels, y=labels)
    before = {name: value.clone() for name, value in net.state_dict().items()}
    options = [
        "--epochs",
        4,
        "--batch",
        6,
        "--val-split",
        0,
        "--optimizer",
        "sgd",
        "--lr",
        0.001,
        "--schedule",
        "constant",
    ]
    words = "train", "--pretrained", tmp_path / "net", "--data", tmp_path / "data.npz", *options
    run(*words, "--augment", "none", "--out", out)

    head, body = list(net.fc.parameters()), [p for name, p in net.named_parameters() if not name.startswith("fc.")]
    for value in head:
        torch.nn.init.zeros_(value)
    optimizer = torch.optim.SGD([{"params": head}, {"params": body}], 0.001, momentum=0.9)
    for step in range(4):
        optimizer.param_groups[1]["lr"] = 0.0001 if step >= 1 else 0
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net.train()(normalized(net, pixels)), torch.tensor(labels)).backward()
        optimizer.step()
    ours = weights(out)
    np.testing.assert_allclose(ours["fc.weight"], net.fc.weight.detach(), atol=2e-5)
    for name in ("conv1.weight", "layer3.0.conv2.weight", "layer4.1.bn2.running_mean"):
        change = (net.state_dict()[name] - before[name]).numpy()
        assert np.linalg.norm(ours[name] - before[name].numpy() - change) < 0.05 * np.linalg.norm(change), name


def test_a_tuned_model_stands_alone_in_the_command_and_python(small, tmp_path, out):
    folder = shutil.copytree(small[0], tmp_path / "net")
    paths = [
        paint(tmp_path / "photos" / name / f"{i}.png", 10 * len(name) + i)
        for name in ("cat", "horse")
        for i in range(2)
    ]
    run("train", "--pretrained", folder, "--data", tmp_path / "photos", "--epochs", 2, "--val-split", 0, "--out", out)
    context = tenon.Context("host")
    model = tenon.load(folder, context=context)
    model.fit(tmp_path / "photos", epochs=2, augment="light", progress=False)  # as the command does unasked
    shutil.rmtree(folder)

    assert metadata(out, "format_version") == 2
    assert model.class_names == tenon.load(out, context=context).class_names == ["cat", "horse"]
    np.testing.assert_allclose(probabilities(out, tmp_path / "photos"), model.predict(tmp_path / "photos"), atol=1e-5)
    net = timm.create_model(SMALL, num_classes=2).eval()
    net.load_state_dict({name: torch.tensor(value) for name, value in weights(out).items()}, strict=False)
    pixels = np.stack([np.array(Image.open(path).resize((40, 40))).transpose(2, 0, 1) for path in paths])
    np.testing.assert_allclose(model.embed(pixels), embeddings(net, normalized(net, pixels)), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "tf_efficientnet_b0"}, "config.json: the architecture 'tf_efficientnet_b0' is not covered"),
        ({"architecture": None, "model_type": "vit"}, "'vit' of the transformers library is not covered"),
        ({"architecture": "mobilenetv3_large_100"}, "model.safetensors: it lacks the tensor"),
        ({"model_args": {"act_layer": "gelu"}}, "with 'act_layer' in 'model_args' is not covered"),
        ({"global_pool": "max"}, "only covered with the 'global_pool' 'avg'"),
        ({"pretrained_cfg": {"input_size": [3, 0, 8]}}, "'input_size' must be"),
        ({"label_names": ["a", "b"]}, "2 classes are named"),
    ],
)
def test_other_nets_are_refused(change, message, small, tmp_path, picture):
    folder = shutil.copytree(small[0], tmp_path / "net")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    assert message in failure("predict", folder, picture)


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        hub.requests.append((self.command, name, self.headers["Range"]))
        is_store = self.path.startswith("/store/")  # as another host, which must not see the token
        if self.headers["Authorization"] != (None if is_store else "Bearer secret"):
            self.send_error(401)
            return b""
        data = hub.files[name]
        if name == "model.safetensors" and not is_store:
            self.send_response(302)
            self.send_header("Location", f"http://localhost:{hub.server_port}/store/{name}")
            self.send_header("X-Repo-Commit", hub.commit)
            self.send_header("X-Linked-ETag", f'"{hashlib.sha256(data).hexdigest()}"')
            self.send_header("X-Linked-Size", str(len(data)))
            self.end_headers()
            return b""
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and hub.serves_parts else 0
        self.send_response(206 if start else 200)
        self.send_header("X-Repo-Commit", hub.commit)
        self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
        self.send_header("Content-Length", str(len(data) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.end_headers()
        return hub.damage(data[start:]) if name == "model.safetensors" else data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(small, tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), HubHandler)
    server.files = {path.name: path.read_bytes() for path in small[0].iterdir()}
    server.commit, server.requests, server.damage, server.serves_parts = "a" * 40, [], bytes, True
    server.url, server.cache = f"http://127.0.0.1:{server.server_port}", tmp_path / "home/hub"
    for variable in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(variable)
    variables = {
        "HF_HOME": tmp_path / "home",
        "HF_ENDPOINT": server.url,
        "HF_TOKEN": "secret",
        "no_proxy": "127.0.0.1,localhost",
    }
    for variable, value in variables.items():
        monkeypatch.setenv(variable, str(value))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_the_cache_is_shared_both_ways(hub, small, picture, tmp_path, monkeypatch):
    download = pytest.importorskip("huggingface_hub").hf_hub_download
    expected = probabilities(small[0], picture)
    assert np.array_equal(probabilities(NAME, picture), expected)
    hub.requests.clear()
    run("predict", f"hf-hub:{NAME}", picture)
    assert hub.requests == [("HEAD", "config.json", None)]
    for name, data in hub.files.items():
        assert Path(download(NAME, name, cache_dir=hub.cache, local_files_only=True)).read_bytes() == data
        download(NAME, name, cache_dir=tmp_path / "theirs", endpoint=hub.url, token="secret")
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "theirs"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    shutil.rmtree(hub.cache)
    assert np.array_equal(probabilities(NAME, picture), expected)
    assert hub.requests == []


def test_the_tutorial(hub, tmp_path):
    for index in range(4):
        paint(tmp_path / "photos" / "ab"[index % 2] / f"{index}.png", index)
    paint(tmp_path / "new/0.png", 0)
    block = (Path(__file__).parents[2] / "docs/training.md").read_text().partition("```sh\n")[2].partition("```")[0]
    commands = [line.partition(">")[0].split()[1:] for line in block.splitlines()]
    _, classes, table = (run(*words, cwd=tmp_path).stdout for words in commands)
    assert re.search(r"new/0.png +[ab] ", classes)
    assert [len(row) for row in csv.reader(table.splitlines())] == [1025, 1025]
    assert hub.requests.count(("GET", "config.json", None)) == 1


def test_naming_the_classes_keeps_the_head(small, picture):
    model = tenon.load(small[0], context=tenon.Context("host"))
    model.build(model.shape, list("abcde"))
    np.testing.assert_allclose(model.predict(picture), probabilities(small[0], picture), atol=1e-5)


def test_errors_say_what_to_do(hub, picture, monkeypatch):
    assert "nor a name on the hub" in failure("predict", "timm/../small", picture)
    monkeypatch.delenv("HF_TOKEN")
    assert "needs HF_TOKEN" in failure("predict", NAME, picture)
    monkeypatch.setenv("HF_HUB_OFFLINE", "True")
    message = failure("train", "--pretrained", NAME, "--data", "photos")
    assert f"{hub.url}/{NAME}/resolve/main/model.safetensors" in message
    assert str(hub.cache / "models--timm--small.test") in message
    assert len(hub.requests) == 1


@pytest.mark.parametrize("serves_parts", [True, False])
def test_a_broken_download_goes_on(serves_parts, hub, small, picture):
    hub.damage, hub.serves_parts = lambda data: data[:100000], serves_parts
    assert f"can't get model.safetensors of {NAME}" in failure("predict", NAME, picture)
    assert not list(hub.cache.rglob("model.safetensors"))
    hub.damage = bytes
    assert np.array_equal(probabilities(NAME, picture), probabilities(small[0], picture))
    assert ("GET", "model.safetensors", "bytes=100000-") in hub.requests
    assert not list(hub.cache.rglob("*.partial"))


def test_a_damaged_update_leaves_the_cached_model(hub, picture, monkeypatch):
    expected = probabilities(NAME, picture)
    hub.commit, hub.damage = "b" * 40, lambda data: data[::-1]
    hub.files["model.safetensors"] += b" "
    assert f"model.safetensors of {NAME}: its checksum is wrong" in failure("predict", NAME, picture)
    monkeypatch.setenv("HF_TOKEN", "expired")
    assert np.array_equal(probabilities(NAME, picture), expected)
