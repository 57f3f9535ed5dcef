/* Faults of memory, launches and events. */
#include "layer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic size_t launches, reads, writes, allocated, live_events;
static _Atomic(cl_command_queue) lost_queue;
static atomic_bool unloaded;

/* The trial kernel is left out of the counts, which are then those of the training process alone. */
static bool is_trial(const char *source) {
    return strstr(source, "/* trial */") != NULL;
}

static cl_int check_call(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list, const cl_event *event) {
    if (unloaded)
        abort();
    if (queue == lost_queue)
        return CL_OUT_OF_RESOURCES;
    bool has_null = !wait_count != !wait_list;
    for (cl_uint i = 0; wait_list && i < wait_count; i++)
        has_null |= !wait_list[i];
    if (fault_strikes("null_events", true) && has_null)
        return CL_INVALID_EVENT_WAIT_LIST;
    if (event && fault_strikes("few_events", true) && ++live_events > fault_number())
        return CL_OUT_OF_HOST_MEMORY;
    return CL_SUCCESS;
}

/* ---- Memory ---- */

static void CL_CALLBACK count_release(cl_mem memory, void *bytes) {
    (void)memory;
    allocated -= (size_t)bytes;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *data, cl_int *code) {
    if (fault_is("small_buffers") && bytes > fault_number()) {
        *code = CL_INVALID_BUFFER_SIZE;
        return NULL;
    }
    if (fault_strikes("buffers_fail", bytes > fault_number())) {
        *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        return NULL;
    }
    void *garbage = fault_strikes("nan_memory", !data && bytes < 1 << 28) ? memset(malloc(bytes), 0xff, bytes) : NULL;
    cl_mem memory = driver->clCreateBuffer(context, garbage ? flags | CL_MEM_COPY_HOST_PTR : flags, bytes,
                                           garbage ? garbage : data, code);
    free(garbage);
    if (memory) {
        allocated += bytes;
        driver->clSetMemObjectDestructorCallback(memory, count_release,
                                                 (void *)bytes); // NOLINT(performance-no-int-to-ptr)
    }
    fault_strikes("no_sub_buffers", true);
    return memory;
}

static cl_mem refuse_sub_buffer(cl_mem memory, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                                cl_int *code) {
    (void)memory, (void)flags, (void)type, (void)region;
    *code = CL_MISALIGNED_SUB_BUFFER_OFFSET;
    return NULL;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem memory, cl_bool wait, size_t offset, size_t bytes, void *data,
                          cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    cl_int code = check_call(queue, wait_count, wait_list, event);
    if (code != CL_SUCCESS || fault_strikes("read_fails", ++reads == fault_number())) {
        memset(data, 0xff, bytes);
        return code ? code : CL_OUT_OF_RESOURCES;
    }
    return driver->clEnqueueReadBuffer(queue, memory, wait, offset, bytes, data, wait_count, wait_list, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem memory, cl_bool wait, size_t offset, size_t bytes,
                           const void *data, cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    cl_int code = check_call(queue, wait_count, wait_list, event);
    if (code != CL_SUCCESS || fault_strikes("write_fails", ++writes == fault_number()))
        return code ? code : CL_OUT_OF_RESOURCES;
    return driver->clEnqueueWriteBuffer(queue, memory, wait, offset, bytes, data, wait_count, wait_list, event);
}

/* ---- Launches ---- */

static cl_int refuse_launch(const char *source, size_t items, size_t group_size) {
    size_t limit = fault_number(), count = is_trial(source) ? 0 : ++launches;
    if (fault_strikes("small_groups", group_size > limit))
        return CL_INVALID_WORK_GROUP_SIZE;
    if (fault_strikes("late_memory", count == 1) || (count && fault_is("small_memory") && allocated > limit) ||
        fault_strikes("hidden_small_memory", count && allocated > limit))
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (fault_strikes("few_groups", items / group_size > limit) ||
        fault_strikes("launches_fail", source_matches(source)) || fault_strikes("launch_fails_once", count == limit) ||
        fault_strikes("launches_fail_from", launches >= limit && source_matches(source)))
        return CL_OUT_OF_RESOURCES;
    return CL_SUCCESS;
}

/* Like a reset by a watchdog: the launch is accepted, and all later calls on the queue fail. */
static bool loses_device(const char *source) {
    return !is_trial(source) &&
           (fault_strikes("device_lost", launches == fault_number()) ||
            fault_strikes("device_lost_often", launches % (fault_number() + !fault_number()) == 0) ||
            fault_strikes("kernel_resets_device", source_matches(source)));
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset, const size_t *range,
                     const size_t *group, cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    const char *source = source_of_kernel(kernel);
    size_t items = range[0], group_size = group ? group[0] : 1;
    cl_int code = check_call(queue, wait_count, wait_list, event);
    code = code ? code : refuse_launch(source, items, group_size);
    if (code != CL_SUCCESS)
        return code;
    if (rank != 1)
        return CL_INVALID_WORK_ITEM_SIZE;
    if (loses_device(source)) {
        driver->clFinish(queue);
        lost_queue = queue;
        return CL_SUCCESS;
    }
    if (fault_strikes("launches_do_nothing", source_matches(source)))
        return CL_SUCCESS;
    if (fault_strikes("last_group_dropped", items > group_size && source_matches(source)))
        items -= group_size;
    return driver->clEnqueueNDRangeKernel(queue, kernel, rank, offset, &items, group, wait_count, wait_list, event);
}

static cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t size,
                             void *value, size_t *size_out) {
    cl_int code = driver->clGetKernelWorkGroupInfo(kernel, device, name, size, value, size_out);
    if (value && name == CL_KERNEL_WORK_GROUP_SIZE && fault_is("small_groups"))
        *(size_t *)value = fault_number();
    return code;
}

/* ---- Queues and events ---- */

static void unload(void) {
    unloaded = true;
    fault_log("unloads_first");
}

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                     cl_int *code) {
    if (fault_is("unloads_first"))
        atexit(unload);
    if (fault_strikes("no_profiling", true) && properties & CL_QUEUE_PROFILING_ENABLE) {
        *code = CL_INVALID_QUEUE_PROPERTIES;
        return NULL;
    }
    lost_queue = NULL; /* a new queue may get the lost one's address */
    return driver->clCreateCommandQueue(context, device, properties, code);
}

static cl_int finish(cl_command_queue queue) {
    cl_int code = check_call(queue, 0, NULL, NULL);
    return code ? code : driver->clFinish(queue);
}

static cl_int mark(cl_command_queue queue, cl_event *event) {
    cl_int code = fault_strikes("no_markers", true) ? CL_INVALID_OPERATION : check_call(queue, 0, NULL, event);
    return code ? code : driver->clEnqueueMarker(queue, event);
}

static cl_int release_event(cl_event event) {
    live_events--;
    return driver->clReleaseEvent(event);
}

void install_queue_faults(cl_icd_dispatch *table) {
    table->clCreateBuffer = create_buffer;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueNDRangeKernel = launch;
    table->clGetKernelWorkGroupInfo = get_group_info;
    table->clCreateCommandQueue = create_queue;
    table->clFinish = finish;
    table->clEnqueueMarker = mark;
    table->clReleaseEvent = release_event;
    if (fault_is("no_sub_buffers"))
        table->clCreateSubBuffer = refuse_sub_buffer;
}
