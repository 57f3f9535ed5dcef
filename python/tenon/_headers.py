"""Reads the C API from the headers that ship beside the library, so that no second list of signatures can go stale."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_SCALARS: dict[str, Any] = {
    "void": None,
    "bool": ctypes.c_bool,
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "char": ctypes.c_char,
    "char*": ctypes.c_char_p,
}
_TYPEDEF = re.compile(r"typedef (enum|struct) (\w+) \{(.*?)\}|typedef ([\w *]+?) ?\(\*(\w+)\)\((.*?)\);")
_FUNCTION = re.compile(r"TN_API ([\w *]+?) ?(tn_\w+)\((.*?)\);")


@dataclass(frozen=True)
class Signature:
    """C types, without `const` or spaces: "tn_array*"."""

    result: str
    parameters: list[str]


def _signature(result: str, parameters: str) -> Signature:
    listed = [] if parameters == "void" else parameters.split(",")
    return Signature(result.replace(" ", ""), [re.sub(r"\w+$| ", "", parameter) for parameter in listed])


def _declarations(source: str) -> str:
    """The source on one line, without comments, directives and `const`."""
    source = re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)
    source = re.sub(r"^#.*$|\bconst\b", "", source, flags=re.MULTILINE)
    return " ".join(source.split())


class Api:
    """The functions, types and constants that a folder of headers declares."""

    def __init__(self, folder: Path) -> None:
        source = "\n".join(path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.h")))
        self.constants = {name: int(value) for name, value in re.findall(r"#define (TN_\w+) (\d+)", source)}
        self.callbacks: dict[str, Signature] = {}
        self._bodies: dict[str, str] = {}
        self._types = dict(_SCALARS)
        source = _declarations(source)
        for kind, name, body, result, callback, parameters in _TYPEDEF.findall(source):
            if kind == "enum":
                self._types[name] = ctypes.c_int
                self.constants.update((key, int(value)) for key, value in re.findall(r"(\w+) = (\d+)", body))
            elif kind == "struct":
                self._bodies[name] = body
            else:
                self.callbacks[callback] = _signature(result, parameters)
        self.functions = {name: _signature(result, rest) for result, name, rest in _FUNCTION.findall(source)}

    def ctype(self, name: str) -> Any:
        """The ctypes form of a C type. Pointers other than strings are untyped."""
        if name in self._bodies and name not in self._types:
            fields = list(self._fields(self._bodies[name]))
            self._types[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
        if name not in self._types and (name.endswith("*") or name in self.callbacks):
            return ctypes.c_void_p
        return self._types[name]

    def _fields(self, body: str) -> Iterator[tuple[str, Any]]:
        for statement in filter(None, map(str.strip, body.split(";"))):
            if function := re.search(r"\(\*(\w+)\)", statement):
                yield function[1], ctypes.c_void_p
                continue
            base, declarators = statement.split(" ", 1)
            for declarator in declarators.replace(" ", "").split(","):
                name, _, length = declarator.lstrip("*").rstrip("]").partition("[")
                ctype = self.ctype(base + "*" * declarator.count("*"))
                yield name, ctype * (self.constants.get(length) or int(length)) if length else ctype
