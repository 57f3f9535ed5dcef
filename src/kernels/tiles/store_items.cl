/* Stores a tile whose work-items already hold neighbouring columns, straight from their registers. */
FUNCTION Out part_of(Accumulator four, int first) {
#if OUT_LANES == 4
    return four;
#elif OUT_LANES == 2
    return first ? four.hi : four.lo;
#else
    return first == 0 ? four.x : first == 1 ? four.y : first == 2 ? four.z : four.w;
#endif
}

FUNCTION void store_tile(PARAMETERS, Tile tile, uint item, local uchar *memory, Accumulator c[BLOCKS_M][BLOCKS_N]) {
    int2 place = place_of_item(item);
    if (SUMS)
        barrier(CLK_LOCAL_MEM_FENCE);
    if (HAS_PIVOTS) {
        UNROLL for (int j = 0; j < BLOCKS_N; j++)
            if (place.x == 0)
                ((local Accumulator *)FIRST_ROW(memory))[j * PARTS_N + place.y] = c[0][j];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLL for (int column = 0; column < PART_N; column += OUT_LANES) {
        int n = (column / 4 * PARTS_N + place.y) * 4 + column % 4;
        Out sums[2 * SUMS + 1];
        begin_column(ARGUMENTS, tile, memory, n, sums);
        UNROLL for (int i = 0; i < PART_M; i++) {
            int m = tile.m + (i / 4 * PARTS_M + place.x) * 4 + i % 4;
            if (has_row(m) && has_column(tile.n + n))
                finish(ARGUMENTS, tile.matrix, m, tile.n + n, part_of(c[i][column / 4], column % 4), sums);
        }
        UNROLL for (int sum = 0; sum < SUMS; sum++)
            *(local Out *)(TOTALS(memory, sum, place.x) + n) = sums[sum];
    }
    if (SUMS)
        store_totals(ARGUMENTS, tile, memory, item);
}
