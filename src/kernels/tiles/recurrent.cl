/* A recurrent layer's loop over time. A work-group's tile is SIDE examples by SIDE units. Its sub-groups share out the
 * depth, each with its part of the units' weights in registers, and add up their products in local memory, where each
 * work-item then finishes one cell.
 *
 * A step needs the step before it from every tile of the same examples. So each work-group's PROGRESS counts its steps from
 * `ticket`, which differs at each launch, and work-groups wait for each other. That needs them all to be running. One
 * that waits in vain starts again alone, and computes all tiles of its examples: slowly, but with the same bits. */
#define TILES (WIDTH / SIDE)
#define ROW_TILES CEIL_DIV(BATCH, SIDE)
#define ROUNDS CEIL_DIV(ROW_TILES, SHARES)
#define SUB_GROUPS (ITEMS / LANES)
#define BLOCKS_N (PART_N / STEP_N)
/* A lane reads 16 bytes of each of its rows at once, which serve two instructions. So depths are numbered otherwise
 * than the layouts say, but alike in both operands. */
#define RUN (2 * STEP_K)
#define DEPTH (BACKWARD ? GATES * WIDTH : WIDTH)
#define RUNS CEIL_DIV(DEPTH, RUN * SUB_GROUPS)
#define FIRST_DEPTH(run, item) (((run)*SUB_GROUPS + (item) / LANES) * RUN)
#define WITHIN_RUN(column, second) ((column) % 8 * 4 + (second)*4 + (column) / 8 * 2)
#define RUNS_AT_ONCE SMALLER(RUNS, 8)
#if EMULATED
#define EACH ROLLED
#else
#define EACH UNROLL
#endif

typedef uint Weights[RUNS][2][BLOCKS_N * B_WORDS];

FUNCTION void load_weights(PARAMETERS, int tile, uint item, Weights weights) {
    EACH for (int run = 0; run < RUNS; run++)
        EACH for (int i = 0; i < 2 * BLOCKS_N * B_WORDS; i++) {
            int second = i / (BLOCKS_N * B_WORDS), word = i % (BLOCKS_N * B_WORDS), e = word % B_WORDS * 2;
            int column = word / B_WORDS * STEP_N + b_row(item % LANES, e), unit = tile * SIDE + column % SIDE;
            int k = FIRST_DEPTH(run, item) + WITHIN_RUN(b_column(item % LANES, e), second);
            float pair[2] = {0.0f, 0.0f};
            UNROLL for (int j = 0; j < 2 && FIRST_DEPTH(run, item) < DEPTH; j++)
                pair[j] = BACKWARD ? weight_of(ARGUMENTS, k / WIDTH, k % WIDTH + j, unit) : weight_of(ARGUMENTS, column / SIDE, unit, k + j);
            weights[run][second][word] = pack_pair(pair[0], pair[1]);
        }
}

/* Leaves the sub-group's share of the tile's sums in local memory. */
FUNCTION void multiply_step(PARAMETERS, int step, int first_example, uint item, Weights weights, local uchar *memory) {
    uint lane = item % LANES;
    Accumulator c[2][BLOCKS_N];
    EACH for (int j = 0; j < 2 * BLOCKS_N; j++)
        c[j / BLOCKS_N][j % BLOCKS_N] = 0;
    EACH for (int first = 0; first < RUNS; first += RUNS_AT_ONCE) {
        uint4 rows[RUNS_AT_ONCE][2];
        EACH for (int i = 0; i < 2 * SMALLER(RUNS_AT_ONCE, RUNS - first); i++) {
            int example = SMALLER(first_example + (int)a_row(lane, i % 2 * 2), BATCH - 1), k = FIRST_DEPTH(first + i / 2, item);
            rows[i / 2][i % 2] = DEPTH % (RUN * SUB_GROUPS) && k >= DEPTH
                                     ? (uint4)(0)
                                     : read_from_others(EXCHANGED + AT(EXCHANGED_ROW(step - 1), example, EXCHANGED_WIDTH) + k +
                                                        WITHIN_RUN(a_column(lane, 0), 0));
        }
        EACH for (int run = 0; run < SMALLER(RUNS_AT_ONCE, RUNS - first); run++)
            EACH for (int second = 0; second < 2; second++) {
                uint2 upper = second ? rows[run][0].hi : rows[run][0].lo, lower = second ? rows[run][1].hi : rows[run][1].lo;
                uint a[] = {upper.x, lower.x, upper.y, lower.y};
                multiply_fragments(memory, item, a, weights[first + run][second], BLOCKS_N, c[BACKWARD ? second : 0]);
            }
    }
    EACH for (int j = 0; j < BLOCKS_N; j++) {
        Accumulator sum = BACKWARD ? c[0][j] + c[1][j] : c[0][j];
        UNROLL for (int e = 0; e < D_ELEMENTS; e += 2)
            *(local float2 *)((local float *)memory + (item / LANES * SIDE + d_row(lane, e)) * PITCH + j * STEP_N + d_column(lane, e)) =
                e ? sum.hi : sum.lo;
    }
}

FUNCTION void finish_step(PARAMETERS, int step, int example, int unit, uint item, Cell cell, local const float *shares) {
    float sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) {
        sums[i] = 0.0f;
        UNROLL for (int part = 0; part < SUB_GROUPS; part++)
            sums[i] += shares[(part * SIDE + item / SIDE) * PITCH + i * SIDE + item % SIDE];
        sums[i] = step ? sums[i] : 0.0f;
    }
    finish_cell(ARGUMENTS, step, example, unit, cell, sums);
}

FUNCTION int has_reached(global long *progress, ulong ticket, int steps) {
    ROLLED for (int tries = 0; tries < PATIENCE; tries++)
        if (acquire(progress) - ticket - steps <= LENGTH)
            return 1;
    return 0;
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1))) kernel void run(PARAMETERS) {
    local uint4 lines[(EMULATION_OFFSET + EMULATED * SUB_GROUPS * (PART_M + PART_N) * STEP_K * 4) / 16];
    local int gave_up;
    local uchar *memory = (local uchar *)lines;
    uint item = get_local_id(0), own_tile = get_group_id(0) % TILES, share = get_group_id(0) / TILES;
    Weights weights;
    if (!item)
        gave_up = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (int alone = 0; alone <= gave_up; alone++)
        ROLLED for (uint job = 0; job < (LENGTH + 1) * (alone ? TILES : 1); job++) {
            uint tile = alone ? job % TILES : own_tile;
            int step = alone ? job / TILES : job, unit = tile * SIDE + item % SIDE;
            if (alone || !job)
                load_weights(ARGUMENTS, tile, item, weights);
            ROLLED for (int round = 0; round < ROUNDS; round++) {
                int rows = round * SHARES + share, example = rows * SIDE + item / SIDE;
                Cell cell = read_cell(ARGUMENTS, step, SMALLER(example, BATCH - 1), unit);
                if (item < TILES && step && !round && !gave_up && !has_reached(PROGRESS + share * TILES + item, ticket, step))
                    gave_up = 1;
                barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
                int works = (ROW_TILES % SHARES == 0 || rows < ROW_TILES) && gave_up == alone;
                if (EMULATED || (step && works))
                    multiply_step(ARGUMENTS, LARGER(step, 1), rows * SIDE, item, weights, memory);
                barrier(CLK_LOCAL_MEM_FENCE);
                if (works && example < BATCH)
                    finish_step(ARGUMENTS, step, example, unit, item, cell, (local float *)memory);
            }
            /* On real hardware, the first-run check must see that a work-group gave up. */
            int reports = item == ITEMS - 1 && gave_up == alone && tile == own_tile && (EMULATED || !alone);
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
            if (reports)
                release(PROGRESS + share * TILES + tile, ticket + step + 1);
        }
}
