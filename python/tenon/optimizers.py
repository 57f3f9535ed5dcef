"""Optimisers, which add a parameter set's updates to a step."""

from __future__ import annotations

from . import _library as c
from .arrays import Array, formula
from .contexts import Handle
from .params import BorrowedParams, Params
from .steps import Step

SETTINGS = (
    "momentum",
    "square_decay",
    "epsilon",
    "weight_decay",
    "l1_decay",
    "clip_norm",
    "clip_value",
    "accumulate",
    "warmup",
    "initial_squares",
    "rate_in_momentum",
    "shrink",
    "legacy_epsilon",
)


def setting_code(name: str) -> int:
    if name not in SETTINGS:
        raise TypeError(f"unknown option {name!r}; an optimiser's settings are {', '.join(SETTINGS)}")
    return c.constant("TN_", name, "setting")


class Optimizer(Handle):
    """`name` is "sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam" or "adamw".

    `rate` is a number, or a scalar array to be read at each run. `settings` are those of tn_setting, in lower case.
    """

    def __init__(self, params: Params, name: str = "adamw", rate: float | Array = 0.001, **settings: float) -> None:
        context, self._params, self._params_pointer = params.context, params, params._pointer
        pointer = context._call("tn_optimizer_create", params, name, 0 if isinstance(rate, Array) else rate)
        self._own(context, pointer, "tn_optimizer_free", params)
        if isinstance(rate, Array):
            context._call("tn_optimizer_set_rate", self, rate)
        self.set(**settings)

    @property
    def _pointer(self) -> int:
        if self._params._pointer != self._params_pointer:
            raise ValueError("the model has had its last layer replaced; make a new optimiser for it")
        return super()._pointer

    def set(self, **settings: float) -> None:
        """Changes settings, for steps built from now on."""
        for name, value in settings.items():
            self.context._call("tn_optimizer_set", self, setting_code(name), value)

    def set_schedule(self, name: str, steps: int, factor: float = 0) -> None:
        """`name` is "constant", "step", "exponential", "cosine" or "one-cycle"; see tn_schedule."""
        self.context._call(
            "tn_optimizer_set_schedule", self, c.constant("TN_SCHEDULE_", name, "schedule"), steps, factor
        )

    @property
    def rate(self) -> Array:
        """The rate of the next update."""
        return formula("tn_optimizer_rate", self)

    @property
    def state(self) -> Params:
        """All that the optimiser remembers; complete once a step is built."""
        return BorrowedParams(self, lambda: c.function("tn_optimizer_state")(self._pointer))

    def minimize(self, step: Step, loss: Array) -> None:
        """Makes each run of `step` take one step down the gradient of `loss`."""
        with self.context._scope():
            self.context._call("tn_minimize", self, step, loss)
