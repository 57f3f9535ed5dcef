/* Reduces a tile's rows to one, for SUMS sums of what the epilogue computes. Work-items sum the rows that they finish,
 * the SHARES of each column meet in local memory, and are added in a fixed order. Ahead of them there lie the results
 * of the tile's first row, from which sums take their pivots. */
#define FIRST_ROW(memory) ((local Real *)((memory) + TOTALS_OFFSET))
#define TOTALS(memory, sum, share) (FIRST_ROW(memory) + (1 + (sum)*SHARES + (share)) * TILE_N)

FUNCTION void begin_column(PARAMETERS, Tile tile, local uchar *memory, int n, Out *sums) {
    if (SUMS)
        begin_sums(ARGUMENTS, tile.m, SMALLER(tile.n + n, COLUMNS - OUT_LANES),
                   HAS_PIVOTS ? *(local Out *)(FIRST_ROW(memory) + n) : (Out)(0), sums);
}

FUNCTION void store_totals(PARAMETERS, Tile tile, local uchar *memory, int item) {
    SYNC_TILE();
    for (int n = item * OUT_LANES; n < TILE_N && has_column(tile.n + n); n += ITEMS * OUT_LANES) {
        Out sums[2 * SUMS + 1];
        begin_column(ARGUMENTS, tile, memory, n, sums);
        UNROLL for (int sum = 0; sum < SUMS; sum++)
            for (int share = 0; share < SHARES; share++)
                sums[sum] += *(local Out *)(TOTALS(memory, sum, share) + n);
        store_sums(ARGUMENTS, tile.number, tile.n + n, sums);
    }
}
