/* The members of a zip archive, zip64 included. */
#ifndef TENON_DATA_ARRAYS_ZIP_H
#define TENON_DATA_ARRAYS_ZIP_H

#include "data/source/stream.h"

typedef struct ZipMember {
    char name[256];         /* cut short if it is longer */
    int64_t offset, packed; /* of its data; the offset is -1 if that can't be found */
    bool is_readable, is_deflated;
    uint32_t crc;
} ZipMember;

typedef struct Zip {
    const char *path;
    Span span;
    int64_t size;
    LIST(ZipMember) members;
} Zip;

tn_status zip_list(Opening *opening, const char *path, Zip *zip);
tn_status zip_open_member(Opening *opening, const Zip *zip, const ZipMember *member, Stream **stream);

#endif
