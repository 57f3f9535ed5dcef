"""Devices, calls into the library, and the lifetime of what it returns."""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import signal
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from . import _library as c
from .errors import BY_STATUS, ForkError, TenonError

_PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "fp64")
_FORK_ADVICE = (
    "a device can't be used in a process forked from the one that opened it; start workers with "
    "multiprocessing.get_context('spawn'), or fork before the first use of tenon"
)


class _Process:
    """What the whole process shares."""

    id = os.getpid()
    default: Context | None = None
    driver_owner: int | None = None
    sessions: ClassVar[weakref.WeakSet[_Session]] = weakref.WeakSet()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_Process, "id", os.getpid()))


def _claim_driver() -> None:
    if _Process.driver_owner not in (None, _Process.id):
        raise ForkError(_FORK_ADVICE)
    _Process.driver_owner = _Process.id


class _Resource:
    """A C object. It counts its users itself, since Python finalises the members of a cycle in any order."""

    __slots__ = ("free", "parents", "pointer", "users")

    def __init__(self, pointer: int, free: str, parents: list[_Resource]) -> None:
        self.pointer, self.free, self.parents, self.users = pointer, free, parents, 1
        for parent in parents:
            parent.users += 1

    def drop(self) -> None:
        self.users -= 1
        if self.users == 0:
            c.function(self.free)(self.pointer)
            for parent in self.parents:
                parent.drop()


def _log_notice(message: bytes, _user: int) -> None:
    logging.getLogger("tenon").warning("%s", c.decode(message))


_NOTICE_HANDLER = c.callback("tn_notice_handler", _log_notice)


class _Session:
    """The right to call into one context, which one thread has at a time."""

    def __init__(self, pointer: int) -> None:
        self.resource = _Resource(pointer, "tn_close", [])
        self.lock = threading.RLock()
        self.process = _Process.id
        self.depth = 0
        self.dropped: deque[_Resource] = deque()
        self.failure: BaseException | None = None
        _Process.sessions.add(self)

    def __enter__(self) -> None:
        if self.process != _Process.id:
            raise ForkError(_FORK_ADVICE)
        self.lock.acquire()
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        try:
            self.depth -= 1
            if self.dropped:
                self._free_dropped()
        finally:
            self.lock.release()

    def _free_dropped(self) -> None:
        """Waits until no call is under way, since one may still use what a callback has let go of."""
        while self.dropped and self.depth == 0:
            self.depth += 1
            try:
                if self.dropped:
                    self.dropped.popleft().drop()
            finally:
                self.depth -= 1

    def drop(self, resource: _Resource, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        """Called by finalisers: in any thread, and in the middle of anything."""
        if is_finalizing() or self.process != _Process.id:
            return
        self.dropped.append(resource)
        if self.lock.acquire(blocking=False):
            try:
                self._free_dropped()
            finally:
                self.lock.release()

    def raise_error(self) -> None:
        pointer = self.resource.pointer
        status, failure, self.failure = c.function("tn_error")(pointer), self.failure, None
        if status:
            message = c.decode(c.function("tn_error_message")(pointer))
            c.function("tn_clear_error")(pointer)
            failure = failure or BY_STATUS.get(status, TenonError)(message)
        if failure:
            raise failure


@atexit.register
def _finish_queued_work() -> None:
    """A driver may crash if it is unloaded while its threads still run kernels."""
    for session in list(_Process.sessions):
        if session.process == _Process.id and session.lock.acquire(blocking=False):
            if session.resource.users:
                c.function("tn_finish")(session.resource.pointer)
            session.lock.release()


class _Scope:
    """Holds a context, and afterwards gives up the arrays that C returned and nothing kept."""

    def __init__(self, context: Context) -> None:
        self.session, self.pointer = context._session, context._pointer

    def __enter__(self) -> None:
        self.session.__enter__()
        self.mark = c.function("tn_scope_begin")(self.pointer)

    def __exit__(self, *_: object) -> None:
        try:
            c.function("tn_scope_end")(self.pointer, self.mark)
        finally:
            self.session.__exit__()


class Handle:
    """The owner of a C object, which is freed after the last of its owner and its dependants."""

    context: Context
    _resource: _Resource | None = None
    _session: _Session

    def _own(self, context: Context, pointer: int, free: str, *parents: Handle) -> None:
        with context._session:
            self._own_while_held(context, pointer, free, [holder._holder() for holder in (context, *parents)])

    def _own_while_held(self, context: Context, pointer: int, free: str, needed: list[_Resource]) -> None:
        self.context, self._session, self._resource = context, context._session, _Resource(pointer, free, needed)

    def _holder(self) -> _Resource:
        """What must stay for this object's pointer to be good."""
        if self._resource is None:
            raise ValueError(f"this {type(self).__name__} has been freed")
        return self._resource

    @property
    def _pointer(self) -> int:
        return self._holder().pointer

    def __del__(self) -> None:
        resource, self._resource = self._resource, None
        if resource:
            self._session.drop(resource)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a tenon {type(self).__name__} can't be pickled or copied; save its contents instead")


class Context(Handle):
    """A device and all that lives on it. Threads may share one, and then take turns.

    `device` is "auto", "gpu", "cpu", "host", or an index or part of a name from `devices()`. The default is
    $TENON_DEVICE, or else "auto". Notices, such as a kernel stepping down, go to the logger "tenon".
    """

    def __init__(self, device: str | int | None = None, precision: str | None = None, strict: bool = False) -> None:
        choice = os.environ.get("TENON_DEVICE") or "auto" if device is None else str(device)
        if choice != "host":
            _claim_driver()
        pointer = c.function("tn_open")(c.encode(choice))
        if not pointer:
            raise MemoryError
        self._session = _Session(pointer)
        self._resource = self._session.resource
        self._call("tn_set_notice_handler", self, _NOTICE_HANDLER, None)
        self._precision_is_chosen = False
        self._trace: list[Any] | None = None  # if a list, it gets each call that makes a formula
        if precision:
            self.precision = precision
        if strict:
            self._call("tn_set_strict", self, True)

    @property
    def context(self) -> Context:  # type: ignore[override]
        return self

    def _argument(self, value: Any, convert: Callable[[Any], Any]) -> Any:
        if not isinstance(value, Handle):
            return convert(value)
        if value.context is not self:
            raise ValueError(f"this {type(value).__name__} belongs to another context")
        return value._pointer

    def _call(self, name: str, *arguments: Any) -> Any:
        """Calls a C function, and raises the error that it leaves."""
        with self._session:
            result = c.function(name)(*map(self._argument, arguments, c.converters(name)))
            self._session.raise_error()
            return result

    def _scope(self) -> _Scope:
        return _Scope(self)

    def _callback(self, name: str, target: Callable[..., Any]) -> Any:
        """A C callback. An exception in it makes it return 0, and is raised when the library has returned."""
        session = self._session

        def guarded(*arguments: Any) -> Any:
            try:
                return 0 if session.failure else target(*arguments[:-1])
            except BaseException as error:  # noqa: BLE001
                session.failure = error
                return 0

        return c.callback(name, guarded)

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Makes Ctrl-C stop the library at its next callback. Raised just anywhere in one, it could get lost."""

        def note(_signal: int, _frame: object) -> None:
            self._session.failure = KeyboardInterrupt()

        with self._session:
            on_main_thread = threading.current_thread() is threading.main_thread()
            if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
                yield
                return
            signal.signal(signal.SIGINT, note)
            try:
                yield
            finally:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            self._session.raise_error()

    @property
    def name(self) -> str:
        """The device's name, or "host"."""
        return c.decode(self._call("tn_device_name", self))

    @property
    def precision(self) -> str:
        """Of what is compiled from now on: "fp32", "tf32", "bf16", "fp16" or "fp64"."""
        return _PRECISIONS[int(self._call("tn_get_precision", self))]

    @precision.setter
    def precision(self, name: str) -> None:
        self._call("tn_set_precision", self, c.constant("TN_PRECISION_", name, "precision"))
        self._precision_is_chosen = True

    @contextlib.contextmanager
    def _precision_unless_chosen(self, name: str) -> Iterator[None]:
        if self._precision_is_chosen or name == "fp32":
            yield
            return
        self.precision = name
        try:
            yield
        finally:
            self.precision, self._precision_is_chosen = "fp32", False

    def _training_precision(self) -> contextlib.AbstractContextManager[None]:
        """Unless a precision was chosen, training uses tf32 where there are matrix units, as the command does."""
        uses_units = not self._precision_is_chosen and self.has_matrix_units("tf32")
        if uses_units:
            logging.getLogger("tenon").info("training in tf32, on the matrix units")
        return self._precision_unless_chosen("tf32" if uses_units else "fp32")

    def has_matrix_units(self, precision: str) -> bool:
        return bool(self._call("tn_has_matrix_units", self, c.constant("TN_PRECISION_", precision, "precision")))

    def count(self, counter: str) -> int:
        """Reads "fallbacks", "kernels", "plans", "saved_plans", "bytes", "peak_bytes", "arrays" or "recoveries"."""
        return int(self._call("tn_count", self, c.constant("TN_COUNT_", counter, "counter")))

    def finish(self) -> None:
        """Waits for all queued work."""
        self._call("tn_finish", self)


def use(device: str | int | Context | None = None, precision: str | None = None) -> Context:
    """Opens a device, or takes a context, as the one for everything that names none."""
    _Process.default = device if isinstance(device, Context) else Context(device, precision)
    return _Process.default


def default_context() -> Context:
    """The context of the last `use`; the first call opens one if need be."""
    return _Process.default or use()


@dataclass(frozen=True)
class Device:
    """An OpenCL device. `kind` is "gpu", "cpu" or "other"."""

    index: int
    name: str
    vendor: str
    kind: str
    compute_units: int
    memory_bytes: int
    max_buffer_bytes: int
    local_bytes: int
    max_group_size: int
    has_f64: bool


def _describe(listing: int, index: int) -> Device:
    info = c.struct_at("tn_device_info", c.function("tn_devices_get")(listing, index))
    values = [getattr(info, field) for field in Device.__dataclass_fields__ if field != "index"]
    fields: list[Any] = [c.decode(value) if isinstance(value, bytes) else value for value in values]
    return Device(index, *fields)


def devices() -> list[Device]:
    """The machine's OpenCL devices."""
    _claim_driver()
    listing = c.function("tn_devices_find")()
    try:
        return [_describe(listing, index) for index in range(c.function("tn_devices_count")(listing))]
    finally:
        c.function("tn_devices_free")(listing)
