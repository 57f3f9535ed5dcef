"""Runs the examples of docs/training.md, cli.md and distributed.md as they are written, on the host."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from train_support import BUILD, TENON, lines, metadata

ROOT = Path(__file__).parents[2]
SHAPES = ("circle", "cross", "square")


def examples(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    assert blocks, f"{page} has no example under {heading}"
    return "".join(blocks)


def draw(path, shape, random):
    width, height = random.integers(56, 80, 2)
    image = Image.new("RGB", (width, height), tuple(random.integers(0, 60, 3)))
    left, top, right, bottom = box = (*random.integers(8, 14, 2), *((width, height) - random.integers(8, 14, 2)))
    pen, colour = ImageDraw.Draw(image), tuple(random.integers(150, 255, 3))
    if shape == "cross":
        pen.line((left, top, right, bottom), colour, 7)
        pen.line((left, bottom, right, top), colour, 7)
    else:
        (pen.ellipse if shape == "circle" else pen.rectangle)(box, outline=colour, width=7)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


@pytest.fixture
def shell(tmp_path):
    """Runs a script in a folder that has `photos` and `new`."""
    random = np.random.default_rng(0)
    for shape in SHAPES:
        draw(tmp_path / "new" / f"{shape}.jpg", shape, random)
        for index in range(12):
            draw(tmp_path / "photos" / shape / f"{index}.{'png' if index % 2 else 'jpg'}", shape, random)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tenon").write_text(f'#!/bin/sh\nexec "{TENON}" "$@" --device host\n')
    (tmp_path / "bin/tenon").chmod(0o755)
    path = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])

    def run_script(script, check=True, **variables):
        environment = {**os.environ, "PATH": path, **variables}
        result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, check=False)
        assert result.returncode == 0 or not check, result.stderr.decode()
        return result.stdout.decode() if result.returncode == 0 else None

    return run_script


def predicted(path):
    return tuple(row["class"] for row in csv.DictReader(path.read_text().splitlines()))


def test_from_a_folder_to_predictions(shell, tmp_path):
    assert re.search(r"new/cross.jpg +cross +\d+\.\d%", shell(examples("training.md", "From a folder to predictions")))
    assert predicted(tmp_path / "predictions.csv") == SHAPES


def test_fine_tuning(shell, tmp_path):
    download, _, rest = examples("training.md", "Weights for a built-in net").partition("\n")
    if shell(download, check=False) is None:
        pytest.skip("needs huggingface_hub and the weights of timm/resnet18.a1_in1k")
    shell(rest)
    assert predicted(tmp_path / "tuned.csv") == SHAPES
    compare_with_torchvision(tmp_path / "resnet18/model.safetensors", tmp_path)


def compare_with_torchvision(weights, tmp_path):
    torchvision = pytest.importorskip("torchvision")
    net = torchvision.models.resnet18().eval()
    net.load_state_dict(pytest.importorskip("safetensors.torch").load_file(weights))
    image = Image.open(tmp_path / "new/cross.jpg").resize((224, 224))
    image.save(tmp_path / "large.png")
    transforms = torchvision.transforms.functional
    x = transforms.normalize(transforms.to_tensor(image), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = net(x[None])[0].softmax(0).topk(5)
    top = lines("predict", "resnet18", tmp_path / "large.png", "--weights", weights, "--top", 5)[0]["top"]
    assert [entry["index"] for entry in top] == expected.indices.tolist()
    assert [entry["probability"] for entry in top] == pytest.approx(expected.values.tolist(), rel=1e-3)


def test_regression(shell, tmp_path):
    rows = [f"{area},{rooms},{1000 * area + 9000 * rooms}\n" for area in range(40, 140, 4) for rooms in range(1, 6)]
    (tmp_path / "houses.csv").write_text("area,rooms,price\n" + "".join(rows))
    (tmp_path / "offers.csv").write_text("area,rooms\n90,3\n")
    assert float(shell(examples("training.md", "Tables and regression")).split()[-1]) == pytest.approx(117000, rel=0.02)


def test_resuming(shell, tmp_path):
    shell(examples("training.md", "Checkpoints"))
    assert metadata(tmp_path / "run.safetensors", "training")["epoch"] == 6


def test_bench_and_summary(shell):
    printed = shell(examples("cli.md", "bench, tune and kernels"))
    assert printed.count("ms_per_step") == 4
    assert "conv1.weight" in printed


def test_ranks(shell, tmp_path):
    if not shutil.which("ompi_info") or not (BUILD / "libexec/tenon/tenon-mpi.so").exists():
        pytest.skip("needs Open MPI")
    permissions = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe")
    local = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}
    printed = shell(examples("distributed.md", "Starting"), **dict.fromkeys(permissions, "1"), **local)
    assert printed.count("Saved ") == 1
    assert metadata(tmp_path / "shapes.safetensors", "training")["batch"] == "12"


def test_every_option_is_in_the_manual():
    manual = (ROOT / "docs/cli.md").read_text()
    for command in ("train", "eval", "predict", "summary", "bench", "tune"):
        shown = subprocess.run([TENON, command, "--help"], capture_output=True, text=True, check=True).stdout
        assert [option for option in re.findall(r"^  (--[\w-]+)", shown, re.MULTILINE) if option not in manual] == []


def test_readme_shows_the_first_tutorial():
    (block,) = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert block in (ROOT / "docs/training.md").read_text()
