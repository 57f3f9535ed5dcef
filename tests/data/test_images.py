"""Image files, folders and manifests, against Pillow."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from readers import EVAL, PREDICT, Refused, assert_holds, load
from writers import write

FORMATS = ["WEBP", "TIFF", "BMP", "GIF"]


def picture(height=37, width=53, seed=0):
    """Smooth colours, which JPEG keeps well."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC)


def encoded(image, form="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, form, **options)
    return stream.getvalue()


def planes(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def decode(folder, data, shape=(), **options):
    return load(write(folder / "image", data), use=PREDICT, shape=shape, **options).x[0]


def assert_near(actual, image, tolerance):
    assert actual.shape == planes(image).shape
    assert np.abs(actual.astype(int) - planes(image)).max() <= tolerance


def png_file(width, height, depth, colour, rows, interlace=0):
    chunks = [(b"IHDR", struct.pack(">2I5B", width, height, depth, colour, 0, 0, interlace))]
    chunks += [(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows))), (b"IEND", b"")]
    body = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) for kind, data in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(body)


def write_classes(folder, names, each=2):
    for index, name in enumerate(names):
        for k in range(each):
            write(folder / name / f"{k}.png", encoded(picture(6, 8, index)))
    return folder


# Both sides use libjpeg, in versions whose rounding may differ by a level or two.
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_jpeg_kinds(tmp_path, mode, options):
    data = encoded(picture().convert(mode), "JPEG", **options)
    assert_near(decode(tmp_path, data), Image.open(io.BytesIO(data)).convert("L" if mode == "L" else "RGB"), 2)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1"])
def test_opaque_png_kinds(tmp_path, mode):
    image = picture().convert(mode)
    assert_near(decode(tmp_path, encoded(image), (3, 0, 0)), image.convert("RGB"), 0)
    assert_near(decode(tmp_path, encoded(image), (1, 0, 0)), image.convert("L"), 1)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_lies_over_white(tmp_path, mode):
    image = picture()
    image.putalpha(picture(seed=1).convert("L"))
    image = image.convert(mode)
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    assert_near(decode(tmp_path, encoded(image), (3, 0, 0)), flat.convert("RGB"), 1)


@pytest.mark.parametrize(("colour", "count"), [(0, 1), (2, 3)])
def test_16_bit_png(tmp_path, colour, count):
    deep = np.random.default_rng(0).integers(0, 65536, (5, 6, count)).astype(">u2")
    data = png_file(6, 5, 16, colour, [row.tobytes() for row in deep])
    np.testing.assert_array_equal(decode(tmp_path, data), np.round(deep / 257).transpose(2, 0, 1))


def over_white(image):
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


KINDS = [
    *(("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)),
    *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "RGBX", "CMYK")),
    *(("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")),
    ("TIFF", "1", {"compression": "group4"}),
    ("TIFF", "RGB", {"big_tiff": True}),
    *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")),
    *(("GIF", mode, {"interlace": interlace}) for mode in ("L", "P") for interlace in (False, True)),
    ("GIF", "P", {"transparency": 52}),
]


# Both sides use the same codecs; they may round alpha and inks differently.
@pytest.mark.parametrize(("form", "mode", "options"), KINDS, ids=str)
def test_other_formats(tmp_path, form, mode, options):
    image = picture()
    image.putalpha(picture(seed=1).convert("L"))
    data = encoded(image.convert(mode) if "A" in mode else picture().convert(mode), form, **options)
    expected = over_white(Image.open(io.BytesIO(data)))
    assert_near(decode(tmp_path, data), expected.convert("L") if mode in ("1", "L", "LA") else expected, 1)


@pytest.mark.parametrize("form", ["WEBP", "TIFF", "GIF"])
def test_first_frame(tmp_path, form):
    first = Image.new("RGBA", (60, 50))
    first.paste(picture(), (4, 6))
    first.paste((0, 0, 0, 0), (20, 20, 30, 30))
    data = encoded(first, form, save_all=True, append_images=[picture(50, 60, 1)])
    assert Image.open(io.BytesIO(data)).n_frames == 2
    assert_near(decode(tmp_path, data), over_white(Image.open(io.BytesIO(data))), 1)


@pytest.mark.parametrize("order", "<>")
def test_16_bit_tiff(tmp_path, order):
    deep = np.random.default_rng(0).integers(0, 65536, (5, 6)).astype(order + "u2")
    assert_near(decode(tmp_path, encoded(Image.fromarray(deep), "TIFF")), np.round(deep / 257), 1)


def bmp_file(header_bytes, height, bits, compression, extra, rows):
    header = struct.pack("<IiiHHI20x", header_bytes, 4, height, 1, bits, compression)
    start = (header + extra).ljust(header_bytes, b"\0")
    return b"BM" + struct.pack("<3I", 14 + len(start) + len(rows), 0, 14 + len(start)) + start + rows


@pytest.mark.parametrize("height", [3, -3])
def test_bmp_with_alpha_from_either_end(tmp_path, height):
    masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    data = bmp_file(124, height, 32, 3, masks, np.random.default_rng(0).bytes(48))
    assert_near(decode(tmp_path, data), over_white(Image.open(io.BytesIO(data))), 1)


@pytest.mark.parametrize(
    ("bits", "runs"),
    [(8, b"\4\7\0\0\0\3\1\2\3\0\1\x0f\0\0\2\5\2\6\0\1"), (4, b"\4\x7a\0\0\0\4\x12\x34\0\0\3\x5f\1\x60\0\1")],
)
def test_run_length_bmp(tmp_path, bits, runs):
    data = bmp_file(40, 3, bits, 8 // bits, np.random.default_rng(0).bytes(4 << bits), runs)
    assert_near(decode(tmp_path, data), Image.open(io.BytesIO(data)).convert("RGB"), 0)
    with pytest.raises(Refused, match="image: the BMP is truncated"):
        decode(tmp_path, data[:-7])


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw", "strip_size": 1000}])
def test_tiff_of_reals(tmp_path, white, options):
    grey = picture().convert("L")
    reals = Image.fromarray(np.float32(grey) * white / 255)
    assert_near(decode(tmp_path, encoded(reals, "TIFF", **options)), grey, 0)


def test_tiffs_without_a_known_white(tmp_path):
    with pytest.raises(Refused, match="image: the TIFF has real samples from -40 to 900; scale them"):
        decode(tmp_path, encoded(Image.fromarray(np.float32([[-40, 900]])), "TIFF"))
    with pytest.raises(Refused, match="image: the TIFF has signed or complex samples"):
        decode(tmp_path, encoded(picture().convert("I"), "TIFF"))


def test_interlaced_png(tmp_path):
    pixels = np.asarray(picture(16, 16))
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    rows = [row.tobytes() for top, down, left, across in passes for row in pixels[top::down, left::across]]
    assert_near(decode(tmp_path, png_file(16, 16, 8, 2, rows, interlace=1)), pixels, 0)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, form, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x112] = orientation
    data = encoded(picture(), form, exif=exif.tobytes())
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert upright.size == ((53, 37) if orientation < 5 else (37, 53))
    assert_near(decode(tmp_path, data), upright, 2)
    assert_near(decode(tmp_path, data, (3, 20, 30)), upright.resize((30, 20), Image.BILINEAR), 2)


# Pillow rounds to bytes between its two passes.
@pytest.mark.parametrize("seed", range(25))
def test_resizing_noise(tmp_path, seed):
    generator = np.random.default_rng(seed)
    height, width, new_height, new_width = (int(2 ** generator.uniform(0, 7.5)) for _ in range(4))
    image = Image.fromarray(generator.integers(0, 256, (height, width, 3), np.uint8)).convert(
        "L" if seed % 2 else "RGB"
    )
    size, shape = (new_width, new_height), (0, new_height, new_width)
    assert_near(decode(tmp_path, encoded(image), shape), image.resize(size, Image.BILINEAR), 1)
    assert_near(decode(tmp_path, encoded(image), shape, crop=True), ImageOps.fit(image, size, Image.BILINEAR), 1)


def test_large_jpeg_decoded_at_a_smaller_scale(tmp_path):
    data = encoded(picture(1001, 1503), "JPEG", quality=95)
    assert_near(decode(tmp_path, data, (3, 40, 50)), Image.open(io.BytesIO(data)).resize((50, 40), Image.BILINEAR), 3)


@pytest.mark.parametrize(
    ("form", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True}), *((form, {}) for form in FORMATS)]
)
def test_truncated_images_are_refused(tmp_path, form, options):
    data = encoded(picture(), form, **options)
    for length in range(12, len(data) - 20, len(data) // 50):
        with pytest.raises(Refused, match="image: the .* is truncated or corrupt"):
            decode(tmp_path, data[:length])


def test_jpeg_without_its_end_mark_is_whole(tmp_path):
    data = encoded(picture(), "JPEG")
    np.testing.assert_array_equal(decode(tmp_path, data[:-2]), decode(tmp_path, data))


@pytest.mark.parametrize("side", [16000, 65000])
def test_absurd_sizes(tmp_path, side):
    data = encoded(picture(), "JPEG", progressive=True)
    place = data.index(b"\xff\xc2") + 5
    for huge in data[:place] + struct.pack(">2H", side, side) + data[place + 4 :], png_file(side, side, 8, 2, [b""]):
        with pytest.raises(Refused, match=f"declares {side} x {side}"):
            decode(tmp_path, huge, (3, 8, 8))


def test_class_folders_with_strays(tmp_path):
    names = ['"q"', "<script>", "=1+1", "train", "猫"]
    write_classes(tmp_path, names)
    for stray in (
        ".DS_Store",
        "猫/Thumbs.db",
        "猫/._0.png",
        "猫/notes.txt",
        "__MACOSX/a.png",
        "labels.csv",
        ".git/a.png",
    ):
        write(tmp_path / stray, "label,b\n1,2\n")
    write(tmp_path / "猫/a.heic", b"\0\0\0\x18ftypheic")
    (tmp_path / "猫/0.png").rename(tmp_path / "猫/0")
    (tmp_path / "猫/1.png").rename(tmp_path / "猫/1.JPG")
    (tmp_path / "empty").mkdir()
    loaded = load(tmp_path)
    assert loaded.classes == names
    assert_holds(loaded, np.stack([planes(picture(6, 8, i // 2)) for i in range(10)]), np.arange(10) // 2)
    assert "empty" in loaded.notices[0]
    assert "a.heic" in loaded.notices[1]
    assert load(tmp_path, use=PREDICT).names == loaded.names


def test_numbered_folders_are_in_numeric_order(tmp_path):
    loaded = load(write_classes(tmp_path, ["10", "2", "1"], each=1))
    assert (loaded.classes, list(loaded.y)) == (["1", "2", "10"], [0, 2, 1])


@pytest.mark.parametrize("second", ["val", "Validation", "test"])
def test_second_split_is_matched_by_name(tmp_path, second):
    write_classes(tmp_path / "pets/train", ["ant", "bee", "cat"])
    write(tmp_path / "pets" / second / "cat/a.jpg", encoded(picture().convert("L"), "JPEG"))
    loaded = load(tmp_path)
    assert (loaded.second.x.shape, list(loaded.second.y)) == ((1, 3, 6, 8), [2])
    assert load(tmp_path, use=EVAL).classes == ["cat"]
    write_classes(tmp_path / "pets" / second, ["dog"])
    with pytest.raises(Refused, match='"dog", which is not among .* "ant", "bee", "cat"'):
        load(tmp_path)


def test_unsorted_test_images_are_no_split(tmp_path):
    write_classes(tmp_path / "train", ["ant", "bee"])
    write_classes(tmp_path, ["test"])
    loaded = load(tmp_path)
    assert (loaded.classes, loaded.second) == (["ant", "bee"], None)
    with pytest.raises(Refused, match="have no classes"):
        load(tmp_path / "test")
    with pytest.raises(Refused, match="train have no classes"):
        load(write_classes(tmp_path / "flat", ["train", "test"]))


def test_a_class_may_be_called_train(tmp_path):
    write_classes(tmp_path, ["car", "train", "train/steam"])
    write(tmp_path / "train/notes.csv", "a,label\n1,2\n")
    assert list(load(tmp_path).y) == [0, 0, 1, 1, 1, 1]


def test_mixed_sizes_get_one(tmp_path):
    for index, size in enumerate([(300, 400), (30, 40), (600, 800), (400, 300)]):
        write(tmp_path / f"{index % 2}/{index}.jpg", encoded(picture(*size), "JPEG"))
    assert load(tmp_path, shape=(1, 9, 11)).x.shape == (4, 1, 9, 11)
    loaded = load(tmp_path)
    assert loaded.x.shape == (4, 3, 96, 128)
    assert "height of 96 and a width of 128" in loaded.notices[0]


@pytest.mark.parametrize(
    "data",
    [b"", b"<html>", encoded(picture(), "JPEG")[:-200], *(encoded(picture(), form)[:-200] for form in FORMATS)],
    ids=len,
)
def test_corrupt_image_is_named_or_skipped(tmp_path, data):
    whole = load(write_classes(tmp_path, ["a", "b"]))
    write(tmp_path / "a/bad.jpg", data)
    with pytest.raises(Refused, match=r"a/bad\.jpg: .*--skip-corrupt"):
        load(tmp_path)
    loaded = load(tmp_path, skip_corrupt=True)
    assert_holds(loaded, whole.x, whole.y)
    assert "bad.jpg" in loaded.notices[0]


def test_links_and_pipes(tmp_path):
    write_classes(tmp_path, ["a", "b"])
    os.mkfifo(tmp_path / "a/pipe.png")
    (tmp_path / "c").symlink_to("a")
    assert list(load(tmp_path).y) == [0, 0, 1, 1, 2, 2]
    for name in "up", "up again":
        (tmp_path / "b" / name).symlink_to("..")
    with pytest.raises(Refused, match="deep"):
        load(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_manifest(tmp_path, encoding):
    paths = [write(tmp_path / name, encoded(picture(8, 8, len(name)), "JPEG")) for name in ("a b/é 1.jpg", "c.jpg")]
    x = load(tmp_path, use=PREDICT).x
    header = "# format=deepcl-jpeg-list-v1 N=9 planes=3 width=8 height=8\r\n"
    manifest = write(tmp_path / "list.txt", f"{header}a b/é 1.jpg 4\r\n\r\n{paths[1]} 0".encode(encoding))
    assert_holds(load(manifest), x, [4, 0])
    write(manifest, f"{header}a b/é 1.jpg\nc.jpg\n")
    assert_holds(load(manifest, use=PREDICT), x, None)
    with pytest.raises(Refused, match="line 2: the path has no class"):
        load(manifest)
