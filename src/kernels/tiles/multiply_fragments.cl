/* Multiplies tiles with a sub-group's instruction. A sub-group owns a part of the tile. For each STEP_K depths it loads
 * the fragments of its rows and of its columns, as the instruction's layouts say, and multiplies every pair. */
FUNCTION void multiply_tiles(local uchar *memory, uint stage, uint item, Accumulator c[BLOCKS_M][BLOCKS_N]) {
    uint part = item / LANES;
    UNROLL_DEPTHS for (int k = 0; k < TILE_K; k += STEP_K) {
        uint a[BLOCKS_M * A_WORDS], b[BLOCKS_N * B_WORDS];
        load_fragments(0, memory + stage, part / PARTS_N * PART_M, k, item % LANES, a);
        load_fragments(1, memory + stage, part % PARTS_N * PART_N, k, item % LANES, b);
        multiply_fragments(memory, item, a, b, BLOCKS_N, &c[0][0]);
    }
}

FUNCTION void begin_products(Accumulator c[BLOCKS_M][BLOCKS_N]) {
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N; i++)
        c[i / BLOCKS_N][i % BLOCKS_N] = 0;
}

#define end_products(c)
