/* A file, or a member of an archive, read from start to end and inflated on the way. */
#ifndef TENON_DATA_SOURCE_STREAM_H
#define TENON_DATA_SOURCE_STREAM_H

#include "data/source/source.h"

/* A stream lasts as long as its opening, where its errors go. */
typedef struct Stream Stream;

/* Opens a file, plain or gzip. */
tn_status stream_open(Opening *opening, const char *path, Stream **stream);
/* Reads a store, which with `gzip` must be that. */
Stream *stream_open_store(Opening *opening, const char *name, const Store *store, bool gzip);
/* Opens a zip member of `packed` bytes. The CRC of one that is `deflated` is checked at its end. */
Stream *stream_open_member(Opening *opening, const char *name, Span span, int64_t packed, bool deflated, uint32_t crc);
/* Checks the CRC of a member that is not deflated, since it may never be read in order. */
tn_status stream_check_stored(Stream *stream);
void stream_rewind(Stream *stream);
const char *stream_name(const Stream *stream);

/* Reads `*bytes`, or lowers it to what was left. */
tn_status stream_read_some(Stream *stream, void *data, size_t *bytes);
/* Reads exactly `bytes`. */
tn_status stream_read(Stream *stream, void *data, size_t bytes);
tn_status stream_skip(Stream *stream, int64_t bytes);
/* Goes to the end, where the checksum is. */
tn_status stream_skip_rest(Stream *stream);
/* Passes over `bytes`, and says where they can be read for as long as the source lasts. */
tn_status stream_keep(Stream *stream, int64_t bytes, Span *span);
/* The same, where what must be unpacked goes to the end of one of the source's stores. */
tn_status stream_keep_in(Stream *stream, int64_t bytes, Store *store, Span *span);
/* The same for all that is left. */
tn_status stream_keep_rest(Stream *stream, Span *span, int64_t *bytes);
/* Checks that nothing is left, and that the checksum is right. */
tn_status stream_finish(Stream *stream);

/* The first bytes of a file, inflated if it is gzip, and then zeros. */
typedef struct FileHead {
    unsigned char bytes[512];
    size_t length;
    int64_t file_size;
    bool gzip;
} FileHead;
tn_status read_file_head(const char *path, FileHead *head, Error *error);

static inline uint64_t little_endian(const unsigned char *bytes, int count) {
    uint64_t value = 0;
    while (count-- > 0)
        value = value << 8 | bytes[count];
    return value;
}

static inline uint64_t big_endian(const unsigned char *bytes, int count) {
    uint64_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

#endif
