/* NVIDIA's matrix instructions as the PTX manual describes them, in plain OpenCL C, to test the code around them on any
 * device. What other lanes would hold is worked out again from their numbers. */
FUNCTION void start_copy(local uchar *memory, uint offset, global const Element *source, int bytes, int inside) {
    for (int i = 0; i < bytes / ELEMENT_BYTES; i++)
        ((local Element *)(memory + offset))[i] = inside ? source[i] : 0;
}

#define COMMIT_COPIES()
#define AWAIT_COPIES(left)
#define PUBLISH_COPIES()
#define AWAIT_PRODUCTS(left)
#define SYNC_WARP() barrier(CLK_LOCAL_MEM_FENCE)
#define pin(c)

static float element_at(local const uchar *memory, uint offset) {
    float value = widen(*(local const Element *)(memory + offset));
    return ELEMENT_BYTES == 4 ? as_float(as_uint(value) & 0xffffe000u) : value;
}

#if WARPGROUPS
static float operand(local const uchar *memory, uint stage, int is_b, uint first_row, uint first_k, uint row, uint k) {
    ulong description = describe(stage, is_b, first_row, first_k);
    uint at = (description & 0x3fff) * 16, blocks = (description >> 16 & 0x3fff) * 16;
    uint eights = (description >> 32 & 0x3fff) * 16;
    if (ALONG_K(is_b))
        at += row / 8 * eights + row % 8 * 128 + k * ELEMENT_BYTES;
    else
        at += row / 64 * blocks + k / 8 * eights + k % 8 * 128 + row % 64 * 2;
    return element_at(memory, at ^ (at >> 3 & 0x70));
}
#else
static float operand(local const uchar *memory, uint stage, int is_b, uint first_row, uint first_k, uint row, uint k) {
    first_row += row / 16 * 16;
    uint lower = row % 16 / 8, deeper = k / (STEP_K / 2), quarter = is_b ? 2 * lower + deeper : 2 * deeper + lower;
    row %= 8;
    k %= STEP_K / 2;
    if (ALONG_K(is_b))
        return element_at(memory, stage + named_offset(is_b, first_row, first_k, 8 * quarter + row) + k * ELEMENT_BYTES);
    if (ELEMENT_BYTES == 2)
        return element_at(memory, stage + named_offset(is_b, first_row, first_k, 8 * quarter + k) + row * 2);
    return element_at(memory, stage + own_offset(is_b, first_row, first_k, 4 * row + k, quarter));
}
#endif

static void multiply(local uchar *memory, uint stage, uint m, uint n, uint item, float c[BLOCKS_M][BLOCKS_N][4]) {
    _Pragma("unroll 1") for (int result = 0; result < BLOCKS_M * BLOCKS_N * 4; result++) {
        int i = result / 4 / BLOCKS_N, j = result / 4 % BLOCKS_N, r = result % 4;
        uint row = item / 32 % (ROW_STEP / 16) * 16 + r / 2 * 8 + item % 32 / 4, column = 8 * j + item % 4 * 2 + r % 2;
        /* A simulator is slow, so what lies wholly outside a small matrix is left out. */
        if (m + i * ROW_STEP + row >= CEIL_DIV(ROWS, 32) * 32 || n + column >= CEIL_DIV(COLUMNS, 32) * 32)
            continue;
        _Pragma("unroll 1") for (int k = 0; k < SMALLER(TILE_K, DEPTH); k++)
            c[i][j][r] += operand(memory, stage, 0, m + i * ROW_STEP, k - k % STEP_K, row, k % STEP_K) *
                          operand(memory, stage, 1, n, k - k % STEP_K, column, k % STEP_K);
    }
}
