"""What the peers' scripts share: the work, its timing, and a row of results."""

import argparse
import json
import math
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

NETDEFS = {
    "lenet": ("8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh-10n", (1, 28, 28)),
    "go": ("12*(32c5z-relu)-500n-tanh-361n", (7, 19, 19)),
}

STEP_TOKENS = 8192
# name: (words, tokens in an example)
TOKEN_NETS = {"bert": (30528, 128), "gpt2": (50304, 1024), "gpt2_long": (50304, 8192), "lstm": (256, 128)}


@dataclass
class Work:
    net: str
    batch: int
    precision: str
    infer: bool
    device: str
    shape: tuple[int, ...]

    def layers(self) -> list[str]:
        """A netdef's tokens, with repeats written out; none for another kind of net."""
        netdef = NETDEFS[self.net][0] if self.net in NETDEFS else self.net
        netdef = re.sub(r"(\d+)\*\(([^()]*)\)", lambda m: "-".join([m[2]] * int(m[1])), netdef)
        return netdef.split("-") if netdef[0].isdigit() else []


def usual_shape(net: str) -> tuple[int, ...]:
    return NETDEFS[net][1] if net in NETDEFS else (TOKEN_NETS[net][1],) if net in TOKEN_NETS else (3, 224, 224)


def usual_batch(net: str, shape: tuple[int, ...]) -> int:
    if net in TOKEN_NETS:
        return max(STEP_TOKENS // max(shape[0], TOKEN_NETS[net][1]), 1)
    return 64 if math.prod(shape) >= 3 * 128 * 128 else 128


def bench_parser(description: str | None = None) -> argparse.ArgumentParser:
    """Takes the arguments of `tenon bench`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nets", nargs="+", metavar="NET[:BATCH]")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--input")
    parser.add_argument("--infer", action="store_true")
    return parser


def works_of(args: argparse.Namespace) -> list[Work]:
    works = []
    for operand in args.nets:
        net, _, batch = operand.partition(":")
        shape = tuple(map(int, args.input.split("x"))) if args.input else usual_shape(net)
        size = int(batch) if batch else usual_batch(net, shape)
        works += [Work(net, size, each, args.infer, args.device, shape) for each in args.precision.split(",")]
    return works


def read_arguments() -> list[Work]:
    return works_of(bench_parser().parse_args())


def milliseconds(run: Callable[[], object], wait: Callable[[], object], seconds: float = 0.1) -> float:
    """The median over five bursts, by default of a tenth of a second, as `tenon bench` takes it."""

    def burst(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            run()
        wait()
        return (time.perf_counter() - start) / count

    burst(3)
    count = max(2, round(seconds / burst(2)))
    return 1e3 * statistics.median(burst(count) for _ in range(5))


def report(library: str, work: Work, ms: float, **more: object) -> None:
    mode = "product" if work.net == "matmul" else "infer" if work.infer else "train"
    row = {"library": library, "net": work.net, "batch": work.batch, "mode": mode, "precision": work.precision}
    print(json.dumps({**row, "ms_per_step": round(ms, 4), **more}), flush=True)
