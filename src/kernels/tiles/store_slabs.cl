/* Stores a tile that matrix units hold. Each sub-group passes its results through a slab of local memory, SLAB_M rows
 * by SLAB_N columns at a time, so that every work-item ends with neighbouring columns whatever the layout. */
#define SLAB_M (STEP_M * SUB_GROUP / LANES)
#define ROW_LANES (SLAB_N / OUT_LANES)
#define ROWS_AT_ONCE (SUB_GROUP / ROW_LANES)

/* The column of element e of a lane's j-th accumulator, and the row that line `row` of the staged tile came from. */
FUNCTION uint column_of(int j, uint lane, int e) {
    return TRANSPOSED(1) ? j / 4 * 32 + d_column(lane, e) * 4 + j % 4 : j * STEP_N + d_column(lane, e);
}

FUNCTION int row_of(int first, int row) {
    return TRANSPOSED(0) ? (first & ~31) + row % 8 * 4 + ((first & 16) + row) / 8 : first + row;
}

/* Eight columns are two reads. The second halves of all of them lie apart, so that neither read meets a bank twice. */
#define SPLITS_RUNS (OUT_LANES == 8)
FUNCTION uint slab_place(uint column) {
    return SPLITS_RUNS ? column / 8 * 4 + column % 4 + column / 4 % 2 * (SLAB_N / 2 + 4) : column;
}

FUNCTION Out read_slab(local float *row, uint column) {
#if SPLITS_RUNS
    return (Out)(*(local float4 *)(row + column / 2), *(local float4 *)(row + column / 2 + slab_place(4)));
#else
    return *(local Out *)(row + column);
#endif
}

FUNCTION void fill_slab(Accumulator *c, uint lane, local float *slab) {
    UNROLL for (int j = 0; j < SLAB_N / STEP_N; j += TRANSPOSED(1) ? 4 : 1)
        UNROLL for (int e = 0; e < D_ELEMENTS; e += TRANSPOSED(1) ? 1 : D_RUN) {
            local float *cell = slab + d_row(lane, e) * SLAB_PITCH + slab_place(column_of(j, lane, e));
#if TRANSPOSED(1)
            *(local float4 *)cell = (float4)(c[j][e], c[j + 1][e], c[j + 2][e], c[j + 3][e]);
#elif D_RUN == 2
            *(local float2 *)cell = (float2)(RESULT(c[j], e), RESULT(c[j], e + 1));
#else
            *cell = RESULT(c[j], e);
#endif
        }
}

FUNCTION void finish_slab(PARAMETERS, int matrix, int m, int n, uint lane, local float *slab, Out *sums) {
    int column = lane % ROW_LANES * OUT_LANES;
    /* Where a test holds for the whole slab, the rows' reads can all start at once. */
    const int is_whole = ROWS % (TRANSPOSED(0) ? 32 : SLAB_M) == 0;
    if ((is_whole && !has_row(m)) || !has_column(n + column))
        return;
    _Pragma("unroll 4") for (int skipped = 0; skipped < SLAB_M; skipped += ROWS_AT_ONCE) {
        int row = skipped + lane / ROW_LANES, own = row_of(m, row);
        if ((ROWS_AT_ONCE <= SLAB_M || row < SLAB_M) && (is_whole || has_row(own)))
            finish(ARGUMENTS, matrix, own, n + column, read_slab(slab + row * SLAB_PITCH, column), sums);
    }
}

/* Adds up the column sums of a sub-group's lanes. */
FUNCTION void share_sums(const Out *sums, uint lane, local float *slab, local float *totals) {
    UNROLL for (int sum = 0; sum < SUMS; sum++) {
        ((local Out *)slab)[lane] = sums[sum];
        SYNC_SUB_GROUP();
        UNROLL for (int first = 0; first < SLAB_N; first += SUB_GROUP) {
            float total = 0;
            UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++)
                total += slab[row * SLAB_N + (first + lane) % SLAB_N];
            if (first + lane < SLAB_N)
                totals[sum * SHARES * TILE_N + first + lane] = total;
        }
        SYNC_SUB_GROUP();
    }
}

FUNCTION void store_tile(PARAMETERS, Tile tile, uint item, local uchar *memory, Accumulator c[BLOCKS_M][BLOCKS_N]) {
    uint lane = item % SUB_GROUP, part = item / LANES, within = item % LANES / SUB_GROUP;
    uint m = part / PARTS_N * PART_M + within * SLAB_M, n = part % PARTS_N * PART_N;
    uint share = part / PARTS_N * (LANES / SUB_GROUP) + within;
    local float *slab = (local float *)(memory + item / SUB_GROUP * SLAB_BYTES);
    /* The stages, or with producers the last tile's sums, lay here. */
    if (!ACTIVE_TILES || SUMS)
        SYNC_TILE();
    if (HAS_PIVOTS) {
        UNROLL for (int e = 0; e < D_ELEMENTS; e++)
            if (m + d_row(lane, e) == 0)
                UNROLL for (int j = 0; j < BLOCKS_N; j++)
                    FIRST_ROW(memory)[n + column_of(j, lane, e)] = RESULT(c[0][j], e);
        SYNC_TILE();
    }
    UNROLL_SLABS for (int first = 0; first < PART_N; first += SLAB_N) {
        Out sums[2 * SUMS + 1];
        begin_column(ARGUMENTS, tile, memory, n + first + lane % ROW_LANES * OUT_LANES, sums);
        UNROLL_SLABS for (int i = 0; i < BLOCKS_M; i++) {
            /* A long epilogue keeps the outer loops rolled, and a variable index would put the sums in memory. */
            UNROLL_SLABS for (int j = 0; j < BLOCKS_M * BLOCKS_N; j += SLAB_N / STEP_N)
                if (j == i * BLOCKS_N + first / STEP_N)
                    fill_slab(c[j / BLOCKS_N] + j % BLOCKS_N, lane, slab);
            SYNC_SUB_GROUP();
            finish_slab(ARGUMENTS, tile.matrix, tile.m + m + i * STEP_M, tile.n + n + first, lane, slab, sums);
            SYNC_SUB_GROUP();
        }
        share_sums(sums, lane, slab, TOTALS(memory, 0, share) + n + first);
    }
    if (SUMS)
        store_totals(ARGUMENTS, tile, memory, item);
}
