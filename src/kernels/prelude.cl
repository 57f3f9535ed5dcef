/* Static functions came with the third version of OpenCL C. */
#if __OPENCL_C_VERSION__ >= 120
#define FUNCTION static INLINING
#else
#define FUNCTION INLINING
#endif
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

/* Drivers for CPUs ignore OpenCL's own prefetch. */
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH_AHEAD(pointer) __builtin_prefetch((const void *)((size_t)(pointer) + 256))
#define PREFETCH_LATER(pointer) __builtin_prefetch((const void *)(size_t)(pointer), 0, 2)
#else
#define PREFETCH_AHEAD(pointer)
#define PREFETCH_LATER(pointer)
#endif
