"""The data set API of the built library, through ctypes."""

import ctypes as c
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

TRAIN, EVAL, PREDICT = range(3)
CLASSES, VALUES = 1, 2
BUILD = Path(os.environ.get("TENON_BUILD", "build")).resolve()
SHARED = Path(os.environ.get("TENON_SHARED", "../shared")).resolve()
NOTICE = c.CFUNCTYPE(None, c.c_char_p, c.c_void_p)
PROGRESS = c.CFUNCTYPE(c.c_bool, c.c_char_p, c.c_int64, c.c_int64, c.c_void_p)


class Dims(c.Structure):
    _fields_ = (("count", c.c_int), ("at", c.c_int64 * 10))


class Options(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("use", c.c_int),
        ("target_kind", c.c_int),
        ("shape", Dims),
        ("resize", c.c_bool),
        ("crop", c.c_bool),
        ("skip_corrupt", c.c_bool),
        ("target", c.c_char_p),
        ("ignore", c.c_char_p),
        ("decimal_mark", c.c_char),
        ("columns", c.POINTER(c.c_char_p)),
        ("column_count", c.c_int64),
        ("mirror", c.c_char_p),
        ("on_download", PROGRESS),
        ("user", c.c_void_p),
        ("table", c.c_void_p),
        ("stretch", c.c_bool),
        ("channels_last", c.c_bool),
        ("inputs", c.c_void_p),
        ("input_count", c.c_int64),
        ("date_order", c.c_char_p),
        ("keep", c.c_char_p),
        ("crop_share", c.c_double),
        ("bicubic", c.c_bool),
        ("encoding", c.c_char_p),
        ("tidy_columns", c.c_bool),
    )


HANDLE, TEXT, INT64 = c.c_void_p, c.c_char_p, c.c_int64
SIGNATURES = {
    "open": (HANDLE, TEXT),
    "close": (None, HANDLE),
    "error": (c.c_int, HANDLE),
    "error_message": (TEXT, HANDLE),
    "set_notice_handler": (None, HANDLE, NOTICE, HANDLE),
    "npy_load": (HANDLE, HANDLE, TEXT),
    "npy_save_as": (c.c_int, HANDLE, TEXT, TEXT),
    "data_open": (HANDLE, HANDLE, TEXT, c.POINTER(Options)),
    "data_open_validation": (HANDLE, HANDLE, TEXT),
    "data_has_validation": (c.c_bool, HANDLE),
    "data_free": (None, HANDLE),
    "data_count": (INT64, HANDLE),
    "data_shape": (Dims, HANDLE),
    "data_type": (c.c_int, HANDLE),
    "data_format": (TEXT, HANDLE),
    "data_target_kind": (c.c_int, HANDLE),
    "data_target_size": (INT64, HANDLE),
    "data_class_name": (TEXT, HANDLE, INT64),
    "data_column_name": (TEXT, HANDLE, INT64),
    "data_example_name": (TEXT, HANDLE, INT64),
    "data_read": (c.c_int, HANDLE, HANDLE, INT64, HANDLE, HANDLE),
    "loader_start": (HANDLE, HANDLE, HANDLE, INT64, INT64, c.c_int),
    "loader_next": (INT64, HANDLE, HANDLE, HANDLE),
    "loader_free": (None, HANDLE),
}
library = c.CDLL(str(next(p for p in (BUILD / "libtenon.so", BUILD / "libtenon.dylib") if p.exists())))
tn = SimpleNamespace()
for name, (result, *arguments) in SIGNATURES.items():
    function = getattr(library, f"tn_{name}")
    function.restype, function.argtypes = result, arguments
    setattr(tn, name, function)


class Refused(Exception):
    """The library's error message."""


@contextmanager
def host_context(notices=None):
    context = tn.open(b"host")
    handler = NOTICE(lambda message, _: notices is None or notices.append(os.fsdecode(message)))
    tn.set_notice_handler(context, handler, None)
    try:
        yield context
    finally:
        tn.close(context)


def check(context):
    if tn.error(context):
        raise Refused(os.fsdecode(tn.error_message(context)))


def make_options(shape=(), columns=(), on_download=None, **fields):
    options = Options(size=c.sizeof(Options), shape=Dims(len(shape), tuple(shape)), column_count=len(columns))
    options.columns = (TEXT * len(columns))(*(column.encode() for column in columns))
    if on_download:
        options.on_download = PROGRESS(on_download)
    for field, value in fields.items():
        setattr(options, field, value.encode() if isinstance(value, str) else value)
    return options


def all_names(getter, data):
    names = []
    while (found := getter(data, len(names))) is not None:
        names.append(os.fsdecode(found))
    return names


def contents(context, data):
    check(context)
    count, shape, kind = tn.data_count(data), tn.data_shape(data), tn.data_target_kind(data)
    x = np.empty((count, *shape.at[: shape.count]), np.uint8 if tn.data_type(data) else np.float32)
    y = np.zeros((count, tn.data_target_size(data)), np.float32) if kind == VALUES else np.zeros(count, np.int32)
    tn.data_read(data, None, count, x.ctypes.data, y.ctypes.data)
    check(context)
    return SimpleNamespace(
        x=x,
        y=y if kind else None,
        format=tn.data_format(data).decode(),
        classes=all_names(tn.data_class_name, data),
        columns=all_names(tn.data_column_name, data),
        names=[os.fsdecode(tn.data_example_name(data, i)) for i in range(min(count, 1000))],
    )


def load(path, validation=None, **options):
    """All of a set, with its second split or `validation` as `.second`, and the notices."""
    notices = []
    with host_context(notices) as context, ExitStack() as stack:
        data = tn.data_open(context, os.fsencode(path), make_options(**options))
        stack.callback(tn.data_free, data)
        loaded = contents(context, data)
        loaded.notices, loaded.second = notices, None
        if validation or tn.data_has_validation(data):
            second = tn.data_open_validation(data, validation and os.fsencode(validation))
            stack.callback(tn.data_free, second)
            loaded.second = contents(context, second)
        return loaded


def assert_holds(loaded, x, y):
    assert loaded.x.shape == x.shape
    np.testing.assert_array_equal(loaded.x, x)
    np.testing.assert_array_equal(loaded.y, y)


def stream(path, batch=64, threads=0, **options):
    """Reads a set once through the loader, in a shuffled order, and returns its number of examples."""
    with host_context() as context:
        data = tn.data_open(context, os.fsencode(path), make_options(**options))
        order = np.random.default_rng(0).permutation(tn.data_count(data))
        loader = tn.loader_start(data, order.ctypes.data, len(order), batch, threads)
        total = 0
        while (count := tn.loader_next(loader, None, None)) > 0:
            total += count
        tn.loader_free(loader)
        tn.data_free(data)
        check(context)
        return total
