#include "layer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

const cl_icd_dispatch *driver;

bool fault_is(const char *kind) {
    for (const char *next = getenv("FAULT"); next && *next; next += *next == ',') {
        size_t length = strcspn(next, ",");
        if (length == strlen(kind) && strncmp(next, kind, length) == 0)
            return true;
        next += length;
    }
    return false;
}

void fault_log(const char *line) {
    const char *path = getenv("FAULT_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    if (log) {
        fprintf(log, "%s\n", line);
        fclose(log);
    }
}

bool fault_strikes(const char *kind, bool condition) {
    if (!condition || !fault_is(kind))
        return false;
    fault_log(kind);
    return true;
}

size_t fault_number(void) {
    const char *text = getenv("FAULT_N");
    return text ? strtoull(text, NULL, 10) : 0;
}

bool source_matches(const char *source) {
    const char *part = getenv("FAULT_MATCH");
    return !part || strstr(source, part);
}

void hang(void) {
    for (;;)
        pause();
}

EXPORTED cl_int CL_API_CALL clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                                           size_t *param_value_size_ret) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (param_name != CL_LAYER_API_VERSION || (param_value && param_value_size < sizeof version))
        return CL_INVALID_VALUE;
    if (param_value)
        memcpy(param_value, &version, sizeof version);
    if (param_value_size_ret)
        *param_value_size_ret = sizeof version;
    return CL_SUCCESS;
}

EXPORTED cl_int CL_API_CALL clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                                        cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret) {
    static cl_icd_dispatch table;
    if (num_entries < sizeof table / sizeof(void *))
        return CL_INVALID_VALUE;
    driver = target_dispatch;
    table = *target_dispatch;
    install_device_faults(&table);
    install_program_faults(&table);
    install_queue_faults(&table);
    *num_entries_ret = sizeof table / sizeof(void *);
    *layer_dispatch_ret = &table;
    return CL_SUCCESS;
}

/* With this, the same library serves as a driver that fails while it loads. */
EXPORTED void *CL_API_CALL clGetExtensionFunctionAddress(const char *func_name) {
    (void)func_name;
    if (fault_strikes("driver_aborts", true))
        abort();
    if (fault_strikes("driver_hangs", true))
        hang();
    return NULL;
}
