/* AMD: the builtins of clang's AMDGPU back end. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define SUB_GROUP_ATTRIBUTE
#define SYNC_SUB_GROUP()                                                                                               \
    (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront"), __builtin_amdgcn_wave_barrier(),                           \
     __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront"))
/* Has a value computed by this point. */
#define SETTLE(x) __asm__ volatile("" : "+v"(x))

FUNCTION uint shuffle_xor(uint x, uint mask) {
    return __builtin_amdgcn_ds_bpermute((get_local_id(0) % SUB_GROUP ^ mask) * 4, x);
}
