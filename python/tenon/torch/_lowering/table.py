"""The table of lowerings, and what they share.

A lowering takes the layout of its first result, and then the operator's arguments, less those that only say where the
result goes. Tensors are formulas. A number is Python's own, or a formula once it has changed. It gives its results in
order, followed by the new values of the tensors that it writes, and raises NotImplementedError for what it can't do.
One entry also serves its operator's forms that work in place or on lists.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tenon
from tenon import Array
from tenon.arrays import formula

from .._layouts import Layout

Function = TypeVar("Function", bound=Callable[..., Any])
Scalar = Any
"""A Python number, or a formula without axes."""


@dataclasses.dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    fixed: Sequence[str] = ()  # numbers that decide what is built, and so never become formulas
    varying: Sequence[str] = ()  # floats that may, although the schema has them as options
    writes: Sequence[str] = ()  # arguments that it writes, although the schema doesn't say so
    is_random: bool = False  # it takes a `key`
    has_one_type: bool = False  # its tensors must
    is_for_lists: bool = False

    def apply(self, layouts: Sequence[Layout | None], arguments: list[Any], options: dict[str, Any]) -> list[Any]:
        if self.is_for_lists:
            each = ([item[i] if isinstance(item, list) else item for item in arguments] for i in range(len(layouts)))
            return [self.function(layout, *own, **options) for layout, own in zip(layouts, each, strict=True)]
        made = self.function(next(layout for layout in layouts if layout), *arguments, **options)
        return list(made) if isinstance(made, list | tuple) else [made]


_table: dict[str, Lowering] = {}


def lowers(names: str, **options: Any) -> Callable[[Function], Function]:
    """Each name is an operator's, for all its overloads, or one overload's."""

    def enter(function: Function) -> Function:
        _table.update(dict.fromkeys(names.split(), Lowering(function, **options)))
        return function

    return enter


def lowering_for(name: str) -> Lowering | None:
    base, dot, overload = name.partition(".")
    for own in (base, base.removesuffix("_")):
        if found := _table.get(own + dot + overload) or _table.get(own):
            return found
    # A list of numbers in one tensor is on the host.
    if base.startswith("_foreach_") and not (base.startswith("_foreach_addc") and overload == "Tensor"):
        found = lowering_for(base.removeprefix("_foreach_"))
        return found and dataclasses.replace(found, is_for_lists=True)
    return None


@dataclasses.dataclass(frozen=True)
class Key:
    number: Scalar

    def uniform(self, shape: Sequence[int]) -> Array:
        return tenon.random_uniform(as_type(self.number, "i64"), shape)

    def normal(self, shape: Sequence[int]) -> Array:
        return tenon.random_normal(as_type(self.number, "i64"), shape)

    def other(self, which: int | Array) -> Key:
        return Key(tenon.random_key(as_type(self.number, "i64"), which))


def is_real(x: Array) -> bool:
    return "f" in x.dtype


def as_type(x: Scalar, name: str) -> Array:
    if isinstance(x, Array):
        return x if x.dtype == name else x.astype(name)
    if isinstance(x, int) and abs(x) > 2**53 and "f" not in name:
        high, low = divmod(x, 1 << 32)
        return as_type(tenon.full((), high, "i64") * (1 << 32) + low, name)
    return (
        tenon.full((), x, name)
        if "f" in name or isinstance(x, float)
        else as_type(tenon.full((), x, "i64"), name)
        if name == "u8"
        else tenon.full((), x, name)
    )


def working_type(name: str) -> str:
    """PyTorch computes with 16-bit numbers in f32 too."""
    return "f32" if name in ("f16", "bf16") else name


def wide(x: Array) -> Array:
    return as_type(x, working_type(x.dtype))


def part(x: Array, axis: int, start: int, stop: int, step: int = 1) -> Array:
    return formula("tn_slice", x, axis, start, stop, step)


def along(x: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis of an array of that rank."""
    return x.reshape([x.size if own == axis % rank else 1 for own in range(rank)])


def counting(like: Array, axis: int, name: str = "i64") -> Array:
    return along(tenon.arange(like.shape[axis], name), axis, like.ndim)


def moved(x: Array, axis: int, to: int) -> Array:
    order = [own for own in range(x.ndim) if own != axis % x.ndim]
    order.insert(to % x.ndim, axis % x.ndim)
    return x.transpose(order)


def reduction_axes(x: Array, dim: int | Sequence[int] | None) -> tuple[int, ...] | None:
    return (dim,) if isinstance(dim, int) else tuple(dim) if dim else None


def apart(*arrays: Array) -> list[Array]:
    """The same values as formulas that nothing else leads to, so that gradients by them are those of one operator.

    A backward operator builds its forward again from these. Equal formulas are one, so nothing is computed twice.
    """
    separate = []
    for depth, x in enumerate(arrays):
        for _ in range(depth + 1):
            x = tenon.stop_gradient(x)
        separate.append(x)
    return separate


def pulled_back(y: Array, slope: Array, inputs: Sequence[Array]) -> list[Array]:
    slope = tenon.stop_gradient(as_type(slope, y.dtype).reshape(y.shape))
    return tenon.gradients((y * slope).sum(), inputs)


def linear_backward(forward: Callable[[Array], Array], slope: Array, shape: Sequence[int]) -> Array:
    (x,) = apart(tenon.full(shape, 0, slope.dtype))
    return pulled_back(forward(x), slope, [x])[0]
