#include "data/pictures/cache.h"

#include "data/source/store.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ABSENT = 0, CLAIMED = -1 };

struct PictureCache {
    int references;
    size_t bytes;
    int64_t in_memory, room; /* places; those from `in_memory` on are in the file */
    unsigned char *memory;
    File *file;
    atomic_int taken;
    atomic_int *places; /* by index: ABSENT, CLAIMED, or 1 + the place of a picture that is whole */
};

static int64_t take(double *budget, int64_t count, size_t bytes) {
    double taken = fmin(floor(*budget / (double)bytes), (double)count);
    *budget -= taken * (double)bytes;
    return (int64_t)taken;
}

tn_status picture_cache_create(int64_t indices, int64_t count, size_t bytes, CacheBudget *budget, PictureCache **made,
                               Error *error) {
    *made = NULL;
    int64_t in_memory = take(&budget->memory, count, bytes), on_disk = take(&budget->disk, count - in_memory, bytes);
    if (in_memory + on_disk == 0)
        return TN_OK;
    PictureCache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return error_out_of_memory(error);
    cache->references = 1;
    cache->bytes = bytes;
    /* Pages are only taken as they are written. If the system won't promise them all, fewer pictures are kept. */
    while (in_memory > 0 && !(cache->memory = calloc((size_t)in_memory, bytes)))
        in_memory /= 2;
    cache->in_memory = in_memory;
    cache->room = in_memory + on_disk;
    cache->places = calloc((size_t)indices, sizeof *cache->places);
    cache->file = on_disk ? store_open_scratch(error) : NULL;
    if (cache->places && (cache->file || !on_disk)) {
        *made = cache;
        return TN_OK;
    }
    picture_cache_release(cache);
    return error->status ? error_prefix(error, "the disk cache") : error_out_of_memory(error);
}

PictureCache *picture_cache_retain(PictureCache *cache) {
    if (cache)
        cache->references++;
    return cache;
}

void picture_cache_release(PictureCache *cache) {
    if (!cache || --cache->references > 0)
        return;
    file_close(cache->file);
    free(cache->memory);
    free((void *)cache->places);
    free(cache);
}

int64_t picture_cache_room(const PictureCache *cache) {
    return cache ? cache->room : 0;
}

bool picture_cache_has(const PictureCache *cache, int64_t index) {
    return cache && atomic_load(&cache->places[index]) > 0;
}

static int64_t offset_in_file(const PictureCache *cache, int64_t place) {
    return (place - cache->in_memory) * (int64_t)cache->bytes;
}

bool picture_cache_read(const PictureCache *cache, int64_t index, void *pixels) {
    if (!picture_cache_has(cache, index))
        return false;
    int64_t place = atomic_load(&cache->places[index]) - 1;
    if (place >= cache->in_memory)
        return file_read_at(cache->file, offset_in_file(cache, place), pixels, cache->bytes, &(Error){0}) == TN_OK;
    memcpy(pixels, cache->memory + (size_t)place * cache->bytes, cache->bytes);
    return true;
}

/* A picture that finds no place stays claimed, and so asks only once. */
void picture_cache_add(PictureCache *cache, int64_t index, const void *pixels) {
    if (!cache || !atomic_compare_exchange_strong(&cache->places[index], &(int){ABSENT}, CLAIMED))
        return;
    int place = atomic_fetch_add(&cache->taken, 1);
    if (place >= cache->room)
        return;
    if (place < cache->in_memory)
        memcpy(cache->memory + (size_t)place * cache->bytes, pixels, cache->bytes);
    else if (file_write_at(cache->file, offset_in_file(cache, place), pixels, cache->bytes, &(Error){0}) != TN_OK)
        return;
    atomic_store(&cache->places[index], place + 1);
}
