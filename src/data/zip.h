/* The members of a zip archive, zip64 included. */
#ifndef TENON_DATA_ZIP_H
#define TENON_DATA_ZIP_H

#include "data/stream.h"

typedef struct ZipMember {
    const char *name;
    int64_t header_offset, packed;
    int method, flags;
    uint32_t crc;
} ZipMember;

typedef struct Zip {
    const char *path;
    Span span;
    int64_t size;
    LIST(ZipMember) members;
} Zip;

tn_status zip_open(Opening *opening, const char *path, Zip *zip);
tn_status zip_open_member(Opening *opening, const Zip *zip, const ZipMember *member, Stream **stream);

#endif
