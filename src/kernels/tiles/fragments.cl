/* Fragments of a sub-group's instruction: loading them as its layouts say, and multiplying them. The algorithm has given
 * fragment_offset, BLOCKS and STAGED_ALONG_K for each `is_b`, which is 0 for A, and otherwise one of its places for B. */
#define PER_WORD (4 / ELEMENT_BYTES)
#define WORDS(is_b) (((is_b) ? B_ELEMENTS : A_ELEMENTS) / PER_WORD)
#define STEP(is_b) ((is_b) ? STEP_N : STEP_M)
#define ROW_OF(is_b, l, e) ((is_b) ? b_row(l, e) : a_row(l, e))
#define DEPTH_OF(is_b, l, e) ((is_b) ? b_column(l, e) : a_column(l, e))
typedef JOIN(float, D_ELEMENTS) Accumulator;
#define RESULT(c, e) ((float *)&(c))[e]

#if STAGE_BYTES
FUNCTION void load_runs(int is_b, local uchar *stage, uint first_row, uint first_k, uint lane, uint *r) {
    const int run = STAGED_ALONG_K(is_b) ? LARGER(SMALLER((is_b ? B_RUN : A_RUN) / PER_WORD, 4), 1) : 1;
    UNROLL for (int word = 0; word < WORDS(is_b); word += run) {
        local uchar *source = stage + fragment_offset(is_b, first_row, first_k, ROW_OF(is_b, lane, word * PER_WORD),
                                                      DEPTH_OF(is_b, lane, word * PER_WORD));
        if (ELEMENT_BYTES == 2 && !STAGED_ALONG_K(is_b)) {
            uint next = fragment_offset(is_b, first_row, first_k, ROW_OF(is_b, lane, 2 * word + 1),
                                        DEPTH_OF(is_b, lane, 2 * word + 1));
            r[word] = *(local ushort *)source | (uint) * (local ushort *)(stage + next) << 16;
            continue;
        }
        uint4 words = run == 4 ? *(local uint4 *)source : run == 2 ? (*(local uint2 *)source).xyxy : (uint4)(*(local uint *)source);
        UNROLL for (int i = 0; i < run; i++)
            r[word + i] = word_of(words, i);
    }
}

/* Each word of a fragment is a matrix of eight lines, and each lane names one line of four such words. */
FUNCTION uint named_line(int is_b, uint first_row, uint first_k, uint lane) {
    uint word = lane / 8, e = word % WORDS(is_b) * PER_WORD;
    uint row = word / WORDS(is_b) * STEP(is_b) + ROW_OF(is_b, 0, e), k = DEPTH_OF(is_b, 0, e);
    return STAGED_ALONG_K(is_b) ? fragment_offset(is_b, first_row, first_k, row + lane % 8, k)
                                : fragment_offset(is_b, first_row, first_k, row, k + lane % 8);
}
#define NAMED_LINE(lane) named_line(is_b, row, first_k, lane)

FUNCTION void load_fragments(int is_b, local uchar *stage, uint first_row, uint first_k, uint lane, uint *words) {
    UNROLL for (int block = 0; block < BLOCKS(is_b); block++) {
        uint row = first_row + block * STEP(is_b), *r = words + block * WORDS(is_b);
#if A_LOAD == LOADS_MATRICES
        /* Only 16-bit elements can be transposed by this load. */
        if (STAGED_ALONG_K(is_b) || ELEMENT_BYTES == 2) {
            if (block * WORDS(is_b) % 4 == 0) {
                LOAD_MATRICES(r, stage, NAMED_LINE, lane, !STAGED_ALONG_K(is_b));
            }
            continue;
        }
#elif A_LOAD == LOADS_BLOCK
        if (!is_b) {
            LOAD_BLOCK(r, stage + fragment_offset(0, row, first_k, 0, 0), WORDS(0), A_RUN * ELEMENT_BYTES, lane);
            continue;
        }
#endif
        load_runs(is_b, stage, row, first_k, lane, r);
    }
}
#endif

#if EMULATED
/* The lanes lay their elements out by the layouts, in local memory of their own, and each sums the results that it
 * holds. Where lanes repeat an operand, each repetition serves its own lanes. */
#define COPIES (LANES * A_ELEMENTS / (STEP_M * STEP_K))
FUNCTION void multiply_fragments(local uchar *memory, uint item, const uint *a, const uint *b, int blocks_n,
                                 Accumulator *c) {
    local float *cells = (local float *)(memory + EMULATION_OFFSET) + item / (LANES / COPIES) * (PART_M + PART_N) * STEP_K;
    uint lane = item % LANES;
    ROLLED for (int is_b = 0; is_b < 2; is_b++)
        ROLLED for (int i = 0; i < (is_b ? blocks_n : BLOCKS_M) * WORDS(is_b) * PER_WORD; i++) {
            uint word = is_b ? b[i / PER_WORD] : a[i / PER_WORD], e = i % (WORDS(is_b) * PER_WORD);
            uint row = is_b * PART_M + i / (WORDS(is_b) * PER_WORD) * STEP(is_b) + ROW_OF(is_b, lane, e);
            cells[row * STEP_K + DEPTH_OF(is_b, lane, e)] =
                IS_TF32 ? as_float(word & 0xffffe000u) : widen((Element)(ushort)(word >> i % 2 * 16));
        }
    SYNC_SUB_GROUP();
    ROLLED for (int result = 0; result < BLOCKS_M * blocks_n * D_ELEMENTS; result++) {
        int i = result / D_ELEMENTS / blocks_n, j = result / D_ELEMENTS % blocks_n, e = result % D_ELEMENTS;
        uint row = i * STEP_M + d_row(lane, e), column = j * STEP_N + d_column(lane, e);
        float sum = 0;
        ROLLED for (int k = 0; k < STEP_K && IS_NEEDED(row, column); k++)
            sum += cells[row * STEP_K + k] * cells[(PART_M + column) * STEP_K + k];
        RESULT(c[i * blocks_n + j], e) += sum;
    }
    SYNC_SUB_GROUP();
}
#else
#define FRAGMENT_1(r) (r)[0]
#define FRAGMENT_2(r) (uint2)((r)[0], (r)[1])
#define FRAGMENT_4(r) (uint4)(FRAGMENT_2(r), FRAGMENT_2(r + 2))
#define FRAGMENT_8(r) (uint8)(FRAGMENT_4(r), FRAGMENT_4(r + 4))
FUNCTION Accumulator issue(A_TYPE a, B_TYPE b, Accumulator d) {
    INSTRUCTION(a, b, d);
    return d;
}

FUNCTION void multiply_fragments(local uchar *memory, uint item, const uint *a, const uint *b, int blocks_n,
                                 Accumulator *c) {
    UNROLL for (int j = 0; j < blocks_n; j++)
        UNROLL for (int i = 0; i < BLOCKS_M; i++)
            c[i * blocks_n + j] = issue(JOIN(FRAGMENT_, A_WORDS)(a + i * A_WORDS), JOIN(FRAGMENT_, B_WORDS)(b + j * B_WORDS),
                                        c[i * blocks_n + j]);
}
#endif
