/* The part of the OpenCL 1.1 API that Tenon calls, declared here so that it builds without OpenCL's headers. */
#ifndef TENON_OPENCL_API_H
#define TENON_OPENCL_API_H

#include "base/error.h"

#ifdef _WIN32
#define CL_CALL __stdcall
#else
#define CL_CALL
#endif

typedef struct ClPlatform ClPlatform;
typedef struct ClDevice ClDevice;
typedef struct ClContext ClContext;
typedef struct ClQueue ClQueue;
typedef struct ClEvent ClEvent;
typedef struct OclBuffer OclBuffer;
typedef struct OclProgram OclProgram;
typedef struct OclKernel OclKernel;

/* Each function's place in a driver's dispatch table, its result, its name and its parameters. */
/* clang-format off */
#define CL_FUNCTIONS(F) \
    F(0, int32_t, GetPlatformIDs, (uint32_t, ClPlatform **, uint32_t *)) \
    F(1, int32_t, GetPlatformInfo, (ClPlatform *, uint32_t, size_t, void *, size_t *)) \
    F(2, int32_t, GetDeviceIDs, (ClPlatform *, uint64_t, uint32_t, ClDevice **, uint32_t *)) \
    F(3, int32_t, GetDeviceInfo, (ClDevice *, uint32_t, size_t, void *, size_t *)) \
    F(4, ClContext *, CreateContext, (const intptr_t *, uint32_t, ClDevice *const *, void *, void *, int32_t *)) \
    F(6, int32_t, RetainContext, (ClContext *)) \
    F(7, int32_t, ReleaseContext, (ClContext *)) \
    F(9, ClQueue *, CreateCommandQueue, (ClContext *, ClDevice *, uint64_t, int32_t *)) \
    F(10, int32_t, RetainCommandQueue, (ClQueue *)) \
    F(11, int32_t, ReleaseCommandQueue, (ClQueue *)) \
    F(12, int32_t, GetCommandQueueInfo, (ClQueue *, uint32_t, size_t, void *, size_t *)) \
    F(14, OclBuffer *, CreateBuffer, (ClContext *, uint64_t, size_t, void *, int32_t *)) \
    F(17, int32_t, RetainMemObject, (OclBuffer *)) \
    F(18, int32_t, ReleaseMemObject, (OclBuffer *)) \
    F(20, int32_t, GetMemObjectInfo, (OclBuffer *, uint32_t, size_t, void *, size_t *)) \
    F(26, OclProgram *, CreateProgramWithSource, (ClContext *, uint32_t, const char **, const size_t *, int32_t *)) \
    F(27, OclProgram *, CreateProgramWithBinary, \
      (ClContext *, uint32_t, ClDevice *const *, const size_t *, const unsigned char **, int32_t *, int32_t *)) \
    F(29, int32_t, ReleaseProgram, (OclProgram *)) \
    F(30, int32_t, BuildProgram, (OclProgram *, uint32_t, ClDevice *const *, const char *, void *, void *)) \
    F(32, int32_t, GetProgramInfo, (OclProgram *, uint32_t, size_t, void *, size_t *)) \
    F(33, int32_t, GetProgramBuildInfo, (OclProgram *, ClDevice *, uint32_t, size_t, void *, size_t *)) \
    F(34, OclKernel *, CreateKernel, (OclProgram *, const char *, int32_t *)) \
    F(37, int32_t, ReleaseKernel, (OclKernel *)) \
    F(38, int32_t, SetKernelArg, (OclKernel *, uint32_t, size_t, const void *)) \
    F(41, int32_t, WaitForEvents, (uint32_t, ClEvent *const *)) \
    F(44, int32_t, ReleaseEvent, (ClEvent *)) \
    F(46, int32_t, Flush, (ClQueue *)) \
    F(47, int32_t, Finish, (ClQueue *)) \
    F(48, int32_t, EnqueueReadBuffer, \
      (ClQueue *, OclBuffer *, uint32_t, size_t, size_t, void *, uint32_t, ClEvent *const *, ClEvent **)) \
    F(49, int32_t, EnqueueWriteBuffer, \
      (ClQueue *, OclBuffer *, uint32_t, size_t, size_t, const void *, uint32_t, ClEvent *const *, ClEvent **)) \
    F(50, int32_t, EnqueueCopyBuffer, \
      (ClQueue *, OclBuffer *, OclBuffer *, size_t, size_t, size_t, uint32_t, ClEvent *const *, ClEvent **)) \
    F(56, void *, EnqueueMapBuffer, (ClQueue *, OclBuffer *, uint32_t, uint64_t, size_t, size_t, uint32_t, \
                                     ClEvent *const *, ClEvent **, int32_t *)) \
    F(58, int32_t, EnqueueUnmapMemObject, (ClQueue *, OclBuffer *, void *, uint32_t, ClEvent *const *, ClEvent **)) \
    F(59, int32_t, EnqueueNDRangeKernel, (ClQueue *, OclKernel *, uint32_t, const size_t *, const size_t *, \
                                          const size_t *, uint32_t, ClEvent *const *, ClEvent **)) \
    F(62, int32_t, EnqueueMarker, (ClQueue *, ClEvent **))
/* clang-format on */

typedef struct ClApi {
#define DECLARE(slot, Result, name, parameters) Result(CL_CALL *name) parameters; // NOLINT(bugprone-macro-parentheses)
    CL_FUNCTIONS(DECLARE)
#undef DECLARE
    bool is_direct; /* past the loader, and so past its layers */
} ClApi;

enum {
    PLATFORM_NAME = 0x902,
    PLATFORM_VERSION = 0x901,
    DEVICE_TYPE = 0x1000,
    DEVICE_COMPUTE_UNITS = 0x1002,
    DEVICE_MAX_GROUP_SIZE = 0x1004,
    DEVICE_MAX_ITEM_SIZES = 0x1005,
    DEVICE_MEGAHERTZ = 0x100C,
    DEVICE_MAX_BUFFER_BYTES = 0x1010,
    DEVICE_MAX_ARGUMENT_BYTES = 0x1017,
    DEVICE_MEMORY_BYTES = 0x101F,
    DEVICE_LOCAL_BYTES = 0x1023,
    DEVICE_NAME = 0x102B,
    DEVICE_VENDOR = 0x102C,
    DEVICE_DRIVER_VERSION = 0x102D,
    DEVICE_EXTENSIONS = 0x1030,
    DEVICE_PLATFORM = 0x1031,
    DEVICE_SHARES_HOST_MEMORY = 0x1035,
    DEVICE_NATIVE_FLOAT_WIDTH = 0x103A,
    DEVICE_NVIDIA_MAJOR = 0x4000,
    DEVICE_NVIDIA_MINOR = 0x4001,
    DEVICE_INTEL_SUB_GROUP_SIZES = 0x4108,
    CONTEXT_PLATFORM = 0x1084,
    QUEUE_CONTEXT = 0x1090,
    QUEUE_DEVICE = 0x1091,
    QUEUE_PROPERTIES = 0x1093,
    MEMORY_BYTES = 0x1102,
    MEMORY_CONTEXT = 0x1106,
    PROGRAM_DEVICE_COUNT = 0x1162,
    PROGRAM_BINARY_SIZES = 0x1165,
    PROGRAM_BINARIES = 0x1166,
    PROGRAM_BUILD_LOG = 0x1183
};
enum {
    TYPE_CPU = 2,
    TYPE_GPU = 4,
    QUEUE_OUT_OF_ORDER = 1,
    MEMORY_READ_WRITE = 1,
    MEMORY_PINNED = 16,
    MAP_READ_WRITE = 3
};
#define TYPE_ALL UINT64_C(0xFFFFFFFF)

/* Loads the system's OpenCL library, which finds the drivers. */
tn_status cl_load_loader(ClApi *api, Error *error);
/* Loads one driver's library and calls it directly, so that no other driver is loaded. */
tn_status cl_load_driver(const char *library, ClApi *api, Error *error);

/* TN_OK for a `code` of 0; otherwise records which call failed, and how. */
tn_status cl_check(int32_t code, const char *call, Error *error);
/* Likewise for a call that makes an object, which a driver may leave NULL without a code. */
tn_status cl_check_made(const void *object, int32_t code, const char *call, Error *error);

#endif
