"""Paths, PIL images and frames of paths are read as a folder of the same pictures is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import tenon

NAMES = ["ant", "ant", "bee", "bee"]


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / name / f"{index}.png" for index, name in enumerate(NAMES)]
    for index, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(np.random.default_rng(index).integers(0, 256, (4 + index, 6, 4), np.uint8)).save(path)
    return paths


def fitted(*data, net="2n", **options):
    model = tenon.Model(net)
    model.fit(*data, epochs=2, progress=False, **options)
    return model


def test_every_form_gives_the_folder_s_model(tmp_path, paths):
    expected = fitted(tmp_path).predict(tmp_path)
    images = [Image.open(path).copy() for path in paths]
    frame = pd.DataFrame({"photo": paths, "kind": NAMES})
    for data in (paths, NAMES), (images, [0, 0, 1, 1]), (frame,), (frame.photo, frame.kind):
        model = fitted(*data)
        assert_array_equal(model.predict(data[0]), expected)
    assert_array_equal(model.predict(images[2]), expected[2:3])
    with pytest.raises(tenon.FormatError, match='row 1.*"nowhere.png" is no image'):
        model.predict([paths[0], "nowhere.png"])


def test_pictures_in_memory(paths):
    model = fitted(paths, NAMES)
    expected, images = model.predict(paths), [Image.open(path).copy() for path in paths]
    with paths[0].open("rb") as file:
        assert_array_equal(model.predict([file, *(path.read_bytes() for path in paths[1:])]), expected)
    assert_array_equal(model.predict(iter(paths)), expected)
    assert_array_equal(model.predict(pd.DataFrame({"photo": images})), expected)
    grey = images[0].convert("L")
    assert_array_equal(model.predict(Image.fromarray(np.float32(grey) / 255)), model.predict(grey))
    tags = [["red fox", "x"], ["x"], [], ["red fox"]]
    assert fitted(paths, tags).class_names == ["red fox", "x"]


def test_a_saved_model_knows_its_tags(tmp_path, paths):
    def table(name, tags):
        pd.DataFrame({"file": paths, "tags": tags}).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    fitted(table("a.csv", ["x y", "z", "", "y z"]), net="3n", class_weights="balanced").save(
        tmp_path / "model.safetensors"
    )
    model = tenon.load(tmp_path / "model.safetensors")
    assert model.class_names == ["x", "y", "z"]
    wanted, probabilities = np.outer([1, 0, 1, 1], [0, 0, 1]), model.predict(paths).astype(float)
    entropy = -np.log(np.where(wanted, probabilities, 1 - probabilities)).mean()
    assert model.evaluate(table("b.csv", ["z", "", "z", "z"])).loss == pytest.approx(entropy, rel=1e-4)
