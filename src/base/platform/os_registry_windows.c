/* The places in the registry where Khronos's loader looks for OpenCL drivers. */
#include "base/os.h"
#include "base/os_shared.h"

#include <string.h>
#include <windows.h>

#define VENDORS L"SOFTWARE\\Khronos\\OpenCL\\Vendors"
#define DEVICE_CLASS(guid) L"SYSTEM\\CurrentControlSet\\Control\\Class\\{" guid L"}"
#define DISPLAY_ADAPTERS DEVICE_CLASS(L"4d36e968-e325-11ce-bfc1-08002be10318")
#define SOFTWARE_COMPONENTS DEVICE_CLASS(L"5c4c3332-344d-483c-8739-259e934c9cc8")

enum { MOST_CHARACTERS = 4096 };

typedef struct Drivers {
    const char **libraries;
    int count, capacity;
    Arena *arena;
} Drivers;

static void add_driver(Drivers *drivers, const wchar_t *path) {
    const char *library = from_wide(path, drivers->arena);
    for (int i = 0; library && i < drivers->count; i++)
        if (_stricmp(drivers->libraries[i], library) == 0)
            return;
    if (library && *library && drivers->count < drivers->capacity)
        drivers->libraries[drivers->count++] = library;
}

/* Each value is named after a library, and is 0 unless that is turned off. */
static void add_vendor(Drivers *drivers, HKEY key, DWORD index) {
    wchar_t name[MOST_CHARACTERS];
    DWORD length = MOST_CHARACTERS, type, off, bytes = sizeof off;
    if (RegEnumValueW(key, index, name, &length, NULL, &type, (BYTE *)&off, &bytes) == ERROR_SUCCESS &&
        type == REG_DWORD && off == 0)
        add_driver(drivers, name);
}

/* Graphics drivers since Windows 10 name their libraries in their device's key. */
static void add_device(Drivers *drivers, HKEY key, DWORD index) {
    wchar_t name[MAX_PATH], paths[MOST_CHARACTERS + 2] = {0};
    DWORD bytes = MOST_CHARACTERS * sizeof *paths;
    BOOL emulated = FALSE;
    IsWow64Process(GetCurrentProcess(), &emulated);
    if (RegEnumKeyW(key, index, name, MAX_PATH) != ERROR_SUCCESS ||
        RegGetValueW(key, name, emulated ? L"OpenCLDriverNameWow" : L"OpenCLDriverName",
                     RRF_RT_REG_SZ | RRF_RT_REG_MULTI_SZ, NULL, paths, &bytes) != ERROR_SUCCESS)
        return;
    for (const wchar_t *path = paths; *path; path += wcslen(path) + 1)
        add_driver(drivers, path);
}

static void add_each(Drivers *drivers, const wchar_t *place, void (*add)(Drivers *drivers, HKEY key, DWORD index)) {
    HKEY key;
    DWORD keys = 0, values = 0;
    if (RegOpenKeyExW(HKEY_LOCAL_MACHINE, place, 0, KEY_READ, &key) != ERROR_SUCCESS)
        return;
    RegQueryInfoKeyW(key, NULL, NULL, NULL, &keys, NULL, NULL, &values, NULL, NULL, NULL, NULL);
    for (DWORD index = 0; index < (add == add_vendor ? values : keys); index++)
        add(drivers, key, index);
    RegCloseKey(key);
}

int os_registered_drivers(const char **libraries, int capacity, Arena *arena) {
    Drivers drivers = {libraries, 0, capacity, arena};
    add_each(&drivers, DISPLAY_ADAPTERS, add_device);
    add_each(&drivers, SOFTWARE_COMPONENTS, add_device);
    add_each(&drivers, VENDORS, add_vendor);
    return drivers.count;
}
