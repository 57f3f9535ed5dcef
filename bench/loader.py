"""Times training on a folder of JPEGs, against `tenon bench` and against PyTorch's DataLoader.

The marks: from the second epoch, 85% of `bench`; in the first, 1.5 times what the DataLoader delivers with a worker for
each core and no net to train. The DataLoader has torchvision's usual transforms; one that stops at bytes is shown too.
Needs torchvision.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

CLASSES, DISTINCT = 10, 20


def write_photos(folder: Path, count: int, width: int, height: int) -> None:
    """Detail at several scales, so that the files are about as large as photographs. Most are links to a few."""
    generator = np.random.default_rng(0)
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True)
    for index in range(count):
        path = folder / str(index % CLASSES) / f"{index}.jpg"
        if index >= DISTINCT:
            os.link(path.with_stem(str(index % DISTINCT)), path)
            continue
        layers = (generator.integers(0, 256, (height // step, width // step, 3), np.uint8) for step in (64, 16, 4, 1))
        total = sum(np.asarray(Image.fromarray(layer).resize((width, height)), float) for layer in layers)
        Image.fromarray(np.uint8(total / 4)).save(path, quality=90)


def data_loader_rate(folder: Path, steps: list[Callable[..., Any]], batch: int, seconds: float) -> float:
    """Counts whole rounds of the workers, after the first, since their batches come in bursts."""
    workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    endless = torch.utils.data.RandomSampler(images, replacement=True, num_samples=10**7)
    ends = []
    for index, _ in enumerate(torch.utils.data.DataLoader(images, batch, sampler=endless, num_workers=workers)):
        if (index + 1) % workers == 0:
            ends.append(time.perf_counter())
            if ends[-1] - ends[0] > seconds:
                break
    return (len(ends) - 1) * workers * batch / (ends[-1] - ends[0])


def tenon(options: argparse.Namespace, *words: object) -> list[dict[str, Any]]:
    line = [options.tenon, *map(str, words), "--device", options.device, "--precision", options.precision, "--json"]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(result.stderr)
    return [json.loads(text) for text in result.stdout.splitlines()]


def compare(folder: Path, options: argparse.Namespace, more: list[str]) -> None:
    size, net = options.size, options.net
    bench = tenon(options, "bench", f"{net}:{options.batch}", "--input", f"3x{size}x{size}")[-1]["examples_per_second"]
    print(f"{'tenon bench':32}{bench:8.0f}/s", flush=True)
    words = ["--image-size", size, "--crop", "--batch", options.batch, "--epochs", options.epochs, "--val-split", 0]
    words += ["--optimizer", "sgd", "--lr", 0.001, *more]
    *epochs, end = tenon(options, "train", "--net", net, "--data", folder, *words)
    # The first epoch leaves out compilation. The others are by the clock, from one epoch's line to the next.
    first = epochs[0]["examples_per_second"]
    later = [end["examples"] / (now["seconds"] - before["seconds"]) for before, now in pairwise(epochs)]
    for epoch, rate in zip(epochs, [first, *later], strict=True):
        label = f"tenon train, epoch {epoch['epoch']}"
        print(f"{label:32}{rate:8.0f}/s, {epoch['data_wait']:.0%} waiting for data", flush=True)
    print(
        f"From the second epoch: {harmonic_mean(later) / bench:.0%} of bench (mark 85%); {end['fallbacks']} fallbacks"
    )
    resize = [transforms.Resize(size), transforms.CenterCrop(size)]
    endings = {
        "DataLoader": [transforms.ToTensor(), transforms.Normalize(0.45, 0.225)],
        "DataLoader, bytes only": [transforms.PILToTensor()],
    }
    for label, ending in endings.items() if options.peer_seconds else ():
        rate = data_loader_rate(folder, resize + ending, options.batch, options.peer_seconds)
        print(f"{label:32}{rate:8.0f}/s; the first epoch is {first / rate:.2f} times that (mark 1.5)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `tenon train`.")
    parser.add_argument("--tenon", default="build/tenon")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--precision", default="bf16")
    parser.add_argument("--folder", type=Path, help="a folder for each class (default: generated pictures)")
    parser.add_argument("--photo", type=int, nargs=2, default=(500, 375), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--count", type=int, default=19200, help="of generated pictures")
    parser.add_argument("--net", default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=4, help="at least 2")
    parser.add_argument("--peer-seconds", type=float, default=2, help="for each DataLoader; 0 leaves them out")
    options, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not options.folder:
            write_photos(Path(scratch), options.count, *options.photo)
        compare(options.folder or Path(scratch), options, more)


if __name__ == "__main__":
    main()
