/* Opening and closing devices. */
#include "opencl/device.h"

#include "base/os.h"
#include "base/text.h"
#include "opencl/survey.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char fork_remedy[] = "open it only after the fork, or start processes with \"spawn\"";

void device_notice(const OclDevice *device, const char *format, ...) {
    char message[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (device->notifier.notice)
        device->notifier.notice(device->notifier.user, message);
}

bool ocl_is_inherited(const OclDevice *device) {
    return device->process != os_process_id();
}

static tn_status fork_error(Error *error) {
    return error_set(error, TN_ERROR_DEVICE,
                     "OpenCL was in use before this process was forked, and can't be used in it: %s", fork_remedy);
}

tn_status device_usable(const OclDevice *device, Error *error) {
    if (ocl_is_inherited(device))
        return fork_error(error);
    return device->session.queue ? TN_OK : error_set(error, TN_ERROR_DEVICE, "the device is lost");
}

static OclDevice *create_device(OclNotifier notifier) {
    OclDevice *device = calloc(1, sizeof *device);
    if (device) {
        device->notifier = notifier;
        device->process = os_process_id();
        device->cache = cache_open(&device->arena);
    }
    return device;
}

static tn_status open_record(OclDevice *device, const Survey *survey, int index, Error *error) {
    if (survey_try(survey, index, &device->cache, false, &device->workers[0], error) != TN_OK ||
        session_open(&device->session, &survey->devices[index], error) == TN_OK)
        return error->status;
    /* A GPU in exclusive mode serves one process at a time. */
    worker_stop(&device->workers[0]);
    session_close(&device->session);
    error_clear(error);
    if (session_open(&device->session, &survey->devices[index], error) != TN_OK)
        session_close(&device->session);
    return error->status;
}

static tn_status missing_device(OclDevice *device, const Survey *survey, const char *choice, Error *error) {
    if (!survey->count)
        return error_set(error, TN_ERROR_DEVICE, "there is no device '%.100s': %s; %s", choice, survey->absence,
                         survey_remedy(survey));
    Text list = {.arena = &device->arena};
    for (int i = 0; i < survey->count; i++)
        text_printf(&list, "%d (%s), ", i, survey->devices[i].info.name);
    return error_set(error, TN_ERROR_DEVICE,
                     "there is no device '%.100s'; the devices are %sand host (see `tenon doctor`)", choice,
                     text_string(&list));
}

/* Leaves the session closed if the host has to do the work. */
static tn_status open_choice(OclDevice *device, Survey *survey, const char *choice, Error *error) {
    survey_devices(survey, &device->cache, false);
    for (int i = 0; i < survey->note_count; i++)
        device_notice(device, "%s", survey->notes[i]);
    device->builds_here = survey->lacks_helper;
    int indices[MAX_DEVICES];
    int count = survey_match(survey, choice, indices);
    if (!count && strcmp(choice, "auto") != 0)
        return missing_device(device, survey, choice, error);
    if (!count)
        device_notice(device, "%s, so the host computes, which is slow; %s", survey->absence, survey_remedy(survey));
    for (int i = 0; i < count; i++) {
        Error failure = {0};
        if (open_record(device, survey, indices[i], &failure) == TN_OK)
            break;
        cache_drop(&device->cache, survey->key);
        device_notice(device, "%s is left out%s: %s", survey->devices[indices[i]].info.name,
                      i + 1 < count ? "" : ", so the host computes, which is slow (see `tenon doctor`)",
                      failure.message);
    }
    return TN_OK;
}

static tn_status refuse_after_fork(OclDevice *device, const char *choice, Error *error) {
    if (strcmp(choice, "auto") != 0)
        return fork_error(error);
    device_notice(device, "OpenCL was in use before this process was forked, so the host computes, which is slow; %s",
                  fork_remedy);
    return TN_OK;
}

static tn_status hand_over(OclDevice *opened, tn_status status, OclDevice **device) {
    *device = status == TN_OK && opened->session.queue ? opened : NULL;
    if (!*device)
        ocl_close(opened);
    return status;
}

tn_status ocl_open(const char *choice, OclNotifier notifier, OclDevice **device, Error *error) {
    choice = choice && *choice ? choice : "auto";
    OclDevice *opened = create_device(notifier);
    Survey *survey = malloc(sizeof *survey);
    tn_status status = TN_ERROR_MEMORY;
    if (!opened || !survey)
        error_out_of_memory(error);
    else if (drivers_were_inherited())
        status = refuse_after_fork(opened, choice, error);
    else
        status = open_choice(opened, survey, choice, error);
    free(survey);
    return hand_over(opened, status, device);
}

tn_status ocl_open_queue(void *queue, OclNotifier notifier, OclDevice **device, Error *error) {
    *device = NULL;
    if (!queue)
        return error_set(error, TN_ERROR_ARGUMENT, "the queue is NULL");
    OclDevice *opened = create_device(notifier);
    if (!opened)
        return error_out_of_memory(error);
    opened->is_callers_queue = true;
    return hand_over(opened, session_adopt(&opened->session, queue, error), device);
}

static void drop_pace(OclDevice *device) {
    if (device->pace)
        device->session.cl.ReleaseEvent(device->pace);
    device->pace = NULL;
}

tn_status ocl_reopen(OclDevice *device, Error *error) {
    if (ocl_is_inherited(device))
        return fork_error(error);
    if (device->is_callers_queue)
        return error_set(error, TN_ERROR_DEVICE, "the caller's queue can't be replaced");
    drop_pace(device);
    ocl_end_uploads(device);
    Arena arena = {0};
    Compiled trial = {0};
    Error failure = {0};
    cache_load(&device->cache, trial_binary_key(ocl_info(device)), &arena, &trial.binary);
    /* A device that has been reset takes a moment to come back. */
    for (int tries = 0; tries < 4; tries++) {
        os_sleep(0.15 * tries * tries);
        error_clear(&failure);
        if (session_renew(&device->session, &failure) == TN_OK &&
            try_device(&device->session, NULL, &arena, &trial, &failure) == TN_OK)
            break;
    }
    arena_free(&arena);
    return failure.status == TN_OK ? TN_OK : error_set(error, TN_ERROR_DEVICE, "%s", failure.message);
}

void ocl_close(OclDevice *device) {
    if (!device)
        return;
    for (int i = 0; i < MAX_WORKERS; i++)
        worker_stop(&device->workers[i]);
    ocl_end_uploads(device);
    if (!ocl_is_inherited(device)) {
        drop_pace(device);
        session_close(&device->session);
    }
    arena_free(&device->arena);
    free(device);
}

const OclInfo *ocl_info(const OclDevice *device) {
    return &device->session.record.info;
}
