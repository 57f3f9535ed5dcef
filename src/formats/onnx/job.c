#include "formats/onnx/job.h"

#include <stdio.h>

tn_status job_run(Job job, void (*work)(void *argument), void *argument) {
    jmp_buf escape, *outer = job.arena->escape;
    job.arena->escape = &escape;
    if (setjmp(escape))
        error_out_of_memory(context_error(job.context)); /* unless another cause is held */
    else if (tn_error(job.context) == TN_OK)
        work(argument);
    job.arena->escape = outer;
    return tn_error(job.context);
}

void job_fail(Job job, tn_status status, const char *format, ...) {
    Error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    error_set(context_error(job.context), status, "%s", cause.message);
    longjmp(*job.arena->escape, 1);
}

void job_check(Job job) {
    if (tn_error(job.context) != TN_OK)
        longjmp(*job.arena->escape, 1);
}
