"""A model sees its data as it did in training, however the data is handed over."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from PIL import Image
from safetensors.numpy import load_file, save_file

import tenon
from onnx_nets import reference, save

QUICK = {"epochs": 2, "progress": False}


def command(*words):
    line = [sys.executable, "-m", "tenon", *map(str, words), "--device", "host", "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(row) for row in done.stdout.splitlines()[:-1]], done.stderr


def from_command(model, source, *words):
    rows, _ = command("predict", model, source, "--top", 99, *words)
    ordered = [row.get("values") or sorted(row["top"], key=lambda entry: entry["index"]) for row in rows]
    return np.array([[entry["probability"] if isinstance(entry, dict) else entry for entry in row] for row in ordered])


def write_pictures(folder, shape=(8, 24, 3), count=6):
    pixels = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    for index, picture in enumerate(pixels):
        (folder / "ab"[2 * index // count]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / "ab"[2 * index // count] / f"{index}.png")
    return pixels


def test_cropping_is_remembered_everywhere(tmp_path):
    folder, saved, exported = tmp_path / "photos", tmp_path / "saved", tmp_path / "model.onnx"
    planes = write_pictures(folder).transpose(0, 3, 1, 2)
    model = tenon.Model("2c3-2n")
    model.fit(tenon.Data(folder, shape=(3, 8, 8), resize=True, crop=True), **QUICK)
    model.save(saved)
    command("export", saved, exported)
    expected = model.predict(planes[..., 8:16])
    for opened in (model, tenon.load(saved), tenon.load(exported)):
        for source in (folder, tenon.Data(folder), tenon.Data(folder, "predict", shape=(3, 8, 8)), planes):
            assert_allclose(opened.predict(source), expected, atol=1e-5)
    for path in (saved, exported):
        assert_allclose(from_command(path, folder), expected, atol=1e-5)
    stretched = model.predict(tenon.Data(folder, shape=(3, 8, 8)).read()[0])
    assert abs(stretched - expected).max() > 1e-3
    assert_allclose(model.predict(folder, crop=False), stretched, atol=1e-5)
    assert_allclose(from_command(exported, folder, "--no-crop"), stretched, atol=1e-5)


def test_one_set_serves_two_models(tmp_path):
    write_pictures(tmp_path)
    data = tenon.Data(tmp_path).subset([4, 1])
    for crop in (True, False, True):
        model = tenon.Model("2n")
        model.fit(tmp_path, shape=(1, 4, 4), crop=crop, **QUICK)
        assert_array_equal(model.predict(data), model.predict(tmp_path)[[4, 1]])


@pytest.mark.parametrize(
    ("flags", "crops", "told"), [((), True, True), (("--crop",), True, False), (("--no-crop",), False, False)]
)
def test_pretrained_weights_say_that_they_crop(tmp_path, flags, crops, told):
    write_pictures(tmp_path / "photos", count=2)
    save_file({"bn1.weight": np.ones(64, np.float32)}, tmp_path / "weights")
    words = ("--weights", tmp_path / "weights", "--data", tmp_path / "photos", "--image-size", 8, "--train-only", "fc")
    _, notes = command("train", "--net", "resnet18", *words, "--epochs", 1, "--out", tmp_path / "saved", *flags)
    assert ("--no-crop" in notes) == told
    command("export", tmp_path / "saved", tmp_path / "model.onnx")
    entries = {entry.key: json.loads(entry.value) for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert entries["tenon.preprocessing"]["crop"] == crops


@pytest.fixture
def houses(tmp_path):
    rows = np.arange(24)
    frame = pd.DataFrame({"area": rows * 1.5, "age": np.array(["0", "1", "2", "3+"])[rows % 4], "label": rows % 2})
    frame = frame.assign(soil=np.array(["clay", "sand", "loam"])[rows % 3], code=rows * 3, price=rows * 10.25)
    frame.to_csv(tmp_path / "houses.csv", index=False)
    return frame


def test_columns_are_matched_by_name(tmp_path, houses):
    path, saved, exported = tmp_path / "houses.csv", tmp_path / "saved", tmp_path / "model.onnx"
    model = tenon.Model("1n")
    model.fit(tenon.Data(path, target="price", ignore="code"), **QUICK)
    dummies = pd.get_dummies(houses)
    x = dummies[["area", "age_0", "age_1", "age_2", "age_3+", "label", "soil_clay", "soil_sand", "soil_loam"]]
    model.fit(x.to_numpy(float), houses.price, **QUICK)  # arrays have no names, and erase none
    model.save(saved)
    command("export", saved, exported)
    expected = model.predict(x.to_numpy(float))[::-1]
    other = houses.iloc[::-1, ::-1].assign(name=[f"house {n}" for n in range(24)])
    other.to_csv(tmp_path / "other.csv")
    for opened in (model, tenon.load(saved), tenon.load(exported)):
        for source in (other, tmp_path / "other.csv", tenon.Data(tmp_path / "other.csv", ignore="name")):
            assert_allclose(opened.predict(source), expected, rtol=1e-4, atol=1e-3)
            error = opened.evaluate(source).absolute_error
            assert error == pytest.approx(abs(expected[:, 0] - other.price).mean(), rel=1e-4)
    assert_allclose(from_command(exported, tmp_path / "other.csv"), expected, rtol=1e-4, atol=1e-3)
    numbers = houses[:3].assign(age=[0, 1, 2], soil=["Clay", "sand", "loam"])
    assert_allclose(model.predict(numbers), expected[::-1][:3], rtol=1e-5)
    with pytest.raises(tenon.FormatError, match='the data frame: the model needs the column "area"'):
        model.predict(houses.drop(columns="area"))
    with pytest.raises(tenon.FormatError, match=r"row 1, column 1 \(area\).*too large"):
        model.predict(houses.assign(area=houses.area.where(houses.index != 1, 1e99)))


def test_a_frame_trains_as_its_file_does(tmp_path, houses):
    words = ("--data", tmp_path / "houses.csv", "--epochs", 2, "--limit", 16, "--out", tmp_path / "saved")
    command("train", "--net", "2n", *words)
    inputs = houses.drop(columns="label")
    for given in ([houses], [inputs, houses.label], [tenon.Data.from_arrays(inputs, houses.label)]):
        model = tenon.Model("2n")
        model.fit(*given, validation=0.1, limit=16, **QUICK)
        assert_array_equal(model.params["fc1.weight"].numpy(), load_file(tmp_path / "saved")["fc1.weight"])
        assert_array_equal(model.predict(inputs.iloc[:, ::-1]), model.predict(tmp_path / "houses.csv"))


def test_weights_bring_the_order_of_their_columns(tmp_path, houses):
    first = tenon.Model("2n")
    first.fit(houses, out=tmp_path / "saved", **QUICK)
    second = tenon.Model("2n", weights=tmp_path / "saved")
    second.fit(houses.iloc[::-1, ::-1], rate=1e-9, **QUICK)
    assert_allclose(second.predict(houses), first.predict(houses), atol=1e-6)


@pytest.mark.parametrize("shape", [(6, 4, 3), (6, 4, 1), ("height", "width", 3)])
def test_pictures_reach_a_channels_last_net(tmp_path, shape):
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "w"], ["maps"]),
        helper.make_node("Flatten", ["maps"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["y"]),
    ]
    w = np.random.default_rng(0).normal(0, 1e-3, (2, shape[2], 6, 4))
    path, folder = save(tmp_path / "net.onnx", nodes, {"w": w}, ["batch", *shape]), tmp_path / "photos"
    pixels = write_pictures(folder, (6, 4, 3) if shape[2] == 3 else (6, 4)).reshape(6, 6, 4, -1)
    np.save(tmp_path / "pixels.npy", pixels)
    for source in (folder, tenon.Data(folder), pixels, tmp_path / "pixels.npy"):
        assert_allclose(tenon.load(path).predict(source), reference(path, pixels), atol=1e-5)
    mean = [10, 100, 200][: shape[2]]
    shifted = from_command(path, folder, "--mean", ",".join(map(str, mean)))
    assert_allclose(shifted, reference(path, np.float32(pixels) - mean), atol=1e-5)
    # Mirroring changes nothing in pictures whose columns are alike, unless it hits another axis.
    even, losses = np.repeat(pixels[:, :, :1], 4, 2), []
    for flip in (False, True):
        options = {"flip": flip, "validation": folder, "report": tmp_path / "report.html", **QUICK}
        losses += [tenon.load(path).fit(even, np.arange(6) // 3, **options)[-1].loss]
    assert losses[0] == losses[1]


def test_rows_of_targets(tmp_path):
    x, labels = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 3
    forms = {"labels": labels, "one-hot": np.eye(3)[labels], "truths": np.eye(3, dtype=bool)[labels]}
    models = {name: tenon.Model("3n") for name in forms}
    for name, y in forms.items():
        models[name].fit(x, y, validation=0, **QUICK)
        assert_array_equal(models[name].predict(x), models["labels"].predict(x))
        assert models[name].evaluate(x, y).accuracy == np.mean(models[name].predict(x).argmax(1) == labels)
    tags, from_file, from_memory = (x > 0).astype(int), tenon.Model("3n"), tenon.Model("3n")
    np.savez(tmp_path / "tags.npz", x=x, y=tags)
    from_file.fit(tmp_path / "tags.npz", **QUICK)
    from_memory.fit(x, tags, validation=0.0, **QUICK)
    assert_array_equal(from_memory.predict(x), from_file.predict(x))
    with pytest.raises(ValueError, match="one-hot"):
        tenon.Model("3n").fit(x, tags, regression=False)


@pytest.mark.parametrize(
    ("y", "limit", "expected"),
    [
        ([0] * 6 + [1] * 3 + [2] * 3, 4, [0, 1, 6, 9]),
        ([0] * 99 + [1], 3, [0, 1, 99]),
        (([0] * 5 + [1] * 5) * 2, 4, [0, 1, 5, 6]),
        ([0, 1, 1, 0, 1, 0, 0, 1], 3, [0, 1, 2]),
        (np.arange(12) + 0.5, 3, [2, 6, 10]),
    ],
)
def test_a_limit_stands_for_the_whole_set(y, limit, expected, caplog):
    part = tenon.Data.from_arrays(np.arange(len(y))[:, None], y)._limit(limit)
    assert part.read()[0].ravel().tolist() == expected
    assert ("sorted" in caplog.text) == (expected != list(range(limit)))
