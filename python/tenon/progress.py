"""Where a training run stands, and showing that on standard error."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass

from . import _library as c

_EVENTS = ("start", "progress", "epoch", "end")


@dataclass(frozen=True)
class Progress:
    """`event` is "start", "progress", "epoch" or "end". `loss`, `accuracy` and `absolute_error` are on the validation set.

    `data_wait` is the share of the epoch's steps spent waiting for data. What is unknown or doesn't apply is NaN.
    """

    event: str
    epoch: int
    epochs: int
    step: int
    steps: int
    rate: float
    train_loss: float
    train_accuracy: float
    loss: float
    accuracy: float
    absolute_error: float
    examples_per_second: float
    seconds_left: float
    data_wait: float = math.nan


def progress_at(address: int) -> Progress:
    state = c.struct_at("tn_progress", address)
    return Progress(_EVENTS[state.event], *(getattr(state, name) for name in list(Progress.__dataclass_fields__)[1:]))


def show_status(text: str) -> None:
    """Overwrites the current line of a terminal; elsewhere it does nothing."""
    if sys.stderr and sys.stderr.isatty():
        print(f"\r{text}\033[K", end="", file=sys.stderr, flush=True)


def show(state: Progress) -> None:
    """A bar on a terminal, and a line for each epoch anywhere."""
    start = f"epoch {state.epoch}/{state.epochs}"
    limit = f" ({state.data_wait:.0%} waiting for data)" if state.data_wait > 0.1 else ""
    if state.event == "progress":
        bar = "#" * (20 * state.step // max(state.steps, 1))
        left = f", {state.seconds_left:.0f} s left" if math.isfinite(state.seconds_left) else ""
        show_status(f"{start} [{bar:-<20}] loss {state.train_loss:.4f}{left}{limit}")
    elif state.event == "epoch":
        figures = {"loss": state.train_loss, "validation loss": state.loss, "accuracy": state.accuracy}
        show_status("")
        known = ", ".join(f"{name} {value:.4f}" for name, value in figures.items() if not math.isnan(value))
        print(f"{start}: {known}{limit}", file=sys.stderr, flush=True)
