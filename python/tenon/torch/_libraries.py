"""Libraries that keep their own lists of devices or operators. Each is adapted when it is imported, which may take
seconds, and may never happen."""

from __future__ import annotations

import functools
import importlib.abc
import importlib.machinery
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from . import ocl
from ._tape import DEVICE
from ._transfers import names_device

_RANDOM_STATE = "rng_state_ocl.pth"


def _adapt_trainer(module: Any) -> None:
    """Accelerate finds the device, but the Trainer doesn't, and would leave the batches on the CPU."""
    listed = module.TrainingArguments.device.fget

    def device(arguments: Any) -> Any:
        own, state = listed(arguments), arguments.distributed_state
        return DEVICE if state is not None and state.device.type == "ocl" else own

    module.TrainingArguments.device = property(device)


def _adapt_checkpoints(module: Any) -> None:
    """The Trainer saves the random state only of the devices that it knows."""
    save, load = module.Trainer._save_rng_state, module.Trainer._load_rng_state

    def save_both(trainer: Any, folder: str) -> None:
        save(trainer, folder)
        if names_device(trainer.args.device):
            torch.save(ocl.get_rng_state(), Path(folder, _RANDOM_STATE))

    def load_both(trainer: Any, folder: str | None) -> None:
        load(trainer, folder)
        if folder is not None and Path(folder, _RANDOM_STATE).is_file():
            ocl.set_rng_state(torch.load(Path(folder, _RANDOM_STATE), weights_only=True))

    module.Trainer._save_rng_state, module.Trainer._load_rng_state = save_both, load_both


def _adapt_hub_kernels(module: Any) -> None:
    """It would raise for a device that it doesn't know. The hub has no kernels for this one, so the layers stay."""
    if usual := getattr(module, "_kernels_kernelize", None):
        module._kernels_kernelize = lambda model, **options: (
            model if names_device(options.get("device")) else usual(model, **options)
        )


def _adapt_safetensors(module: Any) -> None:
    usual = module.load_file

    @functools.wraps(usual)
    def load_file(filename: Any, device: Any = "cpu", **options: Any) -> Any:
        if not names_device(device):
            return usual(filename, device, **options)
        return {name: x.to(device) for name, x in usual(filename, "cpu", **options).items()}

    module.load_file = load_file


def _attention_flops(query: Sequence[int], _keys: Any, values: Sequence[int], *_: Any, **_options: Any) -> int:
    return 2 * math.prod(query[:3]) * values[2] * (query[3] + values[3])


def _attention_backward_flops(_slope: Any, query: Any, keys: Any, values: Any, *_: Any, **_options: Any) -> int:
    """Two products for each of the forward ones, and the scores again."""
    return 2 * _attention_flops(query, keys, values) + _attention_flops(query, keys, keys) // 2


def _adapt_flop_counter(module: Any) -> None:
    module.register_flop_formula(torch.ops.tenon.attention)(_attention_flops)
    module.register_flop_formula(torch.ops.tenon.attention_backward)(_attention_backward_flops)


_ADAPTERS = {
    "transformers.training_args": _adapt_trainer,
    "transformers.trainer": _adapt_checkpoints,
    "transformers.integrations.hub_kernels": _adapt_hub_kernels,
    "safetensors.torch": _adapt_safetensors,
    "torch.utils.flop_counter": _adapt_flop_counter,
}


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any, _target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in _ADAPTERS else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: Any) -> None:
                execute(module)
                _ADAPTERS[name](module)

            spec.loader.exec_module = execute_and_adapt
        return spec


def register() -> None:
    for name, adapt in _ADAPTERS.items():
        if name in sys.modules:
            adapt(sys.modules[name])
    sys.meta_path.insert(0, _Finder())
