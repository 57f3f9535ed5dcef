#include "opencl/cache.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/number.h"
#include "base/os.h"

#include <stdlib.h>

enum { DEFAULT_MEGABYTES = 1024, DISK_BLOCK = 4096, TOUCH_SECONDS = 600 };

Cache cache_open(Arena *arena) {
    const char *setting = os_environment("TENON_CACHE_MB");
    int64_t megabytes = 0;
    if (!setting || !integer_parse(setting, &megabytes))
        megabytes = DEFAULT_MEGABYTES;
    const char *base = megabytes > 0 ? os_cache_folder(arena) : NULL;
    int64_t limit = clamp64(megabytes, 0, INT32_MAX) << 20;
    /* The first store trims, since many short processes could otherwise pass the limit together. */
    return (Cache){base ? arena_printf(arena, "%s/kernels", base) : NULL, limit, limit};
}

static const char *entry_path(const Cache *cache, uint64_t key, Arena *arena) {
    return cache->folder ? arena_printf(arena, "%s/%016llx", cache->folder, (unsigned long long)key) : NULL;
}

bool cache_load(const Cache *cache, uint64_t key, Arena *arena, Bytes *entry) {
    const char *path = entry_path(cache, key, arena);
    MappedFile file;
    Error ignored = {0};
    uint64_t checksum = 0;
    if (!path || os_map_file(path, &file, &ignored) != TN_OK)
        return false;
    size_t size = file.size - sizeof checksum;
    unsigned char *data = file.size >= sizeof checksum ? arena_alloc(arena, size + 1, 1) : NULL;
    if (data) {
        memcpy(&checksum, file.data, sizeof checksum);
        memcpy(data, file.data + sizeof checksum, size);
    }
    os_unmap_file(&file);
    if (!data || checksum != hash_bytes(key, data, size))
        return false;
    if (os_path_info(path).age > TOUCH_SECONDS)
        os_touch(path);
    *entry = (Bytes){data, size};
    return true;
}

typedef struct Entry {
    const char *path;
    PathInfo info;
} Entry;

static int younger_first(const void *a, const void *b) {
    double first = ((const Entry *)a)->info.age, second = ((const Entry *)b)->info.age;
    return (first > second) - (first < second);
}

/* Removes the entries longest unused, and leaves room for what may be written before the next time. */
static void trim(Cache *cache, Arena *arena) {
    char **names;
    size_t count = 0;
    Error ignored = {0};
    os_list_folder(cache->folder, arena, &names, &count, &ignored);
    Entry *entries = ARENA_NEW(arena, Entry, count);
    if (!entries)
        return;
    for (size_t i = 0; i < count; i++) {
        entries[i].path = arena_printf(arena, "%s/%s", cache->folder, names[i]);
        if (!entries[i].path)
            return;
        entries[i].info = os_path_info(entries[i].path);
    }
    qsort(entries, count, sizeof *entries, younger_first);
    int64_t room = cache->limit - cache->limit / 8;
    for (size_t i = 0; i < count; i++)
        if ((room -= round_up(entries[i].info.bytes, DISK_BLOCK)) < 0)
            os_remove(entries[i].path);
    cache->written_since_trim = 0;
}

void cache_store(Cache *cache, uint64_t key, Bytes entry) {
    Arena arena = {0};
    Error ignored = {0};
    const char *path = entry_path(cache, key, &arena);
    uint64_t checksum = hash_bytes(key, entry.data, entry.size);
    if (path && os_make_folders(cache->folder, &ignored) == TN_OK) {
        write_unsynced(path, (Bytes){(const unsigned char *)&checksum, sizeof checksum}, entry);
        cache->written_since_trim += round_up((int64_t)(entry.size + sizeof checksum), DISK_BLOCK);
        if (cache->written_since_trim > cache->limit / 8)
            trim(cache, &arena);
    }
    arena_free(&arena);
}

void cache_drop(const Cache *cache, uint64_t key) {
    Arena arena = {0};
    const char *path = entry_path(cache, key, &arena);
    if (path)
        os_remove(path);
    arena_free(&arena);
}

bool write_unsynced(const char *path, Bytes head, Bytes body) {
    Error ignored = {0};
    AtomicFile *file = os_path_kind(path) == PATH_OTHER ? NULL : atomic_file_open(path, &ignored);
    if (!file)
        return false;
    atomic_file_write(file, head.data, head.size);
    atomic_file_write(file, body.data, body.size);
    return atomic_file_commit_unsynced(file, &ignored) == TN_OK;
}

bool folder_is_writable(const char *folder) {
    enum { TRIAL_BYTES = 1 << 18 }; /* a few kernels' worth, so that a disk that is all but full fails too */
    Arena arena = {0};
    Error ignored = {0};
    const char *path = arena_printf(&arena, "%s/.tenon-trial", folder);
    Bytes zeros = {arena_alloc(&arena, TRIAL_BYTES, 1), TRIAL_BYTES};
    bool writable =
        path && zeros.data && os_make_folders(folder, &ignored) == TN_OK && write_unsynced(path, (Bytes){0}, zeros);
    if (writable)
        os_remove(path);
    arena_free(&arena);
    return writable;
}
