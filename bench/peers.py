"""What the peers' scripts share: the work, its timing, and a row of results."""

import argparse
import json
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

NETDEFS = {
    "lenet": ("8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh-10n", (1, 28, 28)),
    "go": ("12*(32c5z-relu)-500n-tanh-361n", (7, 19, 19)),
}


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


def read_arguments() -> list[Work]:
    """Takes the arguments of `tenon bench`."""
    parser = argparse.ArgumentParser()
    parser.add_argument("nets", nargs="+")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--input", default="3x224x224")
    parser.add_argument("--infer", action="store_true")
    args = parser.parse_args()
    works = []
    for operand in args.nets:
        net, _, batch = operand.partition(":")
        shape = NETDEFS[net][1] if net in NETDEFS else tuple(map(int, args.input.split("x")))
        size = int(batch) if batch else 64 if shape[-1] >= 128 else 128
        works += [Work(net, size, each, args.infer, args.device, shape) for each in args.precision.split(",")]
    return works


def milliseconds(run: Callable[[], object], wait: Callable[[], object]) -> float:
    """The median over five bursts of at least a tenth of a second, as `tenon bench` takes it."""

    def burst(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            run()
        wait()
        return (time.perf_counter() - start) / count

    burst(3)
    count = max(2, round(0.1 / burst(2)))
    return 1e3 * statistics.median(burst(count) for _ in range(5))


def report(library: str, work: Work, ms: float, **more: object) -> None:
    mode = "product" if work.net == "matmul" else "infer" if work.infer else "train"
    row = {"library": library, "net": work.net, "batch": work.batch, "mode": mode, "precision": work.precision}
    print(json.dumps({**row, "ms_per_step": round(ms, 4), **more}), flush=True)
