"""Tables that name image files, and give their classes, numbers or tags."""

import io

import numpy as np
import pytest
from PIL import Image

from readers import CLASSES, PREDICT, Refused, assert_holds, load
from writers import write

X = np.random.default_rng(0).integers(0, 256, (4, 3, 5, 6), np.uint8)
PETS = ["golden retriever", "cat", "labrador retriever", "cat"]


def write_images(folder, names="abcd", form="png", images=X):
    for name, image in zip(names, images):
        stream = io.BytesIO()
        Image.fromarray(image.transpose(1, 2, 0)).save(stream, form)
        write(folder / f"{name}.{form}", stream.getvalue())


def listing(header, row, cells, names="abcd"):
    return header + "".join(row.format(name, cell) + "\n" for name, cell in zip(names, cells))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file,label\n", "photos/{}.png,{}"),
        ("Filename,Breed\n", "{}.PNG,{}"),
        ("id,breed\n", "{},{}"),
        ("My pets\n\nbreed;image\n", "{1};{0}.png"),
        ("", "./photos/{}.png\t{}"),
        ("path,class,owner\n", "C:\\Users\\me\\photos\\{}.png,{},me"),
        (",file,breed\n", "7,{}.png,{}"),
    ],
)
def test_classes(tmp_path, header, row):
    write_images(tmp_path / "photos")
    path = write(tmp_path / "labels.csv", listing(header, row, PETS))
    for source in path, tmp_path:
        loaded = load(source)
        assert_holds(loaded, X, [1, 0, 2, 0])
        assert loaded.classes == sorted(set(PETS))
    assert_holds(load(path, use=PREDICT), X, None)


def test_a_competition_s_folder(tmp_path):
    write_images(tmp_path / "train_images", ["001", "002", "003", "004"], "bmp")
    write_images(tmp_path / "test_images", ["001", "002", "003", "004", "005"], "bmp", [*X[::-1], X[0]])
    write(tmp_path / "train.csv", listing("image_id,age\n", "{},{}", [1.5, 20, 3, 4], "1234"))
    write(tmp_path / "test.csv", "image_id\n1\n2\n3\n4\n")
    loaded = load(tmp_path)
    assert_holds(loaded, X, [[1.5], [20], [3], [4]])
    assert loaded.second is None
    assert_holds(load(tmp_path / "test.csv", use=PREDICT), X[::-1], None)
    with pytest.raises(Refused, match='line 4, column 1 .*"5" is no image'):
        load(write(tmp_path / "train.csv", "image_id,age\n1,2\n2,3\n5,4\n"))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("tags", ["a b", "c", "", "c a"]),
        ("things", ["a|b", "c", "", "c|a"]),
        ("labels", ["a; b", "c;", "", "c; a"]),
        ("things", ["\"['a', 'b']\"", "['c']", "[]", "\"['c', 'a']\""]),
        ("Target", ["0 1", "2", "", "2 0"]),
        ("a,b,c", ["1,1,0", "0,0,1", "0,0,0", "1,0,1"]),
    ],
)
@pytest.mark.parametrize("row", ["{},{}", "{}.png,{}"])
def test_tags(tmp_path, header, cells, row):
    write_images(tmp_path / "train")
    loaded = load(write(tmp_path / "list.csv", listing(f"image,{header}\n", row, cells)))
    assert_holds(loaded, X, [[1, 1, 0], [0, 0, 1], [0, 0, 0], [1, 0, 1]])


def test_tags_are_matched_by_name(tmp_path):
    write_images(tmp_path)
    path = write(tmp_path / "train.csv", listing("file,label\n", "{}.png,{}", ["x y", "x", "y", "y x"]))
    write(tmp_path / "val.csv", "file,label\na.png,Y\n")
    loaded = load(tmp_path)
    assert (loaded.classes, loaded.second.y.tolist()) == (["x", "y"], [[0, 1]])
    assert load(path, target_kind=CLASSES).classes == ["x", "x y", "y", "y x"]
    write(tmp_path / "val.csv", "file,label\na.png,x z\n")
    with pytest.raises(Refused, match='"z", which is not among'):
        load(tmp_path)


def test_missing_and_damaged_images_take_only_their_rows(tmp_path):
    write_images(tmp_path / "all", "abd", images=X[[0, 1, 3]])
    write(tmp_path / "all/b.png", (tmp_path / "all/b.png").read_bytes()[:60])
    path = write(tmp_path / "list.csv", listing("file,weight\n", "{}.png,{}", [0.5, 1.5, 2.5, 3.5]))
    with pytest.raises(Refused, match=r'list\.csv, line 4, column 1 \(file\): "c\.png" is no image'):
        load(path)
    loaded = load(path, skip_corrupt=True)
    assert_holds(loaded, X[[0, 3]], [[0.5], [3.5]])
    assert ["c.png" in loaded.notices[0], "all/b.png" in loaded.notices[1]] == [True, True]


def test_a_name_that_fits_two_images(tmp_path):
    write_images(tmp_path / "cat")
    write_images(tmp_path / "dog", "abc", images=X[::-1])
    with pytest.raises(Refused, match=r"line 2.*may be .*(cat|dog)/a\.png or .*(cat|dog)/a\.png"):
        load(write(tmp_path / "list.csv", listing("file,label\n", "{}.png,{}", PETS)))
    with pytest.raises(Refused, match='"dog/d.png" is no image'):
        load(write(tmp_path / "list.csv", listing("file,label\n", "dog/{}.png,{}", PETS)))


def test_a_table_with_inputs_of_its_own_stays_one(tmp_path):
    write_images(tmp_path / "photos")
    path = write(tmp_path / "list.csv", listing("id,age,label\n", "{},7,{}", PETS))
    assert load(path).columns == ["age"]
    assert_holds(load(path, shape=(3, 5, 6)), X, [1, 0, 2, 0])
    write(path, listing("file,age,label\n", "{}.png,7,{}", PETS))
    assert '"age" are left out' in load(path).notices[0]
    assert load(path, ignore="file").columns == ["age"]
