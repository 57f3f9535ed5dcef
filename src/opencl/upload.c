/* Writes that cross the bus while earlier kernels run. The data goes through pinned memory to a staging buffer on a
 * second queue, and the main queue only copies it within the device. */
#include "base/parallel.h"
#include "opencl/device.h"

#include <stdlib.h>

/* One is being filled, one crosses the bus, and one waits for its turn on the main queue. */
enum { STAGE_COUNT = 3 };

typedef struct Stage {
    Pinned pinned;
    OclBuffer *buffer;
    ClEvent *emptied; /* by the main queue's copy */
} Stage;

struct Uploader {
    ClQueue *queue; /* NULL if the driver refused any part */
    size_t bytes;
    Stage stages[STAGE_COUNT];
    int next;
};

static void release_parts(OclDevice *device, Uploader *uploader) {
    const ClApi *cl = &device->session.cl;
    if (uploader->queue) {
        cl->Finish(uploader->queue);
        cl->ReleaseCommandQueue(uploader->queue);
    }
    for (Stage *stage = uploader->stages; stage < uploader->stages + STAGE_COUNT; stage++) {
        if (stage->emptied)
            cl->ReleaseEvent(stage->emptied);
        pinned_release(device, &stage->pinned);
        ocl_buffer_release(device, stage->buffer);
    }
    *uploader = (Uploader){.bytes = uploader->bytes};
}

void ocl_end_uploads(OclDevice *device) {
    if (device->uploader && device_usable(device, &(Error){0}) == TN_OK)
        release_parts(device, device->uploader);
    free(device->uploader);
    device->uploader = NULL;
}

static Uploader *uploader_for(OclDevice *device, size_t bytes) {
    const Session *session = &device->session;
    if (device->uploader && device->uploader->bytes >= bytes)
        return device->uploader;
    ocl_end_uploads(device);
    Uploader *uploader = device->uploader = calloc(1, sizeof *uploader);
    if (!uploader)
        return NULL;
    int32_t code = 0;
    ClQueue *queue = session->cl.CreateCommandQueue(session->context, session->device, 0, &code);
    *uploader = (Uploader){.queue = code ? NULL : queue, .bytes = bytes};
    for (Stage *stage = uploader->stages; uploader->queue && stage < uploader->stages + STAGE_COUNT; stage++)
        if (!pinned_create(device, bytes, &stage->pinned) ||
            ocl_buffer_create(device, bytes, &stage->buffer, &(Error){0}))
            release_parts(device, uploader);
    return uploader;
}

static bool send(const Session *session, Uploader *uploader, OclBuffer *to, const void *data, size_t bytes) {
    const ClApi *cl = &session->cl;
    Stage *stage = &uploader->stages[uploader->next];
    uploader->next = (uploader->next + 1) % STAGE_COUNT;
    if (cl->Flush(session->queue) || (stage->emptied && cl->WaitForEvents(1, &stage->emptied)))
        return false;
    if (stage->emptied)
        cl->ReleaseEvent(stage->emptied);
    stage->emptied = NULL;
    parallel_copy(stage->pinned.data, data, bytes);
    ClEvent *arrived = NULL, *emptied = NULL;
    if (cl->EnqueueWriteBuffer(uploader->queue, stage->buffer, false, 0, bytes, stage->pinned.data, 0, NULL, &arrived))
        return false;
    if (!cl->Flush(uploader->queue) &&
        !cl->EnqueueCopyBuffer(session->queue, stage->buffer, to, 0, 0, bytes, 1, &arrived, &emptied))
        stage->emptied = emptied;
    cl->ReleaseEvent(arrived);
    return stage->emptied != NULL;
}

/* A failure isn't reported: the ordinary write meets it again, unless only this way is at fault. */
tn_status ocl_upload(OclDevice *device, OclBuffer *to, const void *data, size_t bytes, Error *error) {
    if (device_usable(device, error) != TN_OK)
        return TN_ERROR_DEVICE;
    Uploader *uploader = uploader_for(device, bytes);
    if (uploader && uploader->queue) {
        if (send(&device->session, uploader, to, data, bytes))
            return TN_OK;
        release_parts(device, uploader);
    }
    return ocl_write(device, to, 0, data, bytes, true, error);
}
