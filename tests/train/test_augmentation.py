"""What the net sees, against torchvision. Each example's random amounts are worked out from the result itself."""

import base64
import importlib
import io
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from train_support import DEVICE, NET, failure, run, summary, weights, write_folder

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision.transforms.v2.functional")
stats = pytest.importorskip("scipy.stats")
optimize = pytest.importorskip("scipy.optimize")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
importlib.import_module("staged").stage()
tenon = importlib.import_module("tenon")

HEIGHT, WIDTH = 20, 28


def one_step(data, targets=None, outputs=None, device="host", **options):
    """Gives the batch that the net saw, and the step's progress. The net answers `outputs`, whatever it sees."""
    context, count = tenon.Context(device), len(data) if targets is not None else len(list(data.glob("*/*")))
    outputs = np.zeros((count, 2), np.float32) if outputs is None else outputs
    seen = []

    def net(params, x):
        answers = params.param("scale", (), ("constant", 1)) * tenon.array(outputs[: x.shape[0]], context=context)
        if params.training:
            seen.append(tenon.zeros(x.shape, context=context))
            context._call("tn_params_update", params, seen[-1], x)
        return answers

    model = tenon.Model(net, context=context)
    model.set_normalization(0, 1)
    (progress,) = model.fit(data, targets, epochs=1, batch=count, in_order=True, progress=False, **options)
    assert context.count("fallbacks") == 0
    return seen[-1].numpy(), progress


def noise(count, planes=3, height=HEIGHT, width=WIDTH):
    return np.random.default_rng(0).integers(0, 256, (count, planes, height, width), np.uint8)


def labels(count):
    return np.arange(count) % 2


def assert_drawn_from(values, distribution):
    assert stats.kstest(values, distribution.cdf).pvalue > 1e-3


def with_ramps(count):
    """The first two planes hold each pixel's column and row, which a bilinear filter carries over exactly."""
    x = noise(count)
    x[:, 1], x[:, 0] = np.indices((HEIGHT, WIDTH))
    return x


def affine_map(picture, step=1.0):
    """Fits source (column, row) = matrix @ (column, row, 1) in the middle, which no edge reaches."""
    height, width = picture.shape[1:]
    rows, columns = (
        axis.ravel() for axis in np.mgrid[height // 2 - 3 : height // 2 + 3, width // 2 - 3 : width // 2 + 3]
    )
    places = np.stack([columns, rows, np.ones_like(rows)], 1)
    return np.linalg.lstsq(places, picture[:2, rows, columns].T / step, rcond=None)[0].T


@pytest.mark.parametrize("device", ["host", DEVICE])
def test_crops_and_rotations_are_grid_samples(device):
    x = with_ramps(96)
    seen, _ = one_step(x, labels(96), device=device, crop_area=0.3, rotate=25, flip=True)
    maps = np.stack([affine_map(picture) for picture in seen])
    places = np.stack([*np.indices((HEIGHT, WIDTH))[::-1], np.ones((HEIGHT, WIDTH))], -1)
    grid = (2 * np.einsum("nij,hwj->nhwi", maps, places) + 1) / (WIDTH, HEIGHT) - 1
    expected = torch.nn.functional.grid_sample(
        torch.tensor(x).double(), torch.tensor(grid), padding_mode="border", align_corners=False
    )
    np.testing.assert_allclose(seen, expected, atol=0.02)  # 255 levels a pixel, times the fit's error in f32

    sides = np.linalg.norm(maps[:, :, :2], axis=2)
    turns = maps[:, :, :2] / sides[:, :, None]
    np.testing.assert_allclose(abs(np.linalg.det(turns)), 1, atol=1e-4)  # no shear
    assert stats.binomtest(np.sum(np.linalg.det(turns) < 0), 96).pvalue > 1e-3
    assert_drawn_from(np.degrees(np.arcsin(turns[:, 0, 1])), stats.uniform(-25, 50))
    assert_drawn_from(sides.prod(1), stats.uniform(0.3, 0.7))
    aspects = np.log(sides[:, 0] / sides[:, 1]) / np.log(4 / 3)
    assert -1.001 < aspects.min() < -0.8 < 0.8 < aspects.max() < 1.001
    centres = (maps @ ((WIDTH - 1) / 2, (HEIGHT - 1) / 2, 1) + 0.5) / (WIDTH, HEIGHT)
    assert_drawn_from(((centres - sides / 2) / (1 - sides)).ravel(), stats.uniform(0, 1))


def test_rotation_alone_is_torchvisions():
    x = with_ramps(8)
    seen, _ = one_step(x, labels(8), rotate=180)
    for before, after in zip(torch.tensor(x).float(), seen, strict=True):
        angle = float(np.degrees(np.arctan2(*affine_map(after)[1::-1, 0])))
        expected, inside = (
            vision.rotate(image, angle, vision.InterpolationMode.BILINEAR).numpy() for image in (before, 1 + 0 * before)
        )
        np.testing.assert_allclose(after[inside > 1 - 1e-6], expected[inside > 1 - 1e-6], atol=0.2)  # 2^-16 a pixel


def test_files_are_cropped_from_a_larger_picture(tmp_path):
    """Stripes one pixel wide at 32 pixels would be lost, were the files first resized to the net's 28."""
    x = noise(4, 3, 32, 32)
    x[:, 1], x[:, 0] = np.indices((32, 32))
    for index, picture in enumerate(x):
        (tmp_path / str(index // 2)).mkdir(exist_ok=True)
        Image.fromarray(picture.transpose(1, 2, 0)).save(tmp_path / str(index // 2) / f"{index}.png")
    seen, _ = one_step(tmp_path, crop_area=1, shape=(3, 28, 28))
    expected = vision.resize(torch.tensor(x).float(), [28, 28], antialias=False)
    np.testing.assert_allclose(seen, expected, atol=0.2)


@pytest.mark.parametrize("planes", [1, 3])
def test_colour_is_torchvisions(planes):
    x = noise(24, planes, 6, 6)
    seen, _ = one_step(x, labels(24), color=0.4)
    found = []
    for before, after in zip(torch.tensor(x) / 255.0, seen, strict=True):

        def error(factors, before=before, after=after):
            image = vision.adjust_contrast(vision.adjust_brightness(before.double(), factors[0]), factors[1])
            return (255 * vision.adjust_saturation(image, factors[-1]).numpy() - after).ravel()

        fit = optimize.least_squares(error, np.ones(min(planes + 1, 3)), bounds=(0.6, 1.4))
        assert abs(fit.fun).max() < 1e-3
        found.append(fit.x)
    assert_drawn_from(np.ravel(found), stats.uniform(0.6, 0.8))


def box_of(changed):
    rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
    return (rows[0], columns[0], len(rows), len(columns)) if len(rows) else (0, 0, 0, 0)


def test_erasing_is_torchvisions():
    x = noise(200)
    seen, _ = one_step(x, labels(200), erase=0.4)
    boxes = [box_of((before != after).any(0)) for before, after in zip(x, seen, strict=True)]
    for before, after, box in zip(torch.tensor(x).float(), seen, boxes, strict=True):
        np.testing.assert_allclose(after, vision.erase(before, *box, before.mean((1, 2), True)), atol=1e-3)
    areas = [height * width / (HEIGHT * WIDTH) for _, _, height, width in boxes if height]
    assert stats.binomtest(len(areas), 200, 0.4).pvalue > 1e-3
    assert_drawn_from(areas, stats.uniform(0.02, 0.31))


def own_shares(x, seen):
    """Checks that each example is a blend with the one before it, or has a patch of that. Gives shares, and which."""
    shares, patched = [], []
    for own, other, after in zip(x, np.roll(x, 1, 0), seen, strict=True):
        top, left, height, width = box_of((after != own).any(0))
        cut = vision.erase(
            torch.tensor(own), top, left, height, width, torch.tensor(other[:, top : top + height, left : left + width])
        )
        patched.append(np.allclose(after, cut, atol=1e-6, rtol=0))
        blend = np.sum((after - other) * (own - other), dtype=float) / np.sum((own - other) ** 2, dtype=float)
        shares.append(1 - height * width / own[0].size if patched[-1] else blend)
        assert patched[-1] or np.allclose(after, blend * own + (1 - blend) * other, atol=1e-5)
    return np.array(shares), np.array(patched)


@pytest.mark.parametrize(
    ("options", "device"),
    [({"mixup": 0.5}, "host"), ({"mixup": 3}, "host"), ({"cutmix": 1}, "host"), ({"mixup": 1, "cutmix": 1}, DEVICE)],
)
def test_mixed_examples_have_mixed_labels(options, device):
    generator = np.random.default_rng(0)
    x, logits = generator.random((300, 1, 16, 16), np.float32), generator.normal(size=(300, 5)).astype(np.float32)
    y = generator.integers(0, 5, 300)
    seen, progress = one_step(x, y, logits, device, smoothing=0.1, **options)
    shares, patched = own_shares(x, seen)
    soft = shares[:, None] * np.eye(5)[y] + (1 - shares[:, None]) * np.eye(5)[np.roll(y, 1)]
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits).double(), torch.tensor(soft), label_smoothing=0.1)
    assert progress.train_loss == pytest.approx(loss.item(), rel=1e-5)
    assert progress.train_accuracy == pytest.approx(soft[np.arange(300), logits.argmax(1)].mean(), rel=1e-5)
    if "cutmix" not in options:
        assert_drawn_from(shares, stats.beta(options["mixup"], options["mixup"]))
    elif "mixup" in options:
        assert stats.binomtest(patched.sum(), 300).pvalue > 1e-3
    else:
        peer = importlib.import_module("torchvision.transforms.v2").CutMix(num_classes=2)
        torch.manual_seed(0)
        theirs = [peer(torch.zeros(2, 1, 256, 256), torch.arange(2))[1][0, 0].item() for _ in range(300)]
        assert patched.all()
        assert stats.ks_2samp(shares, theirs).pvalue > 1e-3


def test_values_are_mixed_too():
    generator = np.random.default_rng(0)
    x, y = generator.random((40, 1, 4, 4), np.float32), generator.normal(size=(40, 1)).astype(np.float32)
    seen, progress = one_step(x, y, np.zeros((40, 1), np.float32), mixup=1, regression=True)
    shares, y = own_shares(x, seen)[0], y[:, 0]
    # An output of 0 stands for the targets' mean.
    assert progress.train_loss == pytest.approx(
        np.mean((shares * y + (1 - shares) * np.roll(y, 1) - y.mean()) ** 2), rel=1e-4
    )


def test_single_options_override_a_preset():
    x = noise(16)
    off = dict.fromkeys(("crop_area", "rotate", "color", "erase", "mixup", "cutmix"), 0)
    seen, _ = one_step(x, labels(16), augment="strong", **off)
    mirrored = (seen == x[..., ::-1]).all((1, 2, 3))
    assert 0 < mirrored.sum() < 16
    np.testing.assert_array_equal(seen[~mirrored], x[~mirrored])


def test_the_command_python_and_a_report_change_no_bit(tmp_path, out):
    folder, report = write_folder(tmp_path / "photos", "abc", count=20), tmp_path / "report.html"
    words = "--net", NET, "--data", folder, "--val-split", 0, "--epochs", 2, "--augment", "strong", "--rotate", 0
    run("train", *words, "--out", out, "--report", report)
    model = tenon.Model(NET, context=tenon.Context("host"))
    model.fit(folder, epochs=2, augment="strong", rotate=0, stream=True, cache=1, progress=False)
    for name, value in weights(out).items():
        np.testing.assert_array_equal(model.params[name].numpy(), value)
    rows = re.findall(r"<div class='sheet'.*?</div>", report.read_text())
    pictures = [
        [Image.open(io.BytesIO(base64.b64decode(x))) for x in re.findall(r"base64,(.*?)'", row)] for row in rows
    ]
    assert [len(row) for row in pictures] == [12] * 4
    assert {picture.size for row in pictures[1:] for picture in row} == {(8, 8)}
    assert len({row[0].tobytes() for row in pictures}) == 4


def test_wrong_options_are_refused(tmp_path, data):
    (tmp_path / "table.csv").write_text("a,label\n" + "1,x\n2,y\n" * 8)
    words = "train", "--net", "2n", "--data", tmp_path / "table.csv"
    assert "table.csv has examples of shape [1]" in failure(*words, "--augment", "light")
    assert summary(*words, "--augment", "none", "--epochs", 1)["epoch"] == 1
    assert "none light strong" in failure("train", "--data", data, "--augment", "heavy", status=2)
    for options, message in (
        ({"augment": "heavy"}, "not 'heavy'"),
        ({"color": 2}, "at most 1"),
        ({"erase": -1}, "0 or more"),
    ):
        with pytest.raises(ValueError, match=message):
            one_step(noise(2), labels(2), **options)
