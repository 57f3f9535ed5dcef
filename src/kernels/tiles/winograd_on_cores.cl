/* Winograd's algorithm in one kernel, for CPUs. A work-item transforms BLOCK tiles onto its stack and multiplies them
 * there, so they never leave its caches. The generator has given `matrices`, which are the transformed filters or the
 * partial sums of their gradient, and the transforms of one vector of a tile's planes. */
#define IN_RUNS (IN_PLANES / VECTOR_LANES)
#define OUT_RUNS (OUT_PLANES / VECTOR_LANES)
#define FOR_PART(i, j) UNROLL for (int i = 0; i < PART_M; i++) UNROLL for (int j = 0; j < VECTORS; j++)
typedef float __attribute__((may_alias)) Lane;

#if SUMS_TILES
__attribute__((reqd_work_group_size(1, 1, 1))) kernel void run(PARAMETERS) {
    int start = get_global_id(0) * CHUNK, end = SMALLER(start + CHUNK, TILES);
    global Vector *results = (global Vector *)matrices(ARGUMENTS) + get_global_id(0) * CELLS * OUT_PLANES * IN_RUNS;
    Vector inputs[CELLS][INPUT_PITCH], slopes[CELLS][OUTPUT_PITCH];
    ROLLED for (int first = start; first < end; first += BLOCK) {
        int count = SMALLER(BLOCK, end - first);
        ROLLED for (int i = 0; i < count * IN_RUNS; i++)
            spread_input(ARGUMENTS, first + i / IN_RUNS, i % IN_RUNS, &inputs[0][i]);
        ROLLED for (int i = 0; i < count * OUT_RUNS; i++)
            spread_slope(ARGUMENTS, first + i / OUT_RUNS, i % OUT_RUNS, &slopes[0][i]);
        ROLLED for (int row = 0; row < CELLS * OUT_PLANES; row += PART_M)
            ROLLED for (int run = 0; run < IN_RUNS; run += VECTORS) {
                const Lane *a = (const Lane *)slopes[row / OUT_PLANES] + row % OUT_PLANES;
                global Vector *c = results + row * IN_RUNS + run;
                Vector sums[PART_M][VECTORS];
                FOR_PART(i, j)
                    sums[i][j] = 0.0f;
                ROLLED for (int k = 0; k < count; k++)
                    FOR_PART(i, j)
                        sums[i][j] += a[k * OUT_PLANES + i] * inputs[row / OUT_PLANES][k * IN_RUNS + run + j];
                if (first > start)
                    FOR_PART(i, j)
                        sums[i][j] += c[i * IN_RUNS + j];
                FOR_PART(i, j)
                    c[i * IN_RUNS + j] = sums[i][j];
            }
    }
}
#else
__attribute__((reqd_work_group_size(1, 1, 1))) kernel void run(PARAMETERS) {
    int first = get_global_id(0) * BLOCK, count = SMALLER(BLOCK, TILES - first);
    Vector inputs[CELLS][INPUT_PITCH], products[CELLS][OUTPUT_PITCH];
    ROLLED for (int i = 0; i < BLOCK * IN_RUNS; i++)
        spread_input(ARGUMENTS, SMALLER(first + i / IN_RUNS, TILES - 1), i % IN_RUNS, &inputs[0][i]);
    ROLLED for (int run = 0; run < OUT_RUNS; run += VECTORS) {
        ROLLED for (int cell = 0; cell < CELLS; cell++) {
            global const Vector *b = (global const Vector *)matrices(ARGUMENTS) + cell * IN_PLANES * OUT_RUNS + run;
            Vector sums[PART_M][VECTORS];
            FOR_PART(i, j)
                sums[i][j] = 0.0f;
            ROLLED for (int k = 0; k < IN_PLANES; k++)
                FOR_PART(i, j)
                    sums[i][j] += ((const Lane *)inputs[cell])[i * IN_PLANES + k] * b[k * OUT_RUNS + j];
            FOR_PART(i, j)
                products[cell][i * VECTORS + j] = sums[i][j];
        }
        ROLLED for (int i = 0; i < count * VECTORS; i++)
            join_output(ARGUMENTS, first + i / VECTORS, run + i % VECTORS, &products[0][i]);
    }
}
#endif
