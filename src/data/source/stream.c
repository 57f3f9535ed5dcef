#include "data/source/stream.h"

#include "base/integer.h"
#include "base/os.h"

#include <string.h>
#include <zlib.h>

enum { CHUNK_BYTES = 1 << 17, GZIP_WINDOW = 16 + MAX_WBITS, DEFLATE_BEST_RATIO = 1032 };
/* A larger stored member would delay the start by seconds. */
enum { MOST_BYTES_CHECKED = 1 << 30 };

typedef enum Packing { PACKING_NONE, PACKING_GZIP, PACKING_DEFLATE } Packing;

struct Stream {
    Opening *opening;
    const char *name;
    Span span;
    int64_t packed, consumed; /* bytes of the span */
    int64_t position;         /* in what comes out */
    Packing packing;
    z_stream zlib;
    unsigned char *input, *output;
    uint32_t crc, expected_crc;
    bool ended;
};

static bool is_gzip(const unsigned char *bytes, size_t length) {
    return length >= 3 && bytes[0] == 0x1f && bytes[1] == 0x8b && bytes[2] == Z_DEFLATED;
}

static void *take_from_arena(void *arena, unsigned count, unsigned size) {
    return arena_alloc(arena, count, size);
}

static void leave_in_arena(void *arena, void *memory) {
    (void)arena;
    (void)memory;
}

static Stream *stream_new(Opening *opening, const char *name, Span span, int64_t packed, Packing packing) {
    Stream *stream = ARENA_NEW(&opening->scratch, Stream, 1);
    *stream = (Stream){.opening = opening, .name = name, .span = span, .packed = packed, .packing = packing};
    if (packing == PACKING_NONE)
        return stream;
    stream->input = arena_alloc(&opening->scratch, CHUNK_BYTES, 1);
    stream->output = arena_alloc(&opening->scratch, CHUNK_BYTES, 1);
    stream->zlib = (z_stream){.zalloc = take_from_arena, .zfree = leave_in_arena, .opaque = &opening->scratch};
    /* Should this fail, so does the first inflate. */
    (void)inflateInit2(&stream->zlib, packing == PACKING_GZIP ? GZIP_WINDOW : -MAX_WBITS);
    return stream;
}

tn_status stream_open(Opening *opening, const char *path, Stream **stream) {
    Store *store = opening_add_store(opening);
    store->file = file_open(path, &opening->error);
    if (!store->file)
        return TN_ERROR_FILE;
    LIST_PUSH(opening->kept, opening->source->streams, os_real_path(opening->kept, path));
    unsigned char magic[3];
    size_t length = (size_t)min64(sizeof magic, store_size(store));
    RETURN_IF_FAILED(file_read_at(store->file, 0, magic, length, &opening->error));
    *stream = stream_open_store(opening, path, store, is_gzip(magic, length));
    return TN_OK;
}

Stream *stream_open_store(Opening *opening, const char *name, const Store *store, bool gzip) {
    return stream_new(opening, name, (Span){store, 0}, store_size(store), gzip ? PACKING_GZIP : PACKING_NONE);
}

Stream *stream_open_member(Opening *opening, const char *name, Span span, int64_t packed, bool deflated, uint32_t crc) {
    Stream *stream = stream_new(opening, name, span, packed, deflated ? PACKING_DEFLATE : PACKING_NONE);
    stream->expected_crc = crc;
    return stream;
}

static tn_status check_crc(Stream *stream) {
    if (stream->crc == stream->expected_crc)
        return TN_OK;
    return MALFORMED(stream->opening, "%s is corrupt: its checksum is wrong", stream->name);
}

tn_status stream_check_stored(Stream *stream) {
    if (stream->packing != PACKING_NONE || stream->packed > MOST_BYTES_CHECKED)
        return TN_OK;
    unsigned char *chunk = arena_alloc(&stream->opening->scratch, CHUNK_BYTES, 1);
    for (int64_t offset = 0; offset < stream->packed; offset += CHUNK_BYTES) {
        size_t bytes = (size_t)min64(CHUNK_BYTES, stream->packed - offset);
        RETURN_IF_FAILED(span_read(stream->span, offset, chunk, bytes, &stream->opening->error));
        stream->crc = (uint32_t)crc32(stream->crc, chunk, (unsigned)bytes);
    }
    return check_crc(stream);
}

void stream_rewind(Stream *stream) {
    stream->consumed = stream->position = 0;
    stream->crc = stream->zlib.avail_in = 0;
    stream->ended = false;
    if (stream->packing != PACKING_NONE)
        inflateReset(&stream->zlib);
}

const char *stream_name(const Stream *stream) {
    return stream->name;
}

static tn_status refill(Stream *stream) {
    if (stream->zlib.avail_in > 0)
        return TN_OK;
    size_t bytes = (size_t)min64(CHUNK_BYTES, stream->packed - stream->consumed);
    RETURN_IF_FAILED(span_read(stream->span, stream->consumed, stream->input, bytes, &stream->opening->error));
    stream->consumed += (int64_t)bytes;
    stream->zlib.next_in = stream->input;
    stream->zlib.avail_in = (unsigned)bytes;
    return TN_OK;
}

/* A gzip file may be several joined together, as parallel compressors write it. */
static tn_status end_member(Stream *stream) {
    if (stream->packing == PACKING_DEFLATE)
        RETURN_IF_FAILED(check_crc(stream));
    RETURN_IF_FAILED(refill(stream));
    stream->ended = stream->packing != PACKING_GZIP || stream->zlib.avail_in == 0 || *stream->zlib.next_in != 0x1f;
    if (!stream->ended)
        inflateReset(&stream->zlib);
    return TN_OK;
}

static tn_status inflate_some(Stream *stream, unsigned char *data, size_t *bytes) {
    z_stream *zlib = &stream->zlib;
    size_t done = 0;
    while (done < *bytes && !stream->ended) {
        RETURN_IF_FAILED(refill(stream));
        unsigned room = (unsigned)min64((int64_t)(*bytes - done), 1 << 30);
        zlib->next_out = data + done;
        zlib->avail_out = room;
        int result = inflate(zlib, Z_NO_FLUSH);
        if (stream->packing == PACKING_DEFLATE)
            stream->crc = (uint32_t)crc32(stream->crc, data + done, room - zlib->avail_out);
        done += room - zlib->avail_out;
        if (result == Z_STREAM_END)
            RETURN_IF_FAILED(end_member(stream));
        else if (result == Z_BUF_ERROR)
            return MALFORMED(stream->opening, "%s is truncated: its compressed data stops early", stream->name);
        else if (result != Z_OK)
            return MALFORMED(stream->opening, "%s is corrupt: %s", stream->name,
                             zlib->msg ? zlib->msg : zError(result));
    }
    *bytes = done;
    return TN_OK;
}

tn_status stream_read_some(Stream *stream, void *data, size_t *bytes) {
    if (stream->packing == PACKING_NONE) {
        *bytes = (size_t)min64((int64_t)*bytes, stream->packed - stream->position);
        RETURN_IF_FAILED(span_read(stream->span, stream->position, data, *bytes, &stream->opening->error));
    } else {
        RETURN_IF_FAILED(inflate_some(stream, data, bytes));
    }
    stream->position += (int64_t)*bytes;
    return TN_OK;
}

static tn_status truncated(Stream *stream, int64_t size, int64_t needed) {
    return MALFORMED(stream->opening, "%s is truncated: it has %lld bytes, and needs %lld", stream->name,
                     (long long)size, (long long)needed);
}

tn_status stream_read(Stream *stream, void *data, size_t bytes) {
    int64_t end = stream->position + (int64_t)bytes;
    RETURN_IF_FAILED(stream_read_some(stream, data, &bytes));
    return stream->position == end ? TN_OK : truncated(stream, stream->position, end);
}

/* Fails if `bytes` more can't be there, without reading them. */
static tn_status stream_expect(Stream *stream, int64_t bytes) {
    int64_t end = stream->position + bytes;
    if (stream->packing == PACKING_NONE)
        return end <= stream->packed ? TN_OK : truncated(stream, stream->packed, end);
    if (end / DEFLATE_BEST_RATIO <= stream->packed)
        return TN_OK;
    return MALFORMED(stream->opening, "%s is truncated or corrupt: it declares %lld bytes, which its %lld can't hold",
                     stream->name, (long long)end, (long long)stream->packed);
}

/* Inflates up to `end`, or to the stream's end, into `store` if there is one. */
static tn_status unpack_until(Stream *stream, int64_t end, Store *store) {
    while (stream->position < end && !stream->ended) {
        size_t bytes = (size_t)min64(CHUNK_BYTES, end - stream->position);
        RETURN_IF_FAILED(stream_read_some(stream, stream->output, &bytes));
        if (store)
            RETURN_IF_FAILED(store_append(store, stream->output, bytes, &stream->opening->error));
    }
    return TN_OK;
}

static tn_status pass_over(Stream *stream, int64_t bytes, Store *store) {
    RETURN_IF_FAILED(stream_expect(stream, bytes));
    int64_t end = stream->position + bytes;
    if (stream->packing == PACKING_NONE)
        stream->position = end;
    if (store)
        RETURN_IF_FAILED(store_expect(store, bytes, &stream->opening->error));
    RETURN_IF_FAILED(unpack_until(stream, end, store));
    return stream->position == end ? TN_OK : truncated(stream, stream->position, end);
}

tn_status stream_skip(Stream *stream, int64_t bytes) {
    return pass_over(stream, bytes, NULL);
}

tn_status stream_skip_rest(Stream *stream) {
    if (stream->packing == PACKING_NONE)
        return stream_skip(stream, stream->packed - stream->position);
    return unpack_until(stream, INT64_MAX, NULL);
}

tn_status stream_keep_in(Stream *stream, int64_t bytes, Store *store, Span *span) {
    bool plain = stream->packing == PACKING_NONE;
    *span =
        plain ? (Span){stream->span.store, stream->span.offset + stream->position} : (Span){store, store_size(store)};
    return pass_over(stream, bytes, plain ? NULL : store);
}

tn_status stream_keep(Stream *stream, int64_t bytes, Span *span) {
    return stream_keep_in(stream, bytes, opening_add_store(stream->opening), span);
}

tn_status stream_keep_rest(Stream *stream, Span *span, int64_t *bytes) {
    if (stream->packing == PACKING_NONE) {
        *bytes = stream->packed - stream->position;
        return stream_keep(stream, *bytes, span);
    }
    Store *store = opening_add_store(stream->opening);
    RETURN_IF_FAILED(unpack_until(stream, INT64_MAX, store));
    *span = (Span){store, 0};
    *bytes = store_size(store);
    return TN_OK;
}

tn_status stream_finish(Stream *stream) {
    unsigned char extra;
    size_t bytes = 1;
    RETURN_IF_FAILED(stream_read_some(stream, &extra, &bytes));
    if (bytes == 0)
        return TN_OK;
    return MALFORMED(stream->opening, "%s is longer than the %lld bytes that its header declares", stream->name,
                     (long long)stream->position - 1);
}

static size_t inflate_head(unsigned char *packed, size_t length, FileHead *head) {
    z_stream zlib = {.avail_in = (unsigned)length, .next_out = head->bytes, .avail_out = sizeof head->bytes};
    zlib.next_in = packed;
    if (inflateInit2(&zlib, GZIP_WINDOW) != Z_OK)
        return 0;
    (void)inflate(&zlib, Z_SYNC_FLUSH);
    inflateEnd(&zlib);
    return sizeof head->bytes - zlib.avail_out;
}

tn_status read_file_head(const char *path, FileHead *head, Error *error) {
    File *file = file_open(path, error);
    if (!file)
        return TN_ERROR_FILE;
    *head = (FileHead){.file_size = file_size(file)};
    unsigned char start[4096];
    size_t length = (size_t)min64(sizeof start, head->file_size);
    tn_status status = file_read_at(file, 0, start, length, error);
    file_close(file);
    RETURN_IF_FAILED(status);
    head->gzip = is_gzip(start, length);
    head->length = head->gzip ? inflate_head(start, length, head) : (size_t)min64((int64_t)length, sizeof head->bytes);
    if (!head->gzip)
        memcpy(head->bytes, start, head->length);
    return TN_OK;
}
