/* Attention with a sub-group's instruction. A sub-group keeps the fragments of its own rows, and their sums, in registers. Tiles of
 * streamed rows pass through two stages of local memory, and are multiplied CHUNK rows at a time. */
#define SECOND_TILE (TILE * PITCH)
#define NUMBERS(stage, which) ((local float *)((stage) + 2 * SECOND_TILE) + (which)*TILE)
#define EMULATION_BYTES (EMULATED * 4 * (ITEMS * A_ELEMENTS / STEP_M * (PART_M + PART_N) + ITEMS))

typedef uint OwnFragments[DEPTHS][BLOCKS_M * A_WORDS];

FUNCTION void load_own(PARAMETERS, int second, int head, int own, uint lane, OwnFragments fragments) {
    EACH for (int i = 0; i < BLOCKS_M * A_WORDS; i++) {
        global const Element *elements[2];
        UNROLL for (int half_word = 0; half_word < 2; half_word++) {
            int e = i % A_WORDS * 2 + half_word, row = SMALLER(own + i / A_WORDS * STEP_M + (int)a_row(lane, e), OWN_ROWS - 1);
            elements[half_word] = (second ? own_second(ARGUMENTS, head, row) : own_first(ARGUMENTS, head, row)) + a_column(lane, e);
        }
        EACH for (int d = 0; d < DEPTHS; d++)
            fragments[d][i] = A_RUN > 1 ? *(global const uint *)(elements[0] + d * STEP_K)
                                        : elements[0][d * STEP_K] | (uint)elements[1][d * STEP_K] << 16;
    }
}

FUNCTION void stage_run(local uchar *memory, uint offset, global const void *source, int bytes, int inside) {
#if COPIES_AHEAD
    START_COPY(memory, offset, source, bytes, (inside ? bytes : 0));
#else
    store_run(memory + offset, bytes, inside ? load_run(source, bytes) : (uint4)(0));
#endif
}

/* Rows past the end are zeros. */
FUNCTION void stage_rows(PARAMETERS, int head, int first, uint item, local uchar *memory, uint stage) {
    UNROLL for (uint i = 0; i < TILE * HEAD / 8; i += ITEMS) {
        uint line = (i + item) / (HEAD / 8), run = (i + item) % (HEAD / 8), offset = stage + line * PITCH + run * 16;
        int inside = first + line < STREAMED_ROWS, row = SMALLER(first + line, STREAMED_ROWS - 1);
        if (TILE * HEAD / 8 % ITEMS == 0 || line < TILE) {
            stage_run(memory, offset, streamed_first(ARGUMENTS, head, row) + run * 8, 16, inside);
            stage_run(memory, offset + SECOND_TILE, streamed_second(ARGUMENTS, head, row) + run * 8, 16, inside);
        }
    }
#if OWNS_KEYS
    if (item < TILE) {
        int row = SMALLER(first + item, QUERIES - 1);
        stage_run(memory, stage + 2 * SECOND_TILE + item * 4, log_sum_of(ARGUMENTS, head, row), 4, 1);
        stage_run(memory, stage + 2 * SECOND_TILE + (TILE + item) * 4, delta_of(ARGUMENTS, head, row), 4, 1);
    }
#endif
#if COPIES_AHEAD
    COMMIT_COPIES();
#endif
}

/* Own rows times a chunk of streamed rows. */
FUNCTION void multiply_rows(local uchar *memory, local uchar *chunk, uint item, OwnFragments own, Scores scores) {
    EACH for (int i = 0; i < BLOCKS_M * BLOCKS(1); i++)
        scores[i / BLOCKS(1)][i % BLOCKS(1)] = 0;
    EACH for (int d = 0; d < DEPTHS; d++) {
        uint b[BLOCKS(1) * B_WORDS];
        load_fragments(1, chunk, 0, d * STEP_K, item % LANES, b);
        multiply_fragments(memory, item, own[d], b, BLOCKS(1), &scores[0][0]);
    }
}

/* Adds weights times a chunk of streamed rows. The weights are accumulators, and must become the next product's A. */
FUNCTION void add_weighted_rows(local uchar *memory, local uchar *chunk, uint item, Scores weights, Sums sums) {
    uint lane = item % LANES;
#if !RESULT_IS_OPERAND
    local uchar *slab = memory + 2 * STAGE_BYTES + item / LANES * SLAB_BYTES;
    FOR_SCORES(i, j, e) {
        uint column = j * STEP_N + d_column(lane, e);
        *(local ushort *)(slab + fragment_offset(0, i * STEP_M, column - column % STEP_K, d_row(lane, e), column % STEP_K)) =
            pack_pair(RESULT(weights[i][j], e), 0.0f);
    }
    SYNC_SUB_GROUP();
#endif
    EACH for (int k = 0; k < CHUNK; k += STEP_K) {
        uint a[BLOCKS_M * A_WORDS], b[BLOCKS(2) * B_WORDS];
#if RESULT_IS_OPERAND
        pack_weights(weights, k, a);
#else
        load_fragments(0, slab, 0, k, lane, a);
#endif
        load_fragments(2, chunk, 0, k, lane, b);
        multiply_fragments(memory, item, a, b, BLOCKS(2), &sums[0][0]);
    }
#if !RESULT_IS_OPERAND
    SYNC_SUB_GROUP();
#endif
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1))) SUB_GROUP_ATTRIBUTE kernel void run(PARAMETERS) {
    local uint4 lines[(EMULATION_OFFSET + EMULATION_BYTES) / 16] __attribute__((aligned(128)));
    local uchar *memory = (local uchar *)lines;
    local uint *exchange = (local uint *)(memory + EMULATION_OFFSET + EMULATION_BYTES) - ITEMS;
    Rows rows = find_rows(get_group_id(0));
    uint item = get_local_id(0), lane = item % LANES, stage = 0;
    int own = rows.own + item / LANES * PART_M;
    stage_rows(ARGUMENTS, rows.head, rows.first, item, memory, 0);
    OwnFragments fragments[1 + BACKWARD];
    RowState state;
    Sums sums[RESULTS];
    UNROLL for (int second = 0; second <= BACKWARD; second++)
        load_own(ARGUMENTS, second, rows.head, own, lane, fragments[second]);
    begin_rows(ARGUMENTS, rows.head, own, lane, state, sums);
    ROLLED for (int first = rows.first; first < rows.end; first += TILE, stage = STAGE_BYTES - stage) {
#if COPIES_AHEAD
        AWAIT_COPIES(0);
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first + TILE < rows.end)
            stage_rows(ARGUMENTS, rows.head, first + TILE, item, memory, STAGE_BYTES - stage);
        ROLLED for (int line = 0; line < TILE; line += CHUNK) {
            int streamed = first + line;
            if (!EMULATED && (streamed >= rows.end || own >= OWN_ROWS || is_out_of_sight(own, streamed)))
                continue;
            local uchar *chunk = memory + stage + line * PITCH;
            Scores scores;
            multiply_rows(memory, chunk, item, fragments[0], scores);
            if (needs_masking(own, streamed) || (EMULATED && streamed >= STREAMED_ROWS))
                mask_scores(ARGUMENTS, rows, own, streamed, lane, scores);
#if BACKWARD
            Scores slopes;
            multiply_rows(memory, chunk + SECOND_TILE, item, fragments[1], slopes);
            find_shares(NUMBERS(memory + stage, 0) + line, lane, state, scores);
            find_slopes(ARGUMENTS, rows, own, streamed, NUMBERS(memory + stage, 1) + line, lane, state, scores, slopes);
            add_weighted_rows(memory, chunk + rows.column * 2, item, slopes, sums[0]);
#else
            online_softmax(exchange, scores, state, sums[0]);
#endif
            if (HAS_FACTOR)
                drop_shares(ARGUMENTS, rows, own, streamed, lane, scores, scores);
            if (OWNS_KEYS || !BACKWARD)
                add_weighted_rows(memory, chunk + SECOND_TILE + rows.column * 2, item, scores, sums[OWNS_KEYS]);
        }
    }
#if COPIES_AHEAD
    AWAIT_COPIES(0);
#endif
    store_rows(ARGUMENTS, exchange, rows, own, lane, state, sums);
}
