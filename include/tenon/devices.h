/* The machine's OpenCL devices. Drivers are examined in a child process, so one that crashes or hangs does no harm. */
#ifndef TENON_DEVICES_H
#define TENON_DEVICES_H

#include "tenon/context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_devices tn_devices;

/* One device. Later versions may add fields at the end. */
typedef struct tn_device_info {
    const char *name, *vendor, *platform, *driver_version;
    const char *kind; /* "gpu", "cpu" or "other" */
    int compute_units;
    int64_t memory_bytes, max_buffer_bytes, local_bytes, max_group_size;
    bool has_f64;
} tn_device_info;

/* Looks for devices afresh. Finding none is no failure; NULL means out of memory. The caller frees the list. All that
 * the functions below return belongs to the list, and all of them accept NULL. */
TN_API tn_devices *tn_devices_find(void);
/* Frees the list. */
TN_API void tn_devices_free(tn_devices *devices);

/* The number of devices. The host is not among them. */
TN_API int tn_devices_count(const tn_devices *devices);
/* A device, by the index that tn_open takes; NULL past the end. */
TN_API const tn_device_info *tn_devices_get(const tn_devices *devices, int index);
/* Runs a trivial kernel on a device, once. Gives "" if that works, and otherwise the cause. */
TN_API const char *tn_devices_problem(tn_devices *devices, int index);
/* The index of the device that tn_open would take for `choice`; -1 if it would take the host, or fail. */
TN_API int tn_devices_choose(tn_devices *devices, const char *choice);

/* Whether the system's OpenCL library was found. */
TN_API bool tn_devices_have_loader(const tn_devices *devices);
/* The library of a driver that is in /etc/OpenCL/vendors, its stand-in or Windows's registry; NULL past the end. */
TN_API const char *tn_devices_driver(const tn_devices *devices, int index);
/* What else the search met, a line each, such as a driver left out or how to get one; NULL past the end. */
TN_API const char *tn_devices_note(const tn_devices *devices, int index);

#ifdef __cplusplus
}
#endif
#endif
