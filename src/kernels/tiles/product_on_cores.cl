/* The matrix product for CPUs. One work-item owns a tile. It copies a panel of B to its stack, and runs register tiles down the rows of A,
 * which it reads where they lie. Rows from used_rows on are padding, and give zeros. */
#define VECTORS (PART_N / VECTOR_LANES)
#define SHORT_PART (HAS_SPARE_ROWS ? PART_M / 2 : 0) /* rows, for where the used ones end */
typedef JOIN(REAL, VECTOR_LANES) Vector;
typedef Out __attribute__((may_alias)) OutOfVectors;

#if !B_IN_COLUMNS
typedef Run __attribute__((aligned(1), may_alias)) RunOfVectors;

/* Columns past the edge repeat the last ones, as their results are dropped. */
FUNCTION Run panel_run(PARAMETERS, Tile tile, int n, int k) {
    n = COLUMNS % TILE_N ? SMALLER(tile.n + n, COLUMNS - (B_ALONG_K ? 1 : B_LANES)) : tile.n + n;
    return load_b(ARGUMENTS, tile.g, n, k);
}

FUNCTION void pack_panel(PARAMETERS, Tile tile, int first, int k0, int count, Vector *panel) {
    Real __attribute__((may_alias)) *values = (Real *)panel;
#if B_ALONG_K
    ROLLED for (int n = 0; n < PART_N; n += B_LANES)
        ROLLED for (int k = 0; k < count; k += B_LANES) {
            Run square[B_LANES];
            UNROLL for (int i = 0; i < B_LANES; i++)
                square[i] = panel_run(ARGUMENTS, tile, first + n + i, k0 + k);
#if B_LANES > 1
            TRANSPOSE(Run, B_LANES, square)
#endif
            UNROLL for (int i = 0; i < B_LANES; i++)
                *(RunOfVectors *)(values + (k + i) * PART_N + n) = square[i];
        }
#else
    for (int k = 0; k < count; k++)
#if B_LANES > 1
        UNROLL
#endif
        for (int n = 0; n < PART_N; n += B_LANES)
            *(RunOfVectors *)(values + k * PART_N + n) = panel_run(ARGUMENTS, tile, first + n, k0 + k);
#endif
}
#endif

/* An instruction for bytes takes STEP_K neighbours along the depth as one word. */
#if STEP_K > 1
typedef JOIN(int, VECTOR_LANES) Lanes;
#define A_AT(row, k) (Lanes)(*(global const int *)(row + k0 + (k)))
#define AS_REALS(sums) __builtin_convertvector(sums, Vector)
#else
typedef Vector Lanes;
#define AS_REALS(sums) (sums)
#define A_AT(row, k) widen(row[offsets[k]])
#endif

/* Weights that are packed in columns are their own panel. While one is in use, the parts ask for the next. */
#if B_IN_COLUMNS
typedef global const Lanes *Panel;
#define PANEL_AT(panel, step, j) (panel)[(j) * (DEPTH / STEP_K) + (step)]
#define PREFETCH_NEXT(panel, step, part) PREFETCH_LATER(&PANEL_AT(panel, step, VECTORS + (part) % VECTORS))
#else
typedef const Lanes *Panel;
#define PANEL_AT(panel, step, j) (panel)[(step) * VECTORS + (j)]
#define PREFETCH_NEXT(panel, step, part)
#endif

/* Adds `height` rows, at most PART_M, times a panel to the results at `c`. Summing each panel apart keeps a long
 * product accurate. */
FUNCTION void multiply_part(PARAMETERS, Tile tile, int first, int height, int k0, int count, const long *offsets,
                            Panel panel, Vector *c) {
    Lanes sums[PART_M][VECTORS];
    global const Element *rows[PART_M];
    int inside;
    UNROLL for (int i = 0; i < PART_M; i++) {
        rows[i] = locate(ARGUMENTS, 0, tile, first + i, 0, &inside);
        UNROLL for (int j = 0; j < VECTORS; j++)
            sums[i][j] = 0;
    }
    ROLLED for (int step = 0; step < count / STEP_K; step++) {
        PREFETCH_NEXT(panel, step, first / PART_M);
        UNROLL for (int i = 0; i < PART_M; i++) {
            if (i >= height)
                continue;
#if A_SEPARABLE
            Lanes a = A_AT(rows[i], step * STEP_K);
#else
            global const Element *source = locate(ARGUMENTS, 0, tile, first + i, k0 + step, &inside);
            Real a = inside ? widen(*source) : 0;
#endif
            UNROLL for (int j = 0; j < VECTORS; j++)
                INSTRUCTION(a, PANEL_AT(panel, step, j), sums[i][j]);
        }
    }
    UNROLL for (int i = 0; i < PART_M; i++)
        UNROLL for (int j = 0; j < VECTORS; j++) {
            Vector sum = AS_REALS(sums[i][j]);
            c[i * (TILE_N / VECTOR_LANES) + j] = k0 == tile.k ? sum : sum + c[i * (TILE_N / VECTOR_LANES) + j];
        }
}

__attribute__((reqd_work_group_size(1, 1, 1))) kernel void run(PARAMETERS) {
    Tile tile = find_tile(get_global_id(0));
    int rows = SMALLER(TILE_M, ROWS - tile.m), columns = SMALLER(TILE_N, COLUMNS - tile.n), inside;
    Vector c[TILE_M * TILE_N / VECTOR_LANES];
    int used = clamp(used_rows(ARGUMENTS) - tile.m, 0, rows);
    long offsets[TILE_K];
    ROLLED for (int k0 = tile.k; k0 < tile.k_end && used; k0 += TILE_K) {
        int count = SMALLER(TILE_K, tile.k_end - k0);
        ROLLED for (int k = 0; k < count && A_SEPARABLE && STEP_K == 1; k++)
            offsets[k] = locate_a(ARGUMENTS, tile.g, 0, k0 + k, &inside) - locate_a(ARGUMENTS, tile.g, 0, 0, &inside);
        ROLLED for (int n = 0; n < columns; n += PART_N) {
#if B_IN_COLUMNS
            Panel panel = (Panel)locate_b(ARGUMENTS, tile.g, tile.n + n, k0, &inside);
#else
            Vector panel[TILE_K * VECTORS];
            pack_panel(ARGUMENTS, tile, n, k0, count, panel);
#endif
            int m = 0;
            ROLLED for (; m < used - SHORT_PART; m += PART_M)
                multiply_part(ARGUMENTS, tile, m, PART_M, k0, count, offsets, panel, c + (m * TILE_N + n) / VECTOR_LANES);
#if SHORT_PART
            if (m < used)
                multiply_part(ARGUMENTS, tile, m, SHORT_PART, k0, count, offsets, panel, c + (m * TILE_N + n) / VECTOR_LANES);
#endif
        }
    }
    Out sums[TILE_N / OUT_LANES][2 * SUMS + 1];
    ROLLED for (int n = 0; n < columns && SUMS; n += OUT_LANES)
        begin_sums(ARGUMENTS, tile.m, tile.n + n, used ? ((OutOfVectors *)c)[n / OUT_LANES] : (Out)(0), sums[n / OUT_LANES]);
    ROLLED for (int m = 0; m < used; m++)
        ROLLED for (int n = 0; n < columns; n += OUT_LANES)
            finish(ARGUMENTS, tile.matrix, tile.m + m, tile.n + n, ((OutOfVectors *)c)[(m * TILE_N + n) / OUT_LANES],
                   sums[n / OUT_LANES]);
#if HAS_SPARE_ROWS
    /* In this order, an activation of the padding is computed once for each column. */
    ROLLED for (int n = 0; n < columns; n += OUT_LANES)
        ROLLED for (int m = used; m < rows; m++)
            finish(ARGUMENTS, tile.matrix, tile.m + m, tile.n + n, (Out)(0), sums[n / OUT_LANES]);
#endif
    ROLLED for (int n = 0; n < columns && SUMS; n += OUT_LANES)
        store_sums(ARGUMENTS, tile.number, tile.n + n, sums[n / OUT_LANES]);
}
