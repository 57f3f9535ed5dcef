#include "run/journal.h"
#include "run/ladder.h"
#include "run/memory.h"
#include "run/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void runtime_notice(Runtime *runtime, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    runtime->notifier.notice(runtime->notifier.user, message);
}

void count_bytes(Runtime *runtime, int64_t change) {
    runtime->bytes += change;
    if (runtime->bytes > runtime->peak_bytes)
        runtime->peak_bytes = runtime->bytes;
}

tn_status runtime_open(const char *choice, void *queue, OclNotifier notifier, Error *error, Runtime **runtime) {
    OclDevice *device = NULL;
    bool wants_host = !queue && !strcmp(choice, "host");
    tn_status status = queue        ? ocl_open_queue(queue, notifier, &device, error)
                       : wants_host ? TN_OK
                                    : ocl_open(choice, notifier, &device, error);
    if (status)
        return status;
    Runtime *opened = calloc(1, sizeof *opened);
    if (!opened) {
        if (device)
            ocl_close(device);
        return error_out_of_memory(error);
    }
    opened->error = error;
    opened->notifier = notifier;
    opened->device = device;
    opened->borrowed_queue = queue != NULL;
    opened->journal.first_number = 1;
    opened->long_run_seconds = LONG_RUN_SECONDS;
    opened->most_programs = MOST_PROGRAMS;
    snprintf(opened->name, sizeof opened->name, "%s", device ? ocl_info(device)->name : "host");
    if (device) {
        target_describe(opened);
    } else if (!queue && !wants_host && strcmp(choice, "auto") != 0) {
        opened->fallbacks = 1;
        error_set(&opened->last_failure, TN_ERROR_DEVICE, "nothing runs on the device \"%s\"", choice);
    }
    *runtime = opened;
    return TN_OK;
}

void runtime_close(Runtime *runtime) {
    Error ignored = {0};
    if (runtime->device)
        ocl_finish(runtime->device, &ignored);
    plans_forget(runtime);
    journal_clear(runtime);
    memory_free_spares(runtime);
    ladder_release_programs(runtime);
    for (int i = 0; i < COMPILED_BUCKETS; i++)
        while (runtime->compiled[i]) {
            Compiled *compiled = runtime->compiled[i];
            runtime->compiled[i] = compiled->next;
            free(compiled);
        }
    if (runtime->device)
        ocl_close(runtime->device);
    free(runtime->journal.entries);
    free(runtime->tuning_report);
    free(runtime);
}

const OclInfo *runtime_device_info(const Runtime *runtime) {
    return runtime->device ? ocl_info(runtime->device) : NULL;
}

const char *runtime_device_name(const Runtime *runtime) {
    return runtime->name;
}

void runtime_set_strict(Runtime *runtime, bool strict) {
    runtime->strict = strict;
}

bool runtime_is_strict(const Runtime *runtime) {
    return runtime->strict;
}

bool runtime_has_matrix_units(Runtime *runtime, tn_precision precision) {
    target_probe(runtime, precision, 1u << TN_F32);
    const Instruction *best =
        runtime->device ? target_instruction(&runtime->target, operands_of(precision, TN_F32)) : NULL;
    return best && uses_matrix_units(best);
}

int64_t runtime_count(const Runtime *runtime, tn_counter counter) {
    switch (counter) {
    case TN_COUNT_FALLBACKS: return runtime->fallbacks;
    case TN_COUNT_KERNELS: return runtime->kernels;
    case TN_COUNT_PLANS: return runtime->plans_made;
    case TN_COUNT_SAVED_PLANS: return runtime->plans_read;
    case TN_COUNT_BYTES: return runtime->bytes;
    case TN_COUNT_PEAK_BYTES: return runtime->peak_bytes;
    case TN_COUNT_RECOVERIES: return runtime->recoveries;
    default: return 0;
    }
}

void runtime_reset_peak(Runtime *runtime) {
    runtime->peak_bytes = runtime->bytes;
}

static tn_status finish(void *argument, Error *trouble) {
    Runtime *runtime = argument;
    return runtime->device ? ocl_finish(runtime->device, trouble) : TN_OK;
}

tn_status runtime_finish(Runtime *runtime) {
    return with_recovery(runtime, finish, runtime);
}
