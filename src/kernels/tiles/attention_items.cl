/* Attention on GPUs without matrix units. A square of work-items shares a tile of scores, of which each has 4 x 4.
 * Operands pass through local memory SIDE columns or rows at a time, so its size doesn't grow with the head's. */
#define SIDE 16
#define ROWS (TILE / SIDE)
#define COLUMNS (SPAN / SIDE)
#define LINE (TILE + 4) /* the gap spreads a transposed tile over the banks */
#define FOR_CELLS(i, j) UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < ROWS; j++)
#define SCORE_AT(i, j) rows.head, own + i, first + (int)(item % SIDE) * ROWS + j

typedef float Cells[ROWS][ROWS];
typedef float Sums[ROWS][COLUMNS];

/* Own rows times streamed rows: the firsts, or the seconds. */
FUNCTION void multiply_rows(PARAMETERS, int second, Rows rows, int first, uint item, local float *panels, Cells cells) {
    int line = item / 4, column = item % 4 * 4;
    int own = SMALLER(rows.own + line, OWN_ROWS - 1), streamed = SMALLER(first + line, STREAMED_ROWS - 1);
    global const Element *a = second ? own_second(ARGUMENTS, rows.head, own) : own_first(ARGUMENTS, rows.head, own);
    global const Element *b =
        second ? streamed_second(ARGUMENTS, rows.head, streamed) : streamed_first(ARGUMENTS, rows.head, streamed);
    FOR_CELLS(i, j)
        cells[i][j] = 0.0f;
    ROLLED for (int depth = 0; depth < HEAD; depth += SIDE) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int inside = HEAD % SIDE == 0 || depth + column < HEAD;
        UNROLL for (int k = 0; k < 4; k++) {
            panels[(column + k) * LINE + line] = inside ? widen(a[depth + column + k]) : 0.0f;
            panels[(SIDE + column + k) * LINE + line] = inside ? widen(b[depth + column + k]) : 0.0f;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 2") for (int k = 0; k < SIDE; k++)
            FOR_CELLS(i, j)
                cells[i][j] += panels[k * LINE + item / SIDE * ROWS + i] * panels[(SIDE + k) * LINE + item % SIDE * ROWS + j];
    }
}

/* Adds weights times streamed rows. Rows past the end repeat the last one, and have no weight. */
FUNCTION void add_weighted_rows(PARAMETERS, int second, Rows rows, int first, uint item, local float *panels, Cells cells,
                                Sums sums) {
    local float *weights = panels + 2 * SIDE * LINE;
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_CELLS(i, j)
        weights[(item % SIDE * ROWS + j) * LINE + item / SIDE * ROWS + i] = cells[i][j];
    ROLLED for (int line = 0; line < TILE; line += SIDE) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int row = SMALLER(first + line + (int)(item / SIDE), STREAMED_ROWS - 1), column = rows.column + item % SIDE * COLUMNS;
        global const Element *source = second ? streamed_second(ARGUMENTS, rows.head, row) : streamed_first(ARGUMENTS, rows.head, row);
        UNROLL for (int j = 0; j < COLUMNS; j++)
            panels[item * COLUMNS + j] = HEAD % SPAN == 0 || column + j < HEAD ? widen(source[column + j]) : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 2") for (int k = 0; k < SIDE; k++)
            UNROLL for (int i = 0; i < ROWS * COLUMNS; i++)
                sums[i / COLUMNS][i % COLUMNS] += weights[(line + k) * LINE + item / SIDE * ROWS + i / COLUMNS] *
                                                  panels[k * SPAN + item % SIDE * COLUMNS + i % COLUMNS];
    }
}

/* The largest, or the sum, over the work-items that hold each row. */
FUNCTION void across_rows(local float *panels, uint item, int sums, float x[ROWS]) {
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < ROWS; i++) {
        panels[item * ROWS + i] = x[i];
        x[i] = sums ? 0.0f : -INFINITY;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    _Pragma("unroll 2") for (int j = 0; j < SIDE; j++)
        UNROLL for (int i = 0; i < ROWS; i++) {
            float other = panels[(item / SIDE * SIDE + j) * ROWS + i];
            x[i] = sums ? x[i] + other : fmax(x[i], other);
        }
}

/* Turns scores into shares of the largest so far, and scales what came before to match. */
FUNCTION void online_softmax(local float *panels, uint item, Cells scores, float largest[ROWS], float total[ROWS], Sums sums) {
    float before[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++)
        before[i] = largest[i];
    FOR_CELLS(i, j)
        largest[i] = fmax(largest[i], scores[i][j]);
    across_rows(panels, item, 0, largest);
    UNROLL for (int i = 0; i < ROWS; i++) {
        float shift = largest[i] == -INFINITY ? 0.0f : largest[i], kept = exp2((before[i] - shift) * TO_BASE_2);
        total[i] *= kept;
        UNROLL for (int j = 0; j < ROWS; j++)
            total[i] += scores[i][j] = exp2((scores[i][j] - shift) * TO_BASE_2);
        UNROLL for (int j = 0; j < COLUMNS; j++)
            sums[i][j] *= kept;
    }
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1))) SUB_GROUP_ATTRIBUTE kernel void run(PARAMETERS) {
    local float panels[(2 * SIDE + TILE) * LINE] __attribute__((aligned(16)));
    Rows rows = find_rows(get_group_id(0));
    uint item = get_local_id(0);
    int own = rows.own + item / SIDE * ROWS;
    float largest[ROWS], total[ROWS];
    Sums sums[RESULTS];
    UNROLL for (int i = 0; i < ROWS; i++) {
        largest[i] = -INFINITY;
        total[i] = 0.0f;
        UNROLL for (int j = 0; j < RESULTS * COLUMNS; j++)
            sums[j / COLUMNS][i][j % COLUMNS] = 0.0f;
    }
    ROLLED for (int first = rows.first; first < rows.end; first += TILE) {
        Cells scores;
        multiply_rows(ARGUMENTS, 0, rows, first, item, panels, scores);
        if (needs_masking(rows.own, first)) {
            FOR_CELLS(i, j)
                scores[i][j] = masked(ARGUMENTS, SCORE_AT(i, j), scores[i][j]);
        }
#if BACKWARD
        Cells slopes;
        multiply_rows(ARGUMENTS, 1, rows, first, item, panels, slopes);
        FOR_CELLS(i, j) {
            int query = QUERY(own + i, first + (int)(item % SIDE) * ROWS + j);
            float power = scores[i][j] * TO_BASE_2 - *log_sum_of(ARGUMENTS, rows.head, query);
            float slope = dropped(ARGUMENTS, SCORE_AT(i, j), slopes[i][j]) - *delta_of(ARGUMENTS, rows.head, query);
            scores[i][j] = exp2(power > 0.0f ? 0.0f : power);
            slopes[i][j] = gated(ARGUMENTS, SCORE_AT(i, j), scores[i][j] * slope);
        }
        add_weighted_rows(ARGUMENTS, 0, rows, first, item, panels, slopes, sums[0]);
#else
        online_softmax(panels, item, scores, largest, total, sums[0]);
#endif
#if OWNS_KEYS || !BACKWARD
        FOR_CELLS(i, j)
            scores[i][j] = dropped(ARGUMENTS, SCORE_AT(i, j), scores[i][j]);
        add_weighted_rows(ARGUMENTS, 1, rows, first, item, panels, scores, sums[OWNS_KEYS]);
#endif
    }
#if !BACKWARD
    across_rows(panels, item, 1, total);
#endif
    UNROLL for (int i = 0; i < ROWS; i++) {
        if (own + i < OWN_ROWS && item % SIDE == 0)
            store_softmax(ARGUMENTS, rows, own + i, largest[i], total[i]);
        float share = total[i] == 0.0f ? 0.0f : 1.0f / total[i];
        UNROLL for (int j = 0; j < RESULTS * COLUMNS; j++) {
            int which = j / COLUMNS, column = rows.column + item % SIDE * COLUMNS + j % COLUMNS;
            if (own + i < OWN_ROWS && column < HEAD)
                store_result(ARGUMENTS, which, rows.head, own + i, column,
                             sums[which][i][j % COLUMNS] * (BACKWARD ? RESULT_FACTOR(which) : share));
        }
    }
}
