/* Attention for CPUs. A vector's lanes are own rows, so the softmax never crosses lanes, and every product is scalars
 * of streamed rows times vectors. */
#define VECTORS (PART_M / VECTOR_LANES)
#define AT_ONCE 4 /* rows of a register tile */
typedef JOIN(float, VECTOR_LANES) Vector;
typedef float __attribute__((may_alias)) Lane;
typedef float8 __attribute__((aligned(4), may_alias)) Eight;
#define LANE(vectors, lane) ((Lane *)(vectors))[lane]
#define EIGHT(vectors, lane) *(Eight *)&LANE(vectors, lane)
/* Passes each cell of a chunk through one of attention_rows.cl's functions. */
#define APPLY(function, cells)                                                                                         \
    ROLLED for (int line = 0; line < count; line++) for (int lane = 0; lane < PART_M; lane++)                          \
        LANE(cells[line], lane) = function(ARGUMENTS, rows.head, rows.own + lane, first + line, LANE(cells[line], lane))

/* For powers up to 0, within 2e-7. */
FUNCTION Vector power_of_2(Vector x) {
    Vector shifted = x + 12582912.0f, r = x - (shifted - 12582912.0f);
    Vector near_one =
        1.0f + r * (0.69314718f + r * (0.24022650f + r * (0.05550327f + r * (0.00961806f + r * (0.00134004f + r * 0.00015461f)))));
    Vector twos = JOIN(as_float, VECTOR_LANES)((JOIN(as_uint, VECTOR_LANES)(shifted) + 127u) << 23);
    return x < -126.0f ? (Vector)(0.0f) : near_one * twos;
}

/* sums[i] = kept * sums[i] + the sum over k of scalars[i * row_step + k * depth_step] * panel[k]. `kept` may be NULL. */
FUNCTION void multiply_panel(const float *scalars, int row_step, int depth_step, int count, int depth,
                             Vector panel[][VECTORS], const Vector *kept, Vector sums[][VECTORS]) {
    ROLLED for (int first = 0; first < count; first += AT_ONCE) {
        Vector tile[AT_ONCE][VECTORS];
        UNROLL for (int i = 0; i < AT_ONCE * VECTORS; i++)
            tile[i / VECTORS][i % VECTORS] = kept ? kept[i % VECTORS] * sums[first + i / VECTORS][i % VECTORS] : (Vector)(0.0f);
        _Pragma("unroll 2") for (int k = 0; k < depth; k++)
            UNROLL for (int i = 0; i < AT_ONCE * VECTORS; i++)
                tile[i / VECTORS][i % VECTORS] += scalars[(first + i / VECTORS) * row_step + k * depth_step] * panel[k][i % VECTORS];
        UNROLL for (int i = 0; i < AT_ONCE * VECTORS; i++)
            sums[first + i / VECTORS][i % VECTORS] = tile[i / VECTORS][i % VECTORS];
    }
}

/* Rows past the end repeat the last one, and are masked. */
FUNCTION void copy_chunk(PARAMETERS, int head, int first, int count, float rows[2][CHUNK][HEAD]) {
    ROLLED for (int line = 0; line < count; line++) {
        int row = SMALLER(first + line, STREAMED_ROWS - 1);
        global const Element *a = streamed_first(ARGUMENTS, head, row), *b = streamed_second(ARGUMENTS, head, row);
        for (int d = 0; d < HEAD; d++) {
            rows[0][line][d] = widen(a[d]);
            rows[1][line][d] = widen(b[d]);
        }
    }
}

/* Turns scores into shares of the largest so far, and gives the factor for what came before. */
FUNCTION void online_softmax(Vector scores[][VECTORS], int count, Vector state[2][VECTORS], Vector *kept) {
    UNROLL for (int v = 0; v < VECTORS; v++) {
        Vector largest = state[0][v];
        ROLLED for (int line = 0; line < count; line++)
            largest = scores[line][v] > largest ? scores[line][v] : largest;
        Vector shift = largest == -INFINITY ? (Vector)(0.0f) : largest, sum = 0.0f;
        ROLLED for (int line = 0; line < count; line++)
            sum += scores[line][v] = power_of_2((scores[line][v] - shift) * TO_BASE_2);
        kept[v] = power_of_2((state[0][v] - shift) * TO_BASE_2);
        state[0][v] = largest;
        state[1][v] = state[1][v] * kept[v] + sum;
    }
}

#if BACKWARD
/* Turns scores into shares, and dP into dS. */
FUNCTION void differentiate(PARAMETERS, int head, int first, int count, Vector state[2][VECTORS], Vector scores[][VECTORS],
                            Vector slopes[][VECTORS]) {
    ROLLED for (int line = 0; line < count; line++)
        UNROLL for (int v = 0; v < VECTORS; v++) {
            int row = SMALLER(first + line, QUERIES - 1);
            Vector power = scores[line][v] * TO_BASE_2 - (OWNS_KEYS ? (Vector)(*log_sum_of(ARGUMENTS, head, row)) : state[0][v]);
            scores[line][v] = power_of_2(power > 0.0f ? (Vector)(0.0f) : power);
            slopes[line][v] = scores[line][v] * (slopes[line][v] - (OWNS_KEYS ? (Vector)(*delta_of(ARGUMENTS, head, row)) : state[1][v]));
        }
}
#endif

/* A chunk's lines, less the last ones that a mask hides from all own rows, as padding does. */
FUNCTION int lines_in_sight(PARAMETERS, Rows rows, int first) {
    int count = SMALLER(CHUNK, rows.end - first);
    ROLLED for (; count && HAS_BIAS; count--) {
        int sees = 0;
        for (int lane = 0; lane < PART_M; lane++)
            sees |= masked(ARGUMENTS, rows.head, rows.own + lane, first + count - 1, 0.0f) != -INFINITY;
        if (sees)
            break;
    }
    return CEIL_DIV(count, AT_ONCE) * AT_ONCE;
}

FUNCTION void load_square(PARAMETERS, Rows rows, int which, int lane, int d, Vector own[][VECTORS]) {
    float8 square[8];
    UNROLL for (int i = 0; i < 8; i++) {
        int row = SMALLER(rows.own + lane + i, OWN_ROWS - 1);
        global const Element *a = d + (which ? own_second(ARGUMENTS, rows.head, row) : own_first(ARGUMENTS, rows.head, row));
        square[i] = (float8)(widen(a[0]), widen(a[1]), widen(a[2]), widen(a[3]), widen(a[4]), widen(a[5]), widen(a[6]), widen(a[7]));
    }
    TRANSPOSE(float8, 8, square)
    UNROLL for (int i = 0; i < 8; i++)
        EIGHT(own[d + i], lane) = square[i];
}

FUNCTION void begin_rows(PARAMETERS, Rows rows, Vector own[2][HEAD][VECTORS], Vector state[2][VECTORS]) {
    UNROLL for (int which = 0; which <= BACKWARD; which++)
        ROLLED for (int lane = 0; lane < PART_M; lane += 8)
            ROLLED for (int d = 0; d < HEAD; d += 8)
                load_square(ARGUMENTS, rows, which, lane, d, own[which]);
    ROLLED for (int lane = 0; lane < PART_M; lane++) {
        LANE(state[0], lane) = -INFINITY;
        LANE(state[1], lane) = 0.0f;
#if BACKWARD && !OWNS_KEYS
        int row = SMALLER(rows.own + lane, OWN_ROWS - 1);
        LANE(state[0], lane) = *log_sum_of(ARGUMENTS, rows.head, row);
        LANE(state[1], lane) = *delta_of(ARGUMENTS, rows.head, row);
#endif
    }
}

FUNCTION void store_rows(PARAMETERS, Rows rows, Vector state[2][VECTORS], Vector sums[RESULTS][HEAD][VECTORS]) {
    int count = SMALLER(PART_M, OWN_ROWS - rows.own);
    ROLLED for (int lane = 0; lane < count; lane++)
        store_softmax(ARGUMENTS, rows, rows.own + lane, LANE(state[0], lane), LANE(state[1], lane));
    UNROLL for (int which = 0; which < RESULTS; which++)
        ROLLED for (int lane = 0; lane < count; lane += 8) {
            float8 sum = EIGHT(state[1], lane), share = sum == 0.0f ? (float8)(0.0f) : 1.0f / sum, square[8];
            ROLLED for (int run = 0; run < HEAD / 8; run++) {
                UNROLL for (int i = 0; i < 8; i++)
                    square[i] = EIGHT(sums[which][run * 8 + i], lane) * (BACKWARD ? (float8)(RESULT_FACTOR(which)) : share);
                TRANSPOSE(float8, 8, square)
                UNROLL for (int i = 0; i < 8; i++)
                    if (OWN_ROWS % 8 == 0 || lane + i < count)
                        store_result(ARGUMENTS, which, rows.head, rows.own + lane + i, run, square[i]);
            }
        }
}

__attribute__((reqd_work_group_size(1, 1, 1))) kernel void run(PARAMETERS) {
    Rows rows = find_rows(get_global_id(0));
    Vector own[2][HEAD][VECTORS], sums[RESULTS][HEAD][VECTORS], state[2][VECTORS], kept[VECTORS];
    begin_rows(ARGUMENTS, rows, own, state);
    for (int i = 0; i < RESULTS * HEAD * VECTORS; i++)
        ((Vector *)sums)[i] = 0.0f;
    UNROLL for (int v = 0; v < VECTORS; v++)
        kept[v] = 1.0f;
    ROLLED for (int first = rows.first; first < rows.end; first += CHUNK) {
        int count = lines_in_sight(ARGUMENTS, rows, first);
        if (!count)
            continue;
        float streamed[2][CHUNK][HEAD];
        Vector scores[CHUNK][VECTORS];
        copy_chunk(ARGUMENTS, rows.head, first, count, streamed);
        multiply_panel(streamed[0][0], HEAD, 1, count, HEAD, own[0], 0, scores);
        if (needs_masking(rows.own, first))
            APPLY(masked, scores);
        ROLLED for (int line = STREAMED_ROWS - first; line < count; line++)
            UNROLL for (int v = 0; v < VECTORS; v++)
                scores[line][v] = -INFINITY;
#if BACKWARD
        Vector slopes[CHUNK][VECTORS];
        multiply_panel(streamed[1][0], HEAD, 1, count, HEAD, own[1], 0, slopes);
        if (HAS_FACTOR)
            APPLY(dropped, slopes);
        differentiate(ARGUMENTS, rows.head, first, count, state, scores, slopes);
        if (HAS_GATE)
            APPLY(gated, slopes);
        multiply_panel(streamed[0][0], 1, HEAD, HEAD, count, slopes, kept, sums[0]);
#else
        online_softmax(scores, count, state, kept);
#endif
        if (HAS_FACTOR && (OWNS_KEYS || !BACKWARD))
            APPLY(dropped, scores);
        if (OWNS_KEYS || !BACKWARD)
            multiply_panel(streamed[1][0], 1, HEAD, HEAD, count, scores, kept, sums[OWNS_KEYS]);
    }
    store_rows(ARGUMENTS, rows, state, sums);
}
