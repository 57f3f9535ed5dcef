/* Stages tiles with a copy engine, several steps ahead of their use. In local memory a tile is lines that run the way
 * the operand does in global memory: along K, one for each row; or across it, TILE_K lines of 128 bytes for each block
 * of rows. The 16-byte pieces of a line are swizzled by its number, so that reading down a column meets every bank.
 *
 * An instruction that takes operands only along K has the others transposed in registers on their way. Row 4q + i of every
 * 32 then lies in line 8i + q, which lets neighbouring work-items read neighbouring memory and write to different
 * banks. */
#define TRANSPOSED(is_b) (ONLY_ALONG_K & !ALONG_K(is_b))
#define STAGED_ALONG_K(is_b) (ALONG_K(is_b) | TRANSPOSED(is_b))
#define LOCAL_ALIGNMENT 1024
#define BLOCK (128 / ELEMENT_BYTES)
#define LINE_BYTES(is_b) (STAGED_ALONG_K(is_b) ? TILE_K * ELEMENT_BYTES : 128)
#define A_BYTES ((STAGED_ALONG_K(0) ? TILE_M : CEIL_DIV(TILE_M, BLOCK) * BLOCK) * TILE_K * ELEMENT_BYTES)
#define PENDING (MULTIPLIES_ALONE & (STAGES >= 4 - (TRANSPOSED(0) & TRANSPOSED(1)))) /* products still running as copies start */
#define AHEAD (STAGES - 1 - PENDING)

#define SQUARES(is_b) CEIL_DIV(EXTENT(is_b) * 2, ITEMS)
typedef struct Staging {
    uint4 squares[2][LARGER(SQUARES(0), SQUARES(1))][4]; /* of four depths by four rows, which wait to be transposed */
    uint reading, writing;
} Staging;

FUNCTION uint tile_offset(int is_b, uint row, uint k) {
    uint line = STAGED_ALONG_K(is_b) ? row : row / BLOCK * TILE_K + k, number = STAGED_ALONG_K(is_b) ? row : k;
    uint byte = (STAGED_ALONG_K(is_b) ? k : row % BLOCK) * ELEMENT_BYTES;
    uint swizzle = LINE_BYTES(is_b) == 64                        ? number / 2 % 4 * 16
                   : ELEMENT_BYTES == 4 && !STAGED_ALONG_K(is_b) ? number % 4 * 32
                                                                 : number % 8 * 16;
    return is_b * A_BYTES + line * LINE_BYTES(is_b) + (byte ^ swizzle);
}

/* The same from a first row and depth that are multiples of 8. The swizzle repeats every eight lines, which leaves one
 * address and constants. */
FUNCTION uint fragment_offset(int is_b, uint first_row, uint first_k, uint row, uint k) {
    if (STAGED_ALONG_K(is_b))
        return tile_offset(is_b, row, first_k + k) + first_row * LINE_BYTES(is_b);
    return tile_offset(is_b, first_row + row, k) + first_k * 128;
}

/* Runs the statements for each run that a work-item copies, with its `row`, `k` and `offset`. NVIDIA's compiler unrolls
 * before it inlines, so the loop's bound must not depend on `is_b`, or addresses are worked out anew at every step. */
#define ACROSS(is_b) (LINE_BYTES(is_b) / ELEMENT_BYTES / WIDTH(is_b))
#define LINES(is_b) (ALONG_K(is_b) ? EXTENT(is_b) : TILE_K)
#define LINE_BLOCKS(is_b) (ALONG_K(is_b) ? 1 : CEIL_DIV(EXTENT(is_b), BLOCK))
#define OWN_RUNS(is_b) (CEIL_DIV(LINES(is_b) * ACROSS(is_b), STAGING_ITEMS) * LINE_BLOCKS(is_b))
#define FOR_OWN_RUNS(is_b, item, stage, statements)                                                                    \
    const int down = STAGING_ITEMS / ACROSS(is_b);                                                                     \
    int along = item % ACROSS(is_b) * WIDTH(is_b), first_line = item / ACROSS(is_b);                                   \
    uint first = stage + (ALONG_K(is_b) ? tile_offset(is_b, first_line, along) : tile_offset(is_b, along, first_line)); \
    KEEP_WHOLE(first, "r");                                                                                            \
    UNROLL for (int own = 0; own < LARGER(OWN_RUNS(0), OWN_RUNS(1)); own++) {                                          \
        const int skipped = own / LINE_BLOCKS(is_b) * down, block = own % LINE_BLOCKS(is_b) * BLOCK;                   \
        int line = first_line + skipped, row = ALONG_K(is_b) ? line : block + along, k = ALONG_K(is_b) ? along : line; \
        if (own >= OWN_RUNS(is_b) || (LINES(is_b) % down && line >= LINES(is_b)) ||                                    \
            (!ALONG_K(is_b) && block + BLOCK > EXTENT(is_b) && row >= EXTENT(is_b)))                                   \
            continue;                                                                                                  \
        uint further = ALONG_K(is_b) ? skipped * LINE_BYTES(is_b) : (block / BLOCK * TILE_K + skipped) * 128;          \
        uint offset = down % 8 ? stage + tile_offset(is_b, row, k) : first + further;                                  \
        statements                                                                                                     \
    }

FUNCTION void copy_run(PARAMETERS, int is_b, Tile tile, int row, int k, local uchar *memory, uint offset) {
    const int bytes = WIDTH(is_b) * ELEMENT_BYTES;
    int inside;
    global const Element *source = locate(ARGUMENTS, is_b, tile, row, k, &inside);
    /* Where a run may end early, `inside` counts its elements. */
    uint taken = (is_b ? B_ENDS_EARLY : A_ENDS_EARLY) ? inside * ELEMENT_BYTES : inside ? bytes : 0;
    if (bytes < 4) {
        *(local Element *)(memory + offset) = inside ? *source : 0;
    } else {
        START_COPY(memory, offset, source, bytes, taken);
    }
}

/* An operand with a pitch needs one address, and constants. Its runs past an edge are zeros, and are never read. */
#define PITCH(is_b) ((is_b) ? B_PITCH : A_PITCH)
FUNCTION void copy_pitched(PARAMETERS, int is_b, Tile tile, int k0, uint item, local uchar *memory, uint stage) {
    const int rows = is_b ? COLUMNS : ROWS, first_row = is_b ? tile.n : tile.m, bytes = WIDTH(is_b) * ELEMENT_BYTES;
    int inside = 1;
    global const Element *corner =
        is_b ? locate_b(ARGUMENTS, tile.g, first_row, k0, &inside) : locate_a(ARGUMENTS, tile.g, first_row, k0, &inside);
    corner += item / ACROSS(is_b) * PITCH(is_b) + item % ACROSS(is_b) * WIDTH(is_b);
    KEEP_WHOLE(corner, "l");
    FOR_OWN_RUNS(is_b, item, stage, {
        inside = (rows % EXTENT(is_b) == 0 || row < rows - first_row) & (DEPTH % TILE_K == 0 || k < DEPTH - k0);
        START_COPY(memory, offset, (corner + (skipped * PITCH(is_b) + block)), bytes, (inside ? bytes : 0));
    })
}

FUNCTION void copy_operand(PARAMETERS, int is_b, Tile tile, int k0, uint item, local uchar *memory, uint stage) {
    if (PITCH(is_b) > 0) {
        copy_pitched(ARGUMENTS, is_b, tile, k0, item, memory, stage);
        return;
    }
    FOR_OWN_RUNS(is_b, item, stage, copy_run(ARGUMENTS, is_b, tile, row, k0 + k, memory, offset);)
}

FUNCTION void round_run(local uchar *run, int bytes) {
    uint4 words = bytes == 16 ? *(local uint4 *)run : bytes == 8 ? (*(local uint2 *)run).xyxy : (uint4)(*(local uint *)run);
    store_run(run, bytes, rounded_run(words));
}

FUNCTION void round_operand(int is_b, uint item, local uchar *stage) {
    FOR_OWN_RUNS(is_b, item, 0, round_run(stage + offset, WIDTH(is_b) * ELEMENT_BYTES);)
}

FUNCTION uint4 fetch_rows(PARAMETERS, int is_b, Tile tile, int row, int k) {
    uint4 rows = 0;
    UNROLL for (int first = 0; first < 4; first += WIDTH(is_b)) {
        int inside;
        global const Element *source = locate(ARGUMENTS, is_b, tile, row + first, k, &inside);
        uint4 run = inside ? load_run(source, WIDTH(is_b) * 4) : (uint4)(0);
        rows = WIDTH(is_b) == 4 ? run : WIDTH(is_b) == 2 ? (uint4)(rows.hi, run.lo) : (uint4)(rows.yzw, run.x);
    }
    return rows;
}

FUNCTION void fetch_squares(PARAMETERS, Tile tile, int k0, uint item, Staging *staging) {
    UNROLL for (int is_b = 0; is_b < 2; is_b++)
        UNROLL for (int square = 0; square < TRANSPOSED(is_b) * SQUARES(is_b); square++) {
            int row = (item / 64 + square * (ITEMS / 64)) * 32 + item % 8 * 4;
            UNROLL for (int k = 0; k < 4; k++)
                if (k0 < tile.k_end && (EXTENT(is_b) * 2 % ITEMS == 0 || row < EXTENT(is_b)))
                    staging->squares[is_b][square][k] =
                        fetch_rows(ARGUMENTS, is_b, tile, row, k0 + item / 8 % 8 * 4 + k);
        }
}

FUNCTION void deposit_squares(int is_b, uint item, const Staging *staging, local uchar *stage) {
    UNROLL for (int square = 0; square < SQUARES(is_b); square++) {
        const uint4 *r = staging->squares[is_b][square];
        local uint4 *line = (local uint4 *)(stage + tile_offset(is_b, item / 64 * 32 + item % 8, item / 8 % 8 * 4)) +
                            square * ITEMS / 2 * 8;
        if (EXTENT(is_b) * 2 % ITEMS && (item / 64 + square * (ITEMS / 64)) * 32 >= EXTENT(is_b))
            continue;
        UNROLL for (int i = 0; i < 4; i++) {
            uint4 row = (uint4)(word_of(r[0], i), word_of(r[1], i), word_of(r[2], i), word_of(r[3], i));
            line[64 * i] = ROUNDS(is_b) ? rounded_run(row) : row;
        }
    }
}

FUNCTION void copy_tiles(PARAMETERS, Tile tile, int k0, uint item, local uchar *memory, uint stage, Staging *staging) {
    if (k0 < tile.k_end)
        UNROLL for (int is_b = 0; is_b < 2; is_b++) {
            if (TRANSPOSED(is_b))
                deposit_squares(is_b, item, staging, memory + stage);
            else
                copy_operand(ARGUMENTS, is_b, tile, k0, item, memory, stage);
        }
    COMMIT_COPIES();
    fetch_squares(ARGUMENTS, tile, k0 + TILE_K, item, staging);
}

FUNCTION void begin_staging(PARAMETERS, Tile tile, uint item, local uchar *memory, Staging *staging) {
    fetch_squares(ARGUMENTS, tile, tile.k, item, staging);
    ROLLED for (int ahead = 0; ahead < AHEAD; ahead++)
        copy_tiles(ARGUMENTS, tile, tile.k + ahead * TILE_K, item, memory, ahead * STAGE_BYTES, staging);
    staging->reading = 0;
    staging->writing = AHEAD * STAGE_BYTES;
}

FUNCTION uint await_stage(uint item, local uchar *memory, Staging *staging) {
    AWAIT_COPIES(AHEAD - 1);
    UNROLL for (int is_b = 0; is_b < 2; is_b++)
        if (ROUNDS(is_b) && !TRANSPOSED(is_b))
            round_operand(is_b, item, memory + staging->reading);
#if MULTIPLIES_ALONE
    FENCE_WARP_GROUP_READS();
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    return staging->reading;
}

FUNCTION void stage_next(PARAMETERS, Tile tile, int k0, uint item, local uchar *memory, Staging *staging) {
    copy_tiles(ARGUMENTS, tile, k0 + AHEAD * TILE_K, item, memory, staging->writing, staging);
}

FUNCTION uint next_stage(uint stage) {
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

FUNCTION void release_stage(Staging *staging) {
#if MULTIPLIES_ALONE
    AWAIT_WARP_GROUP(PENDING);
#endif
    staging->reading = next_stage(staging->reading);
    staging->writing = next_stage(staging->writing);
}
