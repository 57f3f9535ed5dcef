"""Q-learning, with a bounded replay memory and a target net."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from . import _library as c
from ._nets import net_callback
from .contexts import Handle
from .optimizers import Optimizer
from .params import NetFunction


class QLearner(Handle):
    """Trains `net`, which maps perceptions of `shape` to a value for each action, in the optimiser's parameter set.

    `settings` are discount (0.9), exploration (0.1), batch (32), memory (10000) and target_period (100).
    """

    def __init__(self, optimizer: Optimizer, net: NetFunction, shape: c.Dims, actions: int, **settings: float) -> None:
        context, self._optimizer = optimizer.context, optimizer
        self._net = net_callback(context, net)
        scenario = c.struct("tn_scenario", shape=shape, actions=actions)
        self._own(
            context,
            context._call("tn_qlearner_create", optimizer, self._net, None, scenario),
            "tn_qlearner_free",
            optimizer,
        )
        self.set(**settings)

    @property
    def _pointer(self) -> int:
        return self._optimizer._pointer and super()._pointer

    def set(self, **settings: float) -> None:
        for name, value in settings.items():
            self.context._call("tn_qlearner_set", self, c.constant("TN_Q_", name, "setting"), value)

    def step(self, last_reward: float, was_reset: bool, perception: npt.ArrayLike) -> int:
        """Learns from the last action's reward, and gives the next action. `was_reset`: the last ended an episode."""
        values = np.ascontiguousarray(perception, np.float32)
        return int(
            self.context._call("tn_qlearner_step", self, last_reward, was_reset, values.ctypes.data, values.size)
        )

    def best(self, perception: npt.ArrayLike) -> int:
        """The action of the highest value, without exploring or learning."""
        values = np.ascontiguousarray(perception, np.float32)
        return int(self.context._call("tn_qlearner_best", self, values.ctypes.data, values.size))
