/* An open device, as the files of this folder see it. */
#ifndef TENON_OPENCL_DEVICE_H
#define TENON_OPENCL_DEVICE_H

#include "opencl/cache.h"
#include "opencl/worker.h"

enum { MAX_WORKERS = 16 };

typedef struct Uploader Uploader;

struct OclDevice {
    Session session;
    OclNotifier notifier;
    Arena arena;
    Cache cache;
    Worker workers[MAX_WORKERS];
    ClEvent *pace;      /* ends the work queued before the last ocl_pace */
    Uploader *uploader; /* of ocl_upload, or NULL */
    int64_t process;
    bool is_callers_queue, builds_here;
};

void device_notice(const OclDevice *device, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails after a fork, and after a failed ocl_reopen. */
tn_status device_usable(const OclDevice *device, Error *error);

typedef struct Pinned {
    OclBuffer *buffer; /* mapped for its whole life: OpenCL has no other way to ask for pinned memory */
    void *data;
} Pinned;

/* False if the driver has none. */
bool pinned_create(OclDevice *device, size_t bytes, Pinned *pinned);
void pinned_release(OclDevice *device, Pinned *pinned);

#endif
