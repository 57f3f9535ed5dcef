/* Multiplies tiles with a warp group's instruction, which reads its operands from local memory by a descriptor, and
 * runs while the work-items go on. One instruction spans the part's whole width. */
typedef float Accumulator[D_ELEMENTS];
#define RESULT(c, e) (c)[e]

/* An operand's start, the bytes between its blocks of rows and between groups of eight lines, and the swizzle. */
FUNCTION ulong descriptor(uint stage, int is_b, uint first_row, uint first_k) {
    uint start = stage + tile_offset(is_b, first_row, 0) + first_k * (STAGED_ALONG_K(is_b) ? ELEMENT_BYTES : 128);
    return (ulong)(1024 / 16 | 1u << 30) << 32 | (start / 16 + (TILE_K * 128 / 16 << 16));
}

#if EMULATED
FUNCTION float described(local const uchar *memory, ulong description, int is_b, uint row, uint k) {
    uint at = (description & 0x3fff) * 16, blocks = (description >> 16 & 0x3fff) * 16;
    uint eights = (description >> 32 & 0x3fff) * 16;
    if (STAGED_ALONG_K(is_b))
        at += row / 8 * eights + row % 8 * 128 + k * ELEMENT_BYTES;
    else
        at += row / 64 * blocks + k / 8 * eights + k % 8 * 128 + row % 64 * 2;
    float value = widen(*(local const Element *)(memory + (at ^ (at >> 3 & 0x70))));
    return IS_TF32 ? as_float(as_uint(value) & 0xffffe000u) : value;
}

FUNCTION void multiply_tiles(local uchar *memory, uint stage, uint item, Accumulator c[BLOCKS_M][BLOCKS_N]) {
    uint m = item / LANES / PARTS_N * PART_M, n = item / LANES % PARTS_N * PART_N;
    ROLLED for (int result = 0; result < BLOCKS_M * BLOCKS_N * D_ELEMENTS; result++) {
        int i = result / D_ELEMENTS / BLOCKS_N, j = result / D_ELEMENTS % BLOCKS_N, e = result % D_ELEMENTS;
        uint row = d_row(item % LANES, e), column = j * STEP_N + d_column(item % LANES, e);
        /* A simulator is slow, so what lies wholly outside a small matrix is left out. */
        if (m + i * STEP_M + row >= CEIL_DIV(ROWS, 32) * 32 || n + column >= CEIL_DIV(COLUMNS, 32) * 32)
            continue;
        ROLLED for (int k = 0; k < SMALLER(TILE_K, DEPTH); k++)
            c[i][j][e] += described(memory, descriptor(stage, 0, m + i * STEP_M, k - k % STEP_K), 0, row, k % STEP_K) *
                          described(memory, descriptor(stage, 1, n, k - k % STEP_K), 1, column, k % STEP_K);
    }
}
#else
FUNCTION void multiply_tiles(local uchar *memory, uint stage, uint item, Accumulator c[BLOCKS_M][BLOCKS_N]) {
    uint m = item / LANES / PARTS_N * PART_M, n = item / LANES % PARTS_N * PART_N;
    BEGIN_WARP_GROUP();
    UNROLL for (int k = 0; k < TILE_K; k += STEP_K)
        UNROLL for (int i = 0; i < BLOCKS_M; i++)
            WARP_GROUP_MULTIPLY(descriptor(ADDRESS(memory) + stage, 0, m + i * STEP_M, k),
                                descriptor(ADDRESS(memory) + stage, 1, n, k), c[i]);
    COMMIT_WARP_GROUP();
}
#endif

FUNCTION void begin_products(Accumulator c[BLOCKS_M][BLOCKS_N]) {
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N * D_ELEMENTS; i++)
        c[i / D_ELEMENTS / BLOCKS_N][i / D_ELEMENTS % BLOCKS_N][i % D_ELEMENTS] = 0;
    UNROLL for (int i = 0; i < BLOCKS_M; i++)
        PIN(c[i]);
}

FUNCTION void end_products(Accumulator c[BLOCKS_M][BLOCKS_N]) {
    AWAIT_WARP_GROUP(0);
    UNROLL for (int i = 0; i < BLOCKS_M; i++)
        PIN(c[i]);
}
