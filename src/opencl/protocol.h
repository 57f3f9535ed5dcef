/* What passes between the library and its helper, which come from one build. The helper sends HELPER_GREETING, and then
 * answers each request with a reply. */
#ifndef TENON_OPENCL_PROTOCOL_H
#define TENON_OPENCL_PROTOCOL_H

#include "base/hash.h"
#include "opencl/session.h"

typedef enum RequestKind {
    REQUEST_LIST,   /* the devices of record.library, as an array of records */
    REQUEST_OPEN,   /* the record's device, for the requests below; the text is a folder for scratch files, or "" */
    REQUEST_TRY,    /* whether a trivial kernel runs; the text and the reply are its binary, or empty */
    REQUEST_COMPILE /* the text, to a binary */
} RequestKind;

/* The text follows. */
typedef struct Request {
    RequestKind kind;
    DeviceRecord record;
    size_t group_size, items, text_bytes;
} Request;

/* The data and the log follow. */
typedef struct Reply {
    Error error;
    size_t data_bytes, log_bytes;
} Reply;

#define HELPER_GREETING hash_mix(hash_string(sizeof(Request), TN_VERSION), sizeof(Reply))

#endif
