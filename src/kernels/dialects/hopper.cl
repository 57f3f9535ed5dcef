/* What goes with a warp group's instruction. The driver's compiler refuses much of it, so it is HIDDEN in comments until
 * the PTX is loaded. */
#define FENCE_WARP_GROUP_READS() __asm__ volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory")
#define BEGIN_WARP_GROUP() __asm__ volatile(HIDDEN "wgmma.fence.sync.aligned;" ::: "memory")
#define COMMIT_WARP_GROUP() __asm__ volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_WARP_GROUP(left) __asm__ volatile(HIDDEN "wgmma.wait_group.sync.aligned %0;" ::"n"(left) : "memory")
#define PIN(x) __asm__ volatile("" : "+f"(x)::"memory")
#define PIN_WORD(x) __asm__ volatile("" : "+r"(x)::"memory")

/* The registers that each work-item starts with, and that a warp group then takes or gives up. */
#define LIMIT_REGISTERS(count) __asm__ volatile(REGISTERS_MARK "%0" ::"n"(count))
#define SET_REGISTERS(how, count) __asm__ volatile(HIDDEN "setmaxnreg." how ".sync.aligned.u32 %0;" ::"n"(count))

/* Tells the compiler so, which then keeps what follows from it in the sub-group's own registers. */
FUNCTION uint same_for_sub_group(uint x) {
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, 0xffffffff;" : "+r"(x));
    return x;
}

/* Numbered barriers, for some of a work-group's items. */
#define AWAIT_BARRIER(number, items) __asm__ volatile("bar.sync %0, %1;" ::"r"(number), "n"(items) : "memory")
#define PASS_BARRIER(number, items) __asm__ volatile("bar.arrive %0, %1;" ::"r"(number), "n"(items) : "memory")

/* A gate is an mbarrier. */
#define AT_GATE(text, base, gate, x) __asm__ volatile(HIDDEN text ::"r"(ADDRESS(base) + (gate)), "r"(x) : "memory")
#define BEGIN_GATE(base, gate, arrivals) AT_GATE("mbarrier.init.shared.b64 [%0], %1;", base, gate, arrivals)
#define ARRIVE(base, gate) AT_GATE("mbarrier.arrive.shared.b64 _, [%0];", base, gate, 0)
#define ARRIVE_WITH_COPIES(base, gate) AT_GATE("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", base, gate, 0)
#define AWAIT_GATE(base, gate, lap)                                                                            \
    AT_GATE("{ .reg .pred open; again: mbarrier.try_wait.parity.shared.b64 open, [%0], %1; @!open bra again; }",       \
            base, gate, lap)
