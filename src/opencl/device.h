/* An open device, as the files of this folder see it. */
#ifndef TENON_OPENCL_DEVICE_H
#define TENON_OPENCL_DEVICE_H

#include "opencl/cache.h"
#include "opencl/worker.h"

enum { MAX_WORKERS = 16 };

struct OclDevice {
    Session session;
    OclNotifier notifier;
    Arena arena;
    Cache cache;
    Worker workers[MAX_WORKERS];
    ClEvent *pace; /* ends the work queued before the last ocl_pace */
    int64_t process;
    bool is_callers_queue, builds_here;
};

void device_notice(const OclDevice *device, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails after a fork, and after a failed ocl_reopen. */
tn_status device_usable(const OclDevice *device, Error *error);

#endif
