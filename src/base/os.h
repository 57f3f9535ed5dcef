/* Files, time and threads: with process.h, the only calls to the operating system. Paths are UTF-8.
 * The build takes either the *_posix.c files or the *_windows.c files. */
#ifndef TENON_BASE_OS_H
#define TENON_BASE_OS_H

#include "base/arena.h"

/* Seconds on a monotonic clock. */
double os_seconds(void);
/* Cores that this process may use. */
int os_core_count(void);
/* The machine's memory, or a container's limit if that is lower; 0 if unknown. */
double os_memory_bytes(void);
int64_t os_process_id(void);
/* A number for a temporary name, from the process, the time and the address of the caller's object. */
uint64_t os_unique_number(const void *owner);
void os_sleep(double seconds);
/* The variable's value, or NULL if it is unset or empty. */
const char *os_environment(const char *name);
/* NULL unsets it. Not safe while other threads read the environment. */
void os_set_environment(const char *name, const char *value);
/* All "NAME=value" entries, ended by NULL. */
char **os_environment_entries(void);
/* What the C library's current locale has for a decimal point. */
const char *os_decimal_mark(void);

typedef enum PathKind { PATH_MISSING, PATH_FILE, PATH_FOLDER, PATH_OTHER } PathKind;
PathKind os_path_kind(const char *path);
typedef struct PathInfo {
    PathKind kind;
    int64_t bytes;
    double age; /* seconds since it was last written or touched */
} PathInfo;
PathInfo os_path_info(const char *path);
/* The absolute path, with links resolved and "/" between its parts; NULL if nothing is there. */
char *os_real_path(Arena *arena, const char *path);
/* Sets a file's age to 0, if that is allowed. */
void os_touch(const char *path);
/* Removes a file, a link or an empty folder. */
bool os_remove(const char *path);
/* Creates a symbolic link. False if `path` exists, or the system makes none. */
bool os_make_link(const char *path, const char *target);
/* Removes what it can of a folder and its contents, without following links. */
void os_remove_tree(const char *path);
/* Creates a folder and its missing parents. */
tn_status os_make_folders(const char *path, Error *error);
/* The names in a folder, without "." and "..", sorted bytewise. */
tn_status os_list_folder(const char *path, Arena *arena, char ***names, size_t *count, Error *error);
/* $XDG_CACHE_HOME/tenon or the system's equivalent, which may not exist yet; NULL if there is no such place. */
char *os_cache_folder(Arena *arena);
/* An existing folder among the temporary files that only this user can write, or NULL. */
char *os_private_temporary_folder(Arena *arena);

/* A regular file's contents, mapped read-only. An empty file has a non-NULL `data`. */
typedef struct MappedFile {
    const unsigned char *data;
    size_t size;
} MappedFile;
tn_status os_map_file(const char *path, MappedFile *file, Error *error);
void os_unmap_file(MappedFile *file);

/* A file that appears under its name whole, or not at all. A failed write is reported by the commit. */
typedef struct AtomicFile AtomicFile;
AtomicFile *atomic_file_open(const char *path, Error *error);
void atomic_file_write(AtomicFile *file, const void *data, size_t bytes);
/* Flushes to disk and renames. Both of these free `file`; on failure any earlier file of that name is untouched. */
tn_status atomic_file_commit(AtomicFile *file, Error *error);
void atomic_file_discard(AtomicFile *file);
/* All three in one. */
tn_status os_write_file(const char *path, const void *data, size_t bytes, Error *error);
tn_status os_copy_file(const char *from, const char *to, Error *error);
/* "PATH.ENDING", with a number if that is taken. NULL if memory lacks. */
const char *os_free_name(Arena *arena, const char *path, const char *ending);
/* Commits without waiting for the disk, for a file whose reader checks it: a power cut may damage it. */
tn_status atomic_file_commit_unsynced(AtomicFile *file, Error *error);

/* Creation gives NULL on failure. A monitor is a mutex with one condition. */
typedef struct Thread Thread;
Thread *thread_start(void (*run)(void *argument), void *argument);
void thread_join(Thread *thread);
typedef struct Monitor Monitor;
Monitor *monitor_create(void);
void monitor_free(Monitor *monitor);
void monitor_lock(Monitor *monitor);
void monitor_unlock(Monitor *monitor);
void monitor_wait(Monitor *monitor);
void monitor_wake_all(Monitor *monitor);

/* Shared libraries, which stay loaded until the process ends. Both give NULL for what is missing.
 * A NULL name stands for what the process has linked or preloaded. */
void *os_load_library(const char *name);
typedef void (*AnyFunction)(void);
AnyFunction os_library_function(void *library, const char *name);
/* The folder of the program or library that holds `function`, with links resolved; or NULL. */
char *os_module_folder(AnyFunction function, Arena *arena);

/* The OpenCL drivers' libraries that Windows lists in its registry; none elsewhere. Gives their number. */
int os_registered_drivers(const char **libraries, int capacity, Arena *arena);

#endif
