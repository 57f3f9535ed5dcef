/* The matrix product for GPUs: tiles of A and B are staged in local memory ahead of their use, multiplied into
 * accumulators, and stored through the epilogue. Which piece does each follows from the instruction's row. */
__attribute__((reqd_work_group_size(ITEMS, 1, 1))) SUB_GROUP_ATTRIBUTE kernel void run(PARAMETERS) {
    local uint4 lines[LOCAL_BYTES / 16] __attribute__((aligned(LOCAL_ALIGNMENT)));
    local uchar *memory = (local uchar *)lines;
    Tile tile = find_tile(get_group_id(0));
    uint item = get_local_id(0);
    Accumulator c[BLOCKS_M][BLOCKS_N];
    begin_products(c);
    Staging staging;
    begin_staging(ARGUMENTS, tile, item, memory, &staging);
    ROLLED for (int k0 = tile.k; k0 < tile.k_end; k0 += TILE_K) {
        uint stage = await_stage(item, memory, &staging);
        /* Whichever of the two runs by itself is started first. */
        if (MULTIPLIES_ALONE)
            multiply_tiles(memory, stage, item, c);
        stage_next(ARGUMENTS, tile, k0, item, memory, &staging);
        if (!MULTIPLIES_ALONE)
            multiply_tiles(memory, stage, item, c);
        release_stage(&staging);
    }
    end_products(c);
    store_tile(ARGUMENTS, tile, item, memory, c);
}
