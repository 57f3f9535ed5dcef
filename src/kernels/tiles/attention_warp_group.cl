/* Attention with a warp group's instruction. Each warp group owns STEP_M rows, which lie in local memory. Streamed tiles pass through a
 * ring of stages. A product runs while the work-items go on, so each is awaited only where its result is needed: the last one of a
 * tile is still running as the next tile begins.
 *
 * In local memory, rows are cut into blocks of 128 bytes, which are swizzled as a product's tiles are. */
#define BLOCK 64
#define ROWS_BYTES(count) (CEIL_DIV(HEAD, BLOCK) * (count)*128)
#define SECOND_TILE ROWS_BYTES(TILE)
#define STAGE(step) ((step) % STAGES * 2 * SECOND_TILE)
#define OWN(second) (STAGES * 2 * SECOND_TILE + (second)*ROWS_BYTES(OWN_TILE))
#define NUMBERS(step) (OWN(1 + BACKWARD) + (step) % STAGES * 8 * TILE)
#define CELLS (NUMBERS(0) + OWNS_KEYS * STAGES * 8 * TILE)
#define LOCAL_BYTES (CELLS + EMULATED * 4 * (OWN_TILE * STEP_K + ITEMS))
/* One stage is in use, and the one before it may still be read. */
#define AHEAD (STAGES - 2)

typedef uint Weights[CHUNK / STEP_K][A_WORDS];

FUNCTION uint row_offset(int count, uint row, uint column) {
    return (column / BLOCK * count + row) * 128 + (column % BLOCK * 2 ^ row % 8 * 16);
}

/* Copies `count` rows of one of the four inputs. Those past the end are zeros. */
FUNCTION void stage_rows(PARAMETERS, int is_own, int second, int head, int first, uint item, local uchar *memory, uint start) {
    const int count = is_own ? OWN_TILE : TILE, end = is_own ? OWN_ROWS : STREAMED_ROWS;
    UNROLL for (int skipped = 0; skipped < LARGER(OWN_TILE, TILE); skipped += ITEMS / 8) {
        int line = skipped + item / 8, inside = end % count == 0 && !LIMITS_BEFORE ? 1 : first + line < end;
        int row = inside ? first + line : end - 1;
        global const Element *source = is_own   ? second ? own_second(ARGUMENTS, head, row) : own_first(ARGUMENTS, head, row)
                                       : second ? streamed_second(ARGUMENTS, head, row)
                                                : streamed_first(ARGUMENTS, head, row);
        UNROLL for (int block = 0; block < HEAD; block += BLOCK)
            if ((count % (ITEMS / 8) ? line : skipped) < count && (block + BLOCK <= HEAD || block + item % 8 * 8 < HEAD)) {
                START_COPY(memory, start + row_offset(count, item / 8, item % 8 * 8) + row_offset(count, skipped, block),
                           (source + block + item % 8 * 8), 16, (inside ? 16 : 0));
            }
    }
}

FUNCTION void stage_step(PARAMETERS, Rows rows, uint step, uint item, local uchar *memory) {
    int first = rows.first + step * TILE;
    if (first < rows.end) {
        UNROLL for (int second = 0; second < 2; second++)
            stage_rows(ARGUMENTS, 0, second, rows.head, first, item, memory, STAGE(step) + second * SECOND_TILE);
#if OWNS_KEYS
        if (item < TILE) {
            int row = SMALLER(first + item, QUERIES - 1);
            START_COPY(memory, NUMBERS(step) + item * 4, log_sum_of(ARGUMENTS, rows.head, row), 4, 4);
            START_COPY(memory, NUMBERS(step) + (TILE + item) * 4, delta_of(ARGUMENTS, rows.head, row), 4, 4);
        }
#endif
    }
    COMMIT_COPIES();
}

#if EMULATED
/* A is `words`, which the lanes lay out in local memory, or without those, `a`. */
FUNCTION void multiply_emulated(local uchar *memory, const uint *words, ulong a, ulong b, int along_k, Accumulator *c, int adds) {
    uint lane = get_local_id(0) % LANES;
    local float *cells = (local float *)(memory + CELLS) + get_local_id(0) / LANES * STEP_M * STEP_K;
    ROLLED for (int e = 0; e < A_ELEMENTS; e++)
        cells[a_row(lane, e) * STEP_K + a_column(lane, e)] =
            words ? widen((ushort)(words[e / 2] >> e % 2 * 16)) : described(memory, a, 1, a_row(lane, e), a_column(lane, e));
    SYNC_SUB_GROUP();
    ROLLED for (int result = 0; result < BLOCKS(along_k ? 1 : 2) * D_ELEMENTS; result++) {
        int j = result / D_ELEMENTS, e = result % D_ELEMENTS;
        float sum = adds ? c[j][e] : 0.0f;
        ROLLED for (int k = 0; k < STEP_K; k++)
            sum += cells[d_row(lane, e) * STEP_K + k] * described(memory, b, along_k, j * STEP_N + d_column(lane, e), k);
        c[j][e] = sum;
    }
    SYNC_SUB_GROUP();
}
#define MULTIPLY_ROWS(a, b, d, adds) multiply_emulated(memory, 0, a, b, 1, d, adds)
#define ADD_WEIGHTED_ROWS(a, b, d, adds) multiply_emulated(memory, a, 0, b, 0, d, adds)
#endif

/* Starts own rows times a tile of streamed rows. */
FUNCTION void multiply_rows(local uchar *memory, uint step, int second, uint part, Scores scores) {
    uint tile = ADDRESS(memory) + STAGE(step) + second * SECOND_TILE;
    BEGIN_WARP_GROUP();
    EACH for (int d = 0; d < DEPTHS; d++) {
        ulong a = describe(ADDRESS(memory) + OWN(second) + row_offset(OWN_TILE, 0, d * STEP_K) + part * STEP_M * 128, 0);
        ulong b = describe(tile + row_offset(TILE, 0, d * STEP_K), 0);
        if (d)
            MULTIPLY_ROWS(a, b, scores[0], 1);
        else
            MULTIPLY_ROWS(a, b, scores[0], 0);
    }
    COMMIT_WARP_GROUP();
}

/* Starts adding weights times a tile of streamed rows. */
FUNCTION void add_weighted_rows(local uchar *memory, uint tile, Scores weights, Sums sums) {
    Weights a;
    EACH for (int k = 0; k < CHUNK / STEP_K; k++) {
        pack_weights(weights, k * STEP_K, a[k]);
        EACH for (int word = 0; word < A_WORDS; word++)
            PIN_WORD(a[k][word]);
    }
    BEGIN_WARP_GROUP();
    EACH for (int k = 0; k < CHUNK / STEP_K; k++)
        ADD_WEIGHTED_ROWS(a[k], describe(ADDRESS(memory) + tile + k * STEP_K * 128, TILE * 128), sums[0], 1);
    COMMIT_WARP_GROUP();
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1))) kernel void run(PARAMETERS) {
    local uint4 lines[LOCAL_BYTES / 16] __attribute__((aligned(1024)));
    local uchar *memory = (local uchar *)lines;
    local uint *exchange = (local uint *)(memory + LOCAL_BYTES) - ITEMS;
    LIMIT_REGISTERS(REGISTERS);
    Rows rows = find_rows(get_group_id(0));
    uint item = get_local_id(0), lane = item % LANES, part = ITEMS > LANES ? same_for_sub_group(item / LANES) : 0, step = 0;
    int own = rows.own + part * PART_M;
    UNROLL for (int second = 0; second <= BACKWARD; second++)
        stage_rows(ARGUMENTS, 1, second, rows.head, rows.own, item, memory, OWN(second));
    ROLLED for (int ahead = 0; ahead < AHEAD; ahead++)
        stage_step(ARGUMENTS, rows, ahead, item, memory);
    RowState state;
    Sums sums[RESULTS];
    begin_rows(ARGUMENTS, rows.head, own, lane, state, sums);
    pin(sums[0][0], BLOCKS(2));
    pin(sums[OWNS_KEYS][0], BLOCKS(2));
    ROLLED for (int streamed = rows.first; streamed < rows.end; streamed += TILE, step++) {
        AWAIT_COPIES(AHEAD - 1);
        FENCE_WARP_GROUP_READS();
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!EMULATED && ITEMS > LANES && (own >= OWN_ROWS || is_out_of_sight(own, streamed))) {
            stage_step(ARGUMENTS, rows, step + AHEAD, item, memory);
            AWAIT_WARP_GROUP(0);
            continue;
        }
        Scores scores, slopes;
        multiply_rows(memory, step, 0, part, scores);
        if (BACKWARD)
            multiply_rows(memory, step, 1, part, slopes);
        stage_step(ARGUMENTS, rows, step + AHEAD, item, memory);
        AWAIT_WARP_GROUP(BACKWARD);
        pin(scores[0], BLOCKS(1));
        if (needs_masking(own, streamed))
            mask_scores(ARGUMENTS, rows, own, streamed, lane, scores);
#if BACKWARD
        local const float *numbers = (local const float *)(memory + NUMBERS(step));
        find_shares(numbers, lane, state, scores);
#else
        pin(sums[0][0], BLOCKS(2));
        online_softmax(exchange, scores, state, sums[0]);
        pin(sums[0][0], BLOCKS(2));
#endif
        if (OWNS_KEYS || !BACKWARD) {
            Scores kept;
            drop_shares(ARGUMENTS, rows, own, streamed, lane, scores, kept);
            add_weighted_rows(memory, STAGE(step) + SECOND_TILE, kept, sums[OWNS_KEYS]);
        }
#if BACKWARD
        AWAIT_WARP_GROUP(OWNS_KEYS);
        pin(slopes[0], BLOCKS(1));
        find_slopes(ARGUMENTS, rows, own, streamed, numbers + TILE, lane, state, scores, slopes);
        add_weighted_rows(memory, STAGE(step), slopes, sums[0]);
#endif
    }
    AWAIT_WARP_GROUP(0);
    AWAIT_COPIES(0);
    pin(sums[0][0], BLOCKS(2));
    pin(sums[OWNS_KEYS][0], BLOCKS(2));
    store_rows(ARGUMENTS, exchange, rows, own, lane, state, sums);
}
