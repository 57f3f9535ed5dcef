/* One row for each instruction and type of operand. The kernels' loads, stores and emulation all come from a row's
 * layouts, so those are tested against the makers' own descriptions. */
#include "base/integer.h"
#include "hardware/hardware.h"

#include <string.h>

/* clang-format off */
#define NVIDIA_D {"l / 4 + e / 2 * 8", "l % 4 * 2 + e % 2", 4, 2, LOAD_RUNS}
#define NVIDIA_A(count) {"l / 4 + e / 2 % 2 * 8", "l % 4 * 2 + e % 2 + e / 4 * 8", count, 2, LOAD_MATRICES}
#define NVIDIA_B(count) {"l / 4", "l % 4 * 2 + e % 2 + e / 2 * 8", count, 2, LOAD_MATRICES}
#define MMA(kind, type) {"mma", kind, SCOPE_SUB_GROUP, STAGING_ASYNC, 16, 8, 16, 32, NVIDIA_A(8), NVIDIA_B(4), NVIDIA_D, \
    .spelling = "MMA(\"m16n8k16.row.col.f32." type "." type "\", a, b, d)", .result_is_operand = true}
/* Its text names every accumulator of a part, and so is completed for each width. In 16 bits, A may be in registers. */
#define WGMMA(kind, depth, type) {"wgmma", kind, SCOPE_WARP_GROUP, STAGING_ASYNC, 64, 8, depth, 128, \
    .a = {"l / 32 * 16 + l % 32 / 4 + e / 2 % 2 * 8", "l % 4 * 2 + e % 2 + e / 4 * 8", (depth) / 16 * 8, 2, LOAD_RUNS}, \
    .d = {"l / 32 * 16 + l % 32 / 4 + e / 2 * 8", "l % 4 * 2 + e % 2", 4, 2, LOAD_RUNS}, \
    .spelling = "wgmma.mma_async.sync.aligned.m64n%dk" #depth ".f32." type "." type, \
    .only_along_k = (depth) == 8, .result_is_operand = (depth) == 16}

#define AMD(name, kind, depth, lanes, operand, result, call) {name, kind, SCOPE_SUB_GROUP, STAGING_REGISTERS, \
    16, 16, depth, lanes, operand, operand, result, .spelling = "d = __builtin_amdgcn_" call}
#define RDNA3_OPERAND {"l % 16", "e", 16, 16, LOAD_RUNS}
#define RDNA3_RESULT {"2 * e + l / 16", "l % 16", 8, 1, LOAD_RUNS}
/* The hardware numbers the depths otherwise, but alike in A and B, so the product is the same. */
#define RDNA4_OPERAND {"l % 16", "l / 16 * 8 + e", 8, 8, LOAD_RUNS}
#define RDNA4_RESULT {"l / 16 * 8 + e", "l % 16", 8, 1, LOAD_RUNS}
#define CDNA_OPERAND(count) {"l % 16", "l / 16 * " #count " + e", count, count, LOAD_RUNS}
#define CDNA_RESULT {"l / 16 * 4 + e", "l % 16", 4, 1, LOAD_RUNS}

#define INTEL(name, kind, lanes, depth, a_layout, call) {name, kind, SCOPE_SUB_GROUP, STAGING_REGISTERS, \
    8, lanes, depth, lanes, a_layout, {"l", "e", depth, depth, LOAD_RUNS}, {"e", "l", 8, 1, LOAD_RUNS}, \
    .spelling = "d = intel_sub_group_" call, .options = "-cl-intel-256-GRF-per-thread", .registers = 256, \
    .widens_halves = true}
#define DPAS8_A {"e / 2", "2 * l + e % 2", 16, 2, LOAD_BLOCK}
#define DPAS16_A {"e", "l", 8, 1, LOAD_BLOCK}
#define DPAS16_TF32_A {"2 * e + l / 8", "l % 8", 4, 1, LOAD_BLOCK}

static const Instruction instructions[] = {
    {"vectors", OPERANDS_PLAIN, SCOPE_CORE, STAGING_NONE, 1, 1, 1, 1, .spelling = "d += a * b"},
    {"vnni", OPERANDS_BYTES, SCOPE_CORE, STAGING_NONE, 1, 1, 4, 1,
     .spelling = "__asm__(\"vpdpbusd %2, %1, %0\" : \"+v\"(d) : \"v\"(a), \"v\"(b))"},
    {"fma", OPERANDS_PLAIN, SCOPE_ITEM, STAGING_REGISTERS, 1, 4, 1, 1, .spelling = "d += a * b"},
    {"hfma", OPERANDS_F16, SCOPE_ITEM, STAGING_REGISTERS, 1, 4, 1, 1, .spelling = "d = fma((half4)(a), b, d)",
     .sums_in_f16 = true},

    {"mma75", OPERANDS_F16, SCOPE_SUB_GROUP, STAGING_REGISTERS, 16, 8, 8, 32, NVIDIA_A(4), NVIDIA_B(2), NVIDIA_D,
     .spelling = "SHORT_MMA(\"m16n8k8.row.col.f32.f16.f16\", a, b, d)", .result_is_operand = true},
    {"mma", OPERANDS_TF32, SCOPE_SUB_GROUP, STAGING_ASYNC, 16, 8, 8, 32,
     {"l / 4 + e % 2 * 8", "l % 4 + e / 2 * 4", 4, 1, LOAD_MATRICES}, {"l / 4", "l % 4 + e * 4", 2, 1, LOAD_MATRICES},
     NVIDIA_D, .spelling = "MMA(\"m16n8k8.row.col.f32.tf32.tf32\", a, b, d)"},
    MMA(OPERANDS_BF16, "bf16"),
    MMA(OPERANDS_F16, "f16"),
    WGMMA(OPERANDS_TF32, 8, "tf32"),
    WGMMA(OPERANDS_BF16, 16, "bf16"),
    WGMMA(OPERANDS_F16, 16, "f16"),

    AMD("wmma3", OPERANDS_BF16, 16, 32, RDNA3_OPERAND, RDNA3_RESULT,
        "wmma_f32_16x16x16_bf16_w32(as_short16(a), as_short16(b), d)"),
    AMD("wmma3", OPERANDS_F16, 16, 32, RDNA3_OPERAND, RDNA3_RESULT,
        "wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), d)"),
    AMD("wmma4", OPERANDS_BF16, 16, 32, RDNA4_OPERAND, RDNA4_RESULT,
        "wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(a), as_short8(b), d)"),
    AMD("wmma4", OPERANDS_F16, 16, 32, RDNA4_OPERAND, RDNA4_RESULT,
        "wmma_f32_16x16x16_f16_w32_gfx12(as_half8(a), as_half8(b), d)"),
    AMD("mfma", OPERANDS_TF32, 8, 64, CDNA_OPERAND(2), CDNA_RESULT,
        "mfma_f32_16x16x8_xf32(as_float2(a), as_float2(b), d, 0, 0, 0)"),
    AMD("mfma", OPERANDS_BF16, 16, 64, CDNA_OPERAND(4), CDNA_RESULT,
        "mfma_f32_16x16x16bf16_1k(as_short4(a), as_short4(b), d, 0, 0, 0)"),
    AMD("mfma", OPERANDS_F16, 16, 64, CDNA_OPERAND(4), CDNA_RESULT,
        "mfma_f32_16x16x16f16(as_half4(a), as_half4(b), d, 0, 0, 0)"),

    INTEL("dpas8", OPERANDS_BF16, 8, 16, DPAS8_A, "bf16_bf16_matrix_mad_k16(as_int8(a), as_int8(b), d)"),
    INTEL("dpas8", OPERANDS_F16, 8, 16, DPAS8_A, "f16_f16_matrix_mad_k16(as_int8(a), as_int8(b), d)"),
    INTEL("dpas16", OPERANDS_TF32, 16, 8, DPAS16_TF32_A, "tf32_tf32_matrix_mad_k8(as_float4(a), as_float8(b), d)"),
    INTEL("dpas16", OPERANDS_BF16, 16, 16, DPAS16_A, "bf16_bf16_matrix_mad_k16(as_short8(a), as_int8(b), d)"),
    INTEL("dpas16", OPERANDS_F16, 16, 16, DPAS16_A, "f16_f16_matrix_mad_k16(as_short8(a), as_int8(b), d)"),
};
/* clang-format on */
_Static_assert(COUNT_OF(instructions) <= 64, "a target has a bit for each row");

const Instruction *instruction_at(int row) {
    return row >= 0 && row < COUNT_OF(instructions) ? &instructions[row] : NULL;
}

int instruction_row(const Instruction *instruction) {
    return (int)(instruction - instructions);
}

const Instruction *instruction_find(const char *name, Operands operands) {
    for (int row = 0; name && row < COUNT_OF(instructions); row++)
        if (instructions[row].operands == operands && !strcmp(instructions[row].name, name))
            return &instructions[row];
    return NULL;
}
