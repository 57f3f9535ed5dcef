#!/usr/bin/env python3
"""Time Tenon and the peers that are installed, and make the tables and the chart of docs/speed.md.

usage: compare.py [--tenon PATH] SUITE... --out FOLDER

Each suite's rows go to FOLDER/SUITE.jsonl. Tables for all suites found there are printed, and the GPU's training
suite gives FOLDER/speed.svg. With no suite, nothing is timed.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from chart import draw

Row = dict[str, Any]
HERE = Path(__file__).parent
NETS = ["lenet", "go", "alexnet", "resnet18", "resnet50", "vgg16", "mobilenet_v2"]
OTHER_NETS = [
    "2*(48c3z-bn-relu)-mp2-2*(96c3z-bn-relu)-mp2-2*(200c3z-bn-relu)-gap-100n:77",
    "40c7zs2-relu-mp2-112c5z-relu-176c3zs2-relu-700n-relu-37n:51",
    "3000n-relu-1500n-relu-750n-relu-10n:333",
]
ON_GPU = ["--device", "gpu", "--precision"]
# name: (arguments of `tenon bench`, peers)
SUITES = {
    "gpu": ([*NETS, *ON_GPU, "tf32,bf16"], ["pytorch"]),
    "gpu-fp32": ([*NETS, *ON_GPU, "fp32"], ["tinygrad"]),
    "gpu-infer": ([f"{net}:{batch}" for net in NETS for batch in (1, 64)] + ["--infer", *ON_GPU, "bf16"], ["pytorch"]),
    "gpu-other": ([*OTHER_NETS, "--input", "3x56x56", *ON_GPU, "tf32,bf16"], ["pytorch"]),
    "gpu-product": (["matmul:4096", *ON_GPU, "fp32,tf32,bf16"], ["pytorch", "blas"]),
    "cpu": (["lenet", "go", "resnet18:16", "mobilenet_v2:16", "--device", "cpu"], ["pytorch"]),
    "cpu-tinygrad": (["lenet", "--device", "cpu"], ["tinygrad"]),
    "cpu-product": (["matmul:1024", "--device", "cpu"], ["blas"]),
}


def rows_from(command: list[str], name: str) -> list[Row]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{name} stopped: {''.join(done.stderr.splitlines()[-1:])}", file=sys.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def measure(tenon: str, suite: str) -> list[Row]:
    arguments, peers = SUITES[suite]
    rows = [{"library": "Tenon", **row} for row in rows_from([tenon, "bench", "--json", *arguments], "Tenon")]
    for peer in peers:
        rows += rows_from([sys.executable, str(HERE / f"peer_{peer}.py"), *arguments], peer)
    return rows


def by_work(rows: list[Row]) -> dict[tuple[str, int, str], dict[str, Row]]:
    works: dict[tuple[str, int, str], dict[str, Row]] = {}
    for row in rows:
        work = ("matmul", 0) if row["net"].startswith("matmul") else (row["net"], row["batch"])
        works.setdefault((*work, row["precision"]), {})[row["library"]] = row
    return works


def peer_cell(ours: Row, theirs: Row | None) -> str:
    return f"{theirs['ms_per_step']:.3g} | {theirs['ms_per_step'] / ours['ms_per_step']:.2f}" if theirs else "- | -"


def table(rows: list[Row]) -> str:
    peers = list(dict.fromkeys(row["library"] for row in rows if row["library"] != "Tenon"))
    columns = "".join(f" {peer}, ms | Speed-up |" for peer in peers)
    lines = [f"| Net | Batch | Precision | Tenon, ms |{columns} Peak MB, Tenon / peer |"]
    lines.append("|---" * (5 + 2 * len(peers)) + "|")
    for (net, batch, precision), found in by_work(rows).items():
        if ours := found.get("Tenon"):
            cells = "".join(f" {peer_cell(ours, found.get(peer))} |" for peer in peers)
            peaks = " / ".join(f"{row['peak_bytes'] / 1e6:.0f}" for row in found.values() if "peak_bytes" in row)
            fell = " (fell back)" if ours["fallbacks"] else ""
            lines.append(
                f"| `{net}` | {batch or '-'} | {precision} | {ours['ms_per_step']:.3g}{fell} |{cells} {peaks} |"
            )
    return "\n".join(lines)


def speedups(rows: list[Row]) -> dict[str, dict[str, float]]:
    ratios: dict[str, dict[str, float]] = {}
    for (net, _, precision), found in by_work(rows).items():
        if len(found) == 2:
            ratios.setdefault(net, {})[precision] = found["PyTorch"]["ms_per_step"] / found["Tenon"]["ms_per_step"]
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--tenon", default=str(HERE.parent / "build" / "tenon"))
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    args.out.mkdir(parents=True, exist_ok=True)
    for suite in args.suites:
        (args.out / f"{suite}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in measure(args.tenon, suite)))
    for path in sorted(args.out.glob("*.jsonl")):
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        print(f"## {path.stem}\n\n{table(rows)}\n")
        if path.stem == "gpu" and speedups(rows):
            (args.out / "speed.svg").write_text(draw(speedups(rows), rows[0]["device"]))


if __name__ == "__main__":
    main()
