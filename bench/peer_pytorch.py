#!/usr/bin/env python3
"""Time PyTorch on the work of `tenon bench`, at its best: cuDNN's search, the faster layout, and a CUDA graph."""

import re
from collections.abc import Callable

import torch
from peers import Work, milliseconds, read_arguments, report
from torch import nn


def netdef_layer(token: str) -> list[nn.Module]:
    if match := re.fullmatch(r"(\d+)c(\d+)(z?)(?:s(\d+))?", token):
        size = int(match[2])
        return [nn.LazyConv2d(int(match[1]), size, int(match[4] or 1), size // 2 if match[3] else 0)]
    if match := re.fullmatch(r"(\d+)n", token):
        return [nn.Flatten(), nn.LazyLinear(int(match[1]))]
    if match := re.fullmatch(r"mp(\d+)", token):
        return [nn.MaxPool2d(int(match[1]))]
    return [{"relu": nn.ReLU(), "tanh": nn.Tanh(), "bn": nn.LazyBatchNorm2d(), "gap": nn.AdaptiveAvgPool2d(1)}[token]]


def build(work: Work) -> nn.Module:
    if not work.layers():
        import torchvision

        vision: nn.Module = torchvision.models.get_model(work.net)
        return vision
    net = nn.Sequential(*(module for token in work.layers() for module in netdef_layer(token)))
    net(torch.zeros(2, *work.shape))
    return net


def make_step(work: Work, device: str, layout: torch.memory_format) -> Callable[[], object]:
    halves = work.precision == "bf16"
    if work.net == "matmul":
        a, b = torch.randn(2, work.batch, work.batch, device=device, dtype=torch.bfloat16 if halves else torch.float32)
        return lambda: a @ b.T
    net = build(work)
    x = torch.randn(work.batch, *work.shape, device=device).contiguous(memory_format=layout)
    if work.infer:
        from torch.fx.experimental.optimization import fuse

        net = fuse(net.eval()).to(device, torch.bfloat16 if halves else torch.float32, memory_format=layout)
        net.requires_grad_(False)
        return lambda: net(x.bfloat16() if halves else x)
    net.to(device, memory_format=layout)
    labels = torch.randint(10, (work.batch,), device=device)
    optimizer = torch.optim.SGD(net.parameters(), 1e-3, 0.9, fused=True)

    def train() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=halves, cache_enabled=False):
            loss = nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        optimizer.step()

    return train


def time_on_gpu(work: Work) -> None:
    step = make_step(work, "cuda", torch.contiguous_format if work.precision == "fp32" else torch.channels_last)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            # The last round's peak is free of the search's workspaces.
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
            step()
    torch.cuda.synchronize()
    peak = torch.cuda.max_memory_allocated()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    report("PyTorch", work, milliseconds(graph.replay, torch.cuda.synchronize), peak_bytes=peak)


def main() -> None:
    torch.backends.cudnn.benchmark = True
    for work in read_arguments():
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = work.precision != "fp32"
        if work.device == "gpu":
            time_on_gpu(work)
            # Each stream's cuBLAS workspace would count towards the next net's peak.
            torch._C._cuda_clearCublasWorkspaces()
            torch.cuda.empty_cache()
        else:
            steps = (make_step(work, "cpu", layout) for layout in (torch.contiguous_format, torch.channels_last))
            report("PyTorch", work, min(milliseconds(step, lambda: None) for step in steps))


if __name__ == "__main__":
    main()
