/* What attention does to its accumulators between products, for any matrix instruction. */
#define DEPTHS (HEAD / STEP_K)
#define SLOTS (D_ELEMENTS / D_RUN) /* rows of an accumulator that one lane has elements of */
/* An emulated instruction has barriers, which compile far sooner in loops, and which no sub-group may skip. */
#if EMULATED
#define EACH ROLLED
#else
#define EACH UNROLL
#endif
#define FOR_SCORES(i, j, e)                                                                                            \
    EACH for (int i = 0; i < BLOCKS_M; i++) EACH for (int j = 0; j < BLOCKS(1); j++) EACH for (int e = 0; e < D_ELEMENTS; e++)

#define SCORE_AT(i, j, e) rows.head, own + i * STEP_M + (int)d_row(lane, e), streamed + j * STEP_N + (int)d_column(lane, e)
/* One multiply-add takes a score to a power of 2, unless a bias may be too large for that. */
#define SHIFT(largest) (HAS_BIAS ? (largest) : (largest)*TO_BASE_2)
#define POWER(score, shift) (HAS_BIAS ? ((score) - (shift)) * TO_BASE_2 : (score)*TO_BASE_2 - (shift))

typedef Accumulator Scores[BLOCKS_M][BLOCKS(1)];
typedef Accumulator Sums[BLOCKS_M][BLOCKS(2)];

/* For each row that a lane has elements of: the softmax's maximum and sum so far, or the log-sum and delta. */
typedef float RowState[BLOCKS_M][SLOTS][2];

/* The largest, or the sum, over the lanes that hold one row. */
FUNCTION float across_row(local uint *exchange, float x, int sums) {
    EACH for (uint mask = 1; mask < LANES; mask *= 2)
        if (d_row(mask, 0) == 0) {
            float other = as_float(shuffle_xor(as_uint(x), mask));
            x = sums ? x + other : fmax(x, other);
        }
    return x;
}

/* Turns scores into shares of the largest so far, and scales what came before to match. */
FUNCTION void online_softmax(local uint *exchange, Scores scores, RowState state, Sums sums) {
    EACH for (int i = 0; i < BLOCKS_M; i++)
        EACH for (int slot = 0; slot < SLOTS; slot++) {
            float before = state[i][slot][0], largest = before;
            EACH for (int j = 0; j < BLOCKS(1) * D_RUN; j++)
                largest = fmax(largest, RESULT(scores[i][j / D_RUN], slot * D_RUN + j % D_RUN));
            largest = state[i][slot][0] = across_row(exchange, largest, 0);
            float shift = largest == -INFINITY ? 0.0f : SHIFT(largest), kept = FAST_EXP2(POWER(before, shift));
            state[i][slot][1] *= kept;
            EACH for (int j = 0; j < BLOCKS(1) * D_RUN; j++) {
                float *score = &RESULT(scores[i][j / D_RUN], slot * D_RUN + j % D_RUN);
                state[i][slot][1] += *score = FAST_EXP2(POWER(*score, shift));
            }
            EACH for (int j = 0; j < BLOCKS(2) * D_RUN; j++)
                RESULT(sums[i][j / D_RUN], slot * D_RUN + j % D_RUN) *= kept;
        }
}

FUNCTION void mask_scores(PARAMETERS, Rows rows, int own, int streamed, uint lane, Scores scores) {
    FOR_SCORES(i, j, e)
        RESULT(scores[i][j], e) =
            streamed >= STREAMED_ROWS ? -INFINITY : masked(ARGUMENTS, SCORE_AT(i, j, e), RESULT(scores[i][j], e));
}

/* Turns scores into shares again, for the gradients. */
FUNCTION void find_shares(local const float *log_sums, uint lane, RowState state, Scores scores) {
    FOR_SCORES(i, j, e) {
        float power = RESULT(scores[i][j], e) * TO_BASE_2 -
                      (OWNS_KEYS ? log_sums[j * STEP_N + d_column(lane, e)] : state[i][e / D_RUN][0]);
        RESULT(scores[i][j], e) = FAST_EXP2(power > 0.0f ? 0.0f : power);
    }
}

/* Turns dP into dS. */
FUNCTION void find_slopes(PARAMETERS, Rows rows, int own, int streamed, local const float *deltas, uint lane,
                          RowState state, Scores shares, Scores slopes) {
    FOR_SCORES(i, j, e) {
        float slope = dropped(ARGUMENTS, SCORE_AT(i, j, e), RESULT(slopes[i][j], e)) -
                      (OWNS_KEYS ? deltas[j * STEP_N + d_column(lane, e)] : state[i][e / D_RUN][1]);
        RESULT(slopes[i][j], e) = gated(ARGUMENTS, SCORE_AT(i, j, e), RESULT(shares[i][j], e) * slope);
    }
}

FUNCTION void drop_shares(PARAMETERS, Rows rows, int own, int streamed, uint lane, Scores shares, Scores kept) {
    FOR_SCORES(i, j, e)
        RESULT(kept[i][j], e) = dropped(ARGUMENTS, SCORE_AT(i, j, e), RESULT(shares[i][j], e));
}

/* Where results lie as operands do: the A fragments for the streamed rows from `k` on. */
FUNCTION void pack_weights(Scores weights, int k, uint *a) {
    EACH for (int i = 0; i < BLOCKS_M * A_WORDS; i++) {
        int j = k / STEP_N + i % A_WORDS * 2 / D_ELEMENTS, e = i % A_WORDS * 2 % D_ELEMENTS;
        a[i] = pack_pair(RESULT(weights[i / A_WORDS][j], e), RESULT(weights[i / A_WORDS][j], e + 1));
    }
}

FUNCTION void begin_rows(PARAMETERS, int head, int own, uint lane, RowState state, Sums sums[RESULTS]) {
    EACH for (int i = 0; i < BLOCKS_M; i++) {
        EACH for (int slot = 0; slot < SLOTS; slot++) {
            state[i][slot][0] = -INFINITY;
            state[i][slot][1] = 0.0f;
#if BACKWARD && !OWNS_KEYS
            int row = SMALLER(own + i * STEP_M + (int)d_row(lane, slot * D_RUN), QUERIES - 1);
            state[i][slot][0] = *log_sum_of(ARGUMENTS, head, row);
            state[i][slot][1] = *delta_of(ARGUMENTS, head, row);
#endif
        }
        EACH for (int j = 0; j < RESULTS * BLOCKS(2); j++)
            EACH for (int e = 0; e < D_ELEMENTS; e++)
                RESULT(sums[j / BLOCKS(2)][i][j % BLOCKS(2)], e) = 0.0f;
    }
}

FUNCTION void store_rows(PARAMETERS, local uint *exchange, Rows rows, int own, uint lane, RowState state, Sums sums[RESULTS]) {
    EACH for (int i = 0; i < BLOCKS_M; i++)
        EACH for (int slot = 0; slot < SLOTS; slot++) {
            int e = slot * D_RUN, row = own + i * STEP_M + d_row(lane, e);
            float sum = BACKWARD ? 1.0f : across_row(exchange, state[i][slot][1], 1), share = sum == 0.0f ? 0.0f : 1.0f / sum;
            if (row >= OWN_ROWS)
                continue;
            if (d_column(lane, e) == 0)
                store_softmax(ARGUMENTS, rows, row, state[i][slot][0], sum);
            EACH for (int which = 0; which < RESULTS; which++)
                EACH for (int j = 0; j < BLOCKS(2); j++)
                    store_result(ARGUMENTS, which, rows.head, row, (rows.column + j * STEP_N + d_column(lane, e)) / D_RUN,
#if D_RUN == 2
                                 (float2)(RESULT(sums[which][i][j], e), RESULT(sums[which][i][j], e + 1))
#else
                                 RESULT(sums[which][i][j], e)
#endif
                                     * (BACKWARD ? RESULT_FACTOR(which) : share));
        }
}
