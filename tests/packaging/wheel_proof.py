"""For scripts/wheel_proof.sh: `write FOLDER` makes samples, and `DEVICE FOLDER` uses them with the installed package."""

import pickle
import sys
from pathlib import Path

import numpy as np

FORMS = ["bmp", "gif", "jpg", "png", "tif", "webp"]
LEVELS = np.repeat([40, 200], len(FORMS))


def write(folder):
    from PIL import Image

    rows = []
    for level, form in zip(LEVELS, FORMS * 2):
        path = folder / f"pictures/{level}/a.{form}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), int(level)).save(path)
        rows.append(f"{path.relative_to(folder)};{'clair' if level > 99 else 'foncé'}\n")
    (folder / "list.csv").write_text("file;label\n" + "".join(rows), "cp1252")
    np.savez_compressed(folder / "set.npz", x=LEVELS[:, None], y=LEVELS > 99)


def use(device, folder):
    import tenon

    context = tenon.use(tenon.Context(device, strict=True))
    for name in "list.csv", "set.npz":
        inputs, _ = tenon.Data(folder / name).read(range(len(LEVELS)))
        assert np.abs(inputs.reshape(len(LEVELS), -1) - LEVELS[:, None]).max() <= 2, name  # JPEG and WebP round
    model = tenon.Model("2n")
    model.fit(folder / "list.csv", epochs=20, rate=0.01, progress=False, report=folder / "report.html")
    answers = pickle.loads(pickle.dumps(model)).classify(folder / "list.csv")
    assert list(answers) == ["clair" if level > 99 else "foncé" for level in LEVELS]
    loaded = {Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    carried = {path.name.split("-")[0] for path in loaded if path.parent.name == "tenon_cl.libs"}
    assert {"libcjson", "libcrypto", "libicuuc", "libtiff", "libzip"} <= carried, carried
    print(f"On {context.name}, with the wheel's {', '.join(sorted(carried))}")


if __name__ == "__main__":
    mode, samples = sys.argv[1], Path(sys.argv[2])
    write(samples) if mode == "write" else use(mode, samples)
