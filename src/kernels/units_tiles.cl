/* How the matrix units' operands lie in local memory: in lines of 128 bytes that run the way the operand does in global
 * memory, either along K, or along its rows in blocks of TILE_K lines. The 16-byte pieces of a line are shuffled by the
 * line's number, so that reading down a column meets every bank. */
#define ELEMENT_BYTES (128 / TILE_K)
#define EXTENT(is_b) ((is_b) ? TILE_N : TILE_M)
#define WIDTH(is_b) ((is_b) ? B_LANES : A_LANES)
/* wgmma takes 32-bit operands only along K, so others are turned on their way. Row 4q + i of every 32 then lies in line
 * 8i + q, which lets neighbouring work-items read neighbouring memory and still write to different banks. */
#define TURNED(is_b) (WARPGROUPS & (ELEMENT_BYTES == 4) & !((is_b) ? B_ALONG_K : A_ALONG_K))
#define ALONG_K(is_b) (((is_b) ? B_ALONG_K : A_ALONG_K) | TURNED(is_b))
#define LINES(is_b) (ALONG_K(is_b) ? EXTENT(is_b) : CEIL_DIV(EXTENT(is_b), TILE_K) * TILE_K)
#define STAGE_BYTES ((LINES(0) + LINES(1)) * 128)
#define STEP_K (TILE_K / 4)
#define ROW_STEP (WARPGROUPS ? 64 : 16)
#define BLOCKS_M (PART_M / ROW_STEP)
#define BLOCKS_N (PART_N / 8)

FUNCTION uint tile_offset(int is_b, uint row, uint k) {
    uint line = ALONG_K(is_b) ? row : row / TILE_K * TILE_K + k;
    uint byte = (ALONG_K(is_b) ? k : row % TILE_K) * ELEMENT_BYTES, number = ALONG_K(is_b) ? row : k;
    uint shuffle = ELEMENT_BYTES == 4 && !ALONG_K(is_b) ? number % 4 * 32 : number % 8 * 16;
    return is_b * LINES(0) * 128 + line * 128 + (byte ^ shuffle);
}

/* A fragment is 16 rows by STEP_K depths, as four quarters. This is where a quarter starts, as (row, depth). */
FUNCTION uint2 quarter_origin(int is_b, uint quarter) {
    return (uint2)((is_b ? quarter / 2 : quarter % 2) * 8, (is_b ? quarter % 2 : quarter / 2) * (STEP_K / 2));
}

/* ldmatrix: each lane names 16 bytes, and eight lanes make a quarter. The first row is a multiple of 16. */
FUNCTION uint named_offset(int is_b, uint first_row, uint first_k, uint lane) {
    uint2 origin = quarter_origin(is_b, lane / 8);
    if (ALONG_K(is_b))
        return tile_offset(is_b, origin.x + lane % 8, first_k + origin.y) + first_row * 128;
    return tile_offset(is_b, first_row + origin.x, origin.y + lane % 8) + first_k * 128;
}

/* ldmatrix can't turn 32-bit elements, so then each lane reads its own. */
FUNCTION uint own_offset(int is_b, uint first_row, uint first_k, uint lane, uint quarter) {
    uint2 origin = quarter_origin(is_b, quarter);
    return tile_offset(is_b, first_row + origin.x + lane / 4, lane % 4) + (first_k + origin.y) * 128;
}

/* wgmma's description of an operand: its start, the bytes between blocks of rows and between groups of eight lines, and
 * the shuffle. */
FUNCTION ulong describe(uint stage, int is_b, uint first_row, uint first_k) {
    uint start = stage + tile_offset(is_b, first_row, 0) + first_k * (ALONG_K(is_b) ? ELEMENT_BYTES : 128);
    return (ulong)(1024 / 16 | 1u << 30) << 32 | (start / 16 + (TILE_K * 128 / 16 << 16));
}
