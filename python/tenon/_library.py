"""Loads the package's own copy of the library, and converts plain values for it."""

from __future__ import annotations

import ctypes
import functools
import operator
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, SupportsIndex

from ._headers import Api
from ._version import __version__

ROOT = Path(__file__).parent
Dims = SupportsIndex | Iterable[SupportsIndex]
"""A shape or a list of axes; one number stands for a list of one."""
PathLike = str | os.PathLike[str]

_FILES = {"win32": "bin/libtenon.dll", "darwin": "lib/libtenon.dylib"}
_INTEGERS = (ctypes.c_int, ctypes.c_int32, ctypes.c_int64, ctypes.c_uint64, ctypes.c_size_t)


def _load() -> ctypes.CDLL:
    path = ROOT / _FILES.get(sys.platform, "lib/libtenon.so")
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(f"tenon can't load its library ({error}); install it again with pip") from error
    library.tn_version.restype = ctypes.c_char_p
    found = library.tn_version().decode()
    if found != __version__:
        raise ImportError(f"tenon {__version__} found version {found} of its library in {path}; install it again")
    return library


_library = _load()
api = Api(ROOT / "include" / "tenon")


@functools.cache
def function(name: str) -> Callable[..., Any]:
    """A C function. It releases the GIL while it runs."""
    signature = api.functions[name]
    result: Any = getattr(_library, name)
    result.restype = api.ctype(signature.result)
    result.argtypes = [api.ctype(parameter) for parameter in signature.parameters]
    return result  # type: ignore[no-any-return]


def constant(prefix: str, name: str, what: str) -> int:
    """The value of PREFIX_NAME, for a name that a user gave in lower case."""
    try:
        return api.constants[prefix + name.upper().replace("-", "_")]
    except KeyError:
        raise ValueError(f"unknown {what} {name!r}") from None


def _integer(ctype: Any, value: SupportsIndex) -> int:
    number = operator.index(value)
    if ctype(number).value != number:
        raise OverflowError(f"{number} is out of range")
    return number


def integers(value: Dims | None) -> tuple[int, ...]:
    if value is None:
        return ()
    if isinstance(value, tuple | list):
        return tuple(map(operator.index, value))
    try:
        return (operator.index(value),)  # type: ignore[arg-type]
    except TypeError:
        return tuple(operator.index(item) for item in value)  # type: ignore[union-attr]


@functools.lru_cache(4096)
def _dims(lengths: tuple[int, ...]) -> Any:
    """C takes these by value, so one serves many calls."""
    items = [_integer(ctypes.c_int64, item) for item in lengths]
    if len(items) > api.constants["TN_MAX_RANK"]:
        raise ValueError(f"{len(items)} axes are too many; the limit is {api.constants['TN_MAX_RANK']}")
    return api.ctype("tn_dims")(len(items), tuple(items))


def from_dims(dims: Any) -> tuple[int, ...]:
    return tuple(dims.at[: dims.count])


def encode(text: PathLike) -> bytes:
    data = os.fspath(text).encode("utf-8", "surrogateescape")
    if b"\0" in data:
        raise ValueError(f"{text!r} has a null character")
    return data


def decode(data: bytes | None) -> str:
    return (data or b"").decode("utf-8", "surrogateescape")


@functools.cache
def converter(ctype: Any) -> Callable[[Any], Any]:
    """Gives a plain value as ctypes wants it, refusing what ctypes would silently cut short."""
    if ctype in _INTEGERS:
        return functools.partial(_integer, ctype)
    if ctype is ctypes.c_double:
        return float
    if ctype in (ctypes.c_char, ctypes.c_char_p):
        return lambda value: None if value is None else encode(value)
    if ctype is api.ctype("tn_dims"):
        return lambda value: _dims(integers(value))
    if ctype is ctypes.c_void_p:
        return lambda value: ctypes.byref(value) if isinstance(value, ctypes.Structure) else value
    return lambda value: value


@functools.cache
def converters(name: str) -> list[Callable[[Any], Any]]:
    """For a function's parameters."""
    return [converter(api.ctype(parameter)) for parameter in api.functions[name].parameters]


def struct(name: str, /, **fields: Any) -> Any:
    """A C struct with these fields, and zeros for those that are None. It keeps alive what it points to."""
    result = api.ctype(name)()
    result.referents = fields
    types = dict(result._fields_)
    if types.get("size") is ctypes.c_size_t:
        result.size = ctypes.sizeof(result)
    for key, value in fields.items():
        if value is not None and types[key] is ctypes.c_void_p:
            setattr(result, key, ctypes.cast(getattr(value, "_pointer", value), ctypes.c_void_p))
        elif value is not None:
            setattr(result, key, converter(types[key])(value))
    return result


def struct_at(name: str, address: int) -> Any:
    return api.ctype(name).from_address(address)


def callback(name: str, target: Callable[..., Any]) -> Any:
    """`target` as a C function of the named type. Keep the result for as long as C may call it."""
    signature = api.callbacks[name]
    return ctypes.CFUNCTYPE(api.ctype(signature.result), *map(api.ctype, signature.parameters))(target)
