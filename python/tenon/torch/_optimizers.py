"""An optimiser's step ends the tape, and its numbers are expected to change."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ._tape import DEVICE, tape

_adam: Any = importlib.import_module("torch.optim.adam")
_adam_in_parts = _adam._multi_tensor_adam
_NUMBERS = ("lr", "beta1", "beta2", "weight_decay", "eps")
_UNUSUAL = ("has_complex", "capturable", "differentiable")


def _whole_adam(*lists: list[torch.Tensor], **options: Any) -> None:
    """Adam's default takes seven passes of Python over the parameters, and its fused operator one."""
    *tensors, steps = lists
    if (
        torch.compiler.is_compiling()
        or any(options[name] for name in _UNUSUAL)
        or any(torch.is_tensor(options[name]) for name in _NUMBERS)
        or {x.device for x in tensors[0]} != {DEVICE}
        or len(counts := {step.item() for step in steps}) > 1
    ):
        _adam_in_parts(*lists, **options)
        return
    torch._foreach_add_(steps, 1)
    count = torch.full((), counts.pop() + 1, dtype=torch.float32, device=DEVICE)
    fused = torch._fused_adamw_ if options["decoupled_weight_decay"] else torch._fused_adam_
    fused(*tensors, [count] * len(steps), **{name: options[name] for name in (*_NUMBERS, "amsgrad", "maximize")})


def register() -> None:
    def before(*_: Any) -> None:
        tape.in_optimizer = True

    def after(*_: Any) -> None:
        tape.in_optimizer = False
        tape.flush()

    register_optimizer_step_pre_hook(torch.compiler.disable(before))
    register_optimizer_step_post_hook(torch.compiler.disable(after))
    _adam._multi_tensor_adam = _whole_adam
