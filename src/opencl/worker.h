/* A helper process, which makes the driver calls that may crash or hang. */
#ifndef TENON_OPENCL_WORKER_H
#define TENON_OPENCL_WORKER_H

#include "base/process.h"
#include "opencl/program.h"

/* Start from {0}. The process starts when it is needed, and again after it has crashed, hung or left for lack of work.
 */
typedef struct Worker {
    Process *process;
    char *scratch;
    bool has_device;
    int hangs; /* each shortens the time limit, since a driver that hangs once tends to hang on many kernels */
} Worker;

typedef enum Outcome {
    WORKER_ANSWERED,   /* `error` says whether the driver succeeded */
    WORKER_LOST,       /* the driver crashed or hung, as `error` says */
    WORKER_UNAVAILABLE /* no helper could be set to the job, as `error` says */
} Outcome;

/* These take a clear `error`. */
Outcome worker_list(const char *library, DeviceRecord *records, int *count, Error *error);
Outcome worker_try(Worker *worker, const DeviceRecord *record, Arena *arena, Compiled *trial, Error *error);
Outcome worker_compile(Worker *worker, const DeviceRecord *record, const OclBuild *build, Arena *arena,
                       Compiled *compiled, Error *error);
void worker_stop(Worker *worker);

/* The path of a file that is installed with the helper; never NULL, but the file may be missing. */
const char *find_companion(const char *name, Arena *arena);

#endif
