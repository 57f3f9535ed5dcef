"""Short training runs on a driver that tests/faults/layer makes faulty."""

import gzip
import json
import os
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("TENON_BUILD", "build")).resolve()
LAYER = BUILD / "tests/libfault_layer.so"
FASHION = Path("/usr/share/datasets/fashion-mnist")
POCL = Path("/etc/OpenCL/vendors/pocl.icd")
NET, EPOCHS, BATCH = "4c5z-relu-mp4-24n-tanh-10n", 2, 50
FRONT_ENDS = ["command", "api"]


@dataclass
class Run:
    status: int
    summary: dict
    messages: str
    faults: list
    folder: Path

    def __getitem__(self, key):
        return self.summary[key]

    def weights(self):
        """The tensors of the model file, without its header."""
        content = (self.folder / "model.safetensors").read_bytes()
        return content[8 + struct.unpack_from("<Q", content)[0] :]


def write_subset(folder):
    for split, count in ("train", 1500), ("t10k", 500):
        for kind, header, size in ("images-idx3", 16, 28 * 28), ("labels-idx1", 8, 1):
            with gzip.open(FASHION / f"{split}-{kind}-ubyte.gz") as file:
                content = file.read(header + count * size)
            (folder / f"{split}-{kind}-ubyte").write_bytes(content[:4] + struct.pack(">I", count) + content[8:])


class Bench:
    """Gives each run a new cache. To save time it holds the healthy run's binaries, but none of its verdicts."""

    def __init__(self, folders):
        if not (LAYER.exists() and FASHION.exists() and POCL.exists()):
            pytest.skip("needs opencl-c-headers, dataset-fashion-mnist and pocl-opencl-icd")
        self.folders = folders
        self.data = folders.mktemp("data")
        write_subset(self.data)
        self.binaries = {}
        self.healthy = self.train("command")
        assert self.healthy.status == 0, self.healthy.messages
        assert self.healthy["accuracy"] > 0.5
        assert self.healthy["fallbacks"] == 0

    def new_cache(self, recompile):
        kernels = self.folders.mktemp("cache") / "tenon/kernels"
        kernels.mkdir(parents=True)
        for name, content in self.binaries.items():
            if recompile is None or recompile.encode() not in content:
                (kernels / name).write_bytes(content)
        return kernels.parent.parent

    def keep_binaries(self, cache):
        for path in cache.glob("tenon/kernels/*"):
            if b"poclbin" in (content := path.read_bytes()):
                self.binaries[path.name] = content

    def run(self, words, fault="", cache=None, recompile=None, **variables):
        """`recompile` is text in the kernels that must pass through the faulty compiler."""
        folder = self.folders.mktemp("run")
        cache = cache or self.new_cache(recompile)
        settings = {"OPENCL_LAYERS": LAYER, "OCL_ICD_VENDORS": POCL, "XDG_CACHE_HOME": cache}
        settings |= {"FAULT": fault, "FAULT_LOG": folder / "faults"} | variables
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        words = [str(word) for word in words]
        result = subprocess.run(
            words, cwd=folder, env=environment, capture_output=True, text=True, timeout=600, check=False
        )
        if "FAULT_BUILTIN" not in variables:
            self.keep_binaries(cache)
        lines = result.stdout.splitlines()
        faults = (folder / "faults").read_text().split() if (folder / "faults").exists() else []
        return Run(result.returncode, json.loads(lines[-1]) if lines else {}, result.stderr, faults, folder)

    def train(self, front_end, fault="", device="auto", more=(), batch=BATCH, **settings):
        if front_end == "api":
            words = [BUILD / "tests/fault_client", NET, self.data, EPOCHS, batch, device, "model.safetensors"]
        else:
            words = [BUILD / "tenon", "train", "--net", NET, "--data", self.data, "--epochs", EPOCHS, "--batch", batch]
            words += ["--device", device, "--out", "model.safetensors", "--json"]
        return self.run([*words, *more], fault, **settings)

    def check_result(self, run):
        assert run.status == 0, run.messages
        assert run["accuracy"] == pytest.approx(self.healthy["accuracy"], abs=0.01)
        assert run["loss"] == pytest.approx(self.healthy["loss"], rel=0.01)

    def survive(self, front_end, fault, **settings):
        """Trains, and checks that each fault occurred and that the result is the healthy one."""
        run = self.train(front_end, fault, **settings)
        self.check_result(run)
        assert set(fault.split(",")) - {"gpu"} <= set(run.faults)
        return run
