""".npy and .npz files, as NumPy writes them."""

import io
import platform
import zipfile

import numpy as np
import pytest

from readers import EVAL, PREDICT, VALUES, Refused, assert_holds, check, host_context, load, tn
from writers import random_images, write

X, Y = random_images(12, (2, 5, 7))
TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
WIDENED = {"i1": "i4", "u2": "i4", "i2": "i4", "u4": "i8", "u8": "i8"}


def samples(dtype):
    return (X // 2).astype(dtype) if dtype[-2] == "u" else (X.astype(int) // 2 - 64).astype(dtype)


def save(path, **arrays):
    np.savez(path / "set.npz", **arrays)
    return path / "set.npz"


def copy_array(source, target, dtype=None):
    with host_context() as context:
        tn.npy_save_as(tn.npy_load(context, bytes(source)), bytes(target), dtype and dtype.encode())
        check(context)
    return np.load(target)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("dtype", TYPES)
def test_types_orders_and_endianness(tmp_path, dtype, endian, order):
    x = np.asarray(samples(endian + dtype), order=order)
    y = (Y % 2).astype(endian + dtype)
    for saver in np.savez, np.savez_compressed:
        saver(tmp_path / "set.npz", x=x, y=y)
        assert_holds(load(tmp_path / "set.npz"), x, y)
    np.save(tmp_path / "x.npy", x)
    copy = copy_array(tmp_path / "x.npy", tmp_path / "copy.npy")
    assert copy.dtype == np.dtype(WIDENED.get(dtype, dtype))
    np.testing.assert_array_equal(copy, x)
    narrowed = copy_array(tmp_path / "x.npy", tmp_path / "copy.npy", np.dtype(dtype).name)
    assert narrowed.dtype == np.dtype(dtype)
    np.testing.assert_array_equal(narrowed, x)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86's long double is read")
def test_long_double(tmp_path):
    x = X.astype(np.longdouble) / -8
    assert_holds(load(save(tmp_path, x=x, y=Y)), x, Y)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [np.array(2.5), np.zeros((0, 3), "f4"), np.array([-(2**63), 2**63 - 1])])
def test_arrays_of_every_version_and_edge_shape(tmp_path, array, version):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    np.testing.assert_array_equal(copy_array(tmp_path / "a.npy", tmp_path / "b.npy"), array, strict=True)


def test_keras_names_and_planes_last(tmp_path):
    last = X.transpose(0, 2, 3, 1)
    path = save(tmp_path, x_test=last[:3], y_test=Y[:3, None], x_train=last, y_train=Y[:, None])
    loaded = load(path)
    assert_holds(loaded, X, Y)
    assert_holds(loaded.second, X[:3], Y[:3])
    assert_holds(load(path, use=EVAL), X[:3], Y[:3])


def test_positional_arrays_and_zip64(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez(tmp_path / "set.npz", X, Y)
    assert b"PK\6\6" in (tmp_path / "set.npz").read_bytes()
    assert_holds(load(tmp_path / "set.npz"), X, Y)


@pytest.mark.parametrize("names", [("x", "y"), ("X_train", "y_train"), ("train_images", "train_labels"), ("X", "Y")])
def test_pairs_of_npy_files(tmp_path, names):
    np.save(tmp_path / names[0], X)
    np.save(tmp_path / names[1], Y)
    np.save(tmp_path / "x_test", X)  # without targets, so no second split
    assert_holds(load(tmp_path), X, Y)
    assert_holds(load(tmp_path / f"{names[0]}.npy"), X, Y)


def test_kinds_of_target(tmp_path):
    assert_holds(load(save(tmp_path, x=X, y=np.eye(3)[Y])), X, Y)
    named = load(save(tmp_path, x=X, y=np.array(["b", "猫", "a"])[Y]))
    assert (named.classes, list(named.y[:3])) == (["a", "b", "猫"], [1, 2, 0])
    signs = load(save(tmp_path, x=X, y=np.array([-1, 1])[Y % 2]))
    assert (signs.classes, list(signs.y)) == (["-1", "1"], list(Y % 2))
    assert_holds(load(save(tmp_path, x=X, y=Y + 0.5)), X, Y[:, None] + 0.5)
    assert_holds(load(save(tmp_path, x=X, y=Y), target_kind=VALUES), X, Y[:, None])
    wide = np.asfortranarray(X[:, 0, 0, :3] / 4)
    assert_holds(load(save(tmp_path, x=X, y=Y, place=wide), target="place"), X, wide)


def test_one_example_for_prediction(tmp_path):
    np.save(tmp_path / "one.npy", X[0])
    assert_holds(load(tmp_path / "one.npy", use=PREDICT, shape=X.shape[1:]), X[:1], None)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, 'no array called x or x_train; its arrays are "a", "b"'),
        ({"x": X, "y": Y[:5]}, "5 labels, but .* 12 examples"),
        ({"x": X.astype(complex), "y": Y}, "has the type"),
        ({"x": X.astype(object), "y": Y}, "pickled"),
        ({"x": np.zeros(12, "i4,f4"), "y": Y}, "records"),
        ({"x": X[:0], "y": Y[:0]}, "no examples"),
        ({"x": np.where(np.arange(12) == 7, np.nan, 1), "y": Y}, "example 7 is NaN"),
        ({"x": X, "y": np.where(np.arange(12) == 3, np.inf, 1)}, "example 3 is infinite"),
    ],
)
def test_faults(tmp_path, arrays, message):
    with pytest.raises(Refused, match=message):
        load(save(tmp_path, **arrays))


@pytest.mark.parametrize("saver", [np.savez, np.savez_compressed])
def test_damage_is_never_misread(tmp_path, saver):
    path = tmp_path / "set.npz"
    saver(path, x=X[:3], y=Y[:3])
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        with pytest.raises(Refused, match=r"set\.npz"):
            load(write(path, whole[:place]))
        try:
            loaded = load(write(path, whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :]))
        except Refused:
            continue
        assert_holds(loaded, X[:3], Y[:3])


@pytest.mark.parametrize("shape", [(10**9, 10**4), (2**62, 2**62), (3, 10**17)])
def test_absurd_sizes(tmp_path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": True, "shape": shape})
    with zipfile.ZipFile(tmp_path / "set.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header.getvalue() + bytes(1000))
    with pytest.raises(Refused, match="declares|malformed"):
        load(tmp_path / "set.npz")
    with pytest.raises(Refused, match="declares|malformed|truncated"):
        copy_array(write(tmp_path / "a.npy", header.getvalue()), tmp_path / "b.npy")
