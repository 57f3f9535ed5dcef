/* Stages tiles through registers: the next one is fetched while the present one is multiplied. In local memory a tile
 * is panels of PANEL depths, each holding all rows, whichever way the operand lies in global memory. */
#define STAGED_ALONG_K(is_b) 1
#define TRANSPOSED(is_b) 0
#define LOCAL_ALIGNMENT 32
#define PITCH(is_b) (EXTENT(is_b) * PANEL * STAGED_BYTES + PANEL_GAP)

/* A work-item holds patches: one run along K, or DEEP runs across it, which it transposes. */
#define RUNS(is_b) (EXTENT(is_b) * TILE_K / WIDTH(is_b))
#define DEEP(is_b) ((ALONG_K(is_b) | (PANEL == 1)) ? 1 : RUNS(is_b) >= 4 * ITEMS ? 4 : 2)
#define PATCHES(is_b) CEIL_DIV(RUNS(is_b) / DEEP(is_b), ITEMS)
typedef struct Staging {
    uint4 runs[2][LARGER(PATCHES(0) * DEEP(0), PATCHES(1) * DEEP(1))];
    uint stage;
} Staging;

/* Rows that are written eight apart trade places within their eight, and so meet different banks. */
FUNCTION uint tile_offset(int is_b, uint row, uint k) {
    uint place = !ALONG_K(is_b) && PANEL * STAGED_BYTES == 16 ? row ^ row / 8 % 8 : row;
    return is_b * (TILE_K / PANEL) * PITCH(0) + k / PANEL * PITCH(is_b) + (place * PANEL + k % PANEL) * STAGED_BYTES;
}

/* The same within a fragment, whose first row is a multiple of 8 and whose first depth starts a panel. */
FUNCTION uint fragment_offset(int is_b, uint first_row, uint first_k, uint row, uint k) {
    return tile_offset(is_b, first_row + row, k) + first_k / PANEL * PITCH(is_b);
}

/* The row and depth, within a tile, of a work-item's i-th patch. Neighbouring work-items read neighbouring memory. */
FUNCTION int2 place_of_patch(int is_b, uint item, int i) {
    const uint together = ALONG_K(is_b) ? 1 : PANEL / DEEP(is_b);
    const uint across = (ALONG_K(is_b) ? TILE_K : EXTENT(is_b)) / WIDTH(is_b) * together;
    uint patch = item + i * ITEMS, fast = (ITEMS % across ? patch : item) % across;
    int slow = ITEMS % across ? patch / across : item / across + i * (ITEMS / across);
    if (ALONG_K(is_b))
        return (int2)(slow, fast * WIDTH(is_b));
    return (int2)(fast / together * WIDTH(is_b), slow * PANEL + fast % together * DEEP(is_b));
}

FUNCTION int has_patch(int is_b, int item, int i) {
    return RUNS(is_b) / DEEP(is_b) % ITEMS == 0 || item + i * ITEMS < RUNS(is_b) / DEEP(is_b);
}

FUNCTION void fetch(PARAMETERS, int is_b, Tile tile, int k0, int item, uint4 *runs) {
    UNROLL for (int i = 0; i < PATCHES(is_b); i++)
        UNROLL for (int k = 0; k < DEEP(is_b); k++) {
            int2 place = place_of_patch(is_b, item, i);
            int inside;
            global const Element *source = locate(ARGUMENTS, is_b, tile, place.x, k0 + place.y + k, &inside);
            uint4 run = PREROUNDED(is_b) ? HALF_PLACE : 0;
            if (inside && has_patch(is_b, item, i))
                run = load_run(source, WIDTH(is_b) * ELEMENT_BYTES);
            runs[i * DEEP(is_b) + k] = run;
        }
}

#if PANEL == 1
typedef STAGED Staged;

FUNCTION Staged staged_element(int is_b, uint4 run, int i) {
#if ELEMENT_BYTES == 8
    return JOIN(as_, STAGED)(i ? run.hi : run.lo);
#elif ELEMENT_BYTES == 4
    return as_float(word_of(run, i) - PREROUNDED(is_b) * HALF_PLACE);
#else
    ushort bits = word_of(run, i / 2) >> i % 2 * 16;
    return STAGED_BYTES == 2 ? bits : widen(bits);
#endif
}

FUNCTION void deposit_patch(int is_b, const uint4 *runs, int2 place, local uchar *stage) {
    local Staged *target = (local Staged *)(stage + tile_offset(is_b, place.x, place.y));
    if (WIDTH(is_b) == 4 && !ALONG_K(is_b))
        *(local JOIN(STAGED, 4) *)target =
            (JOIN(STAGED, 4))(staged_element(is_b, *runs, 0), staged_element(is_b, *runs, 1),
                              staged_element(is_b, *runs, 2), staged_element(is_b, *runs, 3));
    else
        UNROLL for (int i = 0; i < WIDTH(is_b); i++)
            target[ALONG_K(is_b) ? i * (PITCH(is_b) / STAGED_BYTES) : i] = staged_element(is_b, *runs, i);
}
#else
/* Word `word` of what a patch holds of one row. */
FUNCTION uint transposed_word(int is_b, const uint4 *runs, int row, int word) {
    if (word * 4 >= DEEP(is_b) * ELEMENT_BYTES)
        return 0;
    if (ELEMENT_BYTES == 4)
        return word_of(runs[word], row);
    uint low = word_of(runs[2 * word], row / 2), high = word_of(runs[2 * word + 1], row / 2);
    return row % 2 ? low >> 16 | (high & 0xffff0000u) : (low & 0xffffu) | high << 16;
}

FUNCTION void deposit_patch(int is_b, const uint4 *runs, int2 place, local uchar *stage) {
    UNROLL for (int row = 0; row < (ALONG_K(is_b) ? 1 : WIDTH(is_b)); row++) {
        uint4 run = ALONG_K(is_b) ? *runs
                                  : (uint4)(transposed_word(is_b, runs, row, 0), transposed_word(is_b, runs, row, 1),
                                            transposed_word(is_b, runs, row, 2), transposed_word(is_b, runs, row, 3));
        store_run(stage + tile_offset(is_b, place.x + row, place.y),
                  (ALONG_K(is_b) ? WIDTH(is_b) : DEEP(is_b)) * ELEMENT_BYTES, ROUNDS(is_b) ? rounded_run(run) : run);
    }
}
#endif

FUNCTION void deposit(int is_b, int item, const uint4 *runs, local uchar *stage) {
    UNROLL for (int i = 0; i < PATCHES(is_b); i++)
        if (has_patch(is_b, item, i))
            deposit_patch(is_b, runs + i * DEEP(is_b), place_of_patch(is_b, item, i), stage);
}

FUNCTION void begin_staging(PARAMETERS, Tile tile, uint item, local uchar *memory, Staging *staging) {
    fetch(ARGUMENTS, 0, tile, tile.k, item, staging->runs[0]);
    fetch(ARGUMENTS, 1, tile, tile.k, item, staging->runs[1]);
    staging->stage = 0;
}

FUNCTION uint await_stage(uint item, local uchar *memory, Staging *staging) {
    deposit(0, item, staging->runs[0], memory + staging->stage);
    deposit(1, item, staging->runs[1], memory + staging->stage);
    barrier(CLK_LOCAL_MEM_FENCE);
    return staging->stage;
}

FUNCTION void stage_next(PARAMETERS, Tile tile, int k0, uint item, local uchar *memory, Staging *staging) {
    if (k0 + TILE_K < tile.k_end) {
        fetch(ARGUMENTS, 0, tile, k0 + TILE_K, item, staging->runs[0]);
        fetch(ARGUMENTS, 1, tile, k0 + TILE_K, item, staging->runs[1]);
    }
}

FUNCTION void release_stage(Staging *staging) {
    staging->stage = (STAGES - 1) * STAGE_BYTES - staging->stage;
    if (STAGES == 1)
        barrier(CLK_LOCAL_MEM_FENCE);
}
