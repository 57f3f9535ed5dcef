#include "opencl/session.h"

#include "base/integer.h"
#include "base/os.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PLATFORMS = 32 };

/* Drivers are state of the whole process, so these two facts about them have to be. */
static _Atomic int64_t loading_process;
static atomic_flag enumerating = ATOMIC_FLAG_INIT;

bool drivers_were_inherited(void) {
    int64_t process = loading_process;
    return process && process != os_process_id();
}

static tn_status load(const char *library, ClApi *cl, Error *error) {
    if (drivers_were_inherited())
        return error_set(error, TN_ERROR_DEVICE, "OpenCL can't be used after a fork from a process that used it");
    loading_process = os_process_id();
    return *library ? cl_load_driver(library, cl, error) : cl_load_loader(cl, error);
}

static int enumerate(const ClApi *cl, ClDevice **devices) {
    ClPlatform *platforms[MAX_PLATFORMS] = {0};
    uint32_t platform_count = 0, count = 0;
    if (cl->GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != 0)
        return 0;
    for (uint32_t i = 0; i < platform_count && i < MAX_PLATFORMS && count < MAX_DEVICES; i++) {
        uint32_t found = 0, room = MAX_DEVICES - count;
        if (cl->GetDeviceIDs(platforms[i], TYPE_ALL, room, devices + count, &found) == 0)
            count += found < room ? found : room;
    }
    return (int)count;
}

/* Khronos's loader cuts these lists short where they lie, which would hide drivers from helpers and later contexts. */
static int enumerate_keeping_environment(const ClApi *cl, ClDevice **devices) {
    static const char *const lists[] = {"OCL_ICD_FILENAMES", "OPENCL_LAYERS"};
    const char *before[2];
    Arena arena = {0};
    for (int i = 0; i < 2; i++)
        before[i] = os_environment(lists[i]) ? arena_printf(&arena, "%s", os_environment(lists[i])) : NULL;
    int count = enumerate(cl, devices);
    for (int i = 0; i < 2; i++) {
        const char *after = os_environment(lists[i]);
        if (before[i] && (!after || strcmp(before[i], after) != 0))
            os_set_environment(lists[i], before[i]);
    }
    arena_free(&arena);
    return count;
}

/* One thread at a time: PoCL reports no device to a second thread while the first is setting it up. */
static tn_status find_devices(const char *library, ClApi *cl, ClDevice **devices, int *count, Error *error) {
    while (!drivers_were_inherited() && atomic_flag_test_and_set(&enumerating))
        os_sleep(0.001);
    tn_status status = load(library, cl, error);
    *count = status == TN_OK ? enumerate_keeping_environment(cl, devices) : 0;
    atomic_flag_clear(&enumerating);
    return status;
}

tn_status list_devices(const char *library, DeviceRecord *records, int *count, Error *error) {
    ClApi cl;
    ClDevice *devices[MAX_DEVICES];
    tn_status status = find_devices(library, &cl, devices, count, error);
    for (int i = 0; i < *count; i++) {
        describe_device(&cl, devices[i], &records[i]);
        snprintf(records[i].library, sizeof records[i].library, "%s", library);
        records[i].position = i;
    }
    return status;
}

/* Starts at the record's position, which tells apart devices of one model. */
static ClDevice *match_device(const ClApi *cl, ClDevice **devices, int count, const DeviceRecord *record) {
    for (int i = 0; i < count; i++) {
        ClDevice *device = devices[(record->position + i) % count];
        DeviceRecord found;
        describe_device(cl, device, &found);
        if (found.info.identity == record->info.identity)
            return device;
    }
    return NULL;
}

static tn_status find_platform(Session *session, Error *error) {
    return cl_check(
        session->cl.GetDeviceInfo(session->device, DEVICE_PLATFORM, sizeof(void *), &session->platform, NULL),
        "clGetDeviceInfo", error);
}

/* A driver may refuse buffers far below its stated limit. Larger sizes aren't tried, as that could take long. */
static void confirm_buffer_limit(Session *session) {
    enum { LARGEST_TRIED = 1 << 28, SMALLEST_TRIED = 1 << 16 };
    int64_t *limit = &session->record.info.max_buffer_bytes, first = min64(*limit, LARGEST_TRIED);
    for (int64_t bytes = first; bytes >= SMALLEST_TRIED; bytes /= 2) {
        int32_t code = 0;
        OclBuffer *buffer = session->cl.CreateBuffer(session->context, MEMORY_READ_WRITE, (size_t)bytes, NULL, &code);
        if (buffer && code == 0) {
            session->cl.ReleaseMemObject(buffer);
            *limit = bytes < first ? bytes : *limit;
            return;
        }
    }
}

tn_status session_open(Session *session, const DeviceRecord *record, Error *error) {
    *session = (Session){.record = *record};
    ClDevice *devices[MAX_DEVICES];
    int count;
    tn_status status = find_devices(record->library, &session->cl, devices, &count, error);
    if (status != TN_OK)
        return status;
    session->device = match_device(&session->cl, devices, count, record);
    if (!session->device)
        return error_set(error, TN_ERROR_DEVICE, "its driver no longer lists it");
    DeviceRecord now; /* the record may come from the cache, and some limits follow the free memory */
    describe_device(&session->cl, session->device, &now);
    session->record.info = now.info;
    status = find_platform(session, error);
    if (status == TN_OK)
        status = session_renew(session, error);
    if (status == TN_OK && !record->is_simulator) /* which shadows every byte */
        confirm_buffer_limit(session);
    return status;
}

tn_status session_adopt(Session *session, ClQueue *queue, Error *error) {
    *session = (Session){0};
    const ClApi *cl = &session->cl;
    tn_status status = load("", &session->cl, error);
    if (status != TN_OK)
        return status;
    void *context = NULL;
    uint64_t properties = 0;
    if (cl->GetCommandQueueInfo(queue, QUEUE_CONTEXT, sizeof context, &context, NULL) != 0 ||
        cl->GetCommandQueueInfo(queue, QUEUE_DEVICE, sizeof(void *), &session->device, NULL) != 0 ||
        cl->GetCommandQueueInfo(queue, QUEUE_PROPERTIES, sizeof properties, &properties, NULL) != 0)
        return error_set(error, TN_ERROR_ARGUMENT, "the queue is not a valid cl_command_queue");
    if (properties & QUEUE_OUT_OF_ORDER)
        return error_set(error, TN_ERROR_ARGUMENT, "the queue runs out of order, and Tenon needs an in-order queue");
    describe_device(cl, session->device, &session->record);
    cl->RetainContext(session->context = context);
    cl->RetainCommandQueue(session->queue = queue);
    return find_platform(session, error);
}

tn_status session_renew(Session *session, Error *error) {
    session_close(session);
    const intptr_t properties[] = {CONTEXT_PLATFORM, (intptr_t)session->platform, 0};
    int32_t code = 0;
    session->context = session->cl.CreateContext(properties, 1, &session->device, NULL, NULL, &code);
    tn_status status = cl_check_made(session->context, code, "clCreateContext", error);
    if (status != TN_OK)
        return status;
    session->queue = session->cl.CreateCommandQueue(session->context, session->device, 0, &code);
    return cl_check_made(session->queue, code, "clCreateCommandQueue", error);
}

void session_close(Session *session) {
    if (session->queue) {
        session->cl.Finish(session->queue);
        session->cl.ReleaseCommandQueue(session->queue);
    }
    if (session->context)
        session->cl.ReleaseContext(session->context);
    session->queue = NULL;
    session->context = NULL;
}
