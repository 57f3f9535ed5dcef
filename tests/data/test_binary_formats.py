"""idx, CIFAR, NORB and kgsv2 files."""

import gzip
import io
import struct
import tarfile

import numpy as np
import pytest

from readers import EVAL, PREDICT, SHARED, Refused, assert_holds, load
from writers import cifar_bytes, idx_bytes, kgs_bytes, random_images, write, write_idx, write_norb

X, Y = random_images(12)
TEST_X, TEST_Y = random_images(5, seed=1)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("dash", ["-", "."])
@pytest.mark.parametrize("inner", ["", "MNIST/raw"])
def test_idx_folder_has_two_splits(tmp_path, inner, dash, suffix):
    images = write_idx(tmp_path / inner, X, Y, "train", dash, suffix)
    write_idx(tmp_path / inner, TEST_X, TEST_Y, "t10k", dash, suffix)
    loaded = load(tmp_path)
    assert_holds(loaded, X, Y)
    assert (loaded.x.dtype, loaded.format, loaded.classes) == (np.uint8, "idx", ["0", "1", "2"])
    assert_holds(loaded.second, TEST_X, TEST_Y)
    assert_holds(load(tmp_path, use=EVAL), TEST_X, TEST_Y)
    assert_holds(load(images), X, Y)
    assert load(images).second is None


def test_idx_copies_and_strays_are_passed_over(tmp_path):
    for dash, suffix in ("-", ""), ("-", ".gz"), (".", ""):
        write_idx(tmp_path, X, Y, "train", dash, suffix)
    write(tmp_path / "README.md", "notes")
    write(tmp_path / "results.csv", "a,b\n1,2\n")
    write(tmp_path / "._train-images-idx3-ubyte", b"\0\5\x16\7")
    assert_holds(load(tmp_path), X, Y)


def test_idx_files_in_folders_of_their_own_names(tmp_path):
    for name, array in ("train-images-idx3-ubyte", X[:, 0]), ("train-labels-idx1-ubyte", Y):
        write(tmp_path / name / name, idx_bytes(array))
    assert_holds(load(tmp_path), X, Y)


def test_gzip_is_told_by_content_and_may_have_several_members(tmp_path):
    images = write_idx(tmp_path, X, Y)
    plain = images.read_bytes()
    images.write_bytes(gzip.compress(plain[:100]) + gzip.compress(plain[100:]))
    assert_holds(load(tmp_path), X, Y)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
def test_idx_types(tmp_path, dtype):
    x = (X.astype(int) - 128).astype(dtype)
    assert_holds(load(write_idx(tmp_path, x, Y.astype("i4"))), x, Y)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("part", ["images-idx3", "labels-idx1"])
def test_every_truncation_is_refused_by_name(tmp_path, part, suffix):
    write_idx(tmp_path, X[:2], Y[:2], suffix=suffix)
    path = tmp_path / f"train-{part}-ubyte{suffix}"
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(Refused, match=f"{part}.* (truncated|empty|not in a format)"):
            load(tmp_path)


def test_idx_faults(tmp_path):
    images = write_idx(tmp_path, X, Y[:11])
    with pytest.raises(Refused, match="has 11 labels, but .* has 12 examples"):
        load(tmp_path)
    labels = tmp_path / "train-labels-idx1-ubyte"
    with pytest.raises(Refused, match="holds labels, not images"):
        load(labels)
    labels.unlink()
    with pytest.raises(Refused, match="no labels file"):
        load(tmp_path)
    assert_holds(load(tmp_path, use=PREDICT), X, None)
    with pytest.raises(Refused, match="longer than"):
        load(write(images, images.read_bytes() + b"\0"))
    with pytest.raises(Refused, match="nothing.*No such file"):
        load(tmp_path / "nothing")


def test_wrong_gzip_checksum(tmp_path):
    images = write_idx(tmp_path, X, Y, suffix=".gz")
    packed = bytearray(images.read_bytes())
    packed[-6] ^= 1
    images.write_bytes(packed)
    with pytest.raises(Refused, match="corrupt"):
        load(tmp_path)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("shape", [(2**32 - 1, 28, 28), (1, 2**32 - 1, 2**32 - 1), (10**9, 1000, 1000), (5, 0, 3)])
def test_absurd_sizes(tmp_path, shape, suffix):
    with pytest.raises(Refused, match="declares|truncated"):
        load(write(tmp_path / f"a-images-idx3-ubyte{suffix}", struct.pack(">4I", 0x803, *shape) + bytes(99)))


def test_several_sets_in_a_folder_are_listed(tmp_path):
    write_idx(tmp_path, X, Y, "digits-train")
    write_idx(tmp_path, X, Y, "letters-train")
    with pytest.raises(Refused, match="several sets.*digits.*letters"):
        load(tmp_path)


def test_shapes_must_fit_the_model(tmp_path):
    write_idx(tmp_path, X, Y)
    assert_holds(load(tmp_path, shape=(35,)), X.reshape(12, 35), Y)
    with pytest.raises(Refused, match=r"\[1, 5, 7\], but the model takes \[1, 7, 5\]"):
        load(tmp_path, shape=(1, 7, 5))
    assert_holds(load(tmp_path, shape=(3, 0, 0), resize=True), X.repeat(3, axis=1), Y)


def test_mnist_agrees_with_numpy():
    folder = SHARED / "data/mnist"
    if not folder.exists():
        pytest.skip(f"{folder} is missing")
    x, y = (gzip.decompress(path.read_bytes()) for path in sorted(folder.glob("t10k-*")))
    loaded = load(folder)
    assert loaded.x.shape == (60000, 1, 28, 28)
    assert_holds(loaded.second, np.frombuffer(x[16:], "u1").reshape(-1, 1, 28, 28), np.frombuffer(y[8:], "u1"))


def cifar_files():
    x, y = random_images(9, (3, 32, 32))
    x[0, 0, 0, :3] = 0, 8, 3  # after its label of 0, this is how an idx file starts
    files = {
        "data_batch_2.bin": cifar_bytes(x[4:6], y[4:6]),
        "test_batch.bin": cifar_bytes(x[6:], y[6:]),
        "batches.meta.txt": b"plane\ncar\nbird\n\n",
        "readme.html": b"<p>",
        "data_batch_1.bin": cifar_bytes(x[:4], y[:4]),
    }
    return x, y, {f"cifar-10-batches-bin/{name}": data for name, data in files.items()}


@pytest.mark.parametrize("form", ["folder", "w", "w:gz"])
def test_cifar10(tmp_path, form):
    x, y, files = cifar_files()
    if form == "folder":
        for name, data in files.items():
            write(tmp_path / name, data)
    else:
        with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", form) as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    loaded = load(tmp_path)
    assert_holds(loaded, x[:6], y[:6])
    assert_holds(loaded.second, x[6:], y[6:])
    assert loaded.classes == ["plane", "car", "bird"]


def test_cifar100_uses_fine_labels(tmp_path):
    x, y = random_images(4, (3, 32, 32))
    assert_holds(load(write(tmp_path / "train.bin", cifar_bytes(x, y, y + 90))), x, y + 90)


def test_truncated_cifar(tmp_path):
    for name, data in cifar_files()[2].items():
        write(tmp_path / name, data[:-1] if "batch_2" in name else data)
    with pytest.raises(Refused, match=r"data_batch_2\.bin is truncated"):
        load(tmp_path)


def test_norb(tmp_path):
    x, y = random_images(6, (8, 3, 3))
    write_norb(tmp_path, x, y, "training-shuffled")
    write_norb(tmp_path, x[:2], y[:2], "testing-sampled")
    loaded = load(tmp_path)
    assert_holds(loaded, x, y)
    assert_holds(loaded.second, x[:2], y[:2])


def test_kgs(tmp_path):
    x = np.where(random_images(6, (7, 19, 19))[0] > 128, 255, 0)
    y = np.array([360, 0, 17, 5, 200, 9])
    path = write(tmp_path / "kgsgo-train10k-v2.dat", kgs_bytes(x, y))
    write(tmp_path / "kgsgo-test-v2.dat", kgs_bytes(x[:2], y[:2]))
    loaded = load(tmp_path)
    assert_holds(loaded, x, y)
    assert_holds(loaded.second, x[:2], y[:2])
    with pytest.raises(Refused, match="record 0 doesn't start with GO"):
        load(write(path, kgs_bytes(x, y).replace(b"GO", b"NO", 1)))
    with pytest.raises(Refused, match="record 1 has the label -1"):
        load(write(path, kgs_bytes(x, y - 1)))
    with pytest.raises(Refused, match="truncated"):
        load(write(path, kgs_bytes(x, y)[:-4]))
