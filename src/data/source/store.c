#include "data/source/store.h"

#include "base/integer.h"
#include "base/os.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES_IN_MEMORY = 64 << 20 };

int64_t store_size(const Store *store) {
    return store->file ? file_size(store->file) : (int64_t)store->length;
}

/* The cache comes before the temporary folder, which is often memory itself. */
File *store_open_scratch(Error *error) {
    Arena arena = {0};
    Error ignored = {0};
    const char *cache = os_cache_folder(&arena);
    File *file = cache && os_make_folders(cache, &ignored) == TN_OK ? file_open_scratch(cache, &ignored) : NULL;
    arena_free(&arena);
    if (file)
        return file;
    const char *temporary = os_environment("TMPDIR") ? os_environment("TMPDIR") : os_environment("TEMP");
    return file_open_scratch(temporary ? temporary : "/tmp", error);
}

static tn_status move_to_file(Store *store, Error *error) {
    store->file = store_open_scratch(error);
    tn_status status = store->file ? file_append(store->file, store->memory, store->length, error) : TN_ERROR_FILE;
    free(store->memory);
    store->memory = NULL;
    store->length = store->capacity = 0;
    return status;
}

tn_status store_expect(Store *store, int64_t bytes, Error *error) {
    int64_t needed = (int64_t)store->length + bytes;
    if (store->file || needed <= (int64_t)store->capacity)
        return TN_OK;
    if (needed > MOST_BYTES_IN_MEMORY)
        return move_to_file(store, error);
    size_t capacity = (size_t)clamp64(2 * (int64_t)store->capacity, needed, MOST_BYTES_IN_MEMORY);
    unsigned char *memory = realloc(store->memory, capacity);
    if (!memory)
        return error_out_of_memory(error);
    store->memory = memory;
    store->capacity = capacity;
    return TN_OK;
}

tn_status store_append(Store *store, const void *data, size_t bytes, Error *error) {
    tn_status status = store_expect(store, (int64_t)bytes, error);
    if (status != TN_OK || bytes == 0)
        return status;
    if (store->file)
        return file_append(store->file, data, bytes, error);
    memcpy(store->memory + store->length, data, bytes);
    store->length += bytes;
    return TN_OK;
}

void store_close(Store *store) {
    file_close(store->file);
    free(store->memory);
    *store = (Store){.next = store->next};
}

tn_status span_read(Span span, int64_t offset, void *data, size_t bytes, Error *error) {
    if (span.store->file)
        return file_read_at(span.store->file, span.offset + offset, data, bytes, error);
    if (bytes > 0)
        memcpy(data, span.store->memory + span.offset + offset, bytes);
    return TN_OK;
}
