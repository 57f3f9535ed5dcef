#!/usr/bin/env python3
"""Time `matmul:N` in fp32 with CLBlast (untuned), and on a CPU with NumPy's OpenBLAS too."""

import ctypes
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
from peers import Work, milliseconds, read_arguments, report

DEVICE_TYPES = {"cpu": 2, "gpu": 4}
COPY_HOST_POINTER, ROW_MAJOR, AS_IS, TRANSPOSED = 32, 101, 111, 112


def open_queue(cl: ctypes.CDLL, kind: str) -> tuple[c_void_p, c_void_p]:
    platforms, count, device = (c_void_p * 16)(), c_uint(), c_void_p()
    cl.clGetPlatformIDs(16, platforms, byref(count))
    for platform in platforms[: count.value]:
        if cl.clGetDeviceIDs(c_void_p(platform), c_uint64(DEVICE_TYPES[kind]), 1, byref(device), None) == 0:
            context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
            return context, c_void_p(cl.clCreateCommandQueue(context, device, c_uint64(0), None))
    raise SystemExit(f"no OpenCL {kind}")


def time_clblast(work: Work, data: bytes) -> float:
    cl, clblast = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL("libclblast.so.1")
    cl.clCreateContext.restype = cl.clCreateCommandQueue.restype = cl.clCreateBuffer.restype = c_void_p
    context, queue = open_queue(cl, work.device)
    a, b, c = (
        c_void_p(cl.clCreateBuffer(context, c_uint64(COPY_HOST_POINTER), c_size_t(len(data)), data, None))
        for _ in range(3)
    )
    n, start = c_size_t(work.batch), c_size_t(0)

    def multiply() -> None:
        shape = (c_int(ROW_MAJOR), c_int(AS_IS), c_int(TRANSPOSED), n, n, n)
        operands = (c_float(1), a, start, n, b, start, n, c_float(0), c, start, n)
        if status := clblast.CLBlastSgemm(*shape, *operands, byref(queue), None):
            raise SystemExit(f"CLBlast failed with status {status}")

    return milliseconds(multiply, lambda: cl.clFinish(queue))


def measure(work: Work) -> None:
    a, b = np.random.default_rng(0).standard_normal((2, work.batch, work.batch), np.float32)
    if work.device == "cpu":
        report("OpenBLAS", work, milliseconds(lambda: a @ b.T, lambda: None))
    report("CLBlast", work, time_clblast(work, a.tobytes()))


if __name__ == "__main__":
    for each in read_arguments():
        if each.net == "matmul" and each.precision == "fp32":
            measure(each)
