"""Each instruction's lane layouts, as kernels hold them, against the makers' descriptions: NVIDIA's PTX manual, AMD's
matrix instruction calculator, and Intel's cl_intel_subgroup_matrix_multiply_accumulate. Emulation can't check them,
as it follows the same rows.

A layout here lists the cells that a lane holds, in the order of its elements: (m, k) of A, (k, n) of B, (m, n) of D.
"""

import re
from dataclasses import dataclass

import pytest
from compilers import plan


@dataclass
class Described:
    shape: tuple
    lanes: int
    a: object
    b: object
    d: object


def mma_d(lane):
    group, thread = divmod(lane, 4)
    return [(row, 2 * thread + i) for row in (group, group + 8) for i in (0, 1)]


def mma_halves(k):
    return Described(
        (16, 8, k),
        32,
        lambda lane: [(row, column + right) for right in range(0, k, 8) for row, column in mma_d(lane)],
        lambda lane: [(2 * (lane & 3) + i + down, lane >> 2) for down in range(0, k, 8) for i in (0, 1)],
        mma_d,
    )


MMA_TF32 = Described(
    (16, 8, 8),
    32,
    lambda lane: [((lane >> 2) + down, (lane & 3) + right) for down, right in ((0, 0), (8, 0), (0, 4), (8, 4))],
    lambda lane: [(lane & 3, lane >> 2), ((lane & 3) + 4, lane >> 2)],
    mma_d,
)


def wgmma(k):
    """B stays in local memory, and in tf32 so does A. Each of its four warps has 16 rows."""

    def stacked(layout):
        return lambda lane: [(m + 16 * (lane >> 5), n) for m, n in layout(lane & 31)]

    return Described((64, 8, k), 128, stacked(mma_halves(k).a) if k == 16 else None, None, stacked(mma_d))


def amd(lanes, k, depths, rows):
    """`depths` and `rows` are of a lane's number among those that share its row of A."""
    return Described(
        (16, 16, k),
        lanes,
        lambda lane: [(lane & 15, depth) for depth in depths(lane >> 4)],
        lambda lane: [(depth, lane & 15) for depth in depths(lane >> 4)],
        lambda lane: [(row, lane & 15) for row in rows(lane >> 4)],
    )


def share(count):
    return lambda h: range(count * h, count * (h + 1))


RDNA3 = amd(32, 16, lambda _: range(16), lambda h: range(h, 16, 2))
RDNA4 = amd(32, 16, lambda h: [*share(4)(h), *share(4)(h + 2)], share(8))
CDNA = amd(64, 16, share(4), share(4))
CDNA_TF32 = amd(64, 8, share(2), share(4))


def intel(lanes, k, a):
    return Described(
        (8, lanes, k), lanes, a, lambda lane: [(i, lane) for i in range(k)], lambda lane: [(m, lane) for m in range(8)]
    )


DPAS8 = intel(8, 16, lambda lane: [(m, k) for m in range(8) for k in (2 * lane, 2 * lane + 1)])
DPAS16 = intel(16, 16, lambda lane: [(m, lane) for m in range(8)])
DPAS16_TF32 = intel(16, 8, lambda lane: [(m, lane & 7) for m in range(lane >> 3, 8, 2)])

HALVES = {
    "sm_86": mma_halves(16),
    "sm_90": wgmma(16),
    "gfx1100": RDNA3,
    "gfx1201": RDNA4,
    "gfx90a": CDNA,
    "gfx942": CDNA,
    "dg2": DPAS8,
    "bmg": DPAS16,
}
ROWS = {(card, precision): described for card, described in HALVES.items() for precision in ("bf16", "fp16")} | {
    ("sm_75", "fp16"): mma_halves(8),
    ("sm_86", "tf32"): MMA_TF32,
    ("sm_90", "tf32"): wgmma(8),
    ("gfx942", "tf32"): CDNA_TF32,
    ("bmg", "tf32"): DPAS16_TF32,
}


def defined(source, name):
    return int(re.search(rf"#define {name} (\d+)", source)[1])


def cells(source, letter, lanes):
    row, column = (
        re.search(rf"uint {letter}_{axis}\(uint l, uint e\) {{ return (.*); }}", source)[1]
        for axis in ("row", "column")
    )
    pair = compile(f"{row}, {column}".replace("/", "//"), letter, "eval")
    elements = defined(source, f"{letter.upper()}_ELEMENTS")
    return [eval(pair, {"l": lane, "e": e}) for lane in range(lanes) for e in range(elements)]


@pytest.mark.parametrize(("card", "precision"), ROWS)
def test_a_row_has_its_makers_layouts(tenon, tmp_path, card, precision):
    described = ROWS[card, precision]
    (kernel,) = (k for k in plan(tenon, "matmul:1024", card, precision, tmp_path) if k.matrix_units)
    source, lanes = kernel.file.read_text(), described.lanes

    def real(layout):
        return [cell for lane in range(lanes) for cell in layout(lane)]

    assert tuple(defined(source, name) for name in ("STEP_M", "STEP_N", "STEP_K", "LANES")) == (*described.shape, lanes)
    assert cells(source, "d", lanes) == real(described.d)
    if described.a and not described.b:
        assert cells(source, "a", lanes) == real(described.a)
    if described.b:
        ours = cells(source, "a", lanes) + cells(source, "b", lanes)
        theirs = real(described.a) + [(n, k) for k, n in real(described.b)]
        assert [row for row, _ in ours] == [row for row, _ in theirs]
        # The product is the same if the depths are numbered otherwise, so long as that is alike in A and B.
        renaming = {(k, real_k) for (_, k), (_, real_k) in zip(ours, theirs, strict=True)}
        assert sorted(k for k, _ in renaming) == sorted(k for _, k in renaming) == list(range(described.shape[2]))
