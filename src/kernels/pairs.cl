/* Two 16-bit reals in one 32-bit word. */
static float2 unpack_bf16(uint pair) {
    return (float2)(as_float(pair << 16), as_float(pair & 0xffff0000u));
}

#if HAS_PTX
static uint pack_bf16(float low, float high) {
    uint pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

static uint pack_f16(float low, float high) {
    uint pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

static float2 unpack_f16(uint pair) {
    float low, high;
    asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
        : "=f"(low), "=f"(high)
        : "r"(pair));
    return (float2)(low, high);
}
#else
static uint round_bf16(float x) {
    return x != x ? 0x7fc0u : (as_uint(x) + 0x7fffu + (as_uint(x) >> 16 & 1u)) >> 16;
}

static uint pack_bf16(float low, float high) {
    return round_bf16(low) | round_bf16(high) << 16;
}
#endif
