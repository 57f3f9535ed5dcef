/* NVIDIA: PTX assembly. */
#define SUB_GROUP_ATTRIBUTE
#define SYNC_SUB_GROUP() __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory")
#define ADDRESS(pointer) ((uint)(size_t)(pointer))

FUNCTION uint shuffle_xor(uint x, uint mask) {
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(x) : "r"(mask));
    return x;
}

#define FAST_EXP2 exp2_flushed
FUNCTION float exp2_flushed(float x) {
    __asm__("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#define FAST_RECIPROCAL reciprocal_flushed
FUNCTION float reciprocal_flushed(float x) {
    __asm__("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#if CONVERTS_PAIRS
FUNCTION uint pack_bf16(float low, float high) {
    uint pair;
    __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

FUNCTION uint pack_f16(float low, float high) {
    uint pair;
    __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

FUNCTION float2 unpack_f16(uint pair) {
    float low, high;
    __asm__("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
        : "=f"(low), "=f"(high)
        : "r"(pair));
    return (float2)(low, high);
}
#endif

/* Hides how a sum was made, so that adding constants to it costs no register for each. */
#define KEEP_WHOLE(x, kind) __asm__ volatile("" : "+" kind(x))

/* Copies `bytes` to local memory, of which all but the first `taken` are zeros. */
#define COPY_AS(cache, bytes, target, source, taken)                                                                   \
    __asm__ volatile("cp.async." cache ".shared.global [%0], [%1], " #bytes ", %2;" ::"r"(target), "l"(source), "r"(taken))
#define START_COPY(memory, offset, source, bytes, taken)                                                               \
    if (bytes == 16)                                                                                                   \
        COPY_AS("cg", 16, ADDRESS(memory) + offset, source, taken);                                                    \
    else if (bytes == 8)                                                                                               \
        COPY_AS("ca", 8, ADDRESS(memory) + offset, source, taken);                                                     \
    else                                                                                                               \
        COPY_AS("ca", 4, ADDRESS(memory) + offset, source, taken)
#define COMMIT_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(left) __asm__ volatile("cp.async.wait_group %0;" ::"n"(left) : "memory")

#define LOAD_MATRICES_AS(how, r, address)                                                                              \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"                         \
                 : "=r"((r)[0]), "=r"((r)[1]), "=r"((r)[2]), "=r"((r)[3])                                              \
                 : "r"(address))
#define LOAD_MATRICES(r, memory, OFFSET_OF, lane, transposes)                                                               \
    if (transposes)                                                                                                         \
        LOAD_MATRICES_AS(".trans", r, ADDRESS(memory) + OFFSET_OF(lane));                                              \
    else                                                                                                               \
        LOAD_MATRICES_AS("", r, ADDRESS(memory) + OFFSET_OF(lane))

#define MMA(shape, a, b, d)                                                                                            \
    float d0 = d.x, d1 = d.y, d2 = d.z, d3 = d.w;                                                                      \
    __asm__("mma.sync.aligned." shape ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"           \
        : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)                                                                       \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));                                                 \
    d = (float4)(d0, d1, d2, d3)
#define SHORT_MMA(shape, a, b, d)                                                                                      \
    float d0 = d.x, d1 = d.y, d2 = d.z, d3 = d.w;                                                                      \
    __asm__("mma.sync.aligned." shape ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"                       \
        : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)                                                                       \
        : "r"(a.x), "r"(a.y), "r"(b));                                                                                 \
    d = (float4)(d0, d1, d2, d3)

/* Work-groups wait for each other with these. What was written before a release is seen after the acquire that reads it.
 * PATIENCE is some 50 ms of tries. */
#define PATIENCE 0x10000
#define release(flag, value) __asm__ volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory")
FUNCTION ulong acquire(global long *flag) {
    ulong value;
    __asm__ volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
    return value;
}

FUNCTION uint4 read_from_others(global const void *source) {
    uint x, y, z, w;
    __asm__ volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(source) : "memory");
    return (uint4)(x, y, z, w);
}
