/* The matrix product for CPUs. One work-item owns a tile. It copies a panel of B to its stack, and runs register tiles down the rows of A,
 * which it reads where they lie. */
#define VECTORS (PART_N / VECTOR_LANES)
typedef JOIN(REAL, VECTOR_LANES) Vector;
typedef Out __attribute__((may_alias)) OutOfVectors;

FUNCTION void pack_panel(PARAMETERS, Tile tile, int first, int k0, int count, Vector *panel) {
    Real __attribute__((may_alias)) *values = (Real *)panel;
    int inside;
#if B_LANES > 1 && !IS_BF16 && !IS_F16
    typedef JOIN(REAL, B_LANES) __attribute__((aligned(1), may_alias)) Run;
#endif
#if B_LANES > 1 && B_ALONG_K
    /* Squares are turned in registers, by dealing out even and odd lanes until each has come round. */
    ROLLED for (int n = 0; n < PART_N; n += B_LANES)
        ROLLED for (int k = 0; k < count; k += B_LANES) {
            JOIN(REAL, B_LANES) square[B_LANES], dealt[B_LANES];
            UNROLL for (int i = 0; i < B_LANES; i++) {
                global const Element *source = locate(ARGUMENTS, 1, tile, first + n + i, k0 + k, &inside);
                square[i] = inside ? *(global const Run *)source : (Run)(0);
            }
            UNROLL for (int round = 1; round < B_LANES; round *= 2) {
                UNROLL for (int i = 0; i < B_LANES / 2; i++) {
                    dealt[i] = (JOIN(REAL, B_LANES))(square[2 * i].even, square[2 * i + 1].even);
                    dealt[B_LANES / 2 + i] = (JOIN(REAL, B_LANES))(square[2 * i].odd, square[2 * i + 1].odd);
                }
                UNROLL for (int i = 0; i < B_LANES; i++)
                    square[i] = dealt[i];
            }
            UNROLL for (int i = 0; i < B_LANES; i++)
                *(Run *)(values + (k + i) * PART_N + n) = square[i];
        }
#elif B_LANES > 1 && !IS_BF16 && !IS_F16
    for (int k = 0; k < count; k++)
        UNROLL for (int n = 0; n < PART_N; n += B_LANES) {
            global const Element *source = locate(ARGUMENTS, 1, tile, first + n, k0 + k, &inside);
            *(Run *)(values + k * PART_N + n) = inside ? *(global const Run *)source : (Run)(0);
        }
#else
    ROLLED for (int outer = 0; outer < (B_ALONG_K ? PART_N : count); outer++)
        for (int inner = 0; inner < (B_ALONG_K ? count : PART_N); inner++) {
            int n = B_ALONG_K ? outer : inner, k = B_ALONG_K ? inner : outer, lane = B_ALONG_K ? 0 : n % B_LANES;
            global const Element *source = locate(ARGUMENTS, 1, tile, first + n - lane, k0 + k, &inside);
            values[k * PART_N + n] = inside ? widen(source[lane]) : 0;
        }
#endif
}

/* Adds PART_M rows times a panel to the results at `c`. Summing each panel apart keeps a long product accurate. */
FUNCTION void multiply_part(PARAMETERS, Tile tile, int first, int k0, int count, const long *offsets,
                            const Vector *panel, Vector *c) {
    Vector sums[PART_M][VECTORS];
    global const Element *rows[PART_M];
    int inside;
    UNROLL for (int i = 0; i < PART_M; i++) {
        rows[i] = locate(ARGUMENTS, 0, tile, first + i, 0, &inside);
        UNROLL for (int j = 0; j < VECTORS; j++)
            sums[i][j] = 0;
    }
    ROLLED for (int k = 0; k < count; k++)
        UNROLL for (int i = 0; i < PART_M; i++) {
#if A_SEPARABLE
            Real a = widen(rows[i][offsets[k]]);
#else
            global const Element *source = locate(ARGUMENTS, 0, tile, first + i, k0 + k, &inside);
            Real a = inside ? widen(*source) : 0;
#endif
            UNROLL for (int j = 0; j < VECTORS; j++)
                INSTRUCTION(a, panel[k * VECTORS + j], sums[i][j]);
        }
    UNROLL for (int i = 0; i < PART_M; i++)
        UNROLL for (int j = 0; j < VECTORS; j++)
            c[i * (TILE_N / VECTOR_LANES) + j] = k0 == tile.k ? sums[i][j] : sums[i][j] + c[i * (TILE_N / VECTOR_LANES) + j];
}

__attribute__((reqd_work_group_size(1, 1, 1))) kernel void run(PARAMETERS) {
    Tile tile = find_tile(get_global_id(0));
    int rows = SMALLER(TILE_M, ROWS - tile.m), columns = SMALLER(TILE_N, COLUMNS - tile.n), inside;
    Vector c[TILE_M * TILE_N / VECTOR_LANES], panel[TILE_K * VECTORS];
    long offsets[TILE_K];
    ROLLED for (int k0 = tile.k; k0 < tile.k_end; k0 += TILE_K) {
        int count = SMALLER(TILE_K, tile.k_end - k0);
        ROLLED for (int k = 0; k < count && A_SEPARABLE; k++)
            offsets[k] = locate_a(ARGUMENTS, tile.g, 0, k0 + k, &inside) - locate_a(ARGUMENTS, tile.g, 0, 0, &inside);
        ROLLED for (int n = 0; n < columns; n += PART_N) {
            pack_panel(ARGUMENTS, tile, n, k0, count, panel);
            ROLLED for (int m = 0; m < rows; m += PART_M)
                multiply_part(ARGUMENTS, tile, m, k0, count, offsets, panel, c + (m * TILE_N + n) / VECTOR_LANES);
        }
    }
    Out sums[TILE_N / OUT_LANES][2 * SUMS + 1];
    ROLLED for (int n = 0; n < columns && SUMS; n += OUT_LANES)
        begin_sums(ARGUMENTS, tile.m, tile.n + n, ((OutOfVectors *)c)[n / OUT_LANES], sums[n / OUT_LANES]);
    ROLLED for (int m = 0; m < rows; m++)
        ROLLED for (int n = 0; n < columns; n += OUT_LANES)
            finish(ARGUMENTS, tile.matrix, tile.m + m, tile.n + n, ((OutOfVectors *)c)[(m * TILE_N + n) / OUT_LANES],
                   sums[n / OUT_LANES]);
    ROLLED for (int n = 0; n < columns && SUMS; n += OUT_LANES)
        store_sums(ARGUMENTS, tile.number, tile.n + n, sums[n / OUT_LANES]);
}
