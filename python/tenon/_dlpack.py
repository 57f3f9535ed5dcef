"""bf16 over DLPack. NumPy makes and reads the capsules but has no bf16, so their bits travel as uint16."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import numpy.typing as npt

_UNSIGNED, _BFLOAT = 1, 4


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("owner", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: Any) -> Any:
    name = _name_of(capsule)
    address = _pointer_of(capsule, name)
    if name == b"dltensor_versioned":
        return _VersionedTensor.from_address(address).tensor
    return _Tensor.from_address(address)


def asked_by_numpy(options: dict[str, Any]) -> bool:
    """DLPack doesn't say which types a consumer takes, but NumPy passes keywords of its own to `__dlpack__`."""
    if np.lib.NumpyVersion(np.__version__) < "2.1.0":
        return not options
    return options.keys() == {"copy", "dl_device", "max_version"}


def export_bf16(values: npt.NDArray[np.float32], options: dict[str, Any]) -> Any:
    """The capsule of values that bf16 holds exactly."""
    capsule = np.asarray(values.view(np.uint32) >> 16, np.uint16).__dlpack__(**options)
    _tensor_in(capsule).code = _BFLOAT
    return capsule


class _Relabelled:
    """A producer whose bf16 tensors come as uint16."""

    def __init__(self, source: Any) -> None:
        self._source, self.is_bf16 = source, False

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        self.is_bf16 = (tensor.code, tensor.bits) == (_BFLOAT, 16)
        if self.is_bf16:
            tensor.code = _UNSIGNED
        return capsule


def read(source: Any) -> tuple[npt.NDArray[Any], str | None]:
    """A producer's values, and "bf16" if they were widened from that."""
    producer = _Relabelled(source)
    values = np.from_dlpack(producer)
    if not producer.is_bf16:
        return values, None
    return np.asarray(values.astype(np.uint32) << np.uint32(16)).view(np.float32), "bf16"
