#!/usr/bin/env python3
"""Compile nets' kernels for cards that are not here, with their makers' compilers, and print what came out as a table.

The exit status is 1 if a product spills, exceeds the card's local memory, or lacks its matrix instructions. The share
of peak is a static estimate from each product's main loop; docs/hardware.md has the model.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

from compare import NETS
from compilers import Compiled, CompileError, Kernel, compile_kernels, plan, vendor_of
from main_loop import main_loop

BUILD = Path(__file__).resolve().parents[1] / "build"
CACHE_BYTES = 64  # that a compute unit loads from its cache in a cycle


@dataclass(frozen=True)
class Card:
    precision: str  # of its fastest products
    local_kib: int  # that a work-group may declare
    # Nominal, in a cycle of one compute unit: multiply-adds of 16 bits on matrix units, and bytes of local memory.
    multiply_adds: int = 0
    local_bytes: int = 128


CARDS = {
    "gfx1100": Card("bf16", 64, 512, 256),
    "gfx1201": Card("bf16", 64, 1024, 256),
    "gfx90a": Card("bf16", 64, 512),
    "gfx942": Card("bf16", 64, 1024),
    "dg2": Card("bf16", 64, 2048),
    "bmg": Card("bf16", 64, 2048, 256),
    "sm_75": Card("fp16", 48, 256, 64),
    "sm_86": Card("bf16", 48, 256),
    "sm_120": Card("bf16", 48, 256),
    "gfx803": Card("fp32", 64),
    "gfx1030": Card("fp32", 64),
    "tgllp": Card("fp32", 64),
    "sm_61": Card("fp32", 48),
}
OTHER_CARDS = {"sm_90": Card("bf16", 227), "sm_80": Card("bf16", 48, 1024), "gfx906": Card("fp16", 64)}


def describe(name: str) -> Card:
    return (CARDS | OTHER_CARDS)[name]


def faults(results: dict[Kernel, Compiled], card: str) -> list[str]:
    found = []
    for kernel, compiled in results.items():
        checks = {
            f"spills {compiled.spilled_bytes} bytes": kernel.is_product and compiled.spilled_bytes,
            f"takes {compiled.local_bytes} bytes of local memory": compiled.local_bytes
            > describe(card).local_kib << 10,
            "has no matrix instruction": kernel.matrix_units and not compiled.has_matrix_instructions,
        }
        found += [f"{card}: {kernel.file} ({kernel.description}) {what}" for what, is_so in checks.items() if is_so]
    return found


def share_on_matrix_units(results: dict[Kernel, Compiled]) -> float:
    products = [kernel for kernel in results if kernel.is_product]
    return sum(k.operations for k in products if results[k].has_matrix_instructions) / sum(
        k.operations for k in products
    )


def estimate(results: dict[Kernel, Compiled], name: str, precision: str) -> list[str]:
    """Loads for each matrix instruction, and the share of peak. Products count by their operations."""
    card = describe(name)
    kernels = [k for k in results if results[k].has_matrix_instructions and k.description.startswith("gemm")]
    if not kernels or not card.multiply_adds:
        return [""] * 3
    rate = card.multiply_adds / (2 if precision == "tf32" else 1)
    operations = sum(kernel.operations for kernel in kernels)
    local_loads = global_loads = time = 0.0
    for kernel in kernels:
        loop = main_loop(kernel.file.read_text(), results[kernel].listing, vendor_of(name).name)
        weight = kernel.operations / operations
        local_loads += weight * loop.local_loads / loop.matrix_instructions
        global_loads += weight * loop.global_loads / loop.matrix_instructions
        time += weight / loop.share_of_peak(rate, card.local_bytes, CACHE_BYTES)
    return [f"{local_loads:.2f}", f"{global_loads:.2f}", f"{1 / time:.0%}"]


def figures(results: dict[Kernel, Compiled]) -> list[str]:
    return [
        str(len(results)),
        f"{share_on_matrix_units(results):.1%}",
        str(sum(compiled.spilled_bytes > 0 for compiled in results.values())),
        str(max(compiled.registers for compiled in results.values())),
        f"{max(compiled.local_bytes for compiled in results.values()) / 1024:.1f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=NETS, metavar="NET", help="as for `tenon bench`")
    parser.add_argument("--cards", nargs="+", default=list(CARDS), choices=list(CARDS | OTHER_CARDS), metavar="CARD")
    parser.add_argument("--precision", help="in place of each card's fastest")
    parser.add_argument("--all", action="store_true", help="every kernel, not only products and Winograd's transforms")
    parser.add_argument("--tenon", type=Path, default=BUILD / "tenon")
    parser.add_argument("--out", type=Path, default=BUILD / "cards", help="keeps the kernels and their machine code")
    options = parser.parse_args()
    if missing := {need for card in options.cards for need in vendor_of(card).missing()}:
        parser.error(f"run scripts/packages.sh ci and scripts/compilers.sh, for {', '.join(sorted(missing))}")
    options.out.mkdir(parents=True, exist_ok=True)
    print("| Net | Card | Precision | Kernels | On matrix units | Spill | Registers | Local KiB |", end="")
    print(" Local loads | Global loads | Share of peak (static estimate) |\n" + "|---" * 11 + "|")
    found = []
    for net in options.nets:
        for card in options.cards:
            precision = options.precision or describe(card).precision
            kernels = plan(options.tenon, net, card, precision, options.out)
            wanted = [k for k in kernels if options.all or k.is_product or k.description.startswith("winograd")]
            results = compile_kernels(wanted, card)
            print(
                "|",
                " | ".join([net, card, precision, *figures(results), *estimate(results, card, precision)]),
                "|",
                flush=True,
            )
            found += faults(results, card)
    print(*found, sep="\n", end="\n" if found else "", file=sys.stderr)
    return bool(found)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CompileError as error:
        sys.exit(str(error))
