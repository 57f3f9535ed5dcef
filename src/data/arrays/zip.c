/* libzip reads the directory. The members are read as streams, so that a stored array can stay in the file. */
#include "data/arrays/zip.h"

#include "base/integer.h"
#include "data/source/readers.h"

#include <stdio.h>
#include <string.h>

bool is_zip(const FileHead *head) {
    return memcmp(head->bytes, "PK\3\4", 4) == 0 || memcmp(head->bytes, "PK\5\6", 4) == 0;
}

#ifdef TN_HAVE_ZIP
#include <zip.h>

enum { MOST_MEMBERS = 1 << 18 };

/* The archive as libzip sees it. */
typedef struct Cursor {
    const Zip *zip;
    int64_t position;
    zip_error_t failure;
} Cursor;

static zip_int64_t serve(void *argument, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    Cursor *cursor = argument;
    int64_t size = cursor->zip->size, result;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&cursor->failure, data, length);
    case ZIP_SOURCE_TELL: return cursor->position;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = (zip_uint64_t)size};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_SEEK:
        result = zip_source_seek_compute_offset((zip_uint64_t)cursor->position, (zip_uint64_t)size, data, length,
                                                &cursor->failure);
        cursor->position = result < 0 ? cursor->position : result;
        return result < 0 ? -1 : 0;
    case ZIP_SOURCE_READ:
        result = min64((int64_t)length, size - cursor->position);
        if (span_read(cursor->zip->span, cursor->position, data, (size_t)result, &(Error){0}) != TN_OK) {
            zip_error_set(&cursor->failure, ZIP_ER_READ, 0);
            return -1;
        }
        cursor->position += result;
        return result;
    default: return 0;
    }
}

/* libzip has no call that gives a member's offset, so this watches where it reads the first byte. */
static ZipMember read_member(zip_t *archive, const Cursor *cursor, int index) {
    zip_stat_t about;
    ZipMember member = {.offset = -1};
    if (zip_stat_index(archive, (zip_uint64_t)index, ZIP_FL_ENC_RAW, &about) != 0)
        return member;
    snprintf(member.name, sizeof member.name, "%s", about.name);
    member.packed = (int64_t)about.comp_size;
    member.crc = about.crc;
    member.is_deflated = about.comp_method == ZIP_CM_DEFLATE;
    member.is_readable =
        about.encryption_method == ZIP_EM_NONE && (member.is_deflated || about.comp_method == ZIP_CM_STORE);
    zip_file_t *file = zip_fopen_index(archive, (zip_uint64_t)index, ZIP_FL_COMPRESSED);
    if (file && zip_fread(file, &(char){0}, 1) == 1)
        member.offset = cursor->position - 1;
    if (file)
        zip_fclose(file);
    return member;
}

/* Counts the members, and reads those that there is room for. */
static tn_status read_members(Opening *opening, Zip *zip) {
    Cursor cursor = {.zip = zip};
    zip_error_t failure;
    zip_error_init(&failure);
    zip_error_init(&cursor.failure);
    zip_source_t *source = zip_source_function_create(serve, &cursor, &failure);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &failure) : NULL;
    if (!archive) {
        error_set(&opening->error, TN_ERROR_FORMAT, "%s is truncated or corrupt (%s)", zip->path,
                  zip_error_strerror(&failure));
        zip_source_free(source);
        zip_error_fini(&failure);
        return TN_ERROR_FORMAT;
    }
    for (int i = 0; i < zip->members.count; i++)
        zip->members.at[i] = read_member(archive, &cursor, i);
    zip->members.capacity = (int)min64(zip_get_num_entries(archive, 0), MOST_MEMBERS + 1);
    zip_discard(archive);
    return TN_OK;
}

tn_status zip_list(Opening *opening, const char *path, Zip *zip) {
    Stream *stream;
    *zip = (Zip){.path = path};
    RETURN_IF_FAILED(stream_open(opening, path, &stream));
    RETURN_IF_FAILED(stream_keep_rest(stream, &zip->span, &zip->size));
    RETURN_IF_FAILED(read_members(opening, zip));
    if (zip->members.capacity > MOST_MEMBERS)
        return MALFORMED(opening, "%s is a zip archive of over %d files: unpack it, and give its folder", path,
                         MOST_MEMBERS);
    /* The arena may escape, so it is asked while libzip holds nothing. */
    zip->members.at = ARENA_NEW(&opening->scratch, ZipMember, zip->members.capacity + 1);
    zip->members.count = zip->members.capacity;
    return read_members(opening, zip);
}

#else
tn_status zip_list(Opening *opening, const char *path, Zip *zip) {
    *zip = (Zip){.path = path};
    return error_built_without(&opening->error, "libzip");
}
#endif

tn_status zip_open_member(Opening *opening, const Zip *zip, const ZipMember *member, Stream **stream) {
    const char *name = arena_printf(&opening->scratch, "%s (%.100s)", zip->path, member->name);
    if (!member->is_readable)
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "%s is encrypted, or not compressed with deflate",
                         name);
    if (member->offset < 0 || member->packed < 0 || member->packed > zip->size - member->offset)
        return MALFORMED(opening, "%s is truncated or corrupt: its data is missing", name);
    Span span = {zip->span.store, zip->span.offset + member->offset};
    *stream = stream_open_member(opening, name, span, member->packed, member->is_deflated, member->crc);
    return stream_check_stored(*stream);
}
