"""Compiles Tenon's kernels with the GPU makers' own compilers, and reads what they made. scripts/compilers.sh installs
them. Nothing here runs a kernel."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TOOLS = Path(os.environ.get("TENON_COMPILERS", CACHE / "tenon-ci/compilers"))
CLANG = "clang-19"
LIBCLC = TOOLS / "nvidia/usr/lib/clc/nvptx64--nvidiacl.bc"


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Kernel:
    file: Path
    options: str
    description: str
    operations: float  # of all its launches
    matrix_units: bool

    @property
    def is_product(self) -> bool:
        return self.description.startswith(("gemm", "attention"))


@dataclass(frozen=True)
class Compiled:
    registers: int  # Intel tells only how many a thread is given
    spilled_bytes: int  # with private arrays that were left in memory
    local_bytes: int
    has_matrix_instructions: bool
    listing: str  # the compiler's report, and the machine code


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        errors = [line for line in done.stdout.splitlines() if "error" in line] or done.stdout.splitlines()
        raise CompileError("\n".join([" ".join(map(str, command)), *errors[:5]]))
    return done.stdout


def figure(pattern: str, listing: str) -> int:
    """A figure that every listing has, so that a change of format can't pass for no spill."""
    if not (found := re.search(pattern, listing)):
        raise CompileError(f"the compiler's output has no {pattern}")
    return int(found[1])


def total(pattern: str, listing: str) -> int:
    return sum(map(int, re.findall(pattern, listing)))


def clang(kernel: Kernel, *options: str | Path) -> str:
    return run(
        CLANG, "-x", "cl", "-cl-std=CL1.2", "-w", "-O3", "-S", *options, *kernel.options.split(), kernel.file, "-o-"
    )


def build_amd(kernel: Kernel, card: str, _: Path) -> str:
    libraries = TOOLS / "amd/lib/amdgcn/bitcode"
    return clang(kernel, "-target", "amdgcn-amd-amdhsa", f"-mcpu={card}", f"--rocm-device-lib-path={libraries}")


def read_amd(listing: str) -> Compiled:
    return Compiled(
        figure(r"\.vgpr_count: +(\d+)", listing),
        figure(r"ScratchSize: (\d+)", listing),
        figure(r"LDSByteSize: (\d+)", listing),
        bool(re.search(r"\tv_(wmma|mfma)_", listing)),
        listing,
    )


def build_intel(kernel: Kernel, card: str, scratch: Path) -> str:
    ocloc = (TOOLS / "intel/ocloc",)
    output = ("-output", "k", "-output_no_suffix", "-out_dir", str(scratch))
    run(
        *ocloc, "compile", "-file", kernel.file, "-device", card, "-options", f"-cl-std=CL1.2 {kernel.options}", *output
    )
    run(*ocloc, "disasm", "-file", scratch / "k.bin", "-device", card, "-dump", scratch / "parts")
    return (scratch / "parts/.ze_info").read_text() + (scratch / "parts/.text.run.asm").read_text()


def read_intel(listing: str) -> Compiled:
    return Compiled(
        figure(r"grf_count: +(\d+)", listing),
        total(r"(?:spill|private)_size: +(\d+)", listing),
        total(r"slm_size: +(\d+)", listing),
        # With the wrong size of sub-group, the builtin compiles to nothing, and without a warning.
        bool(re.search(r"has_dpas: +true", listing)) and " dpas." in listing,
        listing,
    )


def build_nvidia(kernel: Kernel, card: str, scratch: Path) -> str:
    """The PTX is clang's, where a driver has a front end of its own. Clang needn't know the card to pass assembly on."""
    front = ("-target-feature", "+ptx80", "-mlink-builtin-bitcode", str(LIBCLC))
    known = f"-march=sm_{min(int(card[3:]), 90)}"
    ptx = clang(kernel, "-target", "nvptx64-nvidia-nvcl", known, *(word for o in front for word in ("-Xclang", o)))
    target = "sm_90a" if card == "sm_90" else card
    ptx = re.sub(r"(?m)^\.target .*", f".target {target}", re.sub(r"(?m)^\.version .*", ".version 8.7", ptx))
    if registers := re.search(r"//registers (\d+)", ptx):
        ptx = re.sub(r"\.entry[^)]*\)", rf"\g<0> .maxnreg {registers[1]}", ptx)
    (scratch / "k.ptx").write_text(ptx.replace("//sm_90a ", ""))
    # Cards that CUDA 13 has dropped have no matrix instructions to look for.
    is_old = int(card[3:]) < 75
    cuda = TOOLS / "nvidia/nvidia" / ("cuda_nvcc" if is_old else "cu13") / "bin"
    report = run(cuda / "ptxas", "-v", f"-arch={target}", scratch / "k.ptx", "-o", scratch / "k.cubin")
    return report if is_old else report + run(cuda / "nvdisasm", "-c", scratch / "k.cubin")


def read_nvidia(listing: str) -> Compiled:
    return Compiled(
        figure(r"Used (\d+) registers", listing),
        figure(r"(\d+) bytes stack frame", listing),
        total(r"(\d+) bytes smem", listing),
        bool(re.search(r" HG?MMA\.", listing)),
        listing,
    )


@dataclass(frozen=True)
class Vendor:
    name: str
    cards: str  # a pattern
    needs: tuple[str | Path, ...]
    build: Callable[[Kernel, str, Path], str]
    read: Callable[[str], Compiled]

    def missing(self) -> list[str]:
        return [str(need) for need in self.needs if not (shutil.which(need) or Path(need).exists())]


VENDORS = (
    Vendor("amd", r"gfx\w+", (CLANG, TOOLS / "amd/installed"), build_amd, read_amd),
    Vendor("intel", r"tgllp|dg2|bmg", (TOOLS / "intel/installed",), build_intel, read_intel),
    Vendor("nvidia", r"sm_\d+", (CLANG, TOOLS / "nvidia/installed"), build_nvidia, read_nvidia),
)


def vendor_of(card: str) -> Vendor:
    for vendor in VENDORS:
        if re.fullmatch(vendor.cards, card):
            return vendor
    raise CompileError(f"no compiler is known for {card}")


def plan(tenon: Path, net: str, card: str, precision: str, folder: Path, *options: str) -> list[Kernel]:
    """The distinct kernels of a training step, written to `folder`."""
    output = run(tenon, "kernels", net, "--for", card, "--precision", precision, "--out", folder, "--json", *options)
    kernels: dict[str, Kernel] = {}
    for launch in map(json.loads, output.splitlines()[:-1]):
        file = launch["file"]
        operations = launch["operations"] + (kernels[file].operations if file in kernels else 0)
        kernels[file] = Kernel(Path(file), launch["options"], launch["kernel"], operations, launch["matrix_units"])
    return list(kernels.values())


def compile_kernel(kernel: Kernel, card: str) -> Compiled:
    """A kernel's file is named by its contents, so the listing is kept beside it and used again."""
    vendor, kept = vendor_of(card), kernel.file.with_suffix(f".{card}.txt")
    if not kept.exists():
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            listing = Path(folder, "listing")
            listing.write_text(vendor.build(kernel, card, Path(folder)))
            listing.replace(kept)
    return vendor.read(kept.read_text())


def compile_kernels(kernels: Iterable[Kernel], card: str) -> dict[Kernel, Compiled]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(pool.map(lambda kernel: (kernel, compile_kernel(kernel, card)), kernels))
