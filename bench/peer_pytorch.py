#!/usr/bin/env python3
"""Time PyTorch on the work of `tenon bench`, at its best: cuDNN's search, the faster layout, and a CUDA graph.

Compiling takes a minute or so of one core for each net. The same command with --warm compiles all its nets side by
side and times nothing; later runs then find them in PyTorch's cache.
"""

import gc
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from peers import TOKEN_NETS, Work, bench_parser, milliseconds, report, works_of
from pytorch_nets import build
from torch import Tensor, nn

Step = Callable[[], object]


def random_batch(work: Work, device: str, layout: torch.memory_format) -> tuple[Tensor, Tensor]:
    size = (work.batch, *work.shape)
    if work.net not in TOKEN_NETS:
        images = torch.randn(size, device=device).contiguous(memory_format=layout)
        return images, torch.randint(10, (work.batch,), device=device)
    words, _ = TOKEN_NETS[work.net]
    tokens = torch.randint(words, size, device=device)
    classes, labels = (2, work.batch) if work.net == "bert" else (words, tokens.numel())
    return tokens, torch.randint(classes, (labels,), device=device)


def inference(work: Work, net: nn.Module, x: Tensor, layout: torch.memory_format) -> Step:
    from torch.fx.experimental.optimization import fuse

    real = torch.bfloat16 if work.precision == "bf16" else torch.float32
    has_norms = any(isinstance(part, nn.BatchNorm2d) for part in net.modules())
    net = fuse(net.eval()) if has_norms else net.eval()
    net.to(x.device, real, memory_format=layout).requires_grad_(False)
    return lambda: net(x.to(real) if x.is_floating_point() else x)


def make_step(work: Work, layout: torch.memory_format, compiled: bool) -> Step:
    device, halves = "cuda" if work.device == "gpu" else "cpu", work.precision == "bf16"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = work.precision != "fp32"
    if work.net == "matmul":
        a, b = torch.randn(2, work.batch, work.batch, device=device, dtype=torch.bfloat16 if halves else torch.float32)
        return lambda: a @ b.T
    torch.compiler.reset()
    prepare = torch.compile if compiled else lambda function: function
    net = build(work)
    x, labels = random_batch(work, device, layout)
    if work.infer:
        infer: Step = prepare(inference(work, net, x, layout))
        return infer
    net.to(device, memory_format=layout)
    if work.net in TOKEN_NETS:
        optimizer = torch.optim.AdamW(net.parameters(), 1e-4, fused=True, capturable=device == "cuda")
    else:
        optimizer = torch.optim.SGD(net.parameters(), 1e-3, 0.9, fused=True)

    def loss() -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=halves, cache_enabled=False):
            return nn.functional.cross_entropy(net(x).flatten(0, -2), labels)

    forward = prepare(loss)

    def train() -> None:
        optimizer.zero_grad()
        forward().backward()
        optimizer.step()

    return train


def layouts(work: Work) -> list[torch.memory_format]:
    """Those worth trying. Matrix units want channels last."""
    if work.net in TOKEN_NETS or work.net == "matmul" or (work.device == "gpu" and work.precision != "fp32"):
        return [torch.channels_last]
    return [torch.contiguous_format, torch.channels_last]


def compiles(work: Work) -> bool:
    """torch.compile doesn't enter cuDNN's LSTM."""
    return work.net not in ("lstm", "matmul")


def time_on_gpu(step: Step) -> tuple[float, dict[str, int]]:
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
    return milliseconds(graph.replay, torch.cuda.synchronize), {"peak_bytes": peak}


def measure(work: Work, layout: torch.memory_format, compiled: bool) -> tuple[float, dict[str, int]]:
    if work.device == "cpu":
        return milliseconds(make_step(work, layout, compiled), lambda: None), {}
    result = time_on_gpu(make_step(work, layout, compiled))
    # This net, and each stream's cuBLAS workspace, would count towards the next net's peak.
    torch.compiler.reset()
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    return result


def fill_cache(work: Work) -> None:
    for layout in layouts(work):
        make_step(work, layout, compiled=True)()
    gc.collect()
    torch.cuda.empty_cache()


def warm(works: list[Work], jobs: int, cache: Path) -> bool:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")  # or each job starts a worker for each core
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        tries = [(work, pool.submit(fill_cache, work)) for work in works if compiles(work)]
    failures = [f"{work.net} in {work.precision}: {done.exception()}" for work, done in tries if done.exception()]
    for failure in failures:
        print(failure, file=sys.stderr)
    # These choices were timed while the jobs shared the card.
    for choice in cache.rglob("*.best_config"):
        choice.unlink()
    return not failures


def main() -> None:
    parser = bench_parser(__doc__)
    parser.add_argument("--compile", action="store_true", help="put the net and its loss through torch.compile")
    parser.add_argument("--warm", action="store_true", help="only fill the cache that --compile uses")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="nets warmed at once, which share the card")
    args = parser.parse_args()
    cache = Path(os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(Path.home() / ".cache" / "tenon-bench")))
    if args.warm:
        sys.exit(0 if warm(works_of(args), args.jobs, cache) else 1)
    torch.backends.cudnn.benchmark = True
    for work in works_of(args):
        compiled = args.compile and compiles(work)
        ms, more = min((measure(work, layout, compiled) for layout in layouts(work)), key=lambda result: result[0])
        report("PyTorch", work, ms, compiled=compiled, **more)


if __name__ == "__main__":
    main()
