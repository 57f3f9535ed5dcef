/* Copies to pinned host memory. Failures aren't reported: the caller reads the ordinary way, and meets them there. */
#include "opencl/device.h"

#include <stdlib.h>

struct OclDownload {
    Pinned pinned;
    size_t bytes;
    ClEvent *done;
};

static bool is_usable(const OclDevice *device) {
    return device_usable(device, &(Error){0}) == TN_OK;
}

OclDownload *ocl_download_create(OclDevice *device, size_t bytes) {
    OclDownload *download = calloc(1, sizeof *download);
    if (download && pinned_create(device, bytes, &download->pinned)) {
        download->bytes = bytes;
        return download;
    }
    free(download);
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
    if (session->cl.EnqueueReadBuffer(session->queue, from, false, 0, download->bytes, download->pinned.data, 0, NULL,
                                      &done) == 0)
        download->done = done;
    session->cl.Flush(session->queue);
}

void *ocl_download_wait(OclDevice *device, OclDownload *download) {
    if (!download->done || !is_usable(device))
        return NULL;
    bool arrived = device->session.cl.WaitForEvents(1, &download->done) == 0;
    forget_copy(device, download);
    return arrived ? download->pinned.data : NULL;
}

void ocl_download_release(OclDevice *device, OclDownload *download) {
    if (download && is_usable(device)) {
        forget_copy(device, download);
        pinned_release(device, &download->pinned);
    }
    free(download);
}
