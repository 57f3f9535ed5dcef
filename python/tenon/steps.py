"""Assignments that are compiled once and run many times."""

from __future__ import annotations

from .arrays import Array, ArrayLike, as_array, formula
from .contexts import Context, Handle, default_context


class Step(Handle):
    """All assignments of a step happen at once. To feed it, write to its stored arrays between runs."""

    def __init__(self, context: Context | None = None) -> None:
        context = context or default_context()
        self._own(context, context._call("tn_step_create", context), "tn_step_free")

    def assign(self, target: Array, value: ArrayLike) -> None:
        """Makes each run give the stored array `target` this value."""
        self.context._call("tn_step_assign", self, target, as_array(value, self.context, target.dtype))

    def output(self, value: Array) -> Array:
        """A new stored array that each run sets to `value`."""
        return formula("tn_step_output", self, value)

    def compile(self) -> None:
        """Builds the kernels, which the first run does otherwise."""
        self.context._call("tn_step_compile", self)

    def run(self) -> None:
        """Queues one run, without waiting for it."""
        self.context._call("tn_step_run", self)

    @property
    def launches(self) -> int:
        """Kernel launches in one run of a compiled step."""
        return int(self.context._call("tn_step_launches", self))
