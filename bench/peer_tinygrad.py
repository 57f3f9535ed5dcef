#!/usr/bin/env python3
"""Time tinygrad's OpenCL back end on the fp32 training step of `lenet` and `go`, without its beam search."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager

os.environ.setdefault("DEV", "CL")

from peers import NETDEFS, Work, milliseconds, read_arguments, report
from tinygrad import Context, Device, Tensor, TinyJit, nn

Layer = Callable[[Tensor], Tensor]


def netdef_layer(token: str, x: Tensor) -> list[Layer]:
    if match := re.fullmatch(r"(\d+)c(\d+)z", token):
        return [nn.Conv2d(x.shape[1], int(match[1]), int(match[2]), padding=int(match[2]) // 2)]
    if match := re.fullmatch(r"(\d+)n", token):
        return [lambda t: t.flatten(1), nn.Linear(x.flatten(1).shape[1], int(match[1]))]
    if token.startswith("mp"):
        return [lambda t: t.max_pool2d(int(token[2:]))]
    return [getattr(Tensor, token)]


def time_step(work: Work) -> float:
    x, labels = Tensor.randn(work.batch, *work.shape).realize(), Tensor.randint(work.batch, high=10).realize()
    layers: list[Layer] = []
    for token in work.layers():
        layers += netdef_layer(token, x.sequential(layers))
    optimizer = nn.optim.SGD(nn.state.get_parameters(layers), 1e-3, 0.9)

    def train() -> None:
        with training():
            optimizer.zero_grad()
            x.sequential(layers).sparse_categorical_crossentropy(labels).backward()
            optimizer.step()

    return milliseconds(TinyJit(train), Device[Device.DEFAULT].synchronize)


def training() -> AbstractContextManager[object]:
    """Newer versions moved this switch."""
    switch: AbstractContextManager[object] = Tensor.train() if hasattr(Tensor, "train") else Context(TRAINING=1)
    return switch


if __name__ == "__main__":
    for each in read_arguments():
        if each.net in NETDEFS and each.precision == "fp32" and not each.infer:
            report("tinygrad", each, time_step(each))
