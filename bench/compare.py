#!/usr/bin/env python3
"""Time Tenon and the peers that are installed, and make the tables and the chart of docs/speed.md.

usage: compare.py [--tenon PATH] [--nets A,B] [--warm] SUITE... --out FOLDER

Each suite's rows go to FOLDER/SUITE.jsonl, where they replace those of the same nets. Tables for all suites found
there are printed, and the suites gpu and gpu-tf32 give FOLDER/speed.svg. With no suite, nothing is timed.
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
CLASSIC_NETS = ["lenet", "go", "alexnet", "resnet18", "resnet50", "vgg16", "mobilenet_v2"]
NETS = [*CLASSIC_NETS, "efficientnet_b0", "convnext_tiny", "vit_b_16", "bert", "gpt2", "gpt2_long", "lstm"]
OTHER_NETS = [
    "2*(48c3z-bn-relu)-mp2-2*(96c3z-bn-relu)-mp2-2*(200c3z-bn-relu)-gap-100n:77",
    "40c7zs2-relu-mp2-112c5z-relu-176c3zs2-relu-700n-relu-37n:51",
    "3000n-relu-1500n-relu-750n-relu-10n:333",
]
ON_GPU = ["--device", "gpu", "--precision"]
COMPILED = "pytorch --compile"
# name: (operands of `tenon bench`, its options, peers with their own options)
SUITES = {
    "gpu": (NETS, [*ON_GPU, "bf16"], [COMPILED]),
    "gpu-tf32": (NETS, [*ON_GPU, "tf32"], [COMPILED]),
    "gpu-fp32": (CLASSIC_NETS, [*ON_GPU, "fp32"], ["pytorch", "tinygrad"]),
    "gpu-infer": ([f"{net}:{n}" for net in CLASSIC_NETS for n in (1, 64)], ["--infer", *ON_GPU, "bf16"], ["pytorch"]),
    "gpu-other": (OTHER_NETS, ["--input", "3x56x56", *ON_GPU, "tf32,bf16"], ["pytorch"]),
    "gpu-product": (["matmul:4096"], [*ON_GPU, "fp32,tf32,bf16"], ["pytorch", "blas"]),
    "cpu": (["lenet", "go", "resnet18:16", "mobilenet_v2:16", "bert:4"], ["--device", "cpu"], ["pytorch"]),
    "cpu-tinygrad": (["lenet"], ["--device", "cpu"], ["tinygrad"]),
    "cpu-product": (["matmul:1024"], ["--device", "cpu"], ["blas"]),
}


def rows_from(command: list[str], name: str) -> list[Row]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{name} stopped: {''.join(done.stderr.splitlines()[-1:])}", file=sys.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def peer_command(peer: str, arguments: list[str]) -> list[str]:
    name, *options = peer.split()
    return [sys.executable, str(HERE / f"peer_{name}.py"), *arguments, *options]


def measure(tenon: str, arguments: list[str], peers: list[str], warm: bool) -> list[Row]:
    if warm and COMPILED in peers:
        rows_from(peer_command(f"{COMPILED} --warm", arguments), "warming")
    rows = [{"library": "Tenon", **row} for row in rows_from([tenon, "bench", "--json", *arguments], "Tenon")]
    for peer in peers:
        rows += rows_from(peer_command(peer, arguments), peer)
    return rows


def net_of(operand: str) -> str:
    return operand.partition(":")[0]


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run_suite(suite: str, args: argparse.Namespace) -> None:
    operands, options, peers = SUITES[suite]
    order = [net_of(operand) for operand in operands]
    wanted = args.nets.split(",") if args.nets else order
    if chosen := [operand for operand in operands if net_of(operand) in wanted]:
        path = args.out / f"{suite}.jsonl"
        rows = [row for row in read_rows(path) if row["net"] in order and row["net"] not in wanted]
        rows += measure(args.tenon, [*chosen, *options], peers, args.warm)
        rows.sort(key=lambda row: order.index(net_of(row["net"])))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))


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
    parser.add_argument("--nets", help="time only these of the suites' nets, a list with commas")
    parser.add_argument("--warm", action="store_true", help="first compile PyTorch's nets side by side")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    known = {net_of(operand) for suite in args.suites for operand in SUITES[suite][0]}
    if args.nets and (unknown := set(args.nets.split(",")) - known):
        parser.error(f"not in these suites: {', '.join(sorted(unknown))}")
    args.out.mkdir(parents=True, exist_ok=True)
    for suite in args.suites:
        run_suite(suite, args)
    for path in sorted(args.out.glob("*.jsonl")):
        print(f"## {path.stem}\n\n{table(read_rows(path))}\n")
    rows = read_rows(args.out / "gpu-tf32.jsonl") + read_rows(args.out / "gpu.jsonl")
    if ratios := speedups(rows):
        (args.out / "speed.svg").write_text(draw(ratios, next(row["device"] for row in rows if "device" in row)))


if __name__ == "__main__":
    main()
