"""What Tenon can't compute runs on PyTorch's CPU."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ._tape import DEVICE
from ._transfers import download, is_on_device, upload, upload_into


class FallbackWarning(UserWarning):
    """An operator ran on the CPU. It is given once for each."""


class Fallbacks:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.is_strict = os.environ.get("TENON_STRICT", "0") != "0"

    def note(self, name: str) -> None:
        if self.is_strict:
            raise NotImplementedError(f"{name} can't run on ocl with these arguments, and strict mode forbids the CPU")
        self.counts[name] += 1
        if self.counts[name] == 1:
            warnings.warn(f"{name} can't run on ocl with these arguments, and runs on the CPU", FallbackWarning, 4)


fallbacks = Fallbacks()


def run_on_host(operator: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    originals: dict[int, torch.Tensor] = {}

    def to_host(value: Any) -> Any:
        if isinstance(value, torch.device) and value.type == "ocl":
            return torch.device("cpu")
        if not is_on_device(value):
            return value
        host = value.cpu() if value.is_sparse else download(value)
        originals[id(host)] = value
        return host

    def to_device(value: Any) -> Any:
        if id(value) in originals or not torch.is_tensor(value):
            return originals.get(id(value), value)
        return upload(value) if value.layout == torch.strided else value.to(DEVICE)

    arguments, options = tree_map(to_host, (arguments, options))
    results = operator(*arguments, **options)
    parameters = operator._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), arguments, strict=False)) | options
    for parameter in parameters:
        # Batch norm's schema hides that it writes.
        if (parameter.alias_info and parameter.alias_info.is_write) or parameter.name.startswith("running_"):
            value: Any = given.get(parameter.name)
            for host in value if isinstance(value, list) else [value]:
                if id(host) in originals and host.is_sparse:
                    originals[id(host)].copy_(host)
                elif id(host) in originals:
                    upload_into(originals[id(host)].resize_(host.shape), host)
    return tree_map(to_device, results)


def fall_back(operator: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if fallbacks.is_strict:
        fallbacks.note(operator._schema.name)
    results = run_on_host(operator, arguments, options)
    fallbacks.note(operator._schema.name)
    return results
