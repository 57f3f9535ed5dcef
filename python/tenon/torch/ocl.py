"""`torch.ocl`: what `torch.cuda` is for CUDA. There is one device: Tenon's default context."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass

import torch

import tenon

from . import _random
from ._fallback import FallbackWarning, fallbacks
from ._handlers import device_bytes
from ._pool import pool
from ._programs import Compilation, programs
from ._streams import Event, Stream, current_stream, stream, synchronize
from ._tape import tape

__all__ = ["Compilation", "Event", "FallbackWarning", "Report", "Stream", "current_stream", "stream", "synchronize"]
_initialized = True  # without it, activation checkpointing draws new random numbers for its second pass


def is_available() -> bool:
    """Always: without an OpenCL driver, the host does the work, slowly."""
    return True


def is_initialized() -> bool:
    return True


def is_bf16_supported() -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(_device: object) -> None:
    """There is only one."""


def device(_device: object) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def get_device_name(_device: object = None) -> str:
    return tenon.default_context().name


@dataclass(frozen=True)
class Properties:
    name: str
    total_memory: int  # 0 if the device doesn't say


def get_device_properties(_device: object = None) -> Properties:
    return Properties(get_device_name(), device_bytes(get_device_name()) or 0)


def _is_in_bad_fork() -> bool:
    return False


def manual_seed(seed: int) -> None:
    _random.state.seed, _random.state.count = int(seed) % (1 << 64), 0


manual_seed_all = manual_seed


def seed() -> None:
    manual_seed(secrets.randbits(63))


def initial_seed(_device: object = None) -> int:
    return _random.state.seed


def get_rng_state(_device: object = None) -> torch.Tensor:
    data = _random.state.seed.to_bytes(8, "little") + _random.state.count.to_bytes(8, "little")
    return torch.tensor(list(data), dtype=torch.uint8, device="cpu")


def set_rng_state(state: torch.Tensor, _device: object = None) -> None:
    data = bytes(state.tolist())
    if len(data) != 16:
        raise ValueError(f"a state of ocl's random numbers has 16 bytes, not {len(data)}")
    _random.state.seed, _random.state.count = int.from_bytes(data[:8], "little"), int.from_bytes(data[8:], "little")


def memory_reserved(_device: object = None) -> int:
    """Bytes on the device: tensors, what is kept for the next ones, and the plans' scratch memory."""
    return tenon.default_context().count("bytes")


def memory_allocated(_device: object = None) -> int:
    """The same, less what is kept for the next tensors. Recorded work has no memory yet."""
    with tape.lock:
        return memory_reserved() - pool.held_bytes()


def mem_get_info(_device: object = None) -> tuple[int, int]:
    """Free and total bytes. OpenCL doesn't say what other processes hold, so that counts as free."""
    total = device_bytes(get_device_name())
    if not total:
        raise RuntimeError(f"{get_device_name()} doesn't say how much memory it has")
    return max(total - memory_reserved(), 0), total


get_memory_info = mem_get_info


def max_memory_reserved(_device: object = None) -> int:
    return tenon.default_context().count("peak_bytes")


max_memory_allocated = max_memory_reserved


def memory_stats(_device: object = None) -> dict[str, int]:
    return {
        "allocated_bytes.all.current": memory_allocated(),
        "allocated_bytes.all.peak": max_memory_allocated(),
        "reserved_bytes.all.current": memory_reserved(),
        "reserved_bytes.all.peak": max_memory_reserved(),
    }


def reset_peak_memory_stats(_device: object = None) -> None:
    context = tenon.default_context()
    context._call("tn_reset_peak", context)


def empty_cache() -> None:
    """Frees the memory that is kept for the next tensors."""
    with tape.lock:
        pool.clear()


@contextlib.contextmanager
def strict(enabled: bool = True) -> Iterator[None]:
    """Within it, an operator that would run on the CPU raises NotImplementedError. TENON_STRICT=1 does so throughout."""
    before, fallbacks.is_strict = fallbacks.is_strict, enabled
    try:
        yield
    finally:
        fallbacks.is_strict = before


@dataclass(frozen=True)
class Report:
    """How often recorded work has run, the latest times that it had to be planned, and what ran on the CPU how often."""

    runs: int
    compilations: list[Compilation]
    fallbacks: dict[str, int]

    def __str__(self) -> str:
        lines = [f"{self.runs} runs"]
        lines += [
            f"run {each.run}: planned {each.operators} operators, with {each.kernels} new kernels: {each.reason}"
            for each in self.compilations
        ]
        return "\n".join(lines + [f"on the CPU: {name}, {count} times" for name, count in self.fallbacks.items()])


def report() -> Report:
    return Report(programs.runs, list(programs.compilations), dict(fallbacks.counts))
