/* Buffers, kernels and the queue. No command here has a wait list, and the only events are ocl_pace's. */
#include "opencl/device.h"

/* Makes the driver call unless the device is unusable, and gives a status. */
#define CALL(device, error, name, ...)                                                                                 \
    (device_usable(device, error) != TN_OK ? TN_ERROR_DEVICE                                                           \
                                           : cl_check((device)->session.cl.name(__VA_ARGS__), "cl" #name, error))

tn_status ocl_buffer_create(OclDevice *device, size_t bytes, OclBuffer **buffer, Error *error) {
    *buffer = NULL;
    if (device_usable(device, error) != TN_OK)
        return TN_ERROR_DEVICE;
    int32_t code = 0;
    OclBuffer *made =
        device->session.cl.CreateBuffer(device->session.context, MEMORY_READ_WRITE, bytes ? bytes : 1, NULL, &code);
    *buffer = code ? NULL : made;
    return cl_check_made(made, code, "clCreateBuffer", error);
}

tn_status ocl_buffer_wrap(OclDevice *device, void *memory, size_t bytes, OclBuffer **buffer, Error *error) {
    *buffer = NULL;
    if (device_usable(device, error) != TN_OK)
        return TN_ERROR_DEVICE;
    const ClApi *cl = &device->session.cl;
    void *context = NULL;
    size_t size = 0;
    if (!memory || cl->GetMemObjectInfo(memory, MEMORY_CONTEXT, sizeof context, &context, NULL) != 0 ||
        cl->GetMemObjectInfo(memory, MEMORY_BYTES, sizeof size, &size, NULL) != 0)
        return error_set(error, TN_ERROR_ARGUMENT, "the buffer is not a valid cl_mem");
    if (context != device->session.context)
        return error_set(error, TN_ERROR_ARGUMENT, "the buffer belongs to another OpenCL context than the queue");
    if (size < bytes)
        return error_set(error, TN_ERROR_ARGUMENT, "the buffer holds %zu bytes, and the array needs %zu", size, bytes);
    cl->RetainMemObject(*buffer = memory);
    return TN_OK;
}

void ocl_buffer_release(OclDevice *device, OclBuffer *buffer) {
    if (buffer && !ocl_is_inherited(device))
        device->session.cl.ReleaseMemObject(buffer);
}

tn_status ocl_write(OclDevice *device, OclBuffer *buffer, size_t offset, const void *data, size_t bytes, bool wait,
                    Error *error) {
    if (!bytes)
        return device_usable(device, error);
    return CALL(device, error, EnqueueWriteBuffer, device->session.queue, buffer, wait, offset, bytes, data, 0, NULL,
                NULL);
}

tn_status ocl_read(OclDevice *device, OclBuffer *buffer, size_t offset, void *data, size_t bytes, Error *error) {
    if (!bytes)
        return ocl_finish(device, error);
    return CALL(device, error, EnqueueReadBuffer, device->session.queue, buffer, true, offset, bytes, data, 0, NULL,
                NULL);
}

tn_status ocl_copy(OclDevice *device, OclBuffer *to, size_t to_offset, OclBuffer *from, size_t from_offset,
                   size_t bytes, Error *error) {
    if (!bytes)
        return device_usable(device, error);
    return CALL(device, error, EnqueueCopyBuffer, device->session.queue, from, to, from_offset, to_offset, bytes, 0,
                NULL, NULL);
}

tn_status ocl_finish(OclDevice *device, Error *error) {
    return CALL(device, error, Finish, device->session.queue);
}

tn_status ocl_pace(OclDevice *device, Error *error) {
    if (device_usable(device, error) != TN_OK)
        return TN_ERROR_DEVICE;
    const ClApi *cl = &device->session.cl;
    ClEvent *earlier = device->pace, *marker = NULL;
    device->pace = cl->EnqueueMarker(device->session.queue, &marker) == 0 ? marker : NULL;
    tn_status status = device->pace ? CALL(device, error, Flush, device->session.queue) : ocl_finish(device, error);
    if (earlier && status == TN_OK)
        status = CALL(device, error, WaitForEvents, 1, &earlier);
    if (earlier)
        cl->ReleaseEvent(earlier);
    return status;
}

void ocl_program_release(OclDevice *device, OclProgram *program) {
    if (program && !ocl_is_inherited(device))
        device->session.cl.ReleaseProgram(program);
}

tn_status ocl_kernel_create(OclDevice *device, OclProgram *program, OclKernel **kernel, Error *error) {
    *kernel = NULL;
    if (device_usable(device, error) != TN_OK)
        return TN_ERROR_DEVICE;
    int32_t code = 0;
    OclKernel *made = device->session.cl.CreateKernel(program, "run", &code);
    *kernel = code ? NULL : made;
    return cl_check_made(made, code, "clCreateKernel", error);
}

void ocl_kernel_release(OclDevice *device, OclKernel *kernel) {
    if (kernel && !ocl_is_inherited(device))
        device->session.cl.ReleaseKernel(kernel);
}

tn_status ocl_set_buffer(OclDevice *device, OclKernel *kernel, int position, OclBuffer *buffer, Error *error) {
    return CALL(device, error, SetKernelArg, kernel, (uint32_t)position, sizeof(void *), &buffer);
}

tn_status ocl_set_long(OclDevice *device, OclKernel *kernel, int position, int64_t value, Error *error) {
    return CALL(device, error, SetKernelArg, kernel, (uint32_t)position, sizeof value, &value);
}

tn_status ocl_launch(OclDevice *device, OclKernel *kernel, size_t items, size_t group_size, Error *error) {
    if (!items)
        return device_usable(device, error);
    return CALL(device, error, EnqueueNDRangeKernel, device->session.queue, kernel, 1, NULL, &items,
                group_size ? &group_size : NULL, 0, NULL, NULL);
}
