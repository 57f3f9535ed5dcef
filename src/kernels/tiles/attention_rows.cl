/* What all forms of attention share. A work-group owns some rows of one head, and streams the other kind past them:
 *
 *   kernel          own first, second   streamed first, second   sums
 *   output          queries             keys, values             P V, with the softmax's maximum and sum kept as it goes
 *   query gradient  queries, slopes     keys, values             dS K
 *   key gradient    keys, values        queries, slopes          dS' Q and P' slopes
 *
 * The firsts' product gives the scores, and so the shares P; the seconds' gives dP, and dS = P (dP - delta). No kernel
 * adds to another's results, so they repeat exactly. An own row sees streamed ones from BEFORE it to AFTER it. The
 * generator has given the sizes, the address of a row in own_first and the like, log_sum_of, delta_of, bias_of, gate_of,
 * factor_of, store_result and store_log_sum. */
#define OWN_ROWS (OWNS_KEYS ? KEYS : QUERIES)
#define STREAMED_ROWS (OWNS_KEYS ? QUERIES : KEYS)
#define RESULTS (1 + OWNS_KEYS)
#define LOG2_E 1.44269504f
/* Takes a score to base 2. With a bias, the scale is in the score already. */
#define TO_BASE_2 (HAS_BIAS ? LOG2_E : SCALE * LOG2_E)
#define RESULT_FACTOR(which) ((which) ? 1.0f : SCALE)

#define LIMITS_BEFORE (BEFORE < OWN_ROWS - 1)
#define LIMITS_AFTER (AFTER < STREAMED_ROWS - 1)
/* Arguments for the functions of a query and a key. Rows past the end repeat the last one. On a CPU, that test would
 * turn a vector's load into a gather, so it is left out where no row needs it. */
#define OWN_ROW(own) (ITEMS == 1 && OWN_ROWS % OWN_TILE == 0 ? (own) : SMALLER(own, OWN_ROWS - 1))
#define STREAMED_ROW(streamed) SMALLER(streamed, STREAMED_ROWS - 1)
#define QUERY(own, streamed) (OWNS_KEYS ? STREAMED_ROW(streamed) : OWN_ROW(own))
#define CELL(own, streamed) QUERY(own, streamed), (OWNS_KEYS ? OWN_ROW(own) : STREAMED_ROW(streamed))

typedef struct Rows {
    int head, own, first, end; /* its first own row, and the streamed rows that any of its own sees */
    int column;                /* the first of its span */
} Rows;

/* Under a causal mask, the groups with the most work start first. */
FUNCTION Rows find_rows(uint group) {
    Rows rows;
    rows.column = group % CEIL_DIV(HEAD, SPAN) * SPAN;
    group /= CEIL_DIV(HEAD, SPAN);
    rows.head = LIMITS_BEFORE != LIMITS_AFTER ? group % HEADS : group / CEIL_DIV(OWN_ROWS, OWN_TILE);
    int tile = LIMITS_BEFORE != LIMITS_AFTER ? group / HEADS : group % CEIL_DIV(OWN_ROWS, OWN_TILE);
    rows.own = (OWNS_KEYS ? tile : CEIL_DIV(OWN_ROWS, OWN_TILE) - 1 - tile) * OWN_TILE;
    rows.first = !LIMITS_BEFORE ? 0 : BEFORE == 0 ? rows.own : LARGER(rows.own - BEFORE, 0) & -SMALLER(CHUNK, OWN_TILE);
    rows.end = LIMITS_AFTER ? SMALLER(rows.own + OWN_TILE + AFTER, STREAMED_ROWS) : STREAMED_ROWS;
    return rows;
}

FUNCTION int is_before(int own, int streamed) {
    return LIMITS_BEFORE && own > streamed + BEFORE;
}

FUNCTION int is_after(int own, int streamed) {
    return LIMITS_AFTER && streamed > own + AFTER;
}

/* Of PART_M own rows and CHUNK streamed ones: whether none sees any, and whether each score needs a look. */
FUNCTION int is_out_of_sight(int own, int streamed) {
    return is_before(own, streamed + CHUNK - 1) | is_after(own + PART_M - 1, streamed);
}

FUNCTION int needs_masking(int own, int streamed) {
    return HAS_BIAS | (STREAMED_ROWS % CHUNK != 0 && streamed + CHUNK > STREAMED_ROWS) |
           is_before(own + PART_M - 1, streamed) | is_after(own, streamed + CHUNK - 1);
}

FUNCTION float masked(PARAMETERS, int head, int own, int streamed, float score) {
    int hidden = is_before(own, streamed) | is_after(own, streamed) | (STREAMED_ROWS % CHUNK != 0 && streamed >= STREAMED_ROWS);
#if HAS_BIAS
    float bias = bias_of(ARGUMENTS, head, CELL(own, streamed));
    hidden |= bias == -INFINITY;
    score = gate_of(ARGUMENTS, head, CELL(own, streamed)) ? score * SCALE + bias : bias;
#endif
#if HAS_BIAS && BACKWARD
    score -= log_sum_of(ARGUMENTS, head, QUERY(own, streamed))[1];
#endif
    return hidden ? -INFINITY : score;
}

FUNCTION float dropped(PARAMETERS, int head, int own, int streamed, float x) {
    return HAS_FACTOR ? x * factor_of(ARGUMENTS, head, CELL(own, streamed)) : x;
}

FUNCTION float gated(PARAMETERS, int head, int own, int streamed, float x) {
    return !HAS_GATE || gate_of(ARGUMENTS, head, CELL(own, streamed)) ? x : 0.0f;
}

/* What the gradients need to find a query's shares again. */
FUNCTION void store_softmax(PARAMETERS, Rows rows, int row, float largest, float sum) {
    if (BACKWARD || rows.column)
        return;
    store_log_sum(ARGUMENTS, 0, rows.head, row, sum == 0.0f ? INFINITY : HAS_BIAS ? log2(sum) : largest * TO_BASE_2 + log2(sum));
    if (HAS_BIAS)
        store_log_sum(ARGUMENTS, 1, rows.head, row, sum == 0.0f ? 0.0f : largest);
}

#if STAGE_BYTES
/* Fragments come from three places: 0 a slab of shares, in panels; 1 streamed rows, along the head; 2 across them. */
#define BLOCKS_M (PART_M / STEP_M)
#define BLOCKS(source) ((source) == 0 ? BLOCKS_M : (source) == 1 ? CHUNK / STEP_N : SPAN / STEP_N)
#define STAGED_ALONG_K(source) ((source) < 2)
#define PART_N LARGER(CHUNK, SPAN)
#define IS_NEEDED(row, column) 1
#define SLAB_BYTES (RESULT_IS_OPERAND ? 0 : PART_M * CHUNK * 2)
#define EMULATION_OFFSET (2 * STAGE_BYTES + ITEMS / LANES * SLAB_BYTES)

FUNCTION uint fragment_offset(int source, uint first_row, uint first_k, uint row, uint k) {
    if (source == 0)
        return (first_k * PART_M + (first_row + row) * STEP_K + k) * 2;
    return source == 1 ? (first_row + row) * PITCH + (first_k + k) * 2 : (first_k + k) * PITCH + (first_row + row) * 2;
}
#endif
