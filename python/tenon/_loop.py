"""The library's training loop, run on Python's callbacks."""

from __future__ import annotations

import signal
from collections.abc import Callable, Mapping
from typing import Any

from . import _library as c
from .params import Params
from .progress import progress_at, show, show_status


def run_loop(params: Params, callbacks: Mapping[str, Callable[[Any], None]], **settings: Any) -> None:
    """`callbacks` and `settings` are fields of tn_loop_options. Each callback gets the tn_progress, and may set it."""
    context, before, interrupts = params.context, signal.getsignal(signal.SIGINT), list[int]()

    def adapted(callback: Callable[[Any], None]) -> Any:
        def call(address: int) -> bool:
            callback(c.struct_at("tn_progress", address))
            return True

        return context._callback("tn_loop_callback", call)

    def show_bar(address: int) -> bool:
        state = progress_at(address)
        if state.event == "progress" and state.step < state.steps:
            show(state)
        else:
            show_status("")
        return not interrupts

    fields = {name: adapted(callback) for name, callback in callbacks.items()}
    handler = context._callback("tn_progress_handler", show_bar)
    options = c.struct("tn_loop_options", on_progress=handler, **fields, **settings)
    with context._interruptible():
        # The context's own handler would silence every callback, and with them the one that saves.
        if signal.getsignal(signal.SIGINT) is not before:
            signal.signal(signal.SIGINT, lambda number, _frame: interrupts.append(number))
        loop = context._call("tn_loop_create", params, options)
        try:
            context._call("tn_loop_run", loop)
        finally:
            c.function("tn_loop_free")(loop)
            if interrupts:
                raise KeyboardInterrupt from None
