#!/usr/bin/env python3
"""Times inference from Python, beside ONNX Runtime on a CPU and PyTorch on a GPU.

sentences  all-MiniLM-L6-v2 on 1,000 sentences of 3 to 200 tokens, and its 8-bit file on one sentence
read       reading a small expression, again
matvec     32 layers of 2048x8192 matrix-vector products, with bf16, 8-bit and 4-bit weights
cache      attention for one query over a long cache, in bf16
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tenon
from tenon import functional as fn

LAYERS, NARROW, WIDE = 32, 2048, 8192


def best_seconds(works: list[Callable[[], object]], repeats: int, rounds: int = 7) -> list[float]:
    """For one call of each. They take turns, as a machine's speed drifts."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for which, work in enumerate(works):
            work()
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            best[which] = min(best[which], (time.perf_counter() - start) / repeats)
    return best


def sentences(context: tenon.Context, _torch_device: str) -> None:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    def sentence(length: int) -> dict[str, Any]:
        ids = random.integers(1000, 20000, (1, length))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    def runners(name: str) -> list[Callable[[dict[str, Any]], Any]]:
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
        model, session = tenon.load(path), onnxruntime.InferenceSession(path)
        return [lambda x: model.run(**x)["last_hidden_state"], lambda x: session.run(None, x)[0]]

    def over(run: Callable[[dict[str, Any]], Any], texts: list[dict[str, Any]]) -> Callable[[], object]:
        return lambda: [run(text).shape for text in texts]

    random = np.random.default_rng(0)
    texts = [sentence(length) for length in random.integers(3, 201, 1000)]
    ours, theirs = runners("model")
    start = time.perf_counter()
    over(ours, texts)()
    print(f"first pass: {time.perf_counter() - start:.1f} s, {context.count('plans')} plans")
    print(f"largest difference: {max(abs(ours(text) - theirs(text)).max() for text in texts[:50]):.1e}")
    parts = [best_seconds([over(run, texts[i : i + 100]) for run in (ours, theirs)], 1, 1) for i in range(0, 1000, 100)]
    own, peer = np.sum(parts, axis=0)
    print(f"warm: {own:.2f} ms a sentence, ONNX Runtime {peer:.2f}, speed-up {peer / own:.2f}")
    quantised = runners("model_quantized")
    for length in (8, 16, 32, 128):
        times = best_seconds([over(run, [sentence(length)]) for run in (ours, theirs, *quantised)], 20)
        fp32, peer_fp32, int8, peer_int8 = (f"{seconds * 1e3:.2f}" for seconds in times)
        print(f"{length} tokens: fp32 {fp32} ms, 8-bit {int8}; ONNX Runtime {peer_fp32} and {peer_int8}")


def read(_context: tenon.Context, torch_device: str) -> None:
    import torch

    values = np.arange(1000, dtype=np.float32)
    x, y = tenon.array(values), torch.tensor(values, device=torch_device)
    own, peer = best_seconds([lambda: float((x * 2 + 1).sum()), lambda: float((y * 2 + 1).sum())], 1000)
    print(f"{own * 1e6:.1f} us, PyTorch {peer * 1e6:.1f}, {own / peer:.2f} times its time")


def replayed(work: Callable[[], object], torch_device: str, runs: int) -> Callable[[], None]:
    """From a CUDA graph, on a GPU."""
    import torch

    work()
    if torch_device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        work = graph.replay

    def run() -> None:
        for _ in range(runs):
            work()
        torch.get_device_module(torch_device).synchronize()

    return run


def stepped(context: tenon.Context, outputs: list[tenon.Array], runs: int) -> Callable[[], None]:
    step = tenon.Step()
    for output in outputs:
        step.output(output)

    def run() -> None:
        for _ in range(runs):
            step.run()
        context.finish()

    return run


def noise(seed: int, *shape: int) -> tenon.Array:
    return (tenon.random_normal(seed, shape) / math.sqrt(shape[-1])).astype("bf16").store()


def matvec(context: tenon.Context, torch_device: str) -> None:
    import torch

    runs = 20 if torch_device == "cuda" else 1
    shapes = [(WIDE, NARROW), (NARROW, WIDE)] * (LAYERS // 2)
    theirs = [torch.randn(shape, dtype=torch.bfloat16, device=torch_device) / shape[1] ** 0.5 for shape in shapes]
    forms = {"bf16": [noise(seed, *shape) for seed, shape in enumerate(shapes)]}
    for bits, group in ((8, 0), (4, 128)):
        forms[f"{bits}-bit"] = [tenon.dequantize(*tenon.quantize(w, bits, group), bits) for w in forms["bf16"]]

    def through(x: Any, layers: list[Any]) -> Any:
        for weights in layers:
            x = x @ weights.T
        return x

    for rows in (1, 4, 8):
        x = torch.randn(rows, NARROW, dtype=torch.bfloat16, device=torch_device)
        works = [stepped(context, [through(noise(0, rows, NARROW), layers)], runs) for layers in forms.values()]
        *own, peer = best_seconds([*works, replayed(lambda x=x: through(x, theirs), torch_device, runs)], 1)  # type: ignore[misc]
        cells = (
            f"{name} {s / runs / LAYERS * 1e6:.1f} us ({peer / s:.2f})" for name, s in zip(forms, own, strict=True)
        )
        print(f"{rows} rows, a layer: {', '.join(cells)}; PyTorch {peer / runs / LAYERS * 1e6:.1f}")


def cache(context: tenon.Context, torch_device: str) -> None:
    import torch

    runs, layers, heads, size = 20 if torch_device == "cuda" else 1, 8, 32, 128
    for length in (1024, 8192):
        shapes = [(1, 1, heads * size), *[(1, length, heads * size)] * 2]
        ours = [
            fn.attention(noise(i, *shapes[0]), noise(i + 100, *shapes[1]), noise(i + 200, *shapes[2]), heads)
            for i in range(layers)
        ]
        theirs = [
            [torch.randn(1, heads, shape[1], size, dtype=torch.bfloat16, device=torch_device) for shape in shapes]
            for _ in range(layers)
        ]

        def attend(theirs: list[list[Any]] = theirs) -> object:
            return [torch.nn.functional.scaled_dot_product_attention(*layer) for layer in theirs]

        times = best_seconds([stepped(context, ours, runs), replayed(attend, torch_device, runs)], 1)
        own, peer = (4 * length * heads * size * layers * runs / seconds / 1e9 for seconds in times)
        print(f"{length} keys: {own:.0f} GB/s, PyTorch {peer:.0f}")


def main() -> None:
    works = {work.__name__: work for work in (sentences, read, matvec, cache)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=works, nargs="+")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    arguments = parser.parse_args()
    context = tenon.use(tenon.Context(arguments.device, strict=True))
    for name in arguments.work:
        print(f"== {name}, on {context.name}")
        works[name](context, "cuda" if arguments.device == "gpu" else "cpu")


if __name__ == "__main__":
    main()
