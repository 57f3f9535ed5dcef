/* What a driver says about a device. A query that fails gives the least that OpenCL allows. */
#include "opencl/session.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/os.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Query {
    const ClApi *cl;
    ClDevice *device;
} Query;

static int64_t number(Query query, uint32_t name, size_t bytes, int64_t otherwise) {
    uint32_t narrow = 0;
    uint64_t wide = 0;
    if (query.cl->GetDeviceInfo(query.device, name, bytes, bytes == 4 ? (void *)&narrow : &wide, NULL) != 0)
        return otherwise;
    wide += narrow;
    return wide == 0 ? otherwise : wide > INT64_MAX / 4 ? INT64_MAX / 4 : (int64_t)wide;
}

/* Drivers pad names with spaces. */
static void copy_trimmed(char *to, size_t size, const char *from) {
    snprintf(to, size, "%s", from + strspn(from, " "));
    for (char *c = to; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    for (size_t length = strlen(to); length && to[length - 1] == ' '; length--)
        to[length - 1] = '\0';
}

static void device_text(Query query, uint32_t name, char *text, size_t size) {
    char raw[1024] = {0};
    query.cl->GetDeviceInfo(query.device, name, sizeof raw - 1, raw, NULL);
    copy_trimmed(text, size, raw);
}

static void platform_text(Query query, uint32_t name, char *text, size_t size) {
    char raw[1024] = {0};
    void *platform = NULL;
    if (query.cl->GetDeviceInfo(query.device, DEVICE_PLATFORM, sizeof platform, &platform, NULL) == 0)
        query.cl->GetPlatformInfo(platform, name, sizeof raw - 1, raw, NULL);
    copy_trimmed(text, size, raw);
}

static bool has_extension(Query query, const char *name) {
    size_t bytes = 0;
    query.cl->GetDeviceInfo(query.device, DEVICE_EXTENSIONS, 0, NULL, &bytes);
    char *list = calloc(bytes + 1, 1);
    bool found =
        list && query.cl->GetDeviceInfo(query.device, DEVICE_EXTENSIONS, bytes, list, NULL) == 0 && strstr(list, name);
    free(list);
    return found;
}

static void read_limits(Query query, OclInfo *info) {
    size_t item_sizes[8] = {0};
    query.cl->GetDeviceInfo(query.device, DEVICE_MAX_ITEM_SIZES, sizeof item_sizes, item_sizes, NULL);
    info->max_group_size = number(query, DEVICE_MAX_GROUP_SIZE, sizeof(size_t), 1);
    if (item_sizes[0] && item_sizes[0] < (size_t)info->max_group_size)
        info->max_group_size = (int64_t)item_sizes[0];
    info->compute_units = (int)min64(number(query, DEVICE_COMPUTE_UNITS, 4, 1), 1 << 16);
    info->vector_width = (int)min64(number(query, DEVICE_NATIVE_FLOAT_WIDTH, 4, 1), 16);
    info->local_bytes = number(query, DEVICE_LOCAL_BYTES, 8, 0);
    info->memory_bytes = number(query, DEVICE_MEMORY_BYTES, 8, 1 << 27);
    info->max_buffer_bytes = min64(number(query, DEVICE_MAX_BUFFER_BYTES, 8, 1 << 27), info->memory_bytes);
    info->max_argument_bytes = number(query, DEVICE_MAX_ARGUMENT_BYTES, sizeof(size_t), 256);
    info->shares_host_memory = number(query, DEVICE_SHARES_HOST_MEMORY, 4, info->kind == OCL_CPU);
    info->has_f64 = has_extension(query, "cl_khr_fp64");
    if (strstr(info->platform, "NVIDIA") && has_extension(query, "cl_nv_device_attribute_query"))
        info->nvidia_capability =
            (int)(10 * number(query, DEVICE_NVIDIA_MAJOR, 4, 0) + number(query, DEVICE_NVIDIA_MINOR, 4, 0));
    size_t sub_groups[8] = {0};
    if (has_extension(query, "cl_intel_required_subgroup_size"))
        query.cl->GetDeviceInfo(query.device, DEVICE_INTEL_SUB_GROUP_SIZES, sizeof sub_groups, sub_groups, NULL);
    for (int i = 0; i < COUNT_OF(sub_groups) && sub_groups[i]; i++)
        info->intel_sub_group = (int)min64((int64_t)sub_groups[i], i ? info->intel_sub_group : 64);
    info->has_intel_matrix = has_extension(query, "cl_intel_subgroup_matrix_multiply_accumulate");
}

/* Classes first: GPUs with their own memory, other GPUs, CPUs, software GPUs. Then a rough peak rate. */
static double merit_of(Query query, const OclInfo *info) {
    int class = info->kind == OCL_GPU ? (info->shares_host_memory ? 4 : 5) : info->kind == OCL_CPU ? 3 : 2;
    if (strstr(info->name, "llvmpipe") || strstr(info->name, "Basic Render"))
        class = 1;
    double lanes = strstr(info->vendor, "NVIDIA") ? 128 : strstr(info->vendor, "Intel") ? 8 : 64;
    double rate = lanes * info->compute_units * (double)number(query, DEVICE_MEGAHERTZ, 4, 1000);
    /* CPU drivers share one processor and report its clock as it varies, so they keep their order. */
    return class + (info->kind == OCL_GPU ? rate / (rate + 1e7) : 0);
}

/* Of the layers and settings that change what drivers do. */
static uint64_t driver_settings_hash(void) {
    static const char *const names[] = {"OPENCL_LAYERS",          "LD_PRELOAD",
                                        "POCL_EXTRA_BUILD_FLAGS", "POCL_KERNELLIB_NAME",
                                        "POCL_LLVM_CPU_NAME",     "POCL_WORK_GROUP_METHOD",
                                        "OCLGRIND_BUILD_OPTIONS", "POCL_WORK_GROUP_SPECIALIZATION"};
    uint64_t hash = hash_string(0, TN_VERSION);
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *value = os_environment(names[i]);
        hash = hash_string(hash, value ? value : "");
    }
    return hash;
}

static uint64_t identity_of(Query query, const OclInfo *info) {
    char version[256];
    platform_text(query, PLATFORM_VERSION, version, sizeof version);
    const char *texts[] = {info->name, info->vendor, info->platform, info->driver, version};
    const int64_t limits[] = {info->kind, info->max_group_size, info->max_argument_bytes, info->has_f64,
                              info->vector_width};
    uint64_t hash = hash_bytes(hash_mix(driver_settings_hash(), query.cl->is_direct), limits, sizeof limits);
    for (int i = 0; i < COUNT_OF(texts); i++)
        hash = hash_string(hash, texts[i]);
    return hash;
}

void describe_device(const ClApi *cl, ClDevice *device, DeviceRecord *record) {
    Query query = {cl, device};
    memset(record, 0, sizeof *record);
    OclInfo *info = &record->info;
    device_text(query, DEVICE_NAME, info->name, sizeof info->name);
    device_text(query, DEVICE_VENDOR, info->vendor, sizeof info->vendor);
    device_text(query, DEVICE_DRIVER_VERSION, info->driver, sizeof info->driver);
    platform_text(query, PLATFORM_NAME, info->platform, sizeof info->platform);
    int64_t type = number(query, DEVICE_TYPE, 8, 0);
    info->kind = type & TYPE_GPU ? OCL_GPU : type & TYPE_CPU ? OCL_CPU : OCL_OTHER;
    read_limits(query, info);
    info->identity = identity_of(query, info);
    record->is_cpu = type & TYPE_CPU;
    record->is_simulator = strstr(info->platform, "Oclgrind") || strstr(info->platform, "Emulation");
    record->merit = record->is_simulator ? 0 : merit_of(query, info);
}
