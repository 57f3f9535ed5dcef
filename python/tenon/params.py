"""Parameter sets: a net's stored arrays by name."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _library as c
from .arrays import Array, ArrayLike, as_array, formula
from .contexts import Context, Handle, _Resource, default_context
from .steps import Step

Init = str | tuple[str, float] | tuple[str, float, float]
"""An initialiser's name, alone or with its numbers: "kaiming_normal", ("constant", 1), ("normal", 0, 0.02)."""


def init_struct(init: Init) -> Any:
    name, *numbers = (init,) if isinstance(init, str) else init
    return c.struct(
        "tn_init", kind=c.constant("TN_INIT_", str(name), "initialiser"), **dict(zip("ab", numbers, strict=False))
    )


class Params(Handle, Mapping[str, Array]):
    """Maps full names to the stored arrays of a net, in order of creation. `seed` decides all that is random."""

    __hash__ = Handle.__hash__
    __eq__ = Handle.__eq__

    def __init__(self, seed: int = 0, context: Context | None = None) -> None:
        context = context or default_context()
        self._own(context, context._call("tn_params_create", context, seed), "tn_params_free")

    def __len__(self) -> int:
        return int(self.context._call("tn_params_count", self))

    def __iter__(self) -> Iterator[str]:
        return iter([c.decode(self.context._call("tn_params_name", self, index)) for index in range(len(self))])

    def _index(self, name: str) -> int:
        index = int(self.context._call("tn_params_find", self, name))
        if index < 0:
            raise KeyError(name)
        return index

    def __getitem__(self, name: str) -> Array:
        return formula("tn_params_array", self, self._index(name))

    def learns(self, name: str) -> bool:
        """Whether optimisers change this entry."""
        return bool(self.context._call("tn_params_learns", self, self._index(name)))

    def param(self, name: str, shape: c.Dims, init: Init = "default") -> Array:
        """The trainable array of this name under the current prefix, created if it is new."""
        return formula("tn_param", self, name, shape, init_struct(init))

    def buffer(self, name: str, shape: c.Dims, value: float = 0) -> Array:
        """Likewise for an array that is saved but not trained."""
        return formula("tn_buffer", self, name, shape, value)

    def add(self, name: str, stored: ArrayLike, role: str = "trainable") -> Array:
        """Enters a stored array, or a copy of other data, as "trainable", "buffer" or "state"."""
        return formula("tn_params_add", self, name, stored, c.constant("TN_ROLE_", role, "role"))

    @contextlib.contextmanager
    def prefix(self, name: str, index: int = -1) -> Iterator[None]:
        """Puts "name." or "name.index." before the names that are used within."""
        try:
            self.context._call("tn_params_enter", self, name, index)
            yield
        finally:
            self.context._call("tn_params_leave", self)

    def set_init(self, init: Init) -> None:
        """From now on, dense and convolution layers start their weights from `init` and their biases from zero."""
        self.context._call("tn_params_set_init", self, init_struct(init))

    def freeze(self, pattern: str, frozen: bool = True) -> int:
        """Keeps steps built later from changing a name, or all under a prefix; `*` is any text. Gives the count."""
        return int(self.context._call("tn_params_freeze", self, pattern, frozen))

    def set_multipliers(self, pattern: str, rate: float = 1, decay: float = 1) -> int:
        """Likewise sets factors on the optimiser's rate and weight decay."""
        return int(self.context._call("tn_params_set_multipliers", self, pattern, rate, decay))

    def begin(self, training: bool, ids: ArrayLike | None = None, mask: ArrayLike | None = None) -> None:
        """Starts building a pass. `ids` numbers the examples for random layers; `mask` is 0 for padding."""
        self.context._call("tn_params_begin", self, training)
        examples = [None if value is None else as_array(value, self.context) for value in (ids, mask)]
        self.context._call("tn_params_set_examples", self, *examples)

    @property
    def training(self) -> bool:
        return bool(self.context._call("tn_params_training", self))

    def random_keys(self, count: int) -> Array:
        """A key for each of `count` examples, new at each call and at each run of the step."""
        return formula("tn_params_keys", self, count)

    def commit(self, step: Step) -> None:
        """Moves the pass's pending updates into `step`. `Optimizer.minimize` does this itself."""
        self.context._call("tn_params_commit", self, step)

    def save(self, path: c.PathLike) -> None:
        """Writes the parameters and buffers as a safetensors file."""
        self.context._call("tn_params_save", self, path)

    def load(self, path: c.PathLike) -> int:
        """Fills the existing entries from a safetensors file, by name, and says how many."""
        return int(self.context._call("tn_params_load", self, path))


class BorrowedParams(Params):
    """A set that belongs to another object, which may replace it; `locate` gives where it is now."""

    def __init__(self, owner: Handle, locate: Callable[[], int | None]) -> None:
        self.context, self._owner, self._locate = owner.context, owner, locate

    def _holder(self) -> _Resource:
        return self._owner._holder()

    @property
    def _pointer(self) -> int:
        pointer = self._locate()
        if not pointer:
            raise ValueError("this parameter set was only lent to the net's function, for one call")
        return pointer


NetFunction = Callable[[Params, Array], Array]
"""A net: maps a batch to its outputs, with the layers of `tenon.layers`."""
