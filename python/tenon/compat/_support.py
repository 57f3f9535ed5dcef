"""DeepCL's device, loader and random numbers, and the buffers that its calls take."""

from __future__ import annotations

import functools
import os
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
import numpy.typing as npt

from ..contexts import Context, Device, default_context, devices
from ..data import Data
from ..errors import DeviceError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def also_named(**names: str) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Lets a function take DeepCL's keyword for an argument, as in also_named(theirs="ours")."""

    def decorate(function: Callable[..., _Result]) -> Callable[..., _Result]:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> _Result:
            return function(*arguments, **{names.get(key, key): value for key, value in keywords.items()})

        return call

    return decorate


def leading(buffer: npt.ArrayLike, count: int, what: str) -> npt.NDArray[Any]:
    """The first `count` numbers. Scripts pass the whole rest of their data, so more is no error."""
    values = np.asarray(buffer).reshape(-1)
    if values.size < count:
        raise ValueError(f"{what} has {values.size} values, but {count} are needed")
    return values[:count]


def _fill(buffer: Any, values: npt.NDArray[Any], what: str) -> None:
    target = np.asarray(memoryview(buffer))
    if not target.flags.writeable or not target.flags.c_contiguous:
        raise ValueError(f"{what} must be a writable, contiguous buffer")
    leading(target, values.size, what)[:] = values.reshape(-1)


class DeepCL:
    """A device: the default one, or the GPU of this index."""

    def __init__(self, gpuindex: int | None = None) -> None:
        if gpuindex is None or gpuindex < 0:
            self.context = default_context()
        else:
            gpus = [device for device in devices() if device.kind == "gpu"]
            if gpuindex >= len(gpus):
                raise DeviceError(f"there is no GPU {gpuindex}: this machine has {len(gpus)}")
            self.context = Context(gpus[gpuindex].index)
        self._nanoseconds: Counter[str] | None = None

    @functools.cached_property
    def _device(self) -> Device:
        host = Device(-1, "host", "", "cpu", os.cpu_count() or 1, 0, 0, 0, 1, has_f64=True)
        listed = [] if self.context.name == "host" else devices()
        return next((device for device in listed if device.name == self.context.name), host)

    def _run(self, name: str, step: Any) -> None:
        if self._nanoseconds is None:
            step.run()
            return
        step.compile()
        self.context.finish()
        start = time.perf_counter_ns()
        step.run()
        self.context.finish()
        self._nanoseconds[name] += time.perf_counter_ns() - start

    def setProfiling(self, profiling: bool) -> None:
        """Times whole passes; their layers are fused."""
        self._nanoseconds = Counter() if profiling else None

    def dumpProfiling(self) -> None:
        for name, nanoseconds in (self._nanoseconds or Counter()).most_common():
            print(f"{name} {nanoseconds / 1e6:.3f}ms")
        self.setProfiling(self._nanoseconds is not None)

    def getComputeUnits(self) -> int:
        return self._device.compute_units

    def getLocalMemorySize(self) -> int:
        return self._device.local_bytes

    def getLocalMemorySizeKB(self) -> int:
        return self._device.local_bytes >> 10

    def getMaxWorkgroupSize(self) -> int:
        return self._device.max_group_size

    def getMaxAllocSizeMB(self) -> int:
        return self._device.max_buffer_bytes >> 20


class RandomSingleton:
    """Seeds the nets that are created afterwards."""

    _generator = random.Random()

    @classmethod
    def seed(cls, seed: int) -> None:
        cls._generator.seed(seed)

    @classmethod
    def uniform(cls) -> float:
        return cls._generator.random()


class GenericLoader:
    """Reads images from a file in any format that Tenon knows."""

    @staticmethod
    def _open(path: str, with_labels: bool) -> Data:
        return Data(os.fsdecode(path), "train" if with_labels else "predict", context=Context("host"))

    @staticmethod
    @also_named(trainFilepath="path")
    def getDimensions(path: str) -> tuple[int, int, int]:
        """(examples, planes, size)"""
        data = GenericLoader._open(path, with_labels=False)
        if len(data.shape) != 3 or data.shape[1] != data.shape[2]:
            raise ValueError(f"{path}: DeepCL needs square images, but these have shape {data.shape}")
        return len(data), data.shape[0], data.shape[1]

    @staticmethod
    @also_named(trainFilepath="path")
    def load(path: str, images: Any, labels: Any, startN: int = 0, numExamples: int = 0) -> None:
        """Fills the buffers with pixels from 0 to 255 and, unless `labels` is None, labels. 0 examples means all."""
        data = GenericLoader._open(path, labels is not None)
        end = startN + numExamples if numExamples else len(data)
        if not 0 <= startN < end <= len(data):
            raise ValueError(f"{path} has {len(data)} examples, but {startN} up to {end} were asked for")
        inputs, targets = data.read(range(startN, end))
        _fill(images, inputs, "images")
        if targets is not None and labels is not None:
            _fill(labels, targets, "labels")
