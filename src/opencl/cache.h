/* Checksummed entries on disk, which many processes may share. What can't be read is missing, and what can't be written
 * is dropped, so the cache only ever changes how long things take. */
#ifndef TENON_OPENCL_CACHE_H
#define TENON_OPENCL_CACHE_H

#include "opencl/program.h"

typedef struct Cache {
    const char *folder; /* NULL if there is no cache */
    int64_t limit, written_since_trim;
} Cache;

/* The cache lasts as long as `arena`. */
Cache cache_open(Arena *arena);
/* The entry's data is followed by a zero byte. */
bool cache_load(const Cache *cache, uint64_t key, Arena *arena, Bytes *entry);
void cache_store(Cache *cache, uint64_t key, Bytes entry);
void cache_drop(const Cache *cache, uint64_t key);

/* Creates the folder if need be. */
bool folder_is_writable(const char *folder);
/* Replaces a file with these two parts. */
bool write_unsynced(const char *path, Bytes head, Bytes body);

#endif
