"""Fine-tunes resnet18 on 20 Fashion-MNIST pictures of each class, with tenon's defaults and likewise in PyTorch.

usage: fine_tuning.py TENON FASHION_MNIST_FOLDER [--size N] [--seed N] [--device NAME] [--augment none]
Both train on all 200 pictures, in the same order but with crops of their own, and are scored on the first 1000 of the
test set.
"""

import argparse
import gzip
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms import v2

MODEL = "timm/resnet18.a1_in1k"
EPOCHS, BATCH, RATE, BODY_SHARE, FROZEN_SHARE = 12, 16, 0.005, 0.1, 0.25


def write_pictures(source: Path, split: str, folder: Path, seed: int) -> list[Path]:
    images = np.frombuffer(gzip.decompress((source / f"{split}-images-idx3-ubyte.gz").read_bytes())[16:], np.uint8)
    labels = np.frombuffer(gzip.decompress((source / f"{split}-labels-idx1-ubyte.gz").read_bytes())[8:], np.uint8)
    few = [i for label in range(10) for i in np.flatnonzero(labels == label)[20 * seed : 20 * seed + 20]]
    for i in few if split == "train" else range(1000):
        (folder / str(labels[i])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images.reshape(-1, 28, 28)[i]).save(folder / str(labels[i]) / f"{i:05}.png")
    return sorted(folder.glob("*/*.png"))


def mix(state: int, value: int) -> int:
    """hash_mix of src/base/hash.h."""
    z = (state * 0x2545F4914F6CDD1D + value + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order = list(range(count))
    for i in range(count):
        other = mix(mix(mix(0, seed), epoch), i) % (i + 1)
        order[i], order[other] = order[other], i
    return order


def in_pytorch(train: list[Path], test: list[Path], size: int, seed: int, augments: bool) -> float:
    net = timm.create_model(f"hf-hub:{MODEL}", pretrained=True, num_classes=10)

    def read(paths: list[Path], **settings: object) -> torch.Tensor:
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net) | settings)
        return torch.stack([transform(Image.open(p).convert("RGB")) for p in paths])

    x = read(train, input_size=round(size * 8 / 7), crop_pct=1) if augments else read(train, input_size=size)
    test_x = read(test, input_size=size)
    light = v2.Compose([v2.RandomResizedCrop(size, (0.6, 1), antialias=False), v2.RandomHorizontalFlip()])
    torch.manual_seed(seed)
    y, test_y = (torch.tensor([int(p.parent.name) for p in paths]) for paths in (train, test))
    head, body = list(net.fc.parameters()), [p for name, p in net.named_parameters() if not name.startswith("fc.")]
    for value in head:
        torch.nn.init.zeros_(value)
    batches = [b for epoch in range(EPOCHS) for b in torch.tensor(shuffled(len(x), seed, epoch)).split(BATCH)]
    optimizer = torch.optim.AdamW([{"params": head}, {"params": body}], fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [RATE, RATE * BODY_SHARE], len(batches), cycle_momentum=False
    )
    for step, batch in enumerate(batches):
        if step < int(FROZEN_SHARE * len(batches)):
            optimizer.param_groups[1]["lr"] = 0
        optimizer.zero_grad()
        inputs = torch.stack([light(picture) for picture in x[batch]]) if augments else x[batch]
        torch.nn.functional.cross_entropy(net(inputs), y[batch]).backward()
        optimizer.step()
        cycle.step()
    with torch.no_grad():
        answers = torch.cat([net.eval()(part).argmax(1) for part in test_x.split(50)])
    return float((answers == test_y).double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("source", type=Path)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--augment", choices=("light", "none"), default="light")
    given = parser.parse_args()

    def tenon(*words: object) -> dict[str, float]:
        line = [given.tenon, *map(str, words), "--json", "--device", given.device]
        return dict(json.loads(subprocess.check_output(line).splitlines()[-1]))

    with tempfile.TemporaryDirectory() as name:
        photos, held, out = (Path(name, part) for part in ("photos", "test", "tuned.safetensors"))
        train = write_pictures(given.source, "train", photos, given.seed)
        test = write_pictures(given.source, "t10k", held, given.seed)
        options = ["--image-size", given.size, "--seed", given.seed, "--val-split", 0, "--augment", given.augment]
        tenon("train", "--pretrained", MODEL, "--data", photos, "--out", out, *options)
        print(f"tenon   {tenon('eval', out, '--data', held)['accuracy']:.1%}", flush=True)
        print(f"PyTorch {in_pytorch(train, test, given.size, given.seed, given.augment == 'light'):.1%}")


if __name__ == "__main__":
    main()
