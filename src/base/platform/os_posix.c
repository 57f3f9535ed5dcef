/* Time, threads and shared libraries on POSIX systems. */
#include "base/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <langinfo.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <crt_externs.h>
#endif

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void os_sleep(double seconds) {
    struct timespec left = {.tv_sec = (time_t)seconds};
    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

int os_core_count(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}

double os_memory_bytes(void) {
    static const char *const limits[] = {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    long pages = sysconf(_SC_PHYS_PAGES);
    double bytes = pages > 0 ? (double)pages * (double)sysconf(_SC_PAGESIZE) : 0;
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        char line[32];
        FILE *file = fopen(limits[i], "r");
        double limit = file && fgets(line, sizeof line, file) ? (double)strtoull(line, NULL, 10) : 0;
        bytes = limit > 0 && limit < bytes ? limit : bytes;
        if (file)
            (void)fclose(file);
    }
    return bytes;
}

int64_t os_process_id(void) {
    return getpid();
}

void os_set_environment(const char *name, const char *value) {
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

char **os_environment_entries(void) {
#ifdef __APPLE__
    return *_NSGetEnviron();
#else
    return environ;
#endif
}

char *os_cache_folder(Arena *arena) {
    const char *base = os_environment("XDG_CACHE_HOME"), *home = os_environment("HOME");
    if (base)
        return arena_printf(arena, "%s/tenon", base);
#ifdef __APPLE__
    return home ? arena_printf(arena, "%s/Library/Caches/tenon", home) : NULL;
#else
    return home ? arena_printf(arena, "%s/.cache/tenon", home) : NULL;
#endif
}

struct Thread {
    pthread_t handle;
    void (*run)(void *argument);
    void *argument;
};

static void *thread_main(void *self) {
    Thread *thread = self;
    thread->run(thread->argument);
    return NULL;
}

Thread *thread_start(void (*run)(void *argument), void *argument) {
    Thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (Thread){.run = run, .argument = argument};
    if (pthread_create(&thread->handle, NULL, thread_main, thread) == 0)
        return thread;
    free(thread);
    return NULL;
}

void thread_join(Thread *thread) {
    if (thread)
        pthread_join(thread->handle, NULL);
    free(thread);
}

struct Monitor {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
};

Monitor *monitor_create(void) {
    Monitor *monitor = malloc(sizeof *monitor);
    if (monitor && pthread_mutex_init(&monitor->mutex, NULL) == 0) {
        if (pthread_cond_init(&monitor->condition, NULL) == 0)
            return monitor;
        pthread_mutex_destroy(&monitor->mutex);
    }
    free(monitor);
    return NULL;
}

void monitor_free(Monitor *monitor) {
    if (!monitor)
        return;
    pthread_cond_destroy(&monitor->condition);
    pthread_mutex_destroy(&monitor->mutex);
    free(monitor);
}

void monitor_lock(Monitor *monitor) {
    pthread_mutex_lock(&monitor->mutex);
}

void monitor_unlock(Monitor *monitor) {
    pthread_mutex_unlock(&monitor->mutex);
}

void monitor_wait(Monitor *monitor) {
    pthread_cond_wait(&monitor->condition, &monitor->mutex);
}

void monitor_wake_all(Monitor *monitor) {
    pthread_cond_broadcast(&monitor->condition);
}

const char *os_decimal_mark(void) {
    return nl_langinfo(RADIXCHAR); /* localeconv writes to memory that threads share */
}

void *os_load_library(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

AnyFunction os_library_function(void *library, const char *name) {
    void *address = dlsym(library, name);
    AnyFunction function;
    memcpy(&function, &address, sizeof function);
    return function;
}

/* The loader's name for a module may be relative to an earlier working folder, so Linux's own record comes first. */
static char *mapped_path(uintptr_t address) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *path = NULL;
    size_t capacity = 0;
    while (maps && !path && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
        if (address >= start && address < end && strchr(line, '/'))
            path = strdup(strchr(line, '/'));
    }
    free(line);
    if (maps)
        fclose(maps);
    return path;
}

char *os_module_folder(AnyFunction function, Arena *arena) {
    void *address;
    memcpy(&address, &function, sizeof address);
    Dl_info module;
    char *path = mapped_path((uintptr_t)address);
    if (!path && dladdr(address, &module))
        path = realpath(module.dli_fname, NULL);
    char *folder = path ? arena_printf(arena, "%.*s", (int)(strrchr(path, '/') - path), path) : NULL;
    free(path);
    return folder;
}

int os_registered_drivers(const char **libraries, int capacity, Arena *arena) {
    (void)libraries, (void)capacity, (void)arena;
    return 0;
}
