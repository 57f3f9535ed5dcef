#!/usr/bin/env python3
"""Time unchanged PyTorch code on "ocl", beside PyTorch's own device. It takes the arguments of `tenon bench`.

A net is trained by a plain loop: eager on both, and on "ocl" compiled too. `generate:N` decodes N tokens with a GPT-2 of
`transformers`, whose compiled form has a static cache. `first_ms` is a token's time in the call that compiles, and
`host_ms` a step's time in Python, without the device's.

With tenon.torch imported, PyTorch can't run a backward pass on CUDA, so its own device is timed first.
"""

import importlib
import time
from collections.abc import Callable

import torch
from peer_pytorch import random_batch
from peers import TOKEN_NETS, Work, milliseconds, read_arguments, report
from pytorch_nets import build

import tenon


def training_step(work: Work, device: str, compiled: bool) -> Callable[[], None]:
    net, (x, labels) = build(work).to(device), random_batch(work, device, torch.contiguous_format)
    if work.net in TOKEN_NETS:
        optimizer = torch.optim.AdamW(net.parameters(), 1e-4)
    else:
        optimizer = torch.optim.SGD(net.parameters(), 1e-3, 0.9)
    forward = torch.compile(net, backend="tenon") if compiled else net

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=work.precision == "bf16"):
            loss = torch.nn.functional.cross_entropy(forward(x).flatten(0, -2), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_training(work: Work, device: str, compiled: bool) -> None:
    step, wait = training_step(work, device, compiled), torch.get_device_module(device).synchronize
    # Long bursts, as in a real loop: the device idles while the first step of each is recorded.
    ms, host = milliseconds(step, wait, 0.8), []
    for _ in range(3):
        start = time.perf_counter()
        step()
        host.append(time.perf_counter() - start)
        wait()
    report(f"PyTorch on {device}", work, ms, compiled=compiled, host_ms=round(1e3 * min(host), 2))


def time_generating(work: Work, device: str, compiled: bool) -> None:
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config()).to(device, torch.bfloat16 if work.precision == "bf16" else torch.float32)
    options: dict[str, object] = {"max_new_tokens": work.batch, "min_new_tokens": work.batch, "pad_token_id": 0}
    if compiled:
        model.forward = torch.compile(model.forward, backend="tenon", dynamic=False)
        options["cache_implementation"] = "static"

    def ms_per_token(prompt: int) -> float:
        start, ids = time.perf_counter(), torch.ones(1, prompt, dtype=torch.int64, device=device)
        model.eval().generate(ids, **options).tolist()
        return 1e3 * (time.perf_counter() - start) / work.batch

    first = ms_per_token(8)
    report(
        f"PyTorch on {device}",
        work,
        min(ms_per_token(8) for _ in range(3)),
        compiled=compiled,
        first_ms=round(first, 2),
    )


def time_work(work: Work, device: str) -> None:
    for compiled in (False, True) if device == "ocl" else (False,):
        (time_generating if work.net == "generate" else time_training)(work, device, compiled)


def main() -> None:
    works = read_arguments()
    for work in works:
        time_work(work, "cuda" if work.device == "gpu" else "cpu")
    torch.cuda.empty_cache()
    importlib.import_module("tenon.torch")
    context = tenon.use(works[0].device)
    with torch.ocl.strict():
        for work in works:
            time_work(work, "ocl")
    if context.count("fallbacks"):
        raise SystemExit("a kernel fell back")


if __name__ == "__main__":
    main()
