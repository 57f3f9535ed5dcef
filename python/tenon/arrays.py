"""Arrays, with NumPy's operators and indexing."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _dlpack
from . import _library as c
from ._indexing import Lookup, read_key
from .contexts import Context, Handle, default_context

if TYPE_CHECKING:
    ArrayLike: TypeAlias = "Array | npt.ArrayLike"
else:
    ArrayLike = Any
DType: TypeAlias = "str | type | np.dtype[Any]"
"""One of "f32", "f64", "f16", "bf16", "i32", "i64", "u8" and "bool", or a NumPy type."""

_NUMPY = {"f32": "f4", "f64": "f8", "f16": "f2", "bf16": "f4", "i32": "i4", "i64": "i8", "u8": "u1", "bool": "b1"}
_NAMES = list(_NUMPY)
_NUMBERS = (int, float)
_full, _keep, _scope_begin, _scope_end = map(c.function, ("tn_full", "tn_keep", "tn_scope_begin", "tn_scope_end"))
_NO_AXES = c.api.ctype("tn_dims")()
_OF_NUMPY = {"i1": "i32", "i2": "i32", "u2": "i32", "u4": "i64", "u8": "i64", "f12": "f64", "f16": "f64"}
_OF_NUMPY |= {code: name for name, code in _NUMPY.items() if name != "bf16"}


def dtype_name(dtype: DType) -> str:
    """Tenon's name for a type, or for the next wider one that it has."""
    if isinstance(dtype, str) and dtype in _NUMPY:
        return dtype
    name = _OF_NUMPY.get(np.dtype(dtype).str[1:])
    if name is None:
        raise TypeError(f"tenon has no arrays of {np.dtype(dtype)}")
    return name


def dtype_code(dtype: DType) -> int:
    return _NAMES.index(dtype_name(dtype))


def numpy_type(code: int) -> str:
    return _NUMPY[_NAMES[code]]


def host_copy(data: npt.ArrayLike, name: str) -> npt.NDArray[Any]:
    """`data` in row-major order and native byte order, with the bits of the type `name`."""
    source = np.asarray(data)
    dtype_name(source.dtype)
    if source.dtype == np.uint64 and name == "i64" and source.size and source.max() >= 2**63:
        raise OverflowError("the values don't fit in i64")
    host = np.asarray(source, dtype=_NUMPY[name], order="C")
    if name != "bf16":
        return host
    bits = host.view(np.uint32).astype(np.uint64)
    return np.where(np.isnan(host), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def array(data: ArrayLike, dtype: DType | None = None, context: Context | None = None) -> Array:
    """A stored array with a copy of `data`. NumPy arrays keep their type where Tenon has it; Python floats give f32."""
    if isinstance(data, Array):
        dtype, context = dtype or data.dtype, context or data.context
    source = np.asarray(data)
    if dtype is None:
        dtype = "f32" if source.dtype == np.float64 and isinstance(data, float | list | tuple) else source.dtype
    host = host_copy(source, dtype_name(dtype))
    context = context or default_context()
    return formula("tn_from_data", context, dtype_code(dtype), host.shape, host.ctypes.data, host.nbytes)


def _scalar_type(value: float, like: str) -> str:
    """A Python number takes the type of the array beside it, if that can hold it."""
    if "f" in like or isinstance(value, bool):
        return like
    if isinstance(value, float):
        return "f32"
    return like if like != "bool" and np.iinfo(_NUMPY[like]).min <= value <= np.iinfo(_NUMPY[like]).max else "i64"


def as_array(value: ArrayLike, context: Context, like: str | None = None) -> Array:
    if isinstance(value, Array):
        return value
    if like is None or not isinstance(value, int | float):
        return array(value, context=context)
    name = _scalar_type(value, like)
    if isinstance(value, int) and abs(value) > 2**53:
        return array(value, name, context)
    return formula("tn_full", context, dtype_code(name), (), value)


def context_among(values: Sequence[Any]) -> Context:
    return next((value.context for value in values if isinstance(value, Handle)), None) or default_context()


def keep(context: Context, pointer: int | None) -> Array:
    """Wraps an array that C has returned, while its scope is still open."""
    if not pointer:
        raise TypeError("expected an array, but got None")
    result = Array.__new__(Array)
    result._own_while_held(context, _keep(pointer), "tn_release", [context._holder()])
    return result


def _operand(value: ArrayLike, context: Context, like: Array | None) -> Array | int:
    """An array, or for a Python number the pointer to a constant that lasts as long as the present scope."""
    is_small = isinstance(value, _NUMBERS) and not (isinstance(value, int) and abs(value) > 2**53)
    if like is None or not is_small or context._trace is not None:
        return as_array(value, context, None if like is None else like.dtype)
    pointer: int = _full(context._pointer, _NAMES.index(_scalar_type(value, like.dtype)), _NO_AXES, float(value))  # type: ignore[arg-type]
    return pointer


@functools.cache
def _array_places(name: str) -> list[int]:
    return [place for place, kind in enumerate(c.api.functions[name].parameters) if kind == "tn_array*"]


def formula(name: str, *arguments: Any) -> Array:
    """Calls a C function that returns an array, converting whatever it takes as an array.

    Every operation comes through here, so it takes the context once, and not again for its scope and its call.
    """
    context, like, given = None, None, list(arguments)
    for value in arguments:
        if isinstance(value, Handle):
            context = context or value.context
            like = value if isinstance(value, Array) else like
    context = context or default_context()
    session, pointer = context._session, context._holder().pointer
    with session:
        mark = _scope_begin(pointer)
        try:
            for place in _array_places(name):
                if given[place] is not None and not isinstance(given[place], Array):
                    given[place] = _operand(given[place], context, like)
            made = c.function(name)(*map(context._argument, given, c.converters(name)))
            session.raise_error()
            result = keep(context, made)
            if context._trace is not None:
                context._trace.append((name, given, result))
            return result
        finally:
            _scope_end(pointer, mark)


def pointers(arrays: Sequence[Array]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*[(x._resource or x._holder()).pointer for x in arrays])


def store(*arrays: ArrayLike) -> list[Array]:
    """Each array's `store()`. They are computed together, and so share their work."""
    context = context_among(arrays)
    given = [as_array(value, context) for value in arrays]
    results = pointers(given)
    with context._scope():
        context._call("tn_store_all", results, len(results))
        return [keep(context, pointer) for pointer in results]


def _operator(name: str, reflected: bool = False) -> Any:
    def apply(self: Array, other: ArrayLike) -> Array:
        if other is None or isinstance(other, str):
            return NotImplemented  # type: ignore[no-any-return]
        return formula(name, other, self) if reflected else formula(name, self, other)

    return apply


class _Operator:
    """The type of an operator method, for type checkers."""

    if TYPE_CHECKING:

        def __call__(self, other: ArrayLike, /) -> Array: ...


def _operators(name: str) -> tuple[_Operator, _Operator]:
    return _operator(name), _operator(name, reflected=True)


class Array(Handle):
    """An array on a device: stored, or a formula.

    Operations give formulas, which run when they are read and then see the contents that their stored arrays have at
    that moment. `store()` keeps a value as it is now.
    """

    __array_ufunc__ = None  # makes NumPy's operators hand over to these
    __hash__ = Handle.__hash__
    _shape: tuple[int, ...] | None = None
    _dtype: str | None = None

    def __init__(self) -> None:
        raise TypeError("make arrays with tenon.array, tenon.zeros and the like")

    @property
    def shape(self) -> tuple[int, ...]:
        if self._shape is None:
            self._shape = c.from_dims(c.function("tn_shape")(self._pointer))
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> str:
        if self._dtype is None:
            self._dtype = _NAMES[int(c.function("tn_type")(self._pointer))]
        return self._dtype

    @property
    def is_stored(self) -> bool:
        return bool(c.function("tn_is_stored")(self._pointer))

    def __repr__(self) -> str:
        return f"<tenon.Array {self.dtype} {self.shape}, {'stored' if self.is_stored else 'formula'}>"

    # Contents

    def numpy(self) -> npt.NDArray[Any]:
        """Computes the array, and copies it to the host. bf16 comes as float32."""
        dtype = self.dtype
        source = self.astype("f32") if dtype == "bf16" else self
        host = np.empty(self.shape, _NUMPY[dtype])
        self.context._call("tn_read", source, host.ctypes.data, host.nbytes)
        return host

    def item(self) -> Any:
        if "f" in self.dtype and self.size == 1:
            return self.context._call("tn_item", self)
        return self.numpy().item()

    def store(self) -> Array:
        """A new stored array with the value that this one has now."""
        return formula("tn_store", self)

    def write(self, data: npt.ArrayLike) -> None:
        """Copies data of this very shape into a stored array, converting its type."""
        host = host_copy(data, self.dtype)
        if host.shape != self.shape:
            raise ValueError(f"write: the array has shape {self.shape}, but the data has shape {host.shape}")
        self.context._call("tn_write", self, host.ctypes.data, host.nbytes)

    def assign(self, value: ArrayLike) -> None:
        """Gives a stored array a value, broadcast and cast to fit, which may depend on the array itself."""
        self.context._call("tn_assign", self, as_array(value, self.context, self.dtype))

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError("a device array can't reach the host without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """Exports a copy in host memory. NumPy, which has no bf16, gets float32."""
        as_bf16 = self.dtype == "bf16" and not _dlpack.asked_by_numpy(options)
        if options.pop("copy", None) is False:
            raise BufferError("a device array can't reach the host without a copy")
        if as_bf16:
            return _dlpack.export_bf16(self.numpy(), options)
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    # Operators

    __add__, __radd__ = _operators("tn_add")
    __sub__, __rsub__ = _operators("tn_sub")
    __mul__, __rmul__ = _operators("tn_mul")
    __matmul__, __rmatmul__ = _operators("tn_matmul")
    __and__, __rand__ = _operators("tn_and")
    __or__, __ror__ = _operators("tn_or")
    __xor__, __rxor__ = _operators("tn_xor")
    __lt__, __gt__ = _operators("tn_less")
    __le__, __ge__ = _operators("tn_less_equal")
    __eq__ = _operator("tn_equal")
    __ne__ = _operator("tn_not_equal")

    def _beside(self, other: ArrayLike) -> Array:
        return as_array(other, self.context, self.dtype)

    def __truediv__(self, other: ArrayLike) -> Array:
        divisor = self._beside(other)
        return formula("tn_div", self if "f" in self.dtype + divisor.dtype else self.astype("f32"), divisor)

    def __pow__(self, other: ArrayLike) -> Array:
        """Integers give exact integers, but for an exponent on the host with a negative in it, which gives f32."""
        exponent = self._beside(other)
        is_real = "f" in self.dtype + exponent.dtype or (
            not isinstance(other, Array) and np.any(np.less(np.asarray(other), 0))
        )
        return formula("tn_pow" if is_real else "tn_integer_pow", self, exponent)

    def __mod__(self, other: ArrayLike) -> Array:
        """The remainder with the divisor's sign, as in Python."""
        divisor = self._beside(other)
        rest = formula("tn_rem", self, divisor)
        return formula("tn_where", (rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest)

    def __floordiv__(self, other: ArrayLike) -> Array:
        divisor = self._beside(other)
        rest = formula("tn_rem", self, divisor)
        multiple = formula("tn_where", divisor == 0, self, self - rest) if "f" in rest.dtype else self - rest
        quotient = formula("tn_round", formula("tn_div", multiple, divisor))
        return formula("tn_sub", quotient, ((rest != 0) & ((rest < 0) != (divisor < 0))).astype(quotient.dtype))

    def __rpow__(self, other: ArrayLike) -> Array:
        return self._beside(other) ** self

    def __rtruediv__(self, other: ArrayLike) -> Array:
        return self._beside(other) / self

    def __rmod__(self, other: ArrayLike) -> Array:
        return self._beside(other) % self

    def __rfloordiv__(self, other: ArrayLike) -> Array:
        return self._beside(other) // self

    def __neg__(self) -> Array:
        return formula("tn_neg", self)

    def __abs__(self) -> Array:
        return formula("tn_abs", self)

    def __invert__(self) -> Array:
        return formula("tn_not", self)

    # Shapes and reductions

    def astype(self, dtype: DType) -> Array:
        return formula("tn_cast", self, dtype_code(dtype))

    def reshape(self, *shape: c.Dims) -> Array:
        return formula("tn_reshape", self, [length for part in shape for length in c.integers(part)])

    def transpose(self, *order: c.Dims) -> Array:
        """The axes in the given order, or reversed."""
        return formula(
            "tn_permute", self, [axis for part in order for axis in c.integers(part)] or range(self.ndim)[::-1]
        )

    def swapaxes(self, first: int, second: int) -> Array:
        return formula("tn_transpose", self, first, second)

    @property
    def T(self) -> Array:
        return self.transpose()

    def _reduce(self, name: str, axis: c.Dims | None, keepdims: bool) -> Array:
        if axis is not None and not c.integers(axis):
            return formula(name, self[..., None], -1, False)
        return formula(name, self, axis, keepdims)

    def sum(self, axis: c.Dims | None = None, keepdims: bool = False) -> Array:
        return self._reduce("tn_sum", axis, keepdims)

    def prod(self, axis: c.Dims | None = None, keepdims: bool = False) -> Array:
        return self._reduce("tn_prod", axis, keepdims)

    def mean(self, axis: c.Dims | None = None, keepdims: bool = False) -> Array:
        return self._reduce("tn_mean", axis, keepdims)

    def max(self, axis: c.Dims | None = None, keepdims: bool = False) -> Array:
        return self._reduce("tn_max", axis, keepdims)

    def min(self, axis: c.Dims | None = None, keepdims: bool = False) -> Array:
        return self._reduce("tn_min", axis, keepdims)

    def argmax(self, axis: c.Dims | None = None, keepdims: bool = False) -> Array:
        return self._reduce("tn_argmax", axis, keepdims)

    def argmin(self, axis: c.Dims | None = None, keepdims: bool = False) -> Array:
        return self._reduce("tn_argmin", axis, keepdims)

    # Indexing

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def _read_key(self, key: Any) -> tuple[list[tuple[int, int, int]], list[int], Lookup | None]:
        return read_key(key, self.shape, lambda part: as_array(part, self.context))

    def _sliced(self, slices: Sequence[tuple[int, int, int]], shape: Sequence[int]) -> Array:
        result = self
        for axis, bounds in enumerate(slices):
            if bounds != (0, self.shape[axis], 1):
                result = formula("tn_slice", result, axis, *bounds)
        return result.reshape(shape)

    def __getitem__(self, key: Any) -> Array:
        """Takes integers, slices, None, `...`, and at most one array: of integers, or a mask.

        The axes of an array of integers replace the one indexed. A mask is read at once, since it sets the shape.
        """
        slices, shape, lookup = self._read_key(key)
        result = self._sliced(slices, shape)
        if lookup is None:
            return result
        axis, indices, is_apart = lookup
        if indices.dtype != "bool":
            return formula("tn_gather", result, formula("tn_where", indices < 0, indices + shape[axis], indices), axis)
        result = formula("tn_gather_mask", result, indices, axis)
        return result.transpose(axis, range(axis), range(axis + 1, result.ndim)) if is_apart else result

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        """Changes part of a stored array. The only array that the key can hold is a mask, which takes one number."""
        slices, shape, lookup = self._read_key(key)
        part = self._beside(value)
        if lookup is not None:
            axis, mask, _ = lookup
            if mask.dtype != "bool":
                raise IndexError("an array of integers can't be the index of an assignment; use tenon.scatter_add")
            if part.ndim:
                raise ValueError(f"a mask is assigned one number, not an array of shape {part.shape}; use tenon.where")
            mask = mask.reshape(mask.shape, [1] * (len(shape) - axis - mask.ndim))
            part = formula("tn_where", mask, part.astype(self.dtype), self._sliced(slices, shape))
        lengths = [len(range(length)[slice(*bounds)]) for length, bounds in zip(self.shape, slices, strict=True)]
        part = formula("tn_broadcast", part, shape).reshape(lengths)
        starts, stops, steps = ([bounds[which] for bounds in slices] for which in range(3))
        self.assign(formula("tn_replace_slice", self, starts, stops, steps, part))
