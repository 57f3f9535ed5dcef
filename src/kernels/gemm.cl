/* What the forms of the matrix product share. The generator has given the sizes, and:
 *   locate_a, locate_b  the address of an operand's element, clearing *inside where it is padding;
 *   finish              all that follows from OUT_LANES results of one row, which adds to SUMS column sums;
 *   store_sums          stores a tile's column sums. */
#define UNROLL _Pragma("unroll")
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
typedef REAL Real;

FUNCTION Real widen(Element x) {
#if IS_BF16
    return as_float((uint)x << 16);
#elif IS_F16
    float magnitude = (x & 0x7c00) == 0x7c00 ? as_float((uint)x << 13 | 0x7f800000u)
                      : x & 0x7c00           ? as_float(((uint)(x & 0x7fff) << 13) + 0x38000000u)
                                             : (x & 0x3ff) * 0x1p-24f;
    return as_float((as_uint(magnitude) & 0x7fffffffu) | (uint)(x & 0x8000) << 16);
#else
    return x;
#endif
}

/* A work-group's share. Neighbours take the same rows and the same part of K, and so share reads in the cache. */
typedef struct Tile {
    int matrix, g, number, m, n, k, k_end;
} Tile;

FUNCTION Tile find_tile(uint group) {
    Tile tile;
    tile.n = group % CEIL_DIV(COLUMNS, TILE_N) * TILE_N;
    group /= CEIL_DIV(COLUMNS, TILE_N);
    tile.number = group % CEIL_DIV(ROWS, TILE_M);
    tile.m = tile.number * TILE_M;
    tile.matrix = (CHUNK >= DEPTH) & (GROUPS == 1) ? 0 : group / CEIL_DIV(ROWS, TILE_M);
    tile.g = (uint)tile.matrix % GROUPS;
    tile.k = CHUNK >= DEPTH ? 0 : (uint)tile.matrix / GROUPS * CHUNK;
    tile.k_end = SMALLER(tile.k + CHUNK, DEPTH);
    return tile;
}

/* Rows past the edge repeat the last ones, as their results are dropped; depths past it are zeros. */
FUNCTION global const Element *locate(PARAMETERS, int is_b, Tile tile, int row, int k, int *inside) {
    *inside = DEPTH % TILE_K == 0 || k < DEPTH;
    if (is_b) {
        row = COLUMNS % TILE_N ? SMALLER(tile.n + row, COLUMNS - (B_ALONG_K ? 1 : B_LANES)) : tile.n + row;
        return locate_b(ARGUMENTS, tile.g, row, k, inside);
    }
    row = ROWS % TILE_M ? SMALLER(tile.m + row, ROWS - (A_ALONG_K ? 1 : A_LANES)) : tile.m + row;
    return locate_a(ARGUMENTS, tile.g, row, k, inside);
}

FUNCTION int has_row(int m) {
    return ROWS % TILE_M == 0 || m < ROWS;
}

FUNCTION int has_column(int n) {
    return COLUMNS % TILE_N == 0 || n < COLUMNS;
}

/* Adds up totals[SUMS][shares][TILE_N], in a fixed order, and stores them. */
FUNCTION void store_totals(PARAMETERS, Tile tile, local const Out *totals, int shares, int item) {
    for (int n = item * OUT_LANES; n < TILE_N && has_column(tile.n + n); n += ITEMS * OUT_LANES) {
        Out sums[SUMS + 1];
        UNROLL for (int sum = 0; sum < SUMS; sum++) {
            sums[sum] = 0;
            for (int share = 0; share < shares; share++)
                sums[sum] += totals[((sum * shares + share) * TILE_N + n) / OUT_LANES];
        }
        store_sums(ARGUMENTS, tile.number, tile.n + n, sums);
    }
}
