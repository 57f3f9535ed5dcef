"""Times a JPEG folder through Tenon's loader and PyTorch's DataLoader, with as many workers.

Both decode, resize with antialiasing to the same size, and batch bytes in a shuffled order. Needs torchvision, and
the library built in $TENON_BUILD (default: build).
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, io, transforms

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "data"))
import readers


def write_photos(folder: Path, count: int, width: int, height: int) -> None:
    """Detail at several scales, so that the files are about as large as photographs."""
    generator = np.random.default_rng(0)
    for index in range(count):
        path = folder / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(exist_ok=True)
        if index >= 20:
            os.link(folder / str(index % 10) / f"{index % 20}.jpg", path)
            continue
        layers = (generator.integers(0, 256, (height // step, width // step, 3), np.uint8) for step in (64, 16, 4, 1))
        total = sum(np.asarray(Image.fromarray(layer).resize((width, height)), float) for layer in layers)
        Image.fromarray(np.uint8(total / 4)).save(path, quality=90)


def torch_pass(images: datasets.ImageFolder, batch: int, workers: int) -> Callable[[], int]:
    loader = torch.utils.data.DataLoader(images, batch, shuffle=True, num_workers=workers, persistent_workers=True)
    return lambda: sum(len(labels) for _, labels in loader)


def compare(folder: Path, size: int, batch: int, workers: int, repeats: int) -> None:
    resize = transforms.Resize((size, size), antialias=True)
    with_pillow = datasets.ImageFolder(folder, transforms.Compose([resize, transforms.PILToTensor()]))
    with_tensors = datasets.ImageFolder(folder, resize, loader=lambda path: io.decode_image(path, "RGB"))
    passes = {
        "Tenon": lambda: readers.stream(folder, batch, workers, shape=(3, size, size)),
        "DataLoader, Pillow": torch_pass(with_pillow, batch, workers),
        "DataLoader, decode_image": torch_pass(with_tensors, batch, workers),
    }
    best = dict.fromkeys(passes, 0.0)
    for _ in range(repeats):
        for name, run in passes.items():
            start = time.perf_counter()
            count = run()
            best[name] = max(best[name], count / (time.perf_counter() - start))
    for name, rate in best.items():
        print(f"{name:26}{rate:8.0f} images/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder for each class (default: generated images)")
    parser.add_argument("--photo", type=int, nargs=2, default=(500, 375), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--count", type=int, default=1024)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--workers", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not options.folder:
            write_photos(Path(scratch), options.count, *options.photo)
        compare(options.folder or Path(scratch), options.size, options.batch, options.workers, options.repeats)


if __name__ == "__main__":
    main()
