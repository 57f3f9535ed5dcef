/* Two 16-bit reals in one 32-bit word. A dialect that converts pairs has the rest. */
FUNCTION float2 unpack_bf16(uint pair) {
    return (float2)(as_float(pair << 16), as_float(pair & 0xffff0000u));
}

#if !CONVERTS_PAIRS
FUNCTION uint round_bf16(float x) {
    return x != x ? 0x7fc0u : (as_uint(x) + 0x7fffu + (as_uint(x) >> 16 & 1u)) >> 16;
}

FUNCTION uint pack_bf16(float low, float high) {
    return round_bf16(low) | round_bf16(high) << 16;
}
#endif
