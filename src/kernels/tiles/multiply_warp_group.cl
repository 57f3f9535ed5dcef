/* Multiplies tiles with a warp group's instruction. One instruction spans the part's whole width. */
FUNCTION ulong descriptor(uint stage, int is_b, uint first_row, uint first_k) {
    return describe(stage + tile_offset(is_b, first_row, 0) + first_k * (STAGED_ALONG_K(is_b) ? ELEMENT_BYTES : 128),
                    TILE_K * 128);
}

#if EMULATED
FUNCTION void multiply_tiles(local uchar *memory, uint stage, uint item, Accumulator c[BLOCKS_M][BLOCKS_N]) {
    uint m = item / LANES / PARTS_N * PART_M, n = item / LANES % PARTS_N * PART_N;
    ROLLED for (int result = 0; result < BLOCKS_M * BLOCKS_N * D_ELEMENTS; result++) {
        int i = result / D_ELEMENTS / BLOCKS_N, j = result / D_ELEMENTS % BLOCKS_N, e = result % D_ELEMENTS;
        uint row = d_row(item % LANES, e), column = j * STEP_N + d_column(item % LANES, e);
        /* A simulator is slow, so what lies wholly outside a small matrix is left out. */
        if (m + i * STEP_M + row >= CEIL_DIV(ROWS, 32) * 32 || n + column >= CEIL_DIV(COLUMNS, 32) * 32)
            continue;
        ROLLED for (int k = 0; k < SMALLER(TILE_K, DEPTH); k++)
            c[i][j][e] += described(memory, descriptor(stage, 0, m + i * STEP_M, k - k % STEP_K), STAGED_ALONG_K(0), row, k % STEP_K) *
                          described(memory, descriptor(stage, 1, n, k - k % STEP_K), STAGED_ALONG_K(1), column, k % STEP_K);
    }
}
#else
FUNCTION void multiply_tiles(local uchar *memory, uint stage, uint item, Accumulator c[BLOCKS_M][BLOCKS_N]) {
    uint m = item / LANES / PARTS_N * PART_M, n = item / LANES % PARTS_N * PART_N;
    BEGIN_WARP_GROUP();
    UNROLL for (int k = 0; k < TILE_K; k += STEP_K)
        UNROLL for (int i = 0; i < BLOCKS_M; i++)
            WARP_GROUP_MULTIPLY(descriptor(ADDRESS(memory) + stage, 0, m + i * STEP_M, k),
                                descriptor(ADDRESS(memory) + stage, 1, n, k), c[i], 1);
    COMMIT_WARP_GROUP();
}
#endif

FUNCTION void begin_products(Accumulator c[BLOCKS_M][BLOCKS_N]) {
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N * D_ELEMENTS; i++)
        c[i / D_ELEMENTS / BLOCKS_N][i / D_ELEMENTS % BLOCKS_N][i % D_ELEMENTS] = 0;
    UNROLL for (int i = 0; i < BLOCKS_M; i++)
        pin(c[i], BLOCKS_N);
}

FUNCTION void end_products(Accumulator c[BLOCKS_M][BLOCKS_N]) {
    AWAIT_WARP_GROUP(0);
    UNROLL for (int i = 0; i < BLOCKS_M; i++)
        pin(c[i], BLOCKS_N);
}
