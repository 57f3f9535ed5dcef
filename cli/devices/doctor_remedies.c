/* What the doctor advises when a graphics card that the system knows is not among the OpenCL devices. */
#include "devices/doctor.h"

#include <errno.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#endif

typedef struct Maker {
    const char *pci_id, *name, *vendor, *packages;
    const char *node; /* a device file that its driver needs besides the render node, or NULL */
} Maker;

static const Maker makers[] = {
    {"0x10de", "NVIDIA", "NVIDIA", "nvidia-opencl-icd (on Ubuntu, the libnvidia-compute that matches the driver)",
     "/dev/nvidiactl"},
    {"0x1002", "AMD", "Advanced Micro", "rocm-opencl-icd, or mesa-opencl-icd with RUSTICL_ENABLE=radeonsi", "/dev/kfd"},
    {"0x8086", "Intel", "Intel", "intel-opencl-icd", NULL}};

enum { FIRST_NODE = 128, LAST_NODE = 143, MOST_ADAPTERS = 64 };

static bool has_device(const tn_devices *devices, const Maker *maker) {
    for (int i = 0; i < tn_devices_count(devices); i++) {
        const tn_device_info *info = tn_devices_get(devices, i);
        if (strcmp(info->kind, "gpu") == 0 &&
            (strstr(info->vendor, maker->vendor) || strstr(info->vendor, maker->name)))
            return true;
    }
    return false;
}

#ifdef _WIN32

static const char no_loader[] = "Install your graphics card's driver, which brings the OpenCL loader, OpenCL.dll.";
static const char no_device[] = "To compute on the CPU through OpenCL, install Intel's CPU Runtime for OpenCL.";

/* Each display adapter has a numbered key, with an id such as "pci\ven_10de&dev_2204". */
static bool has_card(const Maker *maker) {
    char wanted[16];
    snprintf(wanted, sizeof wanted, "ven_%s", maker->pci_id + strlen("0x"));
    for (int adapter = 0; adapter < MOST_ADAPTERS; adapter++) {
        char key[128], id[256];
        DWORD bytes = sizeof id;
        snprintf(key, sizeof key,
                 "SYSTEM\\CurrentControlSet\\Control\\Class\\{4d36e968-e325-11ce-bfc1-08002be10318}\\%04d", adapter);
        if (RegGetValueA(HKEY_LOCAL_MACHINE, key, "MatchingDeviceId", RRF_RT_REG_SZ, NULL, id, &bytes) ==
                ERROR_SUCCESS &&
            strstr(_strlwr(id), wanted))
            return true;
    }
    return false;
}

static void advise(const Maker *maker, cJSON *remedies) {
    char remedy[256];
    snprintf(remedy, sizeof remedy, "No OpenCL driver offers the %s card. Install the graphics driver from %s itself.",
             maker->name, maker->name);
    if (has_card(maker))
        cJSON_AddItemToArray(remedies, cJSON_CreateString(remedy));
}

#else

static const char no_loader[] = "Install the OpenCL loader: ocl-icd-libopencl1.";
static const char no_device[] = "To compute on the CPU through OpenCL, install pocl-opencl-icd.";

/* The number of the maker's first render node, or 0. */
static int find_card(const Maker *maker) {
    for (int node = FIRST_NODE; node <= LAST_NODE; node++) {
        char path[64], id[8] = "";
        snprintf(path, sizeof path, "/sys/class/drm/renderD%d/device/vendor", node);
        FILE *file = fopen(path, "r");
        bool matches = file && fgets(id, sizeof id, file) && strncmp(id, maker->pci_id, strlen(maker->pci_id)) == 0;
        if (file)
            fclose(file);
        if (matches)
            return node;
    }
    return 0;
}

static bool is_forbidden(const char *path) {
    FILE *file = path ? fopen(path, "r+") : NULL;
    if (file)
        fclose(file);
    return path && !file && (errno == EACCES || errno == EPERM);
}

static void advise(const Maker *maker, cJSON *remedies) {
    int card = find_card(maker);
    if (!card && !(maker->node && path_exists(maker->node)))
        return;
    char node[32], remedy[256];
    snprintf(node, sizeof node, "/dev/dri/renderD%d", card);
    const char *forbidden = is_forbidden(maker->node) ? maker->node : is_forbidden(node) ? node : NULL;
    if (forbidden)
        snprintf(remedy, sizeof remedy,
                 "You may not use the %s card's %s. Run `sudo usermod -aG render,video $USER`, and log in again.",
                 maker->name, forbidden);
    else
        snprintf(remedy, sizeof remedy, "No OpenCL driver offers the %s card. Install %s.", maker->name,
                 maker->packages);
    cJSON_AddItemToArray(remedies, cJSON_CreateString(remedy));
}

#endif

void doctor_find_remedies(const tn_devices *devices, cJSON *remedies) {
    for (size_t i = 0; i < sizeof makers / sizeof *makers; i++)
        if (!has_device(devices, &makers[i]))
            advise(&makers[i], remedies);
    if (!tn_devices_have_loader(devices))
        cJSON_AddItemToArray(remedies, cJSON_CreateString(no_loader));
    if (!tn_devices_count(devices))
        cJSON_AddItemToArray(remedies, cJSON_CreateString(no_device));
}
