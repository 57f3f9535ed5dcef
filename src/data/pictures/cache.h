/* Decoded pictures of one size, kept in memory and then in a scratch file. The first to come stay: a shuffled epoch
 * reads each once, so replacing any would gain nothing. Any thread may read and add. */
#ifndef TENON_DATA_PICTURES_CACHE_H
#define TENON_DATA_PICTURES_CACHE_H

#include "base/error.h"

typedef struct CacheBudget {
    double memory, disk; /* in bytes */
} CacheBudget;

typedef struct PictureCache PictureCache;

/* For up to `count` pictures of `bytes` each, with indices below `indices`. Takes what it needs off the budget. Sets
 * `made` to a cache with one reference, or to NULL if not one picture fits. */
tn_status picture_cache_create(int64_t indices, int64_t count, size_t bytes, CacheBudget *budget, PictureCache **made,
                               Error *error);
/* These take NULL, as a cache with no room. Only the context's thread counts references. */
PictureCache *picture_cache_retain(PictureCache *cache);
void picture_cache_release(PictureCache *cache);
int64_t picture_cache_room(const PictureCache *cache);
bool picture_cache_has(const PictureCache *cache, int64_t index);
/* False if the picture must be decoded. */
bool picture_cache_read(const PictureCache *cache, int64_t index, void *pixels);
/* Does nothing if the cache or the disk is full. */
void picture_cache_add(PictureCache *cache, int64_t index, const void *pixels);

#endif
