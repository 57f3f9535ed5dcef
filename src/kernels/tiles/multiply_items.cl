/* Multiplies tiles without matrix units. A work-item owns squares of 4 by 4 results, spread over the tile, and for each
 * depth reads a vector of each operand for every four rows or columns. */
#define PARTS_M (TILE_M / PART_M)
typedef JOIN(REAL, 4) Accumulator;

/* The number of a work-item's first square among the rows, and among the columns. */
FUNCTION int2 place_of_item(uint item) {
#if PARTS_N % 8 == 0 && PARTS_M % 4 == 0
    /* 32 neighbours form a block of 4 by 8, which reads few distinct words. */
    return (int2)(item / 8 % 4 + item / 32 / (PARTS_N / 8) * 4, item % 8 + item / 32 % (PARTS_N / 8) * 8);
#else
    return (int2)(item / PARTS_N, item % PARTS_N);
#endif
}

/* Packed f16 has twice the rate, but sums in f16. So each step's sums are kept apart, and then added in f32. */
#if !SUMS_IN_F16
typedef Accumulator Four;
#define LOAD_FOUR(pointer, i) ((local const Four *)(pointer))[i]
#elif EMULATED
typedef float4 Four;
#define LOAD_FOUR(pointer, i) vload_half4(i, (local const half *)(pointer))
FUNCTION float4 as_halves_hold(float4 x) {
    ushort4 halves;
    vstore_half4(x, 0, (half *)&halves);
    return vload_half4(0, (half *)&halves);
}
#define INSTRUCTION(a, b, d) d = as_halves_hold(a * b + d)
#else
typedef half4 Four;
#define LOAD_FOUR(pointer, i) ((local const Four *)(pointer))[i]
#endif

FUNCTION void add_products(local const uchar *stage, int2 place, Four d[BLOCKS_M][BLOCKS_N]) {
    UNROLL_DEPTHS for (int k = 0; k < TILE_K; k++) {
        Four columns[BLOCKS_N];
        UNROLL for (int j = 0; j < BLOCKS_N; j++)
            columns[j] = LOAD_FOUR(stage + tile_offset(1, 0, k), place.y + j * PARTS_N);
        UNROLL for (int i = 0; i < BLOCKS_M; i += 4) {
            Four rows = LOAD_FOUR(stage + tile_offset(0, 0, k), place.x + i / 4 * PARTS_M);
            UNROLL for (int j = 0; j < BLOCKS_N; j++) {
                INSTRUCTION(rows.x, columns[j], d[i][j]);
                INSTRUCTION(rows.y, columns[j], d[i + 1][j]);
                INSTRUCTION(rows.z, columns[j], d[i + 2][j]);
                INSTRUCTION(rows.w, columns[j], d[i + 3][j]);
            }
        }
    }
}

FUNCTION void multiply_tiles(local uchar *memory, uint stage, uint item, Accumulator c[BLOCKS_M][BLOCKS_N]) {
#if SUMS_IN_F16
    Four d[BLOCKS_M][BLOCKS_N];
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N; i++)
        d[i / BLOCKS_N][i % BLOCKS_N] = 0;
    add_products(memory + stage, place_of_item(item), d);
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N; i++)
        c[i / BLOCKS_N][i % BLOCKS_N] += convert_float4(d[i / BLOCKS_N][i % BLOCKS_N]);
#else
    add_products(memory + stage, place_of_item(item), c);
#endif
}

FUNCTION void begin_products(Accumulator c[BLOCKS_M][BLOCKS_N]) {
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N; i++)
        c[i / BLOCKS_N][i % BLOCKS_N] = 0;
}

/* With no loop around them, a compiler may put multiply-adds off until their stores, and hold every operand till then. */
#if defined SETTLE && CHUNK <= TILE_K
#define end_products(c) UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N; i++) SETTLE(c[i / BLOCKS_N][i % BLOCKS_N])
#else
#define end_products(c)
#endif
