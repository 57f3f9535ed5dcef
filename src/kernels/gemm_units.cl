/* For matrix units. Copies run several tiles of K ahead of the products. Each warp then passes its results through a
 * slab of local memory, so that every work-item ends with neighbouring columns. */
#define WARPS (ITEMS / 32)
#define PARTS_N (TILE_N / PART_N)
#define SHARES (WARPS / PARTS_N)
#define PENDING (WARPGROUPS && STAGES >= 4) /* products left running while the next copies start */
#define AHEAD (STAGES - 1 - PENDING)
#define SLAB_N SMALLER(PART_N & -PART_N, SMALLER(64, 32 * OUT_LANES))
#define SLAB_PITCH (SLAB_N + 8)
#define SLAB_BYTES (16 * SLAB_PITCH * 4)
#define ROW_LANES (SLAB_N / OUT_LANES)
#define ROWS_AT_ONCE (32 / ROW_LANES)
#define LOCAL_BYTES LARGER(STAGES *STAGE_BYTES, WARPS *SLAB_BYTES + SUMS * SHARES * TILE_N * 4)

FUNCTION void copy_operand(PARAMETERS, int is_b, Tile tile, int k0, uint item, local uchar *memory, uint stage) {
    const int across = TILE_K / WIDTH(is_b), down = ITEMS / across, lines = ALONG_K(is_b) ? EXTENT(is_b) : TILE_K;
    int along = item % across * WIDTH(is_b), first_line = item / across;
    UNROLL for (int skipped = 0; skipped < lines; skipped += down)
        UNROLL for (int block = 0; block < (ALONG_K(is_b) ? 1 : EXTENT(is_b)); block += TILE_K) {
            int line = first_line + skipped, row = ALONG_K(is_b) ? line : block + along;
            int k = ALONG_K(is_b) ? along : line, inside;
            if ((lines % down && line >= lines) || (!ALONG_K(is_b) && EXTENT(is_b) % TILE_K && row >= EXTENT(is_b)))
                continue;
            global const Element *source = locate(ARGUMENTS, is_b, tile, row, k0 + k, &inside);
            /* The shuffle repeats every eight lines, which leaves one address and constants. */
            uint offset = down % 8        ? tile_offset(is_b, row, k)
                          : ALONG_K(is_b) ? tile_offset(is_b, first_line, along) + skipped * 128
                                          : tile_offset(is_b, along, first_line) + (block + skipped) * 128;
            start_copy(memory, stage + offset, source, WIDTH(is_b) * ELEMENT_BYTES, inside);
        }
}

FUNCTION void copy_tiles(PARAMETERS, Tile tile, int k0, uint item, local uchar *memory, uint stage) {
    if (k0 < tile.k_end) {
        copy_operand(ARGUMENTS, 0, tile, k0, item, memory, stage);
        copy_operand(ARGUMENTS, 1, tile, k0, item, memory, stage);
    }
    COMMIT_COPIES();
}

FUNCTION uint next_stage(uint stage) {
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

/* Finishes 16 rows by SLAB_N columns, whose accumulators start at `c`. */
FUNCTION void finish_slab(PARAMETERS, int matrix, int m, int n, float (*c)[4], uint lane, local float *slab, Out *sums) {
    UNROLL for (int j = 0; j < SLAB_N / 8; j++) {
        local float *place = slab + lane / 4 * SLAB_PITCH + 8 * j + lane % 4 * 2;
        *(local float2 *)place = (float2)(c[j][0], c[j][1]);
        *(local float2 *)(place + 8 * SLAB_PITCH) = (float2)(c[j][2], c[j][3]);
    }
    SYNC_WARP();
    int column = lane % ROW_LANES * OUT_LANES;
    _Pragma("unroll 4") for (int skipped = 0; skipped < 16; skipped += ROWS_AT_ONCE) {
        int row = skipped + lane / ROW_LANES;
        if (has_row(m + row) && has_column(n + column))
            finish(ARGUMENTS, matrix, m + row, n + column, *(local Out *)(slab + row * SLAB_PITCH + column), sums);
    }
    SYNC_WARP();
}

/* Adds up the column sums of a warp's lanes. */
FUNCTION void share_sums(const Out *sums, uint lane, local Out *slab, local float *totals) {
    UNROLL for (int sum = 0; sum < SUMS; sum++) {
        slab[lane] = sums[sum];
        SYNC_WARP();
        UNROLL for (int first = 0; first < SLAB_N; first += 32) {
            float total = 0;
            UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++)
                total += ((local float *)slab)[row * SLAB_N + (first + lane) % SLAB_N];
            if (first + lane < SLAB_N)
                totals[sum * SHARES * TILE_N + first + lane] = total;
        }
        SYNC_WARP();
    }
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1))) kernel void run(PARAMETERS) {
    local uint4 lines[LOCAL_BYTES / 16] __attribute__((aligned(1024)));
    local uchar *memory = (local uchar *)lines;
    Tile tile = find_tile(get_group_id(0));
    uint item = get_local_id(0), warp = item / 32, part = warp / (ROW_STEP / 16), within = warp % (ROW_STEP / 16);
    uint m = part / PARTS_N * PART_M, n = part % PARTS_N * PART_N;
    float c[BLOCKS_M][BLOCKS_N][4];
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N * 4; i++)
        c[i / 4 / BLOCKS_N][i / 4 % BLOCKS_N][i % 4] = 0;
    pin(c);

    _Pragma("unroll 1") for (int ahead = 0; ahead < AHEAD; ahead++)
        copy_tiles(ARGUMENTS, tile, tile.k + ahead * TILE_K, item, memory, ahead * STAGE_BYTES);
    uint reading = 0, writing = AHEAD * STAGE_BYTES;
    _Pragma("unroll 1") for (int k0 = tile.k; k0 < tile.k_end; k0 += TILE_K) {
        AWAIT_COPIES(AHEAD - 1);
        PUBLISH_COPIES();
        barrier(CLK_LOCAL_MEM_FENCE);
        if (WARPGROUPS)
            multiply(memory, reading, m, n, item, c);
        copy_tiles(ARGUMENTS, tile, k0 + AHEAD * TILE_K, item, memory, writing);
        if (!WARPGROUPS)
            multiply(memory, reading, m, n, item, c);
        AWAIT_PRODUCTS(PENDING);
        reading = next_stage(reading);
        writing = next_stage(writing);
    }
    AWAIT_PRODUCTS(0);
    pin(c);
    barrier(CLK_LOCAL_MEM_FENCE);

    local float *slab = (local float *)(memory + warp * SLAB_BYTES), *totals = (local float *)(memory + WARPS * SLAB_BYTES);
    uint share = part / PARTS_N * (ROW_STEP / 16) + within;
    UNROLL for (int first = 0; first < PART_N; first += SLAB_N) {
        Out sums[SUMS + 1];
        UNROLL for (int sum = 0; sum < SUMS; sum++)
            sums[sum] = 0;
        UNROLL for (int i = 0; i < BLOCKS_M; i++)
            finish_slab(ARGUMENTS, tile.matrix, tile.m + m + i * ROW_STEP + within * 16, tile.n + n + first,
                        c[i] + first / 8, item % 32, slab, sums);
        share_sums(sums, item % 32, (local Out *)slab, totals + share * TILE_N + n + first);
    }
    if (SUMS) {
        barrier(CLK_LOCAL_MEM_FENCE);
        store_totals(ARGUMENTS, tile, (local Out *)totals, SHARES, item);
    }
}
