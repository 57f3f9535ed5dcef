/* Copies to pinned host memory. Failures aren't reported: the caller reads the ordinary way, and meets them there. */
#include "opencl/device.h"

#include <stdlib.h>

struct OclDownload {
    OclBuffer *buffer; /* mapped for its whole life: OpenCL has no other way to ask for pinned memory */
    void *data;
    size_t bytes;
    ClEvent *done;
};

static bool is_usable(const OclDevice *device) {
    return device_usable(device, &(Error){0}) == TN_OK;
}

OclDownload *ocl_download_create(OclDevice *device, size_t bytes) {
    const Session *session = &device->session;
    bool can_map = session->cl.EnqueueMapBuffer && session->cl.EnqueueUnmapMemObject;
    OclDownload *download = can_map && is_usable(device) ? calloc(1, sizeof *download) : NULL;
    if (!download)
        return NULL;
    int32_t code = 0;
    OclBuffer *buffer =
        session->cl.CreateBuffer(session->context, MEMORY_READ_WRITE | MEMORY_PINNED, bytes, NULL, &code);
    download->buffer = code ? NULL : buffer;
    download->bytes = bytes;
    void *data = download->buffer ? session->cl.EnqueueMapBuffer(session->queue, buffer, true, MAP_READ_WRITE, 0, bytes,
                                                                 0, NULL, NULL, &code)
                                  : NULL;
    download->data = code ? NULL : data;
    if (download->data)
        return download;
    ocl_download_release(device, download);
    return NULL;
}

static void forget_copy(const OclDevice *device, OclDownload *download) {
    if (download->done)
        device->session.cl.ReleaseEvent(download->done);
    download->done = NULL;
}

void ocl_download_start(OclDevice *device, OclDownload *download, OclBuffer *from) {
    const Session *session = &device->session;
    ClEvent *done = NULL;
    if (!is_usable(device))
        return;
    forget_copy(device, download);
    if (session->cl.EnqueueReadBuffer(session->queue, from, false, 0, download->bytes, download->data, 0, NULL,
                                      &done) == 0)
        download->done = done;
    session->cl.Flush(session->queue);
}

void *ocl_download_wait(OclDevice *device, OclDownload *download) {
    if (!download->done || !is_usable(device))
        return NULL;
    bool arrived = device->session.cl.WaitForEvents(1, &download->done) == 0;
    forget_copy(device, download);
    return arrived ? download->data : NULL;
}

void ocl_download_release(OclDevice *device, OclDownload *download) {
    if (download && is_usable(device)) {
        forget_copy(device, download);
        if (download->data)
            device->session.cl.EnqueueUnmapMemObject(device->session.queue, download->buffer, download->data, 0, NULL,
                                                     NULL);
        ocl_buffer_release(device, download->buffer);
    }
    free(download);
}
