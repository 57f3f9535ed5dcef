/* Bytes that any thread can read at an offset: a user's file, or what was unpacked from one. */
#ifndef TENON_DATA_SOURCE_STORE_H
#define TENON_DATA_SOURCE_STORE_H

#include "base/file.h"

/* Start from {0}. What is appended stays in memory while it is small, and then moves to a scratch file. */
typedef struct Store {
    File *file;
    unsigned char *memory;
    size_t length, capacity;
    struct Store *next; /* for its owner's list */
} Store;

/* A part of a store, from `offset` on. */
typedef struct Span {
    const Store *store;
    int64_t offset;
} Span;

/* A scratch file where stores have theirs. */
File *store_open_scratch(Error *error);
int64_t store_size(const Store *store);
/* Says that `bytes` more are coming, so that a large store never passes through memory. */
tn_status store_expect(Store *store, int64_t bytes, Error *error);
tn_status store_append(Store *store, const void *data, size_t bytes, Error *error);
void store_close(Store *store);

/* The caller has checked that the range lies in the store. */
tn_status span_read(Span span, int64_t offset, void *data, size_t bytes, Error *error);

#endif
