"""Streams and events, as `torch.cuda` has them. All work goes to one queue, in order, so only the host ever waits."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import torch

import tenon

from ._tape import DEVICE, tape
from ._transfers import device_errors


def synchronize(_device: object = None) -> None:
    """Runs all that is recorded, and waits for it."""
    tape.flush()
    with device_errors():
        tenon.default_context().finish()


class Event:
    """One that times waits for the device when it is recorded, and then reads the host's clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._is_timer = enable_timing
        self._seconds: float | None = None

    def record(self, stream: object = None) -> None:
        if self._is_timer:
            synchronize()
            self._seconds = time.perf_counter()

    def wait(self, stream: object = None) -> None:
        """Later work follows it anyway."""

    def synchronize(self) -> None:
        synchronize()

    def query(self) -> bool:
        synchronize()
        return True

    def elapsed_time(self, end: Event) -> float:
        """In milliseconds."""
        if self._seconds is None or end._seconds is None:
            raise RuntimeError("both events must be made with enable_timing=True, and recorded")
        return (end._seconds - self._seconds) * 1000


class Stream(torch.Stream):  # type: ignore[misc]
    def __new__(cls, device: object = None, priority: int = 0) -> Any:
        return super().__new__(cls, DEVICE)

    synchronize, query = Event.synchronize, Event.query

    def wait_stream(self, stream: object) -> None:
        """Later work follows it anyway."""

    wait_event = wait_stream

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


def current_stream(device: object = None) -> torch.Stream:
    return Stream()


def stream(stream: object) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()
