/* The public list of devices. */
#include "tenon/devices.h"

#include "opencl/survey.h"

#include <stdlib.h>

struct tn_devices {
    Arena arena;
    Cache cache;
    Survey survey;
    tn_device_info infos[MAX_DEVICES];
    const char *problems[MAX_DEVICES]; /* NULL until tried */
    const char *drivers[MAX_DEVICES];
    int driver_count;
    const char *absence;
};

static tn_device_info public_info(const OclInfo *info) {
    static const char *const kinds[] = {[OCL_GPU] = "gpu", [OCL_CPU] = "cpu", [OCL_OTHER] = "other"};
    return (tn_device_info){.name = info->name,
                            .vendor = info->vendor,
                            .platform = info->platform,
                            .driver_version = info->driver,
                            .kind = kinds[info->kind],
                            .compute_units = info->compute_units,
                            .memory_bytes = info->memory_bytes,
                            .max_buffer_bytes = info->max_buffer_bytes,
                            .local_bytes = info->local_bytes,
                            .max_group_size = info->max_group_size,
                            .has_f64 = info->has_f64};
}

tn_devices *tn_devices_find(void) {
    tn_devices *devices = calloc(1, sizeof *devices);
    if (!devices)
        return NULL;
    Survey *survey = &devices->survey;
    devices->cache = cache_open(&devices->arena);
    survey_devices(survey, &devices->cache, true);
    for (int i = 0; i < survey->count; i++)
        devices->infos[i] = public_info(&survey->devices[i].info);
    devices->driver_count = registered_drivers(devices->drivers, &devices->arena);
    if (!survey->count)
        devices->absence = arena_printf(&devices->arena, "%s; %s", survey->absence, survey_remedy(survey));
    return devices;
}

void tn_devices_free(tn_devices *devices) {
    if (devices)
        arena_free(&devices->arena);
    free(devices);
}

int tn_devices_count(const tn_devices *devices) {
    return devices ? devices->survey.count : 0;
}

const tn_device_info *tn_devices_get(const tn_devices *devices, int index) {
    return index >= 0 && index < tn_devices_count(devices) ? &devices->infos[index] : NULL;
}

const char *tn_devices_problem(tn_devices *devices, int index) {
    if (!devices || !tn_devices_get(devices, index))
        return "there is no such device";
    if (!devices->problems[index]) {
        Worker worker = {0};
        Error error = {0};
        survey_try(&devices->survey, index, &devices->cache, true, &worker, &error);
        worker_stop(&worker);
        devices->problems[index] = arena_printf(&devices->arena, "%s", error.message);
    }
    return devices->problems[index] ? devices->problems[index] : "out of host memory";
}

int tn_devices_choose(tn_devices *devices, const char *choice) {
    int indices[MAX_DEVICES];
    int count = devices ? survey_match(&devices->survey, choice && *choice ? choice : "auto", indices) : 0;
    for (int i = 0; i < count; i++)
        if (!*tn_devices_problem(devices, indices[i]))
            return indices[i];
    return -1;
}

bool tn_devices_have_loader(const tn_devices *devices) {
    return devices && devices->survey.has_loader;
}

const char *tn_devices_driver(const tn_devices *devices, int index) {
    return devices && index >= 0 && index < devices->driver_count ? devices->drivers[index] : NULL;
}

const char *tn_devices_note(const tn_devices *devices, int index) {
    if (!devices || index < 0 || index > devices->survey.note_count)
        return NULL;
    return index < devices->survey.note_count ? devices->survey.notes[index] : devices->absence;
}
