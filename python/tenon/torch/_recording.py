"""Puts an operator on the tape. All that follows from its arguments' layouts and options is worked out once, at the first
call like it: PyTorch's meta kernels check the arguments and give the results' layouts, and a trial shows that it lowers.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

import tenon
from tenon import Array

from ._layouts import TYPE_NAMES, Layout, can_slide, dense_layout_of, layout_of, read_view
from ._lowering import Key, Lowering
from ._programs import KEY, Number, Operation
from ._random import next_key
from ._tape import Buffer, buffer_of, tape
from ._traces import traced
from ._transfers import is_for_elsewhere, retype

_MOST_SIGNATURES = 1 << 15
_MOST_RECORDS = 200_000
_LEAST_RECORDS = 64  # that are worth a run of their own
_NUMBERS = frozenset((bool, int, float))
_Manner = str
# How a parameter is recorded: as part of the signature; as a value on the tape; as that, unless it is a number; not at all.
_OPTION, _OPERAND, _FIXED, _GENERATOR = "option", "operand", "fixed", "generator"
PLACING = ("dtype", "layout", "device", "pin_memory", "memory_format", "generator", "non_blocking")
_Tensor = torch.Tensor
_graph_task, _grad_is_enabled = torch._C._current_graph_task_id, torch.is_grad_enabled
_default_dtype = torch.get_default_dtype


@dataclass
class _Signature:
    operation: Operation
    results: list[Layout | None]
    writes: list[int]  # positions among the tensors
    returns: Callable[[list[Any], tuple[Any, ...]], Any]


_signatures: dict[tuple[Any, ...], _Signature | None] = {}


class MixedDevicesError(RuntimeError):
    """A tensor with axes is on the host."""


class _Call:
    """What one walk over the arguments finds. Every operator of every step comes here, so the walk calls little."""

    __slots__ = ("key", "numbers", "tensors")

    def __init__(self, operator: object) -> None:
        self.key: list[Any] = [operator, tape.in_optimizer, _default_dtype()]
        self.tensors: list[tuple[Buffer, Layout]] = []
        self.numbers: list[Number] = []

    def add(self, values: Iterable[Any], manners: Iterable[_Manner]) -> None:
        key = self.key
        for value, manner in zip(values, manners):
            if manner is _OPTION:
                key.append(tuple(value) if type(value) is list else value)
            elif isinstance(value, _Tensor) and not value.is_cpu:
                buffer = getattr(value.untyped_storage(), "buffer", None) or buffer_of(value)
                view, base = layout_of(value), buffer.layout
                self.tensors.append((buffer, view))
                if view is base:
                    key.append(view)
                else:
                    self._add_view(buffer, view)
            elif type(value) in _NUMBERS and manner is _OPERAND:
                key.append(type(value))
                self.numbers.append(value)
            else:
                self._add_other(value, manner)

    def _add_view(self, buffer: Buffer, view: Layout) -> None:
        if view.dtype != buffer.layout.dtype and view.type:
            retype(buffer, view)
        if view is not buffer.layout and can_slide(view, buffer.layout):
            self.numbers.append(view.offset // view.row)
            self.key.append((buffer.layout, Ellipsis, view.at_start))
        else:
            self.key.append((buffer.layout, view))

    def _add_other(self, value: Any, manner: _Manner) -> None:
        if type(value) is list:
            is_repeated = manner is _OPERAND and _is_repeated(value)
            self.key.append((len(value), is_repeated))
            self.add(value[:1] if is_repeated else value, itertools.repeat(manner))
        elif not isinstance(value, _Tensor):
            self.key.append(Ellipsis if manner is _GENERATOR else (type(value), value))  # as 1 == 1.0
        elif value.dim():
            raise MixedDevicesError("Expected all tensors to be on the same device, but found ocl:0 and cpu")
        else:
            self.key.append(value.dtype)
            self.numbers.append(value.item())


def _manner_of(parameter: Any, lowering: Lowering) -> _Manner:
    kind = str(parameter.real_type)
    if "Generator" in kind:
        return _GENERATOR
    if "number" in kind or "Tensor" in kind or parameter.name in lowering.varying:
        return _FIXED if parameter.name in lowering.fixed else _OPERAND
    return _OPTION


def _is_repeated(values: list[Any]) -> bool:
    """Optimisers give each parameter its step size, and those are mostly the same."""
    return len(values) > 1 and type(values[0]) in _NUMBERS and values.count(values[0]) == len(values)


_Operand = Callable[[Iterator[Array], Iterator[Any]], Any]
"""Makes an argument of a lowering, from the operation's values and numbers."""


class _Template:
    """The same walk again, for a new signature."""

    def __init__(self, is_double: bool, lifts_scalars: bool) -> None:
        self.is_double, self.lifts_scalars = is_double, lifts_scalars
        self.numbers: list[tuple[str, bool]] = []
        self.is_supported = True

    def _number(self, kind: type, type_name: str = "") -> _Operand:
        real = "f64" if self.is_double else "f32"
        self.numbers.append((real, tape.in_optimizer) if kind is float else ("i64", False))

        def operand(_values: Iterator[Array], numbers: Iterator[Any]) -> Any:
            number = next(numbers)
            if isinstance(number, Array):
                return number.astype("bool") if kind is bool else number
            return tenon.full((), number, type_name) if type_name else number

        return operand

    def _tensor(self, tensor: torch.Tensor) -> _Operand:
        base, view = buffer_of(tensor).layout, layout_of(tensor)
        slides = view is not base and can_slide(view, base)
        self.numbers += [("i64", False)] * slides
        self.is_supported &= bool(view.type)

        def operand(values: Iterator[Array], numbers: Iterator[Any]) -> Array:
            x = read_view(next(values), base, view.at_start if slides else view, next(numbers) if slides else 0)
            return x.reshape(1) if self.lifts_scalars and not view.shape else x

        return operand

    def operand(self, value: Any, takes_numbers: bool) -> _Operand:
        self.is_supported &= not isinstance(value, complex)
        if type(value) in _NUMBERS and takes_numbers:
            return self._number(type(value))
        if type(value) is list:
            repeats = len(value) if takes_numbers and _is_repeated(value) else 1
            items = [self.operand(item, takes_numbers) for item in (value[:1] if repeats > 1 else value)]
            return lambda values, numbers: [item(values, numbers) for item in items] * repeats
        if not isinstance(value, _Tensor):
            return lambda _values, _numbers: value
        if not value.is_cpu:
            return self._tensor(value)
        self.is_supported &= value.dtype in TYPE_NAMES
        is_single = value.is_floating_point() and not self.is_double
        return self._number(type(value.item()), "f32" if is_single else TYPE_NAMES.get(value.dtype, ""))


def _on_meta(value: Any) -> Any:
    if type(value) is list:
        return [_on_meta(item) for item in value]
    if isinstance(value, _Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return None if isinstance(value, torch._C.Generator) else value


def _tensors_in(value: Any) -> list[torch.Tensor]:
    return [
        item
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, _Tensor) and not item.is_cpu
    ]


def _share_memory(call: _Call, writes: list[int]) -> bool:
    """Whether a tensor that is written has the storage of another argument. Those written come first."""
    buffers = [buffer for buffer, _ in call.tensors]
    written = set(buffers[: len(writes)])
    return len(written) < len(writes) or not written.isdisjoint(buffers[len(writes) :])


def _fitted(value: Any, layout: Layout) -> Array:
    """Lowerings may leave the last cast, reshape or broadcast undone, and give nothing for what only backward reads."""
    if not isinstance(value, Array) or not layout.size:
        return tenon.full(layout.shape, value if layout.size and value is not None else 0, layout.type)
    x = value if value.dtype == layout.type else value.astype(layout.type)
    if x.shape == layout.shape:
        return x
    return x.reshape(layout.shape) if x.size == layout.size else tenon.broadcast_to(x, layout.shape)


def check_cast(result: torch.Tensor, target: torch.Tensor) -> None:
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {target.dtype}")


class Recorder:
    """For one operator."""

    def __init__(self, operator: Any, lowering: Lowering) -> None:
        self.operator, self.lowering, schema = operator, lowering, operator._schema
        self.parameters = schema.arguments
        self.manners = [_manner_of(parameter, lowering) for parameter in self.parameters]
        self.by_name = {parameter.name: manner for parameter, manner in zip(self.parameters, self.manners, strict=True)}
        self.is_layer = "weight" in self.by_name and not lowering.is_for_lists
        self.returns_self = bool(schema.returns) and schema.returns[0].alias_info is not None
        # PyTorch resolves a lazy negation before it calls any other.
        self.meets_negations = torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "Negative")

    def record(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """NotImplemented if Tenon can't do it with these arguments."""
        if self.meets_negations and any(x.is_neg() for value in arguments for x in _tensors_in(value)):
            return NotImplemented
        with tape.lock:
            call = _Call(self)
            try:
                call.add(arguments, self.manners)
            except MixedDevicesError:
                if self.lowering.is_for_lists:
                    return NotImplemented
                raise
            if options:
                call.key += options
                call.add(options.values(), map(self.by_name.get, options))  # type: ignore[arg-type]
            key = tuple(call.key)
            signature = _signatures.get(key)
            if signature is None:
                if key not in _signatures:
                    if len(_signatures) > _MOST_SIGNATURES:
                        _signatures.clear()
                    signature = _signatures[key] = self._signature(call, arguments, options)
                if signature is None:
                    return NotImplemented
            updates_lists = self.lowering.is_for_lists and signature.writes
            if updates_lists and len(arguments[0]) > 1 and _share_memory(call, signature.writes):
                return self._one_by_one(arguments, options)
            if self.lowering.is_random:
                call.numbers.append(next_key(options.get("generator")))
            cut_between_passes(arguments)
            if self.is_layer:
                cut_between_inferences(self, arguments)
            number = tape.append_call(signature.operation, call.tensors, call.numbers)
            results = []
            for layout in signature.results:
                results.append(layout and tape.new_result(layout, number))
                number += layout is not None
            for position in signature.writes:
                tape.write(*call.tensors[position], number)
                number += 1
            if updates_lists:
                torch.autograd.graph.increment_version(arguments[0])  # autograd leaves this to their kernels
            return signature.returns(results, arguments)

    def _one_by_one(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        """So that each item of the lists sees what those before it wrote."""
        for i in range(len(arguments[0])):
            self.operator(*(value[i : i + 1] if type(value) is list else value for value in arguments), **options)

    def _check(self, call: _Call, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        """What the meta kernels let pass, and other devices don't."""
        name, types = self.operator._schema.name, {str(view.dtype) for _, view in call.tensors}
        if self.lowering.has_one_type and len(types) > 1:
            raise RuntimeError(f"{name} needs tensors of the same dtype, but got {' and '.join(sorted(types))}")
        functional = getattr(torch.ops.aten, name[6:-1], None) if name.endswith("_") else None
        if functional is None or torch.Tag.pointwise not in self.operator.tags or "fill" in name:
            return
        target = arguments[0]
        if any(length > 1 and not stride for length, stride in zip(target.shape, target.stride(), strict=True)):
            raise RuntimeError(f"{name} can't write to a tensor whose elements share memory; clone() it first")
        check_cast(functional(*map(_on_meta, arguments), **{k: _on_meta(v) for k, v in options.items()}), target)

    def _meta_results(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        options = {name: _on_meta(value) for name, value in options.items() if name != "pin_memory"}
        if "device" in self.by_name:
            options["device"] = "meta"
        is_fresh = self.operator._schema.returns and not self.returns_self
        with contextlib.nullcontext() if is_fresh else contextlib.suppress(NotImplementedError):
            results = self.operator(*map(_on_meta, arguments), **options)
        return results if is_fresh else None

    def _is_for_host(self, arguments: tuple[Any, ...]) -> bool:
        """A tensor there without axes passes for a number, but not where it is written, or has a result of its own."""
        if not (self.returns_self or self.lowering.is_for_lists):
            return False
        return any(isinstance(x, _Tensor) and x.is_cpu for x in tree_leaves(arguments[0]))

    def _signature(self, call: _Call, arguments: tuple[Any, ...], options: dict[str, Any]) -> _Signature | None:
        if is_for_elsewhere(options) or self._is_for_host(arguments):
            return None
        try:
            metas = self._meta_results(arguments, options)
            self._check(call, arguments, options)
        except NotImplementedError:
            return None
        listed = list(metas) if isinstance(metas, list | tuple) else [] if metas is None else [metas]
        results = [None if meta is None else dense_layout_of(meta) for meta in listed]
        given = dict(zip(self.by_name, arguments, strict=False)) | options
        written: list[int] = []
        first = 0
        for name, value in given.items():
            count, parameter = len(_tensors_in(value)), self.parameters[list(self.by_name).index(name)]
            if name in self.lowering.writes or (parameter.alias_info and parameter.alias_info.is_write):
                written += range(first, first + count)
            first += count
        layouts = [*results, *(call.tensors[position][1] for position in written)]
        types = {layout.dtype for layout in [*layouts, *(view for _, view in call.tensors)] if layout}
        template = _Template(torch.float64 in types, any(name in self.by_name for name in ("dim", "dims")))
        operands = {name: template.operand(value, self.by_name[name] is _OPERAND) for name, value in given.items()}
        if not template.is_supported or not types <= TYPE_NAMES.keys():
            return None

        def lower_all(values: list[Array], numbers: list[Any]) -> list[Any]:
            next_values, next_numbers = iter(values), iter(numbers)
            made = {name: operand(next_values, next_numbers) for name, operand in operands.items()}
            return self._lower(layouts, made, next_numbers)

        try:
            stand_ins = [tenon.full(each.layout.shape, 0, each.layout.type) for each, _ in call.tensors]
            trial = lower_all(stand_ins, [*call.numbers, 0])
            kept = [(i, each) for i, each in enumerate(layouts) if each and (i < len(results) or trial[i] is not None)]
            for i, layout in kept:
                _fitted(trial[i], layout)
        except (NotImplementedError, tenon.ArgumentError):
            return None

        def lower(values: list[Array], numbers: list[Any]) -> list[Array]:
            made = lower_all(values, numbers)
            return [_fitted(made[i], layout) for i, layout in kept]

        numbers = template.numbers + [KEY] * self.lowering.is_random
        operation = Operation(self.operator._schema.name, traced(lower), len(call.tensors), len(kept), numbers)
        writes = [written[i - len(results)] for i, _ in kept if i >= len(results)]
        return _Signature(operation, results, writes, self._returner(metas))

    def _lower(self, layouts: list[Layout | None], given: dict[str, Any], numbers: Iterator[Any]) -> list[Any]:
        if not any(layout and layout.size for layout in layouts):
            return [None] * len(layouts)
        positional, keywords = [], {}
        for parameter in self.parameters:
            value = given.get(parameter.name, parameter.default_value)
            if parameter.name not in PLACING and parameter.kwarg_only:
                keywords[parameter.name] = value
            elif parameter.name not in PLACING:
                positional.append(value)
        if self.lowering.is_random:
            keywords["key"] = Key(next(numbers))
        made = self.lowering.apply(layouts, positional, keywords)
        return [*made, *[None] * (len(layouts) - len(made))]

    def _returner(self, metas: Any) -> Callable[[list[Any], tuple[Any, ...]], Any]:
        if isinstance(metas, list | tuple):
            return lambda results, _: type(metas)(results) if isinstance(metas, list) else tuple(results)
        if metas is not None:
            return lambda results, _: results[0]
        return (lambda _, arguments: arguments[0]) if self.returns_self else lambda _, _arguments: None


def cut_between_passes(arguments: Iterable[Any], is_compiled: bool = False) -> None:
    """A loop that neither reads a value nor steps an optimiser still has to come in pieces that repeat."""
    if _graph_task() >= 0:
        tape.has_backward |= not _grad_is_enabled()
    elif len(tape.records) > _MOST_RECORDS or (
        tape.has_backward
        and (is_compiled or _grad_is_enabled())
        and any(x.requires_grad for value in arguments for x in _tensors_in(value))
    ):
        tape.flush()


def cut_between_inferences(layer: object, arguments: Iterable[Any]) -> None:
    """Likewise one that has no backward pass, and only adds up its results: it is cut where a layer runs again."""
    # Gradients are also off within an autograd Function, but there forward-mode ones are too.
    is_inference = torch.is_inference_mode_enabled() or (not _grad_is_enabled() and torch._C._is_fwd_grad_enabled())
    if not is_inference or tape.in_capture or _graph_task() >= 0:
        return
    for value in arguments:
        if type(value) is torch.nn.Parameter:
            use = (layer, id(value))
            if use in tape.layers and len(tape.records) >= _LEAST_RECORDS:
                tape.flush()
            tape.layers.add(use)
            return
