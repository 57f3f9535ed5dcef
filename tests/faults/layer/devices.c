/* Faults in what platforms and devices say about themselves. */
#include "layer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void hide_extension(char *list, const char *name) {
    char *found = strstr(list, name);
    if (found)
        memset(found, ' ', strlen(name));
}

static bool is_first_device(cl_device_id device) {
    cl_platform_id platform;
    cl_device_id first;
    driver->clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    driver->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, NULL);
    return device == first;
}

static void change_limits(cl_device_info name, void *value) {
    if (fault_strikes("flat_items", name == CL_DEVICE_MAX_WORK_ITEM_SIZES))
        memcpy(value, (size_t[]){1024, 1, 1}, 3 * sizeof(size_t));
    if (fault_strikes("small_buffers", name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) ||
        fault_strikes("small_memory", name == CL_DEVICE_GLOBAL_MEM_SIZE))
        *(cl_ulong *)value = fault_number();
    if (fault_strikes("few_arguments", name == CL_DEVICE_MAX_PARAMETER_SIZE))
        *(size_t *)value = fault_number();
    if (fault_strikes("no_fp64", name == CL_DEVICE_EXTENSIONS))
        hide_extension(value, "cl_khr_fp64");
    if (fault_strikes("no_fp16", name == CL_DEVICE_EXTENSIONS))
        hide_extension(value, "cl_khr_fp16");
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_out) {
    bool is_limit = name == CL_DEVICE_LOCAL_MEM_SIZE || name == CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT ||
                    name == CL_DEVICE_MAX_PARAMETER_SIZE || name == CL_DEVICE_MAX_COMPUTE_UNITS;
    if (fault_strikes("queries_fail", is_limit))
        return CL_INVALID_VALUE;
    cl_int code = driver->clGetDeviceInfo(device, name, size, value, size_out);
    if (code != CL_SUCCESS || !value)
        return code;
    change_limits(name, value);
    /* Not a fault: it makes Tenon use its GPU kernels. */
    if (name == CL_DEVICE_TYPE && fault_is("gpu"))
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (fault_strikes("no_builtins", name == CL_DEVICE_NAME))
        snprintf(value, size, "gfx1100");
    if (fault_strikes("weak_first", name == CL_DEVICE_MAX_COMPUTE_UNITS))
        *(cl_uint *)value = is_first_device(device) ? 1 : 8;
    return code;
}

static cl_int get_platform_ids(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    if (fault_strikes("loader_aborts", true))
        abort();
    if (!fault_strikes("empty_platform", room > 1))
        return driver->clGetPlatformIDs(room, platforms, count);
    platforms[0] = (cl_platform_id)&driver;
    cl_int code = driver->clGetPlatformIDs(room - 1, platforms + 1, count);
    ++*count;
    return code;
}

static cl_int get_device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *devices,
                             cl_uint *count) {
    if (platform == (cl_platform_id)&driver)
        return CL_DEVICE_NOT_FOUND;
    return driver->clGetDeviceIDs(platform, type, room, devices, count);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *), void *user, cl_int *code) {
    if (fault_strikes("context_crashes", true))
        abort();
    if (!fault_strikes("no_context", true) && !fault_strikes("first_is_dead", is_first_device(devices[0])))
        return driver->clCreateContext(properties, count, devices, notify, user, code);
    *code = CL_DEVICE_NOT_AVAILABLE;
    return NULL;
}

void install_device_faults(cl_icd_dispatch *table) {
    table->clGetPlatformIDs = get_platform_ids;
    table->clGetDeviceIDs = get_device_ids;
    table->clGetDeviceInfo = get_device_info;
    table->clCreateContext = create_context;
}
