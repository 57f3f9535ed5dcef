"""Gives every ATen operator a kernel for the device. Each tries in turn: a handler, its lowering, its functional form,
PyTorch's decomposition, and the CPU."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from ._fallback import fall_back
from ._handlers import HANDLERS
from ._lowering import lowering_for
from ._recording import PLACING, Recorder, check_cast
from ._tape import as_on_cpu
from ._transfers import is_for_elsewhere

_Attempt = Callable[[tuple[Any, ...], dict[str, Any]], Any]
_ONLY_METADATA = ["as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to"]
AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key


def operator_named(name: str) -> Any:
    namespace, _, rest = name.partition("::")
    base, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")


def _has_outs(operator: Any) -> bool:
    return any(each.is_out for each in operator._schema.arguments)


def _inputs_of(operator: Any) -> list[tuple[str, str]]:
    arguments = operator._schema.arguments
    return [(each.name, str(each.type)) for each in arguments if not each.is_out and each.name not in PLACING]


def _functional_form(operator: Any) -> Any:
    """Of one that works in place or has `out` arguments; None for others."""
    name = operator._schema.name.partition("::")[2]
    in_place = name.endswith("_") and not name.endswith("__")
    if not in_place and not _has_outs(operator):
        return None
    packet = getattr(torch.ops.aten, name[:-1] if in_place else name, None)
    for overload in packet.overloads() if packet is not None else ():
        other = getattr(packet, overload)
        if not other._schema.is_mutable and _inputs_of(other) == _inputs_of(operator):
            return other
    return None


def _through_functional(operator: Any, functional: Any) -> _Attempt:
    outs = [each.name for each in operator._schema.arguments if each.is_out]
    own = {each.name for each in operator._schema.arguments}
    lacks = {each.name for each in functional._schema.arguments} - own

    def attempt(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        targets = [options[name] for name in outs] or [arguments[0]]
        options = {name: value for name, value in options.items() if name not in outs}
        if isinstance(targets[0], list):
            return NotImplemented
        options |= {name: getattr(targets[0], name) for name in ("dtype", "device") if name in lacks}
        results = functional(*arguments, **options)
        for target, result in zip(targets, results if isinstance(results, tuple) else [results], strict=True):
            check_cast(result, target)
            (target.resize_(result.shape) if outs else target).copy_(result)
        return targets[0] if len(targets) == 1 else tuple(targets)

    return attempt


def _made_elsewhere(operator: Any) -> _Attempt:
    usual = as_on_cpu(operator)
    return lambda arguments, options: usual(*arguments, **options) if is_for_elsewhere(options) else NotImplemented


def _as_a_part(attempt: _Attempt) -> _Attempt:
    """Another form of an operator may come back to it. Autocast has had its say, and must not see the parts."""
    state = threading.local()

    def guarded(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if getattr(state, "is_under_way", False):
            return NotImplemented
        state.is_under_way = True
        try:
            with torch._C._ExcludeDispatchKeyGuard(AUTOCAST):
                return attempt(arguments, options)
        finally:
            state.is_under_way = False

    return guarded


def _attempts(operator: Any) -> list[_Attempt]:
    attempts: list[_Attempt] = []
    name = operator.name().partition("::")[2]
    functional = _functional_form(operator)
    has_outs = _has_outs(operator)
    handler = HANDLERS.get(name) or (None if has_outs else HANDLERS.get(name.partition(".")[0]))
    if handler:
        attempts.append(lambda arguments, options: handler(operator, *arguments, **options))
    if not has_outs and (lowering := lowering_for(name)):
        attempts.append(Recorder(operator, lowering).record)
    if "_like" in name or name.startswith("new_"):
        attempts.append(_made_elsewhere(operator))
    if name.startswith("_foreach_") and _has_kernel(operator.name(), "CompositeExplicitAutograd"):
        item_by_item = as_on_cpu(operator)
        attempts.append(_as_a_part(lambda arguments, options: item_by_item(*arguments, **options)))
    if functional is not None:
        attempts.append(_as_a_part(_through_functional(operator, functional)))
    if decomposition := decomposition_table.get(operator):
        attempts.append(_as_a_part(lambda arguments, options: decomposition(*arguments, **options)))
    return attempts


def kernel_for(name: str) -> Callable[..., Any]:
    """There are thousands, so each is put together at its first call."""
    attempts: list[_Attempt] = []

    def kernel(*arguments: Any, **options: Any) -> Any:
        if not attempts:
            operator = operator_named(name)
            attempts[:] = [*_attempts(operator), lambda *given: fall_back(operator, *given)]
        for attempt in attempts:
            result = attempt(arguments, options)
            if result is not NotImplemented:
                break
        return result

    return kernel


def _needs_kernel(name: str) -> bool:
    """PyTorch's own composite kernels are quicker than its decompositions in Python."""
    short = name.partition("::")[2]
    if _has_kernel(name, "CompositeImplicitAutograd"):
        return bool(_has_kernel(name, "CPU"))
    if _has_kernel(name, "PrivateUse1"):
        return False
    is_own = short in HANDLERS or short.partition(".")[0] in HANDLERS or lowering_for(short)
    return _has_kernel(name, "CPU") or bool(is_own and not _has_outs(operator_named(name)))


def register(aten: torch.library.Library, everything: torch.library.Library) -> None:
    for name in torch._C._dispatch_get_all_op_names():
        if not name.startswith("aten::") or not hasattr(torch.ops.aten, name[6:].partition(".")[0]):
            continue
        if name[6:] in _ONLY_METADATA:
            aten.impl(name, as_on_cpu(operator_named(name)), "PrivateUse1")
        elif _needs_kernel(name):
            aten.impl(name, kernel_for(name), "PrivateUse1")
    everything.fallback(lambda operator, *arguments, **options: fall_back(operator, arguments, options), "PrivateUse1")
