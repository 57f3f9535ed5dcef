"""Generated kernels, through the makers' own compilers. $TENON_COMPILERS is where scripts/compilers.sh put them."""

import re
import shutil

import pytest
from cards import CARDS, describe, faults, share_on_matrix_units
from compilers import CLANG, Kernel, compile_kernel, compile_kernels, plan, run, vendor_of
from main_loop import main_loop

CONVOLUTIONS = ("64c3z-bn-relu-256c3zs2-bn-relu-gap-10n:64", "--input", "3x32x32")
# Its 197 tokens are an odd number, so where attention isn't fused its operands are read in the shortest runs.
TRANSFORMER = ("vit_b_16:8",)
LONG_SEQUENCES = ("gpt2:1",)


@pytest.fixture
def card(request):
    if missing := vendor_of(request.param).missing():
        pytest.skip(f"{', '.join(missing)} not found; scripts/compilers.sh installs the compilers")
    return request.param


def products(tenon, net, card, precision, folder):
    return [kernel for kernel in plan(tenon, net[0], card, precision, folder, *net[1:]) if kernel.is_product]


@pytest.mark.parametrize("net", [CONVOLUTIONS, TRANSFORMER], ids=["convolutions", "transformer"])
@pytest.mark.parametrize("card", [*CARDS, "sm_90"], indirect=True)
def test_products_use_matrix_units_and_fit_the_card(tenon, tmp_path, card, net):
    precision = describe(card).precision
    results = compile_kernels(products(tenon, net, card, precision, tmp_path), card)
    assert len(results) >= 6
    assert faults(results, card) == []
    assert all(compiled.local_bytes > 0 for compiled in results.values())
    assert share_on_matrix_units(results) > 0.9 or precision == "fp32"
    assert card != "sm_90" or any("HGMMA" in compiled.listing for compiled in results.values())


@pytest.mark.parametrize(
    ("card", "precision", "instruction"),
    [
        ("gfx1100", "fp16", r"v_wmma_f32_16x16x16_f16"),
        ("gfx1201", "fp16", r"v_wmma_f32_16x16x16_f16"),
        ("gfx90a", "fp16", r"v_mfma_f32_16x16x16f16"),
        ("gfx942", "tf32", r"v_mfma_f32_16x16x8_xf32"),
        ("gfx1030", "fp16", r"v_pk_fma_f16"),
        ("dg2", "fp16", r"dpas\.8x8 \(8\|M0\).*:hf"),
        ("bmg", "fp16", r"dpas\.8x8 \(16\|M0\).*:hf"),
        ("bmg", "tf32", r"dpas\.8x8 \(16\|M0\).*:tf32"),
        ("tgllp", "fp16", r"mad \(\d+\|M0\).*:hf"),
        ("sm_86", "fp16", r"HMMA\.16816\.F32 "),
        ("sm_86", "tf32", r"HMMA\.1688\.F32\.TF32"),
        ("sm_90", "fp16", r"HGMMA\.64x\d+x16\.F32 "),
        ("sm_90", "tf32", r"HGMMA\.64x\d+x8\.F32\.TF32"),
    ],
    indirect=["card"],
)
def test_other_precisions_reach_their_instructions(tenon, tmp_path, card, precision, instruction):
    results = compile_kernels(products(tenon, ["matmul:2048"], card, precision, tmp_path), card)
    assert faults(results, card) == []
    assert any(re.search(instruction, compiled.listing) for compiled in results.values())


@pytest.mark.parametrize("card", ["gfx1100", "gfx1201", "gfx942", "dg2", "bmg", "sm_75", "sm_86"], indirect=True)
def test_a_main_loop_does_one_step_of_its_tile(tenon, tmp_path, card):
    (kernel,) = products(tenon, ["matmul:4096"], card, "fp16", tmp_path)
    source = kernel.file.read_text()
    size = {name: int(value) for name, value in re.findall(r"(?m)^#define (\w+) (\d+)$", source)}
    loop = main_loop(source, compile_kernel(kernel, card).listing, vendor_of(card).name)
    staged = 2 * (size["TILE_M"] + size["TILE_N"]) * size["TILE_K"] * size["LANES"] // size["ITEMS"]
    # RDNA 3 holds each operand twice.
    fragments = 2 * (size["PART_M"] + size["PART_N"]) * size["TILE_K"] * (2 if card == "gfx1100" else 1)
    assert loop.multiply_adds == size["PART_M"] * size["PART_N"] * size["TILE_K"]
    assert (loop.global_bytes, loop.local_bytes) == (staged, staged + fragments)


@pytest.mark.parametrize("card", ["gfx1100", "gfx90a", "bmg", "tgllp", "sm_86"], indirect=True)
def test_the_other_kernels_compile_with_their_shuffles(tenon, tmp_path, card):
    kernels = [kernel for kernel in plan(tenon, "lenet", card, "bf16", tmp_path) if not kernel.is_product]
    assert any(kernel.file.read_text().count("shuffle_xor(") > 2 for kernel in kernels)
    assert not any(compiled.spilled_bytes for compiled in compile_kernels(kernels, card).values())


@pytest.mark.parametrize("card", ["gfx1100", "dg2", "sm_86"], indirect=True)
def test_a_spill_is_noticed(tmp_path, card):
    file = tmp_path / "hoard.cl"
    file.write_text("""kernel void run(global float *x) {
        float held[400];
        _Pragma("unroll") for (int i = 0; i < 400; i++) held[i] = x[get_global_id(0) + 999 * i];
        barrier(CLK_GLOBAL_MEM_FENCE);
        _Pragma("unroll") for (int i = 0; i < 400; i++) x[get_global_id(0) + 777 * i] = held[i];
    }""")
    found = faults(compile_kernels([Kernel(file, "", "gemm", 1, matrix_units=True)], card), card)
    assert len(found) == 2 and "spills" in found[0] and "no matrix instruction" in found[1]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("portable", ["cpu", "gpu"])
def test_portable_kernels_are_opencl_c_1_1(tenon, tmp_path, portable, precision):
    if not shutil.which(CLANG):
        pytest.skip(f"{CLANG} is not installed")
    nets = ["256c3z-bn-relu-256c3z-relu-mp2-10n:64", "bert:1"]
    kernels = [kernel for net in nets for kernel in plan(tenon, net, portable, precision, tmp_path)]
    kinds = {"gemm", "map", "reduce", "scatter"} | ({"winograd"} if precision == "fp32" else set())
    assert kinds <= {kernel.description.split()[0] for kernel in kernels}
    run(CLANG, "-x", "cl", "-cl-std=CL1.1", "-fsyntax-only", *{kernel.file for kernel in kernels})


@pytest.mark.parametrize("card", CARDS, indirect=True)
def test_long_attention_is_fused_and_fits_the_card(tenon, tmp_path, card):
    precision = describe(card).precision
    kernels = [k for k in products(tenon, LONG_SEQUENCES, card, precision, tmp_path) if "attention" in k.description]
    assert [kernel.matrix_units for kernel in kernels] == 3 * [precision != "fp32"]
    assert faults(compile_kernels(kernels, card), card) == []
