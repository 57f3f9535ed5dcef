#include "api/internal.h"
#include "base/os.h"
#include "hardware/hardware.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *tn_version(void) {
    return TN_VERSION;
}

static void deliver_notice(void *user, const char *message) {
    tn_context *context = user;
    if (context->notice_handler)
        context->notice_handler(message, context->notice_user);
    else if (context->held_notice_count < MAX_HELD_NOTICES)
        snprintf(context->held_notices[context->held_notice_count++], NOTICE_BYTES, "%s", message);
}

void context_notice(tn_context *context, const char *format, ...) {
    char message[NOTICE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    deliver_notice(context, message);
}

void tn_set_notice_handler(tn_context *context, tn_notice_handler handler, void *user) {
    if (!context)
        return;
    context->notice_handler = handler;
    context->notice_user = user;
    if (!handler)
        return;
    for (int i = 0; i < context->held_notice_count; i++)
        handler(context->held_notices[i], user);
    context->held_notice_count = 0;
}

static tn_context *open_context(const char *device, void *queue) {
    tn_context *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    context->graph = (Graph){.error = &context->error, .owner = context, .release_storage = storage_release};
    if (!device && !queue)
        refuse(context, "tn_open_queue: the queue is null");
    else
        runtime_open(device, queue, (OclNotifier){deliver_notice, context}, &context->error, &context->runtime);
    context->open_failure = context->error;
    const char *strict = os_environment("TENON_STRICT");
    tn_set_strict(context, strict && strcmp(strict, "0") != 0);
    return context;
}

tn_context *tn_open(const char *device) {
    return open_context(device ? device : "auto", NULL);
}

tn_context *tn_open_queue(void *queue) {
    return open_context(NULL, queue);
}

void tn_close(tn_context *context) {
    if (!context)
        return;
    while (context->steps)
        tn_step_free(context->steps);
    graph_free(&context->graph);
    if (context->runtime)
        runtime_close(context->runtime);
    free(context);
}

Error *context_error(tn_context *context) {
    return &context->error;
}

const OclInfo *context_device_info(const tn_context *context) {
    return context->runtime ? runtime_device_info(context->runtime) : NULL;
}

tn_status tn_error(const tn_context *context) {
    return context ? context->error.status : TN_ERROR_ARGUMENT;
}

const char *tn_error_message(const tn_context *context) {
    return context ? context->error.message : "the context is null";
}

void tn_clear_error(tn_context *context) {
    if (context)
        error_clear(&context->error);
}

tn_status tn_set_precision(tn_context *context, tn_precision precision) {
    if (!is_open(context))
        return failure_status(context);
    if ((unsigned)precision > TN_PRECISION_FP64)
        return error_set(&context->error, TN_ERROR_ARGUMENT, "set_precision: %d is not a precision", (int)precision);
    context->precision = precision;
    return TN_OK;
}

tn_precision tn_get_precision(const tn_context *context) {
    return context ? context->precision : TN_PRECISION_FP32;
}

bool tn_has_matrix_units(tn_context *context, tn_precision precision) {
    return context && context->runtime && runtime_has_matrix_units(context->runtime, precision);
}

const char *tn_hardware(tn_context *context) {
    return context && context->runtime ? runtime_hardware(context->runtime) : "";
}

tn_status tn_save_tuning(tn_context *context, const char *path) {
    if (!is_open(context))
        return failure_status(context);
    return path ? runtime_save_tuning(context->runtime, path)
                : error_set(&context->error, TN_ERROR_ARGUMENT, "save_tuning: the path is null");
}

const char *tn_card_name(int index) {
    return card_at(index) ? card_at(index)->name : NULL;
}

const char *tn_card_title(int index) {
    return card_at(index) ? card_at(index)->title : NULL;
}

void tn_set_strict(tn_context *context, bool strict) {
    if (context && context->runtime)
        runtime_set_strict(context->runtime, strict);
}

const char *tn_device_name(const tn_context *context) {
    return context && context->runtime ? runtime_device_name(context->runtime) : "";
}

tn_status tn_finish(tn_context *context) {
    if (!is_open(context))
        return failure_status(context);
    tn_status status = runtime_finish(context->runtime);
    return status ? status : report_bad_indices(context);
}

int64_t tn_count(const tn_context *context, tn_counter counter) {
    if (!context || !context->runtime)
        return 0;
    return counter == TN_COUNT_ARRAYS ? context->graph.live : runtime_count(context->runtime, counter);
}

void tn_reset_peak(tn_context *context) {
    if (context && context->runtime)
        runtime_reset_peak(context->runtime);
}

size_t tn_scope_begin(tn_context *context) {
    return context ? context->graph.held_count : 0;
}

void tn_scope_end(tn_context *context, size_t mark) {
    if (context)
        graph_drop(&context->graph, mark);
}
