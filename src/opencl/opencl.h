/* What the rest of Tenon needs from OpenCL, without its headers. The OpenCL library is loaded at run time.
 *
 * Failures are TN_ERROR_MEMORY when the driver says that it lacks memory, and otherwise TN_ERROR_DEVICE; messages name
 * the call and the driver's error. After a fork, every call on an inherited device fails, and none reaches the driver.
 */
#ifndef TENON_OPENCL_OPENCL_H
#define TENON_OPENCL_OPENCL_H

#include "base/arena.h"

typedef enum OclKind { OCL_GPU, OCL_CPU, OCL_OTHER } OclKind;

typedef struct OclInfo {
    char name[128], vendor[128], platform[128], driver[128];
    OclKind kind;
    int compute_units;
    int vector_width;       /* native floats in a vector */
    int nvidia_capability;  /* such as 90; 0 on other drivers */
    int intel_sub_group;    /* the least size; 0 on other drivers */
    int64_t max_group_size; /* work-items in a one-dimensional group */
    int64_t local_bytes, memory_bytes, max_buffer_bytes, max_argument_bytes;
    bool has_f64, has_intel_matrix, shares_host_memory;
    uint64_t identity; /* a hash of device, driver and Tenon version */
} OclInfo;

typedef struct OclDevice OclDevice; /* a context with one in-order queue for kernels */
typedef struct OclBuffer OclBuffer;
typedef struct OclProgram OclProgram;
typedef struct OclKernel OclKernel;

/* Receives one-line notices, such as a driver left out because it crashed. */
typedef struct OclNotifier {
    void (*notice)(void *user, const char *message);
    void *user;
} OclNotifier;

/* Opens the device that `choice` names, as tn_open describes it (but not "host"). For "auto" with no working device,
 * it gives a notice that says how to get a driver, and succeeds with *device NULL. */
tn_status ocl_open(const char *choice, OclNotifier notifier, OclDevice **device, Error *error);
tn_status ocl_open_queue(void *queue, OclNotifier notifier, OclDevice **device, Error *error);
/* Replaces a lost context and queue, and checks that a trivial kernel runs on them. Release all buffers, kernels and
 * programs first. Fails for a caller's queue. */
tn_status ocl_reopen(OclDevice *device, Error *error);
void ocl_close(OclDevice *device);
const OclInfo *ocl_info(const OclDevice *device);
/* Whether this process was forked after the device was opened. */
bool ocl_is_inherited(const OclDevice *device);

tn_status ocl_buffer_create(OclDevice *device, size_t bytes, OclBuffer **buffer, Error *error);
/* Retains a caller's cl_mem, after checking its context and that it holds `bytes`. */
tn_status ocl_buffer_wrap(OclDevice *device, void *memory, size_t bytes, OclBuffer **buffer, Error *error);
void ocl_buffer_release(OclDevice *device, OclBuffer *buffer);
/* Without `wait`, `data` must last until the next ocl_finish or ocl_read, or the next ocl_pace but one. */
tn_status ocl_write(OclDevice *device, OclBuffer *buffer, size_t offset, const void *data, size_t bytes, bool wait,
                    Error *error);
/* Writes the start of a buffer in its turn, but moves the data while earlier work runs. `data` is free on return. */
tn_status ocl_upload(OclDevice *device, OclBuffer *to, const void *data, size_t bytes, Error *error);
/* Frees the memory that ocl_upload keeps between calls. */
void ocl_end_uploads(OclDevice *device);
tn_status ocl_read(OclDevice *device, OclBuffer *buffer, size_t offset, void *data, size_t bytes, Error *error);
tn_status ocl_copy(OclDevice *device, OclBuffer *to, size_t to_offset, OclBuffer *from, size_t from_offset,
                   size_t bytes, Error *error);
tn_status ocl_finish(OclDevice *device, Error *error);
/* Submits queued work, and waits for the work queued before the previous call: the queue stays short, but not empty. */
tn_status ocl_pace(OclDevice *device, Error *error);

/* Pinned host memory, which a buffer is copied to while the host does other work. NULL if the driver has none. */
typedef struct OclDownload OclDownload;
OclDownload *ocl_download_create(OclDevice *device, size_t bytes);
/* Queues the copy, and submits the queue. */
void ocl_download_start(OclDevice *device, OclDownload *download, OclBuffer *from);
/* Waits for the copy last started, and for nothing queued after it. NULL if there was none, or it failed. */
void *ocl_download_wait(OclDevice *device, OclDownload *download);
void ocl_download_release(OclDevice *device, OclDownload *download);

/* A program of one kernel, named "run". */
typedef struct OclBuild {
    const char *source;
    size_t group_size;   /* of its launches; 0 if the driver chooses */
    size_t items;        /* of its launches, or 0 if they vary: PoCL compiles for small and large ranges apart */
    OclProgram *program; /* the result, or NULL, */
    Error failure;       /* and then why, in one line */
} OclBuild;

/* Builds programs from the binary cache, or else in parallel child processes with a time limit. Each fails alone.
 *
 * A source that starts with OCL_OPTIONS_MARK has the compiler's options in that comment.
 * A source that starts with OCL_HOPPER_MARK holds instructions that NVIDIA's OpenCL compiler refuses for its own
 * target, each hidden behind OCL_HIDDEN_PTX: its PTX is revealed and retargeted before it is loaded. There,
 * OCL_REGISTERS_PTX and a number limit the kernel's registers. */
void ocl_build(OclDevice *device, OclBuild *builds, int count);
#define OCL_OPTIONS_MARK "/* options: "
#define OCL_HOPPER_MARK "/* sm_90a */"
#define OCL_HIDDEN_PTX "//sm_90a "
#define OCL_REGISTERS_PTX "//registers "
/* Those options, or "". */
typedef struct OclOptions {
    char text[128];
} OclOptions;
OclOptions ocl_options(const char *source);
void ocl_program_release(OclDevice *device, OclProgram *program);

/* Each kernel object has arguments of its own. */
tn_status ocl_kernel_create(OclDevice *device, OclProgram *program, OclKernel **kernel, Error *error);
void ocl_kernel_release(OclDevice *device, OclKernel *kernel);
tn_status ocl_set_buffer(OclDevice *device, OclKernel *kernel, int position, OclBuffer *buffer, Error *error);
tn_status ocl_set_long(OclDevice *device, OclKernel *kernel, int position, int64_t value, Error *error);
/* Queues `items` work-items in one dimension. A `group_size` of 0 lets the driver choose. */
tn_status ocl_launch(OclDevice *device, OclKernel *kernel, size_t items, size_t group_size, Error *error);

/* Facts that outlast the process, such as a kernel's verdict. `key` is combined with the device's identity. A
 * fact that is missing, damaged or of another size is not found; one that can't be saved is dropped silently. */
bool ocl_recall(OclDevice *device, uint64_t key, void *fact, size_t bytes);
/* One of any size, or NULL. */
const void *ocl_recall_whole(OclDevice *device, uint64_t key, Arena *arena);
void ocl_remember(OclDevice *device, uint64_t key, const void *fact, size_t bytes);

#endif
