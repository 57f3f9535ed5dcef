/* For any GPU. Tiles of A and B pass through registers to local memory, with K as the slow axis, while the previous
 * ones are multiplied. A work-item owns squares of 4 by 4 results, spread over the tile. */
#define ITEMS_M (TILE_M / PART_M)
#define ITEMS_N (TILE_N / PART_N)
#define PITCH(is_b) ((is_b) ? TILE_N + 4 : TILE_M + 4)
#define STAGE_SIZE (TILE_K * (PITCH(0) + PITCH(1)))
#define EXTENT(is_b) ((is_b) ? TILE_N : TILE_M)
#define WIDTH(is_b) ((is_b) ? B_LANES : A_LANES)
#define ALONG_K(is_b) ((is_b) ? B_ALONG_K : A_ALONG_K)
#define RUNS(is_b) (EXTENT(is_b) * TILE_K / WIDTH(is_b))
#define HELD(is_b) (CEIL_DIV(RUNS(is_b), ITEMS) * WIDTH(is_b))
typedef JOIN(REAL, 4) Real4;

/* The row and depth, within a tile, of a work-item's i-th run of neighbouring elements. */
FUNCTION int2 place_of_run(int is_b, uint item, int i) {
    uint across = (ALONG_K(is_b) ? TILE_K : EXTENT(is_b)) / WIDTH(is_b), run = item + i * ITEMS;
    int fast = (ITEMS % across ? run : item) % across * WIDTH(is_b);
    int slow = ITEMS % across ? run / across : item / across + i * (ITEMS / across);
    return ALONG_K(is_b) ? (int2)(slow, fast) : (int2)(fast, slow);
}

FUNCTION int has_run(int is_b, int item, int i) {
    return RUNS(is_b) % ITEMS == 0 || item + i * ITEMS < RUNS(is_b);
}

FUNCTION void fetch(PARAMETERS, int is_b, Tile tile, int k0, int item, Real *held) {
    UNROLL for (int i = 0; i < HELD(is_b) / WIDTH(is_b); i++) {
        int2 place = place_of_run(is_b, item, i);
        int inside;
        global const Element *source = locate(ARGUMENTS, is_b, tile, place.x, k0 + place.y, &inside);
        JOIN(ELEMENT, 4) run = 0;
        if (inside && has_run(is_b, item, i)) {
            if (WIDTH(is_b) == 4)
                run = *(global const JOIN(ELEMENT, 4) *)source;
            else if (WIDTH(is_b) == 2)
                run.lo = *(global const JOIN(ELEMENT, 2) *)source;
            else
                run.x = *source;
        }
        UNROLL for (int lane = 0; lane < WIDTH(is_b); lane++)
            held[i * WIDTH(is_b) + lane] = widen(lane == 0 ? run.x : lane == 1 ? run.y : lane == 2 ? run.z : run.w);
    }
}

FUNCTION void deposit(int is_b, int item, const Real *held, local Real *stage) {
    UNROLL for (int i = 0; i < HELD(is_b) / WIDTH(is_b); i++) {
        int2 place = place_of_run(is_b, item, i);
        local Real *target = stage + is_b * TILE_K * PITCH(0) + place.y * PITCH(is_b) + place.x;
        const Real *run = held + i * WIDTH(is_b);
        if (!has_run(is_b, item, i))
            continue;
        if (WIDTH(is_b) == 4 && !ALONG_K(is_b))
            *(local Real4 *)target = (Real4)(run[0], run[1], run[2], run[3]);
        else
            UNROLL for (int lane = 0; lane < WIDTH(is_b); lane++)
                target[ALONG_K(is_b) ? lane * PITCH(is_b) : lane] = run[lane];
    }
}

FUNCTION void multiply(local const Real *stage, int x, int y, Real4 c[PART_M][PART_N / 4]) {
    UNROLL for (int k = 0; k < TILE_K; k++) {
        local const Real4 *a = (local const Real4 *)(stage + k * PITCH(0)) + y;
        local const Real4 *b = (local const Real4 *)(stage + TILE_K * PITCH(0) + k * PITCH(1)) + x;
        Real4 columns[PART_N / 4];
        UNROLL for (int j = 0; j < PART_N / 4; j++)
            columns[j] = b[j * ITEMS_N];
        UNROLL for (int i = 0; i < PART_M / 4; i++) {
            Real4 rows = a[i * ITEMS_M];
            UNROLL for (int j = 0; j < PART_N / 4; j++) {
                c[4 * i][j] += rows.x * columns[j];
                c[4 * i + 1][j] += rows.y * columns[j];
                c[4 * i + 2][j] += rows.z * columns[j];
                c[4 * i + 3][j] += rows.w * columns[j];
            }
        }
    }
}

FUNCTION Out part_of(Real4 four, int first) {
#if OUT_LANES == 4
    return four;
#elif OUT_LANES == 2
    return first ? four.hi : four.lo;
#else
    return first == 0 ? four.x : first == 1 ? four.y : first == 2 ? four.z : four.w;
#endif
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1))) kernel void run(PARAMETERS) {
    local Real4 memory[LARGER(STAGES * STAGE_SIZE, SUMS * ITEMS_M * TILE_N) / 4];
    Tile tile = find_tile(get_group_id(0));
    uint item = get_local_id(0);
#if ITEMS_N % 8 == 0 && ITEMS_M % 4 == 0
    /* 32 neighbours form a block of 4 by 8, which reads few distinct words. */
    int x = item % 8 + item / 32 % (ITEMS_N / 8) * 8, y = item / 8 % 4 + item / 32 / (ITEMS_N / 8) * 4;
#else
    int x = item % ITEMS_N, y = item / ITEMS_N;
#endif
    Real4 c[PART_M][PART_N / 4];
    UNROLL for (int i = 0; i < PART_M; i++)
        UNROLL for (int j = 0; j < PART_N / 4; j++)
            c[i][j] = 0;
    Real a[HELD(0)], b[HELD(1)];
    fetch(ARGUMENTS, 0, tile, tile.k, item, a);
    fetch(ARGUMENTS, 1, tile, tile.k, item, b);
    _Pragma("unroll 1") for (int k0 = tile.k, turn = 0; k0 < tile.k_end; k0 += TILE_K, turn = STAGES - 1 - turn) {
        local Real *stage = (local Real *)memory + turn * STAGE_SIZE;
        deposit(0, item, a, stage);
        deposit(1, item, b, stage);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (k0 + TILE_K < tile.k_end) {
            fetch(ARGUMENTS, 0, tile, k0 + TILE_K, item, a);
            fetch(ARGUMENTS, 1, tile, k0 + TILE_K, item, b);
        }
        multiply(stage, x, y, c);
        if (STAGES == 1)
            barrier(CLK_LOCAL_MEM_FENCE);
    }

    local Out *totals = (local Out *)memory;
    Out sums[SUMS + 1];
    if (SUMS)
        barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int column = 0; column < PART_N; column += OUT_LANES) {
        int n = (column / 4 * ITEMS_N + x) * 4 + column % 4;
        UNROLL for (int sum = 0; sum < SUMS; sum++)
            sums[sum] = 0;
        UNROLL for (int i = 0; i < PART_M; i++) {
            int m = tile.m + (i / 4 * ITEMS_M + y) * 4 + i % 4;
            if (has_row(m) && has_column(tile.n + n))
                finish(ARGUMENTS, tile.matrix, m, tile.n + n, part_of(c[i][column / 4], column % 4), sums);
        }
        UNROLL for (int sum = 0; sum < SUMS; sum++)
            totals[((sum * ITEMS_M + y) * TILE_N + n) / OUT_LANES] = sums[sum];
    }
    if (SUMS) {
        barrier(CLK_LOCAL_MEM_FENCE);
        store_totals(ARGUMENTS, tile, totals, ITEMS_M, item);
    }
}
