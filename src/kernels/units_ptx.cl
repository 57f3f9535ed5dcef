/* NVIDIA's matrix instructions. units_emulated.cl has the same functions in plain OpenCL C. */
#define ADDRESS(pointer) ((uint)(size_t)(pointer))
#if IS_BF16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#elif IS_F16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif

FUNCTION void start_copy(local uchar *memory, uint offset, global const Element *source, int bytes, int inside) {
    uint target = ADDRESS(memory) + offset, taken = inside ? bytes : 0;
    if (bytes == 16 && !THROUGH_L1)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(taken));
    else if (bytes == 16)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(taken));
    else if (bytes == 8)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(target), "l"(source), "r"(taken));
    else if (bytes == 4)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(target), "l"(source), "r"(taken));
    else
        *(local Element *)(memory + offset) = inside ? *source : 0;
}

#define COMMIT_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(left) asm volatile("cp.async.wait_group %0;" ::"n"(left) : "memory")
#define SYNC_WARP() asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")

#if WARPGROUPS
/* The unit reads local memory by another path than the one that wrote it. */
#define PUBLISH_COPIES() asm volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory")
#define AWAIT_PRODUCTS(left) asm volatile(HIDDEN "wgmma.wait_group.sync.aligned %0;" ::"n"(left) : "memory")

FUNCTION void multiply(local uchar *memory, uint stage, uint m, uint n, uint item, float c[BLOCKS_M][BLOCKS_N][4]) {
    asm volatile(HIDDEN "wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int k = 0; k < TILE_K; k += STEP_K)
        UNROLL for (int i = 0; i < BLOCKS_M; i++)
            asm volatile(HIDDEN WGMMA
                         : ACCUMULATORS(c[i])
                         : "l"(describe(ADDRESS(memory) + stage, 0, m + i * 64, k)),
                           "l"(describe(ADDRESS(memory) + stage, 1, n, k)));
    asm volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Keeps the compiler from moving a use of the accumulators across this point. */
FUNCTION void pin(float c[BLOCKS_M][BLOCKS_N][4]) {
    UNROLL for (int i = 0; i < BLOCKS_M; i++)
        asm volatile("" : ACCUMULATORS(c[i])::"memory");
}
#else
#define PUBLISH_COPIES()
#define AWAIT_PRODUCTS(left)
#define pin(c)

FUNCTION void load_fragment(local uchar *stage, int is_b, uint first_row, uint first_k, uint lane, uint *r) {
    uint address = ADDRESS(stage) + named_offset(is_b, first_row, first_k, lane);
    if (ALONG_K(is_b))
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address));
    else if (ELEMENT_BYTES == 2)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address));
    else
        UNROLL for (int quarter = 0; quarter < 4; quarter++)
            r[quarter] = *(local uint *)(stage + own_offset(is_b, first_row, first_k, lane, quarter));
}

FUNCTION void multiply(local uchar *memory, uint stage, uint m, uint n, uint item, float c[BLOCKS_M][BLOCKS_N][4]) {
    UNROLL for (int k = 0; k < TILE_K; k += STEP_K) {
        uint a[BLOCKS_M][4], b[2 * BLOCKS_N];
        UNROLL for (int i = 0; i < BLOCKS_M; i++)
            load_fragment(memory + stage, 0, m + 16 * i, k, item % 32, a[i]);
        UNROLL for (int j = 0; j < BLOCKS_N; j += 2)
            load_fragment(memory + stage, 1, n + 8 * j, k, item % 32, b + 2 * j);
        UNROLL for (int j = 0; j < BLOCKS_N; j++)
            UNROLL for (int i = 0; i < BLOCKS_M; i++)
                asm(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : "+f"(c[i][j][0]), "+f"(c[i][j][1]), "+f"(c[i][j][2]), "+f"(c[i][j][3])
                    : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]), "r"(b[2 * j]), "r"(b[2 * j + 1]));
    }
}
#endif
