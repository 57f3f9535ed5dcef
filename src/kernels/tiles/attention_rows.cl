/* What both forms of attention share. A work-group owns some rows of one head, and streams the other kind past them:
 *
 *   kernel          own first, second   streamed first, second   sums
 *   output          queries             keys, values             P V, with the softmax's maximum and sum kept as it goes
 *   query gradient  queries, slopes     keys, values             dS K
 *   key gradient    keys, values        queries, slopes          dS' Q and P' slopes
 *
 * The firsts' product gives the scores, and so the shares P; the seconds' gives dP, and dS = P (dP - delta). No kernel
 * adds to another's results, so they repeat exactly. The generator has given the sizes, the address of a row in
 * own_first and the like, log_sum_of, delta_of, bias_of, store_result and store_log_sum. */
#define OWN_ROWS (OWNS_KEYS ? KEYS : QUERIES)
#define STREAMED_ROWS (OWNS_KEYS ? QUERIES : KEYS)
#define RESULTS (1 + OWNS_KEYS)
#define LOG2_E 1.44269504f
/* Takes a score to base 2. With a bias, the scale is in the score already. */
#define TO_BASE_2 (HAS_BIAS ? LOG2_E : SCALE * LOG2_E)
#define RESULT_FACTOR(which) ((which) ? 1.0f : SCALE)

typedef struct Rows {
    int head, own, first, end; /* its first own row, and the streamed rows that any of its own sees */
} Rows;

/* Under a causal mask, the groups with the most work start first. */
FUNCTION Rows find_rows(uint group) {
    Rows rows;
    rows.head = CAUSAL ? group % HEADS : group / CEIL_DIV(OWN_ROWS, OWN_TILE);
    int tile = CAUSAL ? group / HEADS : group % CEIL_DIV(OWN_ROWS, OWN_TILE);
    rows.own = (OWNS_KEYS ? tile : CEIL_DIV(OWN_ROWS, OWN_TILE) - 1 - tile) * OWN_TILE;
    rows.first = CAUSAL * OWNS_KEYS * rows.own;
    rows.end = CAUSAL > OWNS_KEYS ? SMALLER(rows.own + OWN_TILE, KEYS) : STREAMED_ROWS;
    return rows;
}

/* Whether a causal mask hides a streamed row from an own one. */
FUNCTION int is_ahead(int own, int streamed) {
    return CAUSAL && (OWNS_KEYS ? own > streamed : streamed > own);
}

/* Whether PART_M own rows and CHUNK streamed ones need a look at each score. */
FUNCTION int needs_masking(int own, int streamed) {
    return HAS_BIAS | (STREAMED_ROWS % CHUNK != 0 && streamed + CHUNK > STREAMED_ROWS) |
           is_ahead(own + OWNS_KEYS * (PART_M - 1), streamed + !OWNS_KEYS * (CHUNK - 1));
}

FUNCTION float masked(PARAMETERS, int head, int own, int streamed, float score) {
    int hidden = is_ahead(own, streamed) | (STREAMED_ROWS % CHUNK != 0 && streamed >= STREAMED_ROWS);
#if HAS_BIAS
    own = SMALLER(own, OWN_ROWS - 1);
    streamed = SMALLER(streamed, STREAMED_ROWS - 1);
    float bias = bias_of(ARGUMENTS, head, OWNS_KEYS ? streamed : own, OWNS_KEYS ? own : streamed);
    hidden |= bias == -INFINITY;
    score = score * SCALE + bias;
#endif
    return hidden ? -INFINITY : score;
}

#if STAGE_BYTES
/* Fragments come from three places: 0 a slab of shares, in panels; 1 streamed rows, along the head; 2 across them. */
#define BLOCKS_M (PART_M / STEP_M)
#define BLOCKS(source) ((source) == 0 ? BLOCKS_M : (source) == 1 ? CHUNK / STEP_N : HEAD / STEP_N)
#define STAGED_ALONG_K(source) ((source) < 2)
#define PART_N LARGER(CHUNK, HEAD)
#define IS_NEEDED(row, column) 1
#define SLAB_BYTES (RESULT_IS_OPERAND ? 0 : PART_M * CHUNK * 2)
#define EMULATION_OFFSET (2 * STAGE_BYTES + ITEMS / LANES * SLAB_BYTES)

FUNCTION uint fragment_offset(int source, uint first_row, uint first_k, uint row, uint k) {
    if (source == 0)
        return (first_k * PART_M + (first_row + row) * STEP_K + k) * 2;
    return source == 1 ? (first_row + row) * PITCH + (first_k + k) * 2 : (first_k + k) * PITCH + (first_row + row) * 2;
}
#endif
