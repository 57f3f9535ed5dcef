"""Nothing is gained by pinning, but scripts ask for it. Only a back end in C++ can give PyTorch an allocator for that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_WITH_LIKES = ["empty", "zeros", "ones", "full", "rand", "randn", "randint"]
_FACTORIES = [*_WITH_LIKES, *(name + "_like" for name in _WITH_LIKES), "empty_strided", "tensor", "arange", "randperm"]
_has_mode = torch._C._is_torch_function_mode_enabled


class _Unpinned:
    """A factory that ignores `pin_memory`. It passes for the original, by which compilers and modes look it up."""

    def __init__(self, factory: Callable[..., Any]) -> None:
        self._factory, self.__module__, self.__doc__ = factory, factory.__module__, factory.__doc__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._factory, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        options.pop("pin_memory", None)
        if _has_mode():
            return torch.overrides.handle_torch_function(self, (), *arguments, **options)
        return self._factory(*arguments, **options)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._factory

    def __hash__(self) -> int:
        return hash(self._factory)

    def __reduce__(self) -> Any:
        return self._factory.__reduce__()

    __class__ = property(lambda self: type(self._factory))


def register(aten: torch.library.Library) -> None:
    aten.impl("_pin_memory", lambda tensor, _device=None: tensor.clone(), "CPU")
    # A kernel for the CPU's `empty` would do, but would bring every allocation within PyTorch to Python.
    for name in _FACTORIES:
        setattr(torch, name, _Unpinned(getattr(torch, name)))
        torch.jit._builtins._register_builtin(getattr(torch, name), "aten::" + name)
