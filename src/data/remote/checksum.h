/* Checks of downloads. */
#ifndef TENON_DATA_REMOTE_CHECKSUM_H
#define TENON_DATA_REMOTE_CHECKSUM_H

#include "data/source/stream.h"

/* Fails unless the stream has at most `most_bytes`, and `expected` is their SHA-256 in hexadecimal. */
tn_status check_sha256(Opening *opening, Stream *stream, int64_t most_bytes, const char *expected);

#endif
