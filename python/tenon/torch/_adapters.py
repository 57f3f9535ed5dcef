"""The places where PyTorch expects what only a back end in C++ can register: an allocator, generators and streams."""

from __future__ import annotations

import itertools
import sys
from typing import Any

import torch

from . import ocl
from ._compile import backend
from ._tape import DEVICE
from ._transfers import bytes_of, is_on_device, names_device, upload_into, upload_storage

_OF_ACCELERATORS = [
    "synchronize",
    "empty_cache",
    "memory_allocated",
    "memory_reserved",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "get_memory_info",
    "initial_seed",
    "get_rng_state",
]


class DeviceGuard(torch._C._acc.DeviceGuard):  # type: ignore[misc]
    # PyTorch asks several times for each operator, so no Python runs.
    type_ = itertools.repeat(torch._C._autograd.DeviceType.PrivateUse1).__next__


def _read_storage(storage: torch.UntypedStorage, *source: Any) -> torch.UntypedStorage:
    host = torch.UntypedStorage(storage.nbytes(), device="cpu")
    host._set_from_file(*source)
    upload_into(bytes_of(storage), bytes_of(host))
    return storage


_STORAGE_METHODS = {
    "clone": lambda storage: upload_storage(storage.cpu()),
    "_write_file": lambda storage, *target: storage.cpu()._write_file(*target),
    "_set_from_file": _read_storage,
}


def _adapt_storages() -> None:
    """For torch.load, pickle and deepcopy."""

    def replace(name: str, own: Any) -> None:
        usual = getattr(torch.UntypedStorage, name)
        setattr(torch.UntypedStorage, name, lambda x, *rest: (own if x.device.type == "ocl" else usual)(x, *rest))

    torch.serialization.register_package(
        15, lambda _: None, lambda storage, place: upload_storage(storage) if place.split(":")[0] == "ocl" else None
    )
    for name, own in _STORAGE_METHODS.items():
        replace(name, own)


def _adapt_printing() -> None:
    """Otherwise the choice of digits would compile a dozen kernels."""
    text = torch._tensor_str._tensor_str
    torch._tensor_str._tensor_str = lambda x, *rest: text(x.cpu() if is_on_device(x) else x, *rest)


_Generator: Any = torch.Generator


class _DeviceGenerator(_Generator):  # type: ignore[misc]
    """One of the CPU's, from which operators draw their keys."""

    device = DEVICE


class _GeneratorKind(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class Generator(_Generator, metaclass=_GeneratorKind):  # type: ignore[misc]
    __module__ = "torch"  # so that a pickle of one loads without Tenon

    def __new__(cls, device: Any = "cpu") -> Any:
        if names_device(device):
            return _Generator.__new__(_DeviceGenerator)
        return _Generator.__new__(_Generator if cls is Generator else cls, device)


def _adapt_compiler() -> None:
    """Inductor, the default, has no code for the device."""
    inductor = torch._TorchCompileInductorWrapper.__call__

    def compile_graph(wrapper: Any, graph: Any, examples: Any, **options: Any) -> Any:
        values = (node.meta.get("example_value") for node in graph.graph.nodes)
        return (
            backend(graph, examples)
            if any(map(is_on_device, values))
            else inductor(wrapper, graph, examples, **options)
        )

    torch._TorchCompileInductorWrapper.__call__ = compile_graph


def _adapt_data_parallel() -> None:
    """With one device it has nothing to scatter, and would ask for streams."""
    module: Any = sys.modules["torch.nn.parallel.data_parallel"]
    found = module._get_available_device_type
    module._get_available_device_type = lambda: None if found() == "ocl" else found()


def _adapt_accelerator() -> None:
    """These would ask for an allocator or a generator. Not every release of PyTorch has them all."""
    for part, name in itertools.product(("", ".memory", ".random"), _OF_ACCELERATORS):
        module = sys.modules.get("torch.accelerator" + part)
        if hasattr(module, name):
            setattr(module, name, getattr(ocl, name))


def register(aten: torch.library.Library) -> None:
    _adapt_storages()
    _adapt_printing()
    torch.Generator = Generator
    _adapt_compiler()
    _adapt_data_parallel()
    _adapt_accelerator()
    # So that `model.to` keeps its parameters, and with them any that are tied.
    aten.impl(
        "_has_compatible_shallow_copy_type",
        lambda *both: all(x.layout == torch.strided and (x.is_cpu or is_on_device(x)) for x in both),
        "PrivateUse1",
    )
    # Nothing is gained by pinning, but a DataLoader may ask for it.
    aten.impl("_pin_memory", lambda tensor, _device=None: tensor.clone(), "CPU")
    # A backward pass only records, and does so a third sooner on the thread that did the forward one.
    torch.autograd.set_multithreading_enabled(False)
    # Its kernels are CUDA's and the CPU's only.
    torch.backends.mha.set_fastpath_enabled(False)
