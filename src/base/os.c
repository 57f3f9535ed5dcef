/* The parts of os.h that are the same on every system. */
#include "base/os.h"
#include "base/hash.h"
#include "base/os_shared.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

tn_status file_error(Error *error, const char *action, const char *path, int cause) {
    return error_set(error, cause == ENOMEM ? TN_ERROR_MEMORY : TN_ERROR_FILE, "can't %s %s: %s", action, path,
                     strerror(cause));
}

tn_status not_a_file_error(Error *error, const char *path, bool is_folder) {
    return error_set(error, TN_ERROR_FILE, "can't read %s: it is %s", path,
                     is_folder ? "a folder, not a file" : "a pipe or a device, not a regular file");
}

const char *os_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

uint64_t os_unique_number(const void *owner) {
    return hash_mix(hash_mix((uintptr_t)owner, (uint64_t)os_process_id()), (uint64_t)(os_seconds() * 1e9));
}

PathKind os_path_kind(const char *path) {
    return os_path_info(path).kind;
}

tn_status os_make_folders(const char *path, Error *error) {
    if (os_path_kind(path) == PATH_FOLDER)
        return TN_OK;
    Arena arena = {0};
    char *parent = arena_copy(&arena, path, strlen(path) + 1);
    if (!parent)
        return error_out_of_memory(error);
    for (char *end = parent; *end; end++) {
        if (end == parent || !strchr(OS_SEPARATORS, *end))
            continue;
        Error ignored = {0}; /* a parent may exist without being visible; the last step reports what matters */
        *end = '\0';
        os_make_one_folder(parent, &ignored);
        *end = '/';
    }
    arena_free(&arena);
    return os_make_one_folder(path, error);
}

bool name_list_add(NameList *list, Arena *arena, const char *name) {
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    /* A jump out of the arena would leak the open folder. */
    jmp_buf *escape = arena->escape;
    arena->escape = NULL;
    char **names = arena_grow(arena, list->at, list->count, &list->capacity, sizeof *names);
    char *copy = names ? arena_copy(arena, name, strlen(name) + 1) : NULL;
    arena->escape = escape;
    if (!copy)
        return false;
    list->at = names;
    list->at[list->count++] = copy;
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

tn_status os_list_folder(const char *path, Arena *arena, char ***names, size_t *count, Error *error) {
    NameList list = {0};
    tn_status status = os_read_folder(path, arena, &list, error);
    if (list.count)
        qsort(list.at, (size_t)list.count, sizeof *list.at, compare_names);
    *names = list.at;
    *count = status == TN_OK ? (size_t)list.count : 0;
    return status;
}

void os_remove_tree(const char *path) {
    if (os_remove(path) || os_is_link(path))
        return;
    Arena arena = {0};
    Error ignored = {0};
    NameList names = {0};
    os_read_folder(path, &arena, &names, &ignored);
    for (int i = 0; i < names.count; i++) {
        const char *inner = arena_printf(&arena, "%s/%s", path, names.at[i]);
        if (inner)
            os_remove_tree(inner);
    }
    os_remove(path);
    arena_free(&arena);
}

tn_status os_write_file(const char *path, const void *data, size_t bytes, Error *error) {
    Error failure = {0};
    AtomicFile *file = atomic_file_open(path, &failure);
    if (!file)
        return error_set(error, failure.status, "%s", failure.message);
    atomic_file_write(file, data, bytes);
    return atomic_file_commit(file, error);
}

tn_status os_copy_file(const char *from, const char *to, Error *error) {
    MappedFile file = {0};
    if (!os_map_file(from, &file, error))
        os_write_file(to, file.data, file.size, error);
    os_unmap_file(&file);
    return error->status;
}

const char *os_free_name(Arena *arena, const char *path, const char *ending) {
    const char *name = arena_printf(arena, "%s.%s", path, ending);
    for (int number = 2; name && os_path_kind(name) != PATH_MISSING; number++)
        name = arena_printf(arena, "%s.%s-%d", path, ending, number);
    return name;
}
