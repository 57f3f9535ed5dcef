#include "data/zip.h"

#include "base/integer.h"
#include "data/readers.h"

#include <string.h>

enum { END_BYTES = 22, LOCATOR_BYTES = 20, END64_BYTES = 56, ENTRY_BYTES = 46, LOCAL_BYTES = 30 };
enum { MOST_COMMENT_BYTES = 65535, MOST_DIRECTORY_BYTES = 16 << 20, STORED = 0, DEFLATED = 8, ENCRYPTED = 1 };
#define IN_ZIP64 UINT32_MAX

bool is_zip(const FileHead *head) {
    return memcmp(head->bytes, "PK\3\4", 4) == 0 || memcmp(head->bytes, "PK\5\6", 4) == 0;
}

static tn_status corrupt(Opening *opening, const Zip *zip, const char *part) {
    return MALFORMED(opening, "%s is truncated or corrupt: %s is missing", zip->path, part);
}

static bool lies_inside(const Zip *zip, int64_t offset, int64_t bytes) {
    return offset >= 0 && bytes >= 0 && offset <= zip->size && bytes <= zip->size - offset;
}

static tn_status read_record(Opening *opening, const Zip *zip, int64_t offset, const char *signature,
                             unsigned char *record, size_t bytes) {
    if (!lies_inside(zip, offset, (int64_t)bytes))
        return corrupt(opening, zip, "a zip header");
    RETURN_IF_FAILED(span_read(zip->span, offset, record, bytes, &opening->error));
    return memcmp(record, signature, 4) == 0 ? TN_OK : corrupt(opening, zip, "a zip header");
}

static tn_status find_directory(Opening *opening, const Zip *zip, int64_t *offset, int64_t *bytes) {
    int64_t length = min64(zip->size, LOCATOR_BYTES + END_BYTES + MOST_COMMENT_BYTES), at = length - END_BYTES;
    unsigned char *tail = arena_alloc(&opening->scratch, (size_t)length + 1, 1), end64[END64_BYTES];
    RETURN_IF_FAILED(span_read(zip->span, zip->size - length, tail, (size_t)length, &opening->error));
    while (at >= 0 && memcmp(tail + at, "PK\5\6", 4) != 0)
        at--;
    if (at < 0)
        return corrupt(opening, zip, "the zip directory at its end");
    *bytes = (int64_t)little_endian(tail + at + 12, 4);
    *offset = (int64_t)little_endian(tail + at + 16, 4);
    if (at >= LOCATOR_BYTES && memcmp(tail + at - LOCATOR_BYTES, "PK\6\7", 4) == 0) {
        int64_t place = (int64_t)little_endian(tail + at - LOCATOR_BYTES + 8, 8);
        RETURN_IF_FAILED(read_record(opening, zip, place, "PK\6\6", end64, sizeof end64));
        *bytes = (int64_t)little_endian(end64 + 40, 8);
        *offset = (int64_t)little_endian(end64 + 48, 8);
    }
    if (!lies_inside(zip, *offset, *bytes))
        return corrupt(opening, zip, "the zip directory at its end");
    if (*bytes > MOST_DIRECTORY_BYTES)
        return MALFORMED(opening, "%s has a zip directory of over %d bytes", zip->path, MOST_DIRECTORY_BYTES);
    return TN_OK;
}

/* Each of the three that overflowed is in the extra field with tag 1, in this order. */
static void read_zip64_fields(const unsigned char *extra, int64_t length, int64_t fields[3]) {
    for (int64_t at = 0; at + 4 <= length; at += 4 + (int64_t)little_endian(extra + at + 2, 2)) {
        if (little_endian(extra + at, 2) != 1)
            continue;
        for (int64_t i = 0, next = at + 4; i < 3 && next + 8 <= length; i++) {
            if (fields[i] == IN_ZIP64) {
                fields[i] = (int64_t)little_endian(extra + next, 8);
                next += 8;
            }
        }
    }
}

static ZipMember parse_entry(Arena *arena, const unsigned char *entry) {
    int name_length = (int)little_endian(entry + 28, 2);
    int64_t fields[] = {(int64_t)little_endian(entry + 24, 4), (int64_t)little_endian(entry + 20, 4),
                        (int64_t)little_endian(entry + 42, 4)};
    read_zip64_fields(entry + ENTRY_BYTES + name_length, (int64_t)little_endian(entry + 30, 2), fields);
    return (ZipMember){.name = arena_printf(arena, "%.*s", name_length, (const char *)entry + ENTRY_BYTES),
                       .packed = fields[1],
                       .header_offset = fields[2],
                       .flags = (int)little_endian(entry + 8, 2),
                       .method = (int)little_endian(entry + 10, 2),
                       .crc = (uint32_t)little_endian(entry + 16, 4)};
}

tn_status zip_open(Opening *opening, const char *path, Zip *zip) {
    Stream *stream;
    int64_t offset, bytes;
    *zip = (Zip){.path = path};
    RETURN_IF_FAILED(stream_open(opening, path, &stream));
    RETURN_IF_FAILED(stream_keep_rest(stream, &zip->span, &zip->size));
    RETURN_IF_FAILED(find_directory(opening, zip, &offset, &bytes));
    unsigned char *directory = arena_alloc(&opening->scratch, (size_t)bytes + ENTRY_BYTES, 1);
    RETURN_IF_FAILED(span_read(zip->span, offset, directory, (size_t)bytes, &opening->error));
    for (int64_t at = 0; at < bytes;) {
        const unsigned char *entry = directory + at;
        at += ENTRY_BYTES +
              (int64_t)(little_endian(entry + 28, 2) + little_endian(entry + 30, 2) + little_endian(entry + 32, 2));
        if (at > bytes || memcmp(entry, "PK\1\2", 4) != 0)
            return corrupt(opening, zip, "a part of the zip directory");
        LIST_PUSH(&opening->scratch, zip->members, parse_entry(&opening->scratch, entry));
    }
    return TN_OK;
}

tn_status zip_open_member(Opening *opening, const Zip *zip, const ZipMember *member, Stream **stream) {
    const char *name = arena_printf(&opening->scratch, "%s (%.100s)", zip->path, member->name);
    if (member->flags & ENCRYPTED || (member->method != STORED && member->method != DEFLATED))
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "%s is encrypted, or not compressed with deflate",
                         name);
    unsigned char local[LOCAL_BYTES];
    RETURN_IF_FAILED(read_record(opening, zip, member->header_offset, "PK\3\4", local, sizeof local));
    int64_t start =
        member->header_offset + LOCAL_BYTES + (int64_t)(little_endian(local + 26, 2) + little_endian(local + 28, 2));
    if (!lies_inside(zip, start, member->packed))
        return corrupt(opening, zip, "a member's data");
    Span span = {zip->span.store, zip->span.offset + start};
    *stream = stream_open_member(opening, name, span, member->packed, member->method == DEFLATED, member->crc);
    return stream_check_stored(*stream);
}
