/* Elements as they lie in memory, alone and in runs of up to 16 bytes. */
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

#if USES_PAIRS && (IS_BF16 || IS_F16)
FUNCTION uint pack_pair(float low, float high) {
#if IS_BF16
    return pack_bf16(low, high);
#elif CONVERTS_PAIRS
    return pack_f16(low, high);
#else
    uint pair;
    vstore_half2((float2)(low, high), 0, (half *)&pair);
    return pair;
#endif
}
#endif

#if STAGE_BYTES
FUNCTION uint4 load_run(global const Element *source, int bytes) {
    if (bytes == 16)
        return *(global const uint4 *)source;
    if (bytes == 8)
        return (uint4)(*(global const uint2 *)source, 0, 0);
    return (uint4)(bytes == 4 ? *(global const uint *)source : *(global const ushort *)source, 0, 0, 0);
}

FUNCTION void store_run(local uchar *target, int bytes, uint4 run) {
    if (bytes == 16)
        *(local uint4 *)target = run;
    else if (bytes == 8)
        *(local uint2 *)target = run.lo;
    else if (bytes == 4)
        *(local uint *)target = run.x;
    else
        *(local ushort *)target = run.x;
}

FUNCTION uint word_of(uint4 run, int i) {
    return i == 0 ? run.x : i == 1 ? run.y : i == 2 ? run.z : run.w;
}
#endif

/* Of a square of vectors, in registers: it deals out even and odd lanes until each has come round. */
#define TRANSPOSE(Row, lanes, square)                                                                                  \
    UNROLL for (int round = 1; round < (lanes); round *= 2) {                                                          \
        Row dealt[lanes];                                                                                              \
        UNROLL for (int i = 0; i < (lanes) / 2; i++) {                                                                 \
            dealt[i] = (Row)(square[2 * i].even, square[2 * i + 1].even);                                              \
            dealt[(lanes) / 2 + i] = (Row)(square[2 * i].odd, square[2 * i + 1].odd);                                  \
        }                                                                                                              \
        UNROLL for (int i = 0; i < (lanes); i++)                                                                       \
            square[i] = dealt[i];                                                                                      \
    }
