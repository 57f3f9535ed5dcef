/* Where a work-group's tile lies, and how its operands' elements are found. The generator has given the sizes, and:
 *   locate_a, locate_b  the address of a run of an operand's elements, clearing *inside where it is padding;
 *   begin_sums          clears SUMS column sums, and puts their pivots after them, from the tile's first result;
 *   finish              all that follows from OUT_LANES results of one row, which adds to the sums;
 *   store_sums          stores what follows from a tile's sums.
 * Most pieces take `is_b`, a constant that picks the operand. */
#define EXTENT(is_b) ((is_b) ? TILE_N : TILE_M)
#define WIDTH(is_b) ((is_b) ? B_LANES : A_LANES)
#define ALONG_K(is_b) ((is_b) ? B_ALONG_K : A_ALONG_K)
#define PARTS_N (TILE_N / PART_N)
#define BLOCKS_M (PART_M / STEP_M)
#define BLOCKS_N (PART_N / STEP_N)
#define BLOCKS(is_b) ((is_b) ? BLOCKS_N : BLOCKS_M)
/* A simulator is slow, so an emulation leaves out what lies outside a small matrix. */
#define IS_NEEDED(row, column) ((row) < ROWS && (column) < COLUMNS)

/* Matrix units cut tf32 short, so half of its last place is added first: when the operand is stored, or else here. */
#define HALF_PLACE 0x1000u
#define PREROUNDED(is_b) ((is_b) ? B_PREROUNDED : A_PREROUNDED)
#define ROUNDS(is_b) (IS_TF32 & !PREROUNDED(is_b))
#define ROUNDED(bits) (as_float(bits) != as_float(bits) ? 0x7fc00000u : (bits) + HALF_PLACE)

/* A work-group's share. Neighbours take the same rows and the same part of K, and so share reads in the cache. Where B
 * is too wide to stay there, they go down a band of rows first, and the band reads B once. Where the last
 * rows may be padding, that also spreads the light tiles among the cores. */
#define TILES_M CEIL_DIV(ROWS, TILE_M)
#define TILES_N CEIL_DIV(COLUMNS, TILE_N)
#define BAND (((TILES_N > 24) | HAS_SPARE_ROWS) ? SMALLER(TILES_M, 16) : 1)
typedef struct Tile {
    int matrix, g, number, m, n, k, k_end;
} Tile;

FUNCTION Tile find_tile(uint group) {
    Tile tile;
    uint place = group % (TILES_M * TILES_N), band = place / (BAND * TILES_N), within = place % (BAND * TILES_N);
    uint height = ((TILES_M % BAND != 0) & (band == TILES_M / BAND)) ? TILES_M % BAND : BAND;
    tile.n = within / height * TILE_N;
    tile.number = band * BAND + within % height;
    tile.m = tile.number * TILE_M;
    tile.matrix = ((CHUNK >= DEPTH) & (GROUPS == 1)) ? 0 : group / (TILES_M * TILES_N);
    tile.g = (uint)tile.matrix % GROUPS;
    tile.k = CHUNK >= DEPTH ? 0 : (uint)tile.matrix / GROUPS * CHUNK;
    tile.k_end = SMALLER(tile.k + CHUNK, DEPTH);
    return tile;
}

/* Rows past the edge repeat the last ones, as their results are dropped; depths past it are zeros. */
FUNCTION global const Element *locate(PARAMETERS, int is_b, Tile tile, int row, int k, int *inside) {
    *inside = DEPTH % TILE_K == 0 || k < DEPTH;
#if STAGE_BYTES
    if (is_b) {
        row = COLUMNS % TILE_N ? SMALLER(tile.n + row, COLUMNS - (B_ALONG_K ? 1 : B_LANES)) : tile.n + row;
        return locate_b(ARGUMENTS, tile.g, row, k, inside);
    }
#endif
    row = ROWS % TILE_M ? SMALLER(tile.m + row, ROWS - (A_ALONG_K ? 1 : A_LANES)) : tile.m + row;
    return locate_a(ARGUMENTS, tile.g, row, k, inside);
}

FUNCTION int has_row(int m) {
    return ROWS % TILE_M == 0 || m < ROWS;
}

FUNCTION int has_column(int n) {
    return COLUMNS % TILE_N == 0 || n < COLUMNS;
}

/* A barrier for those who share a tile. */
#if ACTIVE_TILES
#define SYNC_TILE() AWAIT_BARRIER(1 + (uint)get_local_id(0) / ITEMS, ITEMS)
#else
#define SYNC_TILE() barrier(CLK_LOCAL_MEM_FENCE)
#endif

#if STAGE_BYTES
FUNCTION uint4 rounded_run(uint4 run) {
    return (uint4)(ROUNDED(run.x), ROUNDED(run.y), ROUNDED(run.z), ROUNDED(run.w));
}
#endif
