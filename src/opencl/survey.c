#include "opencl/survey.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/number.h"
#include "base/os.h"
#include "opencl/pocl.h"

#include <stdio.h>
#include <time.h>

/* ---- Registered drivers ---- */

#ifdef _WIN32
#define LIST_SEPARATOR ";"
#else
#define LIST_SEPARATOR ":"
#endif

static bool names_icd_file(const char *name) {
    size_t length = strlen(name);
    return length > 4 && strcmp(name + length - 4, ".icd") == 0;
}

static const char *first_line(const char *path, Arena *arena) {
    MappedFile file;
    Error ignored = {0};
    if (!path || os_map_file(path, &file, &ignored) != TN_OK)
        return NULL;
    char *line = arena_printf(arena, "%.*s", (int)min64((int64_t)file.size, 1000), (const char *)file.data);
    os_unmap_file(&file);
    if (line)
        line[strcspn(line, "\r\n")] = '\0';
    return line;
}

static void add_driver(const char **libraries, int *count, const char *library) {
    if (library && *library && *count < MAX_DEVICES)
        libraries[(*count)++] = library;
}

int registered_drivers(const char **libraries, Arena *arena) {
    const char *chosen = os_environment("OCL_ICD_VENDORS"), *folder = os_environment("OPENCL_VENDOR_PATH");
    folder = folder ? folder : "/etc/OpenCL/vendors";
    int count = os_registered_drivers(libraries, MAX_DEVICES, arena);
    for (const char *next = os_environment("OCL_ICD_FILENAMES"); next && *next; next += *next == *LIST_SEPARATOR) {
        int length = (int)strcspn(next, LIST_SEPARATOR);
        add_driver(libraries, &count, arena_printf(arena, "%.*s", length, next));
        next += length;
    }
    if (chosen && os_path_kind(chosen) != PATH_FOLDER) {
        const char *path = strchr(chosen, '/') ? chosen : arena_printf(arena, "%s/%s", folder, chosen);
        add_driver(libraries, &count, names_icd_file(chosen) ? first_line(path, arena) : chosen);
        return count;
    }
    folder = chosen ? chosen : folder;
    char **names;
    size_t name_count = 0;
    Error ignored = {0};
    os_list_folder(folder, arena, &names, &name_count, &ignored);
    for (size_t i = 0; i < name_count; i++)
        if (names_icd_file(names[i]))
            add_driver(libraries, &count, first_line(arena_printf(arena, "%s/%s", folder, names[i]), arena));
    return count;
}

/* Drivers read variables of their own, so all count. The answer also lapses within the hour, and at a restart. */
static uint64_t survey_key(const char **libraries, int count, Arena *arena) {
    uint64_t key = hash_mix(hash_string(sizeof(Survey), TN_VERSION), (uint64_t)(time(NULL) / 3600)), variables = 0;
    for (char **entry = os_environment_entries(); entry && *entry; entry++)
        if (strncmp(*entry, "_=", 2) != 0 && !strstr(*entry, "PWD="))
            variables += hash_string(0, *entry);
    for (int i = 0; i < count; i++)
        key = hash_mix(hash_string(key, libraries[i]), (uint64_t)os_path_info(libraries[i]).bytes);
    char boot[64] = {0};
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "r");
    if (file) {
        key = hash_bytes(key, boot, fread(boot, 1, sizeof boot, file));
        fclose(file);
    }
    const char *module = os_module_folder((AnyFunction)survey_key, arena);
    key = hash_mix(hash_string(key, module ? module : ""), (uint64_t)os_path_info("/etc/ld.so.cache").bytes);
    return hash_mix(key, variables);
}

/* ---- Listing ---- */

static PRINTF_LIKE(2, 3) void add_note(Survey *survey, const char *format, ...) {
    if (survey->note_count == MAX_NOTES)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(survey->notes[survey->note_count++], sizeof *survey->notes, format, arguments);
    va_end(arguments);
}

/* The loader loads all drivers, and so falls with any. Those that stand alone are then called without it. */
static void list_each_driver(Survey *survey, const char **libraries, int count, const Error *fall, Arena *arena) {
    DeviceRecord *found = ARENA_NEW(arena, DeviceRecord, MAX_DEVICES);
    for (int i = 0; found && i < count; i++) {
        Error error = {0};
        int found_count;
        if (worker_list(libraries[i], found, &found_count, &error) == WORKER_LOST)
            add_note(survey, "the OpenCL driver %s is left out: while loading, %s", libraries[i], error.message);
        for (int j = 0; j < found_count && survey->count < MAX_DEVICES; j++)
            survey->devices[survey->count++] = found[j];
    }
    if (!survey->note_count)
        add_note(survey, "the OpenCL loader and its layers are left out: while loading, %s", fall->message);
}

static void list_all(Survey *survey, const char **libraries, int count, Arena *arena) {
    Error error = {0};
    Outcome outcome = worker_list("", survey->devices, &survey->count, &error);
    if (outcome == WORKER_UNAVAILABLE) {
        survey->lacks_helper = true;
        add_note(survey, "%s; kernels are compiled in this process, with no guard against a faulty driver",
                 error.message);
        error_clear(&error);
        list_devices("", survey->devices, &survey->count, &error);
    }
    if (outcome == WORKER_LOST)
        list_each_driver(survey, libraries, count, &error, arena);
    survey->has_loader = outcome == WORKER_LOST || error.status == TN_OK;
    snprintf(survey->absence, sizeof survey->absence, "%s",
             !survey->has_loader ? error.message
             : count             ? "no OpenCL driver offers a device"
                                 : "no OpenCL driver is installed");
}

void survey_devices(Survey *survey, Cache *cache, bool fresh) {
    pocl_ensure_cache();
    Arena arena = {0};
    const char *libraries[MAX_DEVICES];
    int count = registered_drivers(libraries, &arena);
    uint64_t key = survey_key(libraries, count, &arena);
    const size_t head_bytes = offsetof(Survey, devices);
    Bytes saved;
    memset(survey, 0, sizeof *survey);
    if (!fresh && cache_load(cache, key, &arena, &saved) && saved.size >= head_bytes && saved.size <= sizeof *survey) {
        memcpy(survey, saved.data, saved.size);
    } else {
        survey->key = key;
        list_all(survey, libraries, count, &arena);
        size_t bytes = head_bytes + (size_t)survey->count * sizeof *survey->devices;
        if (survey->count && !survey->lacks_helper)
            cache_store(cache, key, (Bytes){(const unsigned char *)survey, bytes});
    }
    arena_free(&arena);
}

/* ---- Trying and choosing ---- */

uint64_t trial_binary_key(const OclInfo *info) {
    return hash_string(info->identity, "trial");
}

static void try_anywhere(const Survey *survey, const DeviceRecord *record, Worker *worker, Arena *arena,
                         Compiled *trial, Error *error) {
    if (!survey->lacks_helper && worker_try(worker, record, arena, trial, error) != WORKER_UNAVAILABLE)
        return;
    error_clear(error);
    Session session;
    if (session_open(&session, record, error) == TN_OK)
        try_device(&session, NULL, arena, trial, error);
    session_close(&session);
}

tn_status survey_try(const Survey *survey, int index, Cache *cache, bool fresh, Worker *worker, Error *error) {
    const DeviceRecord *record = &survey->devices[index];
    uint64_t passed_key = hash_mix(hash_mix(survey->key, record->info.identity), (uint64_t)index);
    uint64_t binary_key = trial_binary_key(&record->info);
    Arena arena = {0};
    Compiled trial = {0};
    if (fresh || !cache_load(cache, passed_key, &arena, &trial.binary)) {
        if (!fresh)
            cache_load(cache, binary_key, &arena, &trial.binary);
        try_anywhere(survey, record, worker, &arena, &trial, error);
        if (error->status == TN_OK) {
            cache_store(cache, binary_key, trial.binary);
            cache_store(cache, passed_key, (Bytes){0});
        } else {
            cache_drop(cache, binary_key);
            cache_drop(cache, passed_key);
            worker_stop(worker);
        }
    }
    arena_free(&arena);
    return error->status;
}

static int lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool contains(const char *text, const char *part) {
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && lower(text[i]) == lower(part[i]))
            i++;
        if (!part[i])
            return true;
    }
    return false;
}

static bool matches(const DeviceRecord *record, const char *choice) {
    const OclInfo *info = &record->info;
    if (strcmp(choice, "auto") == 0)
        return true;
    if (strcmp(choice, "gpu") == 0)
        return info->kind == OCL_GPU;
    if (strcmp(choice, "cpu") == 0)
        return record->is_cpu;
    return contains(info->name, choice) || contains(info->platform, choice) ||
           (is_pocl_cpu(info) && strlen(choice) == 4 && contains("pocl", choice));
}

int survey_match(const Survey *survey, const char *choice, int *indices) {
    int64_t index;
    /* A longer number is part of a name, such as 4090. */
    if (strlen(choice) < 3 && integer_parse(choice, &index)) {
        indices[0] = (int)index;
        return index >= 0 && index < survey->count;
    }
    int count = 0;
    for (int i = 0; i < survey->count; i++) {
        if (!matches(&survey->devices[i], choice))
            continue;
        int place = count++;
        for (; place > 0 && survey->devices[indices[place - 1]].merit < survey->devices[i].merit; place--)
            indices[place] = indices[place - 1];
        indices[place] = i;
    }
    return count;
}

const char *survey_remedy(const Survey *survey) {
#if defined(_WIN32) || defined(__APPLE__)
    (void)survey;
    return "install your graphics card's driver";
#else
    return survey->has_loader ? "install your GPU's OpenCL driver, or for the CPU: apt install pocl-opencl-icd"
                              : "install your GPU's OpenCL driver, or for the CPU: apt install ocl-icd-libopencl1 "
                                "pocl-opencl-icd";
#endif
}
