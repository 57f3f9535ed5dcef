/* For matrix units. Copies run several tiles of K ahead of the products. Each warp then passes its results through a
 * slab of local memory, so that every work-item ends with neighbouring columns. */
#define WARPS (ITEMS / 32)
#define PARTS_N (TILE_N / PART_N)
#define SHARES (WARPS / PARTS_N)
#define PENDING (WARPGROUPS & (STAGES >= 4 - (TURNED(0) & TURNED(1)))) /* products still running as copies start */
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

/* An operand that is turned waits in registers, as squares of four depths by four rows. */
#define SQUARES(is_b) CEIL_DIV(EXTENT(is_b) * 2, ITEMS)
typedef struct Held {
    float4 squares[2][LARGER(SQUARES(0), SQUARES(1))][4];
} Held;

FUNCTION float4 fetch_rows(PARAMETERS, int is_b, Tile tile, int row, int k) {
    float4 rows = 0.0f;
    UNROLL for (int first = 0; first < 4; first += WIDTH(is_b)) {
        int inside;
        global const float *source = (global const float *)locate(ARGUMENTS, is_b, tile, row + first, k, &inside);
        if (WIDTH(is_b) == 4 && inside)
            rows = *(global const float4 *)source;
        else if (WIDTH(is_b) < 4)
            rows = WIDTH(is_b) == 2 ? (float4)(rows.hi, inside ? *(global const float2 *)source : (float2)(0.0f))
                                    : (float4)(rows.yzw, inside ? *source : 0.0f);
    }
    return rows;
}

FUNCTION void fetch_squares(PARAMETERS, Tile tile, int k0, uint item, Held *held) {
    UNROLL for (int is_b = 0; is_b < 2; is_b++)
        UNROLL for (int square = 0; square < TURNED(is_b) * SQUARES(is_b); square++) {
            int row = (item / 64 + square * (ITEMS / 64)) * 32 + item % 8 * 4;
            UNROLL for (int k = 0; k < 4; k++)
                if (k0 < tile.k_end && (EXTENT(is_b) * 2 % ITEMS == 0 || row < EXTENT(is_b)))
                    held->squares[is_b][square][k] = fetch_rows(ARGUMENTS, is_b, tile, row, k0 + item / 8 % 8 * 4 + k);
        }
}

FUNCTION void deposit_squares(int is_b, uint item, const Held *held, local uchar *stage) {
    UNROLL for (int square = 0; square < SQUARES(is_b); square++) {
        const float4 *r = held->squares[is_b][square];
        local float4 *line = (local float4 *)(stage + tile_offset(is_b, item / 64 * 32 + item % 8, item / 8 % 8 * 4)) +
                             square * ITEMS / 2 * 8;
        if (EXTENT(is_b) * 2 % ITEMS && (item / 64 + square * (ITEMS / 64)) * 32 >= EXTENT(is_b))
            continue;
        line[0] = (float4)(r[0].x, r[1].x, r[2].x, r[3].x);
        line[64] = (float4)(r[0].y, r[1].y, r[2].y, r[3].y);
        line[128] = (float4)(r[0].z, r[1].z, r[2].z, r[3].z);
        line[192] = (float4)(r[0].w, r[1].w, r[2].w, r[3].w);
    }
}

FUNCTION void copy_tiles(PARAMETERS, Tile tile, int k0, uint item, local uchar *memory, uint stage, Held *held) {
    if (k0 < tile.k_end)
        UNROLL for (int is_b = 0; is_b < 2; is_b++) {
            if (TURNED(is_b))
                deposit_squares(is_b, item, held, memory + stage);
            else
                copy_operand(ARGUMENTS, is_b, tile, k0, item, memory, stage);
        }
    COMMIT_COPIES();
    fetch_squares(ARGUMENTS, tile, k0 + TILE_K, item, held);
}

FUNCTION uint next_stage(uint stage) {
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

/* Finishes 16 rows by SLAB_N columns, whose accumulators start at `c`. */
FUNCTION void finish_slab(PARAMETERS, int matrix, int m, int n, float (*c)[4], uint lane, local float *slab, Out *sums) {
    UNROLL for (int j = 0; j < SLAB_N / 8; j++) {
        local float *row = slab + lane / 4 * SLAB_PITCH;
        if (TURNED(1)) {
            int first = j / 4 * 4, r = j % 4;
            *(local float4 *)(row + r / 2 * 8 * SLAB_PITCH + 8 * first + lane % 4 * 8 + r % 2 * 4) =
                (float4)(c[first][r], c[first + 1][r], c[first + 2][r], c[first + 3][r]);
        } else {
            *(local float2 *)(row + 8 * j + lane % 4 * 2) = (float2)(c[j][0], c[j][1]);
            *(local float2 *)(row + 8 * SLAB_PITCH + 8 * j + lane % 4 * 2) = (float2)(c[j][2], c[j][3]);
        }
    }
    SYNC_WARP();
    int column = lane % ROW_LANES * OUT_LANES;
    _Pragma("unroll 4") for (int skipped = 0; skipped < 16; skipped += ROWS_AT_ONCE) {
        int row = skipped + lane / ROW_LANES, own = TURNED(0) ? (m & ~31) + row % 8 * 4 + ((m & 16) + row) / 8 : m + row;
        if (has_row(own) && has_column(n + column))
            finish(ARGUMENTS, matrix, own, n + column, *(local Out *)(slab + row * SLAB_PITCH + column), sums);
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

    Held held;
    fetch_squares(ARGUMENTS, tile, tile.k, item, &held);
    _Pragma("unroll 1") for (int ahead = 0; ahead < AHEAD; ahead++)
        copy_tiles(ARGUMENTS, tile, tile.k + ahead * TILE_K, item, memory, ahead * STAGE_BYTES, &held);
    uint reading = 0, writing = AHEAD * STAGE_BYTES;
    _Pragma("unroll 1") for (int k0 = tile.k; k0 < tile.k_end; k0 += TILE_K) {
        AWAIT_COPIES(AHEAD - 1);
        PUBLISH_COPIES();
        barrier(CLK_LOCAL_MEM_FENCE);
        if (WARPGROUPS)
            multiply(memory, reading, m, n, item, c);
        copy_tiles(ARGUMENTS, tile, k0 + AHEAD * TILE_K, item, memory, writing, &held);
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
