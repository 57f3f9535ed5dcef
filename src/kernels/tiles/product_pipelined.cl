/* The matrix product with producers and consumers. A work-group stays on its compute unit and takes every
 * GROUP_COUNT-th tile. Some warp groups only copy, into a ring of stages, and so run on into the next tile while results
 * are stored. The others multiply and store, ITEMS to each of ACTIVE_TILES. With two, they take turns at the matrix units, so
 * that one's epilogue hides behind the other's products.
 *
 * Each stage has two gates in local memory, which open once for each lap of the ring: one when its copies have landed,
 * and one when its products are done. */
#define FULL(step) (GATES_OFFSET + (step) % STAGES * 16)
#define EMPTY(step) (FULL(step) + 8)
#define LAP(step) ((step) / STAGES % 2)
#define FOR_OWN_TILES(number) ROLLED for (uint number = get_group_id(0); number < TILE_COUNT; number += GROUP_COUNT)
#define TURN(slot) (3 + (slot)) /* a barrier's number */

FUNCTION void produce_step(PARAMETERS, Tile tile, int k0, uint item, local uchar *memory, uint step) {
    UNROLL for (int is_b = 0; is_b < 2; is_b++)
        copy_operand(ARGUMENTS, is_b, tile, k0, item, memory, step % STAGES * STAGE_BYTES);
}

#if EMULATED
/* Nothing runs side by side, so one set of consumers does all. */
__attribute__((reqd_work_group_size(ITEMS, 1, 1))) kernel void run(PARAMETERS) {
    local uint4 lines[LOCAL_BYTES / 16] __attribute__((aligned(LOCAL_ALIGNMENT)));
    local uchar *memory = (local uchar *)lines;
    uint item = get_local_id(0), step = 0;
    FOR_OWN_TILES(number) {
        Tile tile = find_tile(number);
        Accumulator c[BLOCKS_M][BLOCKS_N];
        begin_products(c);
        ROLLED for (int k0 = tile.k; k0 < tile.k_end; k0 += TILE_K, step++) {
            ROLLED for (uint producer = item; producer < STAGING_ITEMS; producer += ITEMS)
                produce_step(ARGUMENTS, tile, k0, producer, memory, step);
            barrier(CLK_LOCAL_MEM_FENCE);
            multiply_tiles(memory, step % STAGES * STAGE_BYTES, item, c);
        }
        store_tile(ARGUMENTS, tile, item, memory + STAGES * STAGE_BYTES + number / GROUP_COUNT % ACTIVE_TILES * EPILOGUE_BYTES, c);
    }
}
#else
FUNCTION void produce(PARAMETERS, uint item, local uchar *memory) {
    uint step = 0;
    FOR_OWN_TILES(number) {
        Tile tile = find_tile(number);
        ROLLED for (int k0 = tile.k; k0 < tile.k_end; k0 += TILE_K, step++) {
            AWAIT_GATE(memory, EMPTY(step), LAP(step) ^ 1);
            produce_step(ARGUMENTS, tile, k0, item, memory, step);
            /* Single elements are stored, not copied. */
            if (A_LANES == 1 || B_LANES == 1)
                mem_fence(CLK_LOCAL_MEM_FENCE);
            ARRIVE_WITH_COPIES(memory, FULL(step));
        }
    }
    COMMIT_COPIES();
    AWAIT_COPIES(0);
}

FUNCTION void consume(PARAMETERS, uint slot, uint item, local uchar *memory) {
    uint step = 0;
    FOR_OWN_TILES(number) {
        Tile tile = find_tile(number);
        uint end = step + CEIL_DIV((uint)(tile.k_end - tile.k), TILE_K);
        if (number / GROUP_COUNT % ACTIVE_TILES != slot) {
            step = end;
            continue;
        }
        Accumulator c[BLOCKS_M][BLOCKS_N];
        begin_products(c);
        if (ACTIVE_TILES > 1 && number >= GROUP_COUNT)
            AWAIT_BARRIER(TURN(slot), ACTIVE_TILES * ITEMS);
        ROLLED for (uint first = step; step < end; step++) {
            AWAIT_GATE(memory, FULL(step), LAP(step));
            FENCE_WARP_GROUP_READS();
            multiply_tiles(memory, step % STAGES * STAGE_BYTES, item, c);
            AWAIT_WARP_GROUP(1);
            if (step != first && item % SUB_GROUP == 0)
                ARRIVE(memory, EMPTY(step - 1));
        }
        if (ACTIVE_TILES > 1 && number + GROUP_COUNT < TILE_COUNT)
            PASS_BARRIER(TURN(slot ^ 1), ACTIVE_TILES * ITEMS);
        end_products(c);
        if (item % SUB_GROUP == 0)
            ARRIVE(memory, EMPTY(step - 1));
        store_tile(ARGUMENTS, tile, item, memory + STAGES * STAGE_BYTES + slot * EPILOGUE_BYTES, c);
    }
}

__attribute__((reqd_work_group_size(ACTIVE_TILES * ITEMS + STAGING_ITEMS, 1, 1))) kernel void run(PARAMETERS) {
    local uint4 lines[LOCAL_BYTES / 16] __attribute__((aligned(LOCAL_ALIGNMENT)));
    local uchar *memory = (local uchar *)lines;
    uint item = get_local_id(0), warp_group = same_for_sub_group(item / LANES);
    LIMIT_REGISTERS(FIRST_REGISTERS);
    if (item < STAGES) {
        BEGIN_GATE(memory, FULL(item), STAGING_ITEMS);
        BEGIN_GATE(memory, EMPTY(item), ITEMS / SUB_GROUP);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp_group >= ACTIVE_TILES * ITEMS / LANES) {
        SET_REGISTERS("dec", PRODUCER_REGISTERS);
        produce(ARGUMENTS, item % STAGING_ITEMS, memory);
    } else {
        SET_REGISTERS("inc", CONSUMER_REGISTERS);
        consume(ARGUMENTS, warp_group / (ITEMS / LANES), warp_group % (ITEMS / LANES) * LANES + item % LANES, memory);
    }
}
#endif
