/* A piece of work whose memory is all in one arena, so that a failure can leave it with one jump. */
#ifndef TENON_FORMATS_ONNX_JOB_H
#define TENON_FORMATS_ONNX_JOB_H

#include "api/context.h"
#include "base/arena.h"

typedef struct Job {
    tn_context *context;
    Arena *arena;
} Job;

/* Calls `work`, which ends early if it fails or the arena runs out. The context must hold no error. */
tn_status job_run(Job job, void (*work)(void *argument), void *argument);
/* Records the error in the context, unless it holds one, and leaves the work. */
_Noreturn void job_fail(Job job, tn_status status, const char *format, ...) PRINTF_LIKE(3, 4);
/* Leaves the work if the context holds an error. */
void job_check(Job job);

#define JOB_MALFORMED(job, ...) job_fail(job, TN_ERROR_FORMAT, __VA_ARGS__)
#define JOB_UNSUPPORTED(job, ...) job_fail(job, TN_ERROR_UNSUPPORTED, __VA_ARGS__)

#endif
