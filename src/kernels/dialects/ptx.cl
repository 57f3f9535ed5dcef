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
#define LOAD_MATRICES(r, memory, OFFSET_OF, lane, turns)                                                               \
    if (turns)                                                                                                         \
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

/* The driver's compiler refuses a warp group's instructions, so they are HIDDEN in comments until its PTX is loaded. */
#define FENCE_WARP_GROUP_READS() __asm__ volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory")
#define BEGIN_WARP_GROUP() __asm__ volatile(HIDDEN "wgmma.fence.sync.aligned;" ::: "memory")
#define WARP_GROUP_MULTIPLY(a, b, d) __asm__ volatile(HIDDEN WARP_GROUP_TEXT : ACCUMULATORS(d) : "l"(a), "l"(b))
#define COMMIT_WARP_GROUP() __asm__ volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_WARP_GROUP(left) __asm__ volatile(HIDDEN "wgmma.wait_group.sync.aligned %0;" ::"n"(left) : "memory")
/* Keeps the compiler from moving a use of the accumulators across this point. */
#define PIN(d) __asm__ volatile("" : ACCUMULATORS(d)::"memory")
