"""The library's errors. Each is also the built-in exception nearest to it."""


class TenonError(Exception):
    """The base of all errors that the library reports."""


class ArgumentError(TenonError, ValueError):
    """A wrong shape, type, size, index or option."""


class FileError(TenonError, OSError):
    """A file can't be read or written."""


class FormatError(TenonError, ValueError):
    """A file or text is malformed."""


class UnsupportedError(TenonError, NotImplementedError):
    """Well formed, but not something that Tenon does."""


class DeviceError(TenonError, RuntimeError):
    """The device is missing, or failed beyond recovery."""


class OutOfMemoryError(TenonError, MemoryError):
    """The host or the device lacks memory."""


class NumericError(TenonError, ArithmeticError):
    """A loss turned NaN or infinite."""


class ForkError(TenonError, RuntimeError):
    """A device was used in a child made by fork, where its driver would hang."""


BY_STATUS: dict[int, type[TenonError]] = {
    1: ArgumentError,
    2: FileError,
    3: FormatError,
    4: UnsupportedError,
    5: DeviceError,
    6: OutOfMemoryError,
    7: NumericError,
}
