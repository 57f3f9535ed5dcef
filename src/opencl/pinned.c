/* Host memory that a device can copy to and from by itself. */
#include "opencl/device.h"

bool pinned_create(OclDevice *device, size_t bytes, Pinned *pinned) {
    const Session *session = &device->session;
    *pinned = (Pinned){0};
    if (!session->cl.EnqueueMapBuffer || !session->cl.EnqueueUnmapMemObject || device_usable(device, &(Error){0}))
        return false;
    int32_t code = 0;
    OclBuffer *buffer =
        session->cl.CreateBuffer(session->context, MEMORY_READ_WRITE | MEMORY_PINNED, bytes, NULL, &code);
    if (!buffer || code)
        return false;
    void *data =
        session->cl.EnqueueMapBuffer(session->queue, buffer, true, MAP_READ_WRITE, 0, bytes, 0, NULL, NULL, &code);
    if (data && !code)
        *pinned = (Pinned){buffer, data};
    else
        ocl_buffer_release(device, buffer);
    return pinned->data != NULL;
}

void pinned_release(OclDevice *device, Pinned *pinned) {
    if (pinned->data && !device_usable(device, &(Error){0})) {
        device->session.cl.EnqueueUnmapMemObject(device->session.queue, pinned->buffer, pinned->data, 0, NULL, NULL);
        ocl_buffer_release(device, pinned->buffer);
    }
    *pinned = (Pinned){0};
}
