"""Finds a product's main loop in its machine code, and counts its matrix instructions and the bytes that it moves."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from compilers import figure, total

LOCAL_LOAD, LOCAL_STORE, GLOBAL_LOAD = range(3)
# The kind of an access, and its bytes for a whole sub-group of so many lanes.
Access = tuple[int, int] | None


def amd_access(line: str, lanes: int) -> Access:
    found = re.match(r"\s*(ds_read|ds_load|ds_write|ds_store|global_load)(\w+)", line)
    if not found:
        return None
    kind = GLOBAL_LOAD if found[1] == "global_load" else LOCAL_LOAD if found[1][3] in "rl" else LOCAL_STORE
    if bits := re.search(r"_[bui](\d+)", found[2]):
        return kind, lanes * int(bits[1]) // 8 * (2 if re.match("_?2", found[2]) else 1)
    return kind, lanes * (4 * max(total(r"x(\d)", found[2]), 1) if "dword" in found[2] else 2)


def intel_access(line: str, _: int) -> Access:
    found = re.search(r"\((\d+)\|M\d+\).*; (load\.slm|store\.slm|load\.ugm)\.d(\d+)(?:x(\d+))?", line)
    if not found:
        return None
    kind = ("load.slm", "store.slm", "load.ugm").index(found[2])
    return kind, int(found[1]) * int(found[3]) // 8 * int(found[4] or 1)


def nvidia_access(line: str, lanes: int) -> Access:
    found = re.search(r" (LDSM|LDS|STS|LDG|LDGSTS)(\.\S+)? ", line)
    if not found or "@!PT" in line:
        return None
    kind, suffixes = (
        {"LDSM": LOCAL_LOAD, "LDS": LOCAL_LOAD, "STS": LOCAL_STORE}.get(found[1], GLOBAL_LOAD),
        found[2] or "",
    )
    if found[1] == "LDSM":
        return kind, lanes * 4 * (total(r"\.([24])$", suffixes) or 1)
    return kind, lanes * (total(r"\.U?(16|64|128)\b", suffixes) or 32) // 8


@dataclass(frozen=True)
class Syntax:
    matrix: str
    jump: str  # gives the label
    ends: str  # control doesn't go on to the next line
    access: Callable[[str, int], Access]


SYNTAXES = {
    "amd": Syntax(r"\tv_(wmma|mfma)_", r"s_c?branch\w* (\S+)", r"s_branch|s_endpgm", amd_access),
    # A dpas of a register with itself works around a fault of the hardware, and adds nothing.
    "intel": Syntax(
        r" dpas\.(?!.*null\S* +(r\d+):\w+ +\1\.)",
        r"(?:jmpi|goto\S*|while) .*?(L\d+)",
        r"^\(W\) +jmpi|EOT",
        intel_access,
    ),
    "nvidia": Syntax(r" HMMA\.", r" BRA.*\((\S+)\)", r"\*/ +(BRA `|EXIT)", nvidia_access),
}


def reachable(start: int, edges: set[tuple[int, int]]) -> set[int]:
    seen: set[int] = set()
    front = {start}
    while front:
        front = {target for source, target in edges if source in front} - seen
        seen |= front
    return seen


def loop_lines(listing: str, syntax: Syntax) -> Sequence[str]:
    """The cycle of blocks around the most matrix instructions. A short product has none, and is taken from its start."""
    blocks: list[list[str]] = [[]]
    labels = {}
    for line in listing.splitlines():
        if label := re.match(r"(\.?L\w+):", line):
            labels[label[1]] = len(blocks)
        if label or (blocks[-1] and re.search(f"{syntax.jump}|{syntax.ends}", blocks[-1][-1])):
            blocks.append([])
        blocks[-1].append(line)
    edges = {(i, i + 1) for i, block in enumerate(blocks) if not re.search(syntax.ends, block[-1])}
    edges |= {(i, labels[jump[1]]) for i, block in enumerate(blocks) if (jump := re.search(syntax.jump, block[-1]))}
    counts = [len(re.findall(syntax.matrix, "\n".join(block))) for block in blocks]
    heart = counts.index(max(counts))
    cycle = reachable(heart, edges) & reachable(heart, {(target, source) for source, target in edges})
    lines = [line for i in sorted(cycle or range(len(blocks))) for line in blocks[i]]
    return lines if cycle else lines[: max(i for i, line in enumerate(lines) if re.search(syntax.matrix, line)) + 1]


@dataclass(frozen=True)
class Loop:
    """One sub-group's work in one round."""

    matrix_instructions: int
    multiply_adds: int
    local_loads: int
    global_loads: int
    local_bytes: int  # read and written
    global_bytes: int

    def share_of_peak(self, multiply_adds: float, local_bytes: float, global_bytes: float) -> float:
        """Given what a compute unit does of each in a cycle, and supposing that the three overlap fully."""
        arithmetic = self.multiply_adds / multiply_adds
        return arithmetic / max(arithmetic, self.local_bytes / local_bytes, self.global_bytes / global_bytes)


def main_loop(source: str, listing: str, vendor: str) -> Loop:
    """Of a product that uses a sub-group's matrix instruction."""
    syntax = SYNTAXES[vendor]
    lanes, m, n, k = (figure(rf"#define {name} (\d+)", source) for name in ("LANES", "STEP_M", "STEP_N", "STEP_K"))
    lines = loop_lines(listing, syntax)
    issued = sum(bool(re.search(syntax.matrix, line)) for line in lines)
    accesses = [access for line in lines if (access := syntax.access(line, lanes))]
    loads, stores, fetches = ([size for kind, size in accesses if kind == wanted] for wanted in range(3))
    # An asynchronous copy also writes local memory.
    copied = sum(access[1] for line in lines if "LDGSTS" in line and (access := syntax.access(line, lanes)))
    return Loop(issued, issued * m * n * k, len(loads), len(fetches), sum(loads + stores) + copied, sum(fetches))
