/* Time, threads and shared libraries on Windows. */
#include "base/os.h"
#include "base/os_shared.h"

#include <locale.h>
#include <process.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

wchar_t *to_wide(const char *text, Arena *arena) {
    int count = text ? MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0) : 0;
    wchar_t *wide = count ? ARENA_NEW(arena, wchar_t, count) : NULL;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

char *from_wide(const wchar_t *text, Arena *arena) {
    int count = text ? WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL) : 0;
    char *narrow = count ? ARENA_NEW(arena, char, count) : NULL;
    if (narrow)
        WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, count, NULL, NULL);
    return narrow;
}

double os_seconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

void os_sleep(double seconds) {
    Sleep((DWORD)(seconds * 1000));
}

int os_core_count(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return (int)system.dwNumberOfProcessors;
}

double os_memory_bytes(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? (double)status.ullTotalPhys : 0;
}

int64_t os_process_id(void) {
    return GetCurrentProcessId();
}

void os_set_environment(const char *name, const char *value) {
    _putenv_s(name, value ? value : "");
}

char **os_environment_entries(void) {
    return _environ;
}

static char *folder_in(const wchar_t *variable, Arena *arena) {
    const char *base = from_wide(_wgetenv(variable), arena);
    return base && *base ? arena_printf(arena, "%s/tenon", base) : NULL;
}

char *os_cache_folder(Arena *arena) {
    char *folder = folder_in(L"XDG_CACHE_HOME", arena);
    return folder ? folder : folder_in(L"LOCALAPPDATA", arena);
}

char *os_private_temporary_folder(Arena *arena) {
    char *folder = folder_in(L"TEMP", arena); /* each user has their own */
    Error ignored = {0};
    return folder && os_make_one_folder(folder, &ignored) == TN_OK ? folder : NULL;
}

struct Thread {
    HANDLE handle;
    void (*run)(void *argument);
    void *argument;
};

static unsigned __stdcall thread_main(void *self) {
    Thread *thread = self;
    thread->run(thread->argument);
    return 0;
}

Thread *thread_start(void (*run)(void *argument), void *argument) {
    Thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (Thread){.run = run, .argument = argument};
    thread->handle = (HANDLE)_beginthreadex(NULL, 0, thread_main, thread, 0, NULL);
    if (thread->handle)
        return thread;
    free(thread);
    return NULL;
}

void thread_join(Thread *thread) {
    if (thread) {
        WaitForSingleObject(thread->handle, INFINITE);
        CloseHandle(thread->handle);
    }
    free(thread);
}

struct Monitor {
    SRWLOCK lock;
    CONDITION_VARIABLE condition;
};

Monitor *monitor_create(void) {
    Monitor *monitor = malloc(sizeof *monitor);
    if (monitor)
        *monitor = (Monitor){SRWLOCK_INIT, CONDITION_VARIABLE_INIT};
    return monitor;
}

void monitor_free(Monitor *monitor) {
    free(monitor);
}

void monitor_lock(Monitor *monitor) {
    AcquireSRWLockExclusive(&monitor->lock);
}

void monitor_unlock(Monitor *monitor) {
    ReleaseSRWLockExclusive(&monitor->lock);
}

void monitor_wait(Monitor *monitor) {
    SleepConditionVariableSRW(&monitor->condition, &monitor->lock, INFINITE, 0);
}

void monitor_wake_all(Monitor *monitor) {
    WakeAllConditionVariable(&monitor->condition);
}

const char *os_decimal_mark(void) {
    return localeconv()->decimal_point;
}

void *os_load_library(const char *name) {
    Arena arena = {0};
    const wchar_t *wide = to_wide(name, &arena);
    /* The flag keeps the working folder out of the search. */
    HMODULE library = wide ? LoadLibraryExW(wide, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) : NULL;
    arena_free(&arena);
    return library;
}

AnyFunction os_library_function(void *library, const char *name) {
    return (AnyFunction)GetProcAddress(library, name);
}

char *os_module_folder(AnyFunction function, Arena *arena) {
    enum { LONGEST = 32768 };
    const DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    wchar_t *wide = ARENA_NEW(arena, wchar_t, LONGEST);
    HMODULE module;
    if (!wide || !GetModuleHandleExW(flags, (LPCWSTR)(uintptr_t)function, &module) ||
        !GetModuleFileNameW(module, wide, LONGEST))
        return NULL;
    char *path = from_wide(wide, arena), *end = path ? strrchr(path, '\\') : NULL;
    if (end)
        *end = '\0';
    return path;
}
