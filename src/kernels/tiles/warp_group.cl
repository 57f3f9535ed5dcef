/* A warp group's instruction reads operands from local memory by a descriptor: their start, the bytes between blocks of
 * 128 bytes' width and between groups of eight lines, and the swizzle. It runs while the work-items go on. */
typedef float Accumulator[D_ELEMENTS];
#define RESULT(c, e) (c)[e]

FUNCTION ulong describe(uint start, uint block_bytes) {
    return (ulong)(1024 / 16 | 1u << 30) << 32 | (start / 16 + (block_bytes / 16 << 16));
}

#if EMULATED
FUNCTION float described(local const uchar *memory, ulong description, int along_k, uint row, uint k) {
    uint at = (description & 0x3fff) * 16, blocks = (description >> 16 & 0x3fff) * 16;
    uint eights = (description >> 32 & 0x3fff) * 16;
    if (along_k)
        at += row / 8 * eights + row % 8 * 128 + k * ELEMENT_BYTES;
    else
        at += row / 64 * blocks + k / 8 * eights + k % 8 * 128 + row % 64 * 2;
    float value = widen(*(local const Element *)(memory + (at ^ (at >> 3 & 0x70))));
    return IS_TF32 ? as_float(as_uint(value) & 0xffffe000u) : value;
}
#endif

/* Keeps the compiler from moving a use of accumulators across this point. */
FUNCTION void pin(Accumulator *c, int count) {
    UNROLL for (int i = 0; i < count * D_ELEMENTS; i++)
        PIN(c[i / D_ELEMENTS][i % D_ELEMENTS]);
}
