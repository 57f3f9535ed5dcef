/* Protocol buffers: a schema-driven reader of the wire and text formats, and a writer of the wire format.
 *
 *     static const PbSchema shape = PB_SCHEMA("BlobShape", {1, "dim", PB_INT64, .repeated = true});
 *     static const PbSchema blob = PB_SCHEMA("Blob", {7, "shape", PB_MESSAGE, .message = &shape},
 *                                            {8, "scale", PB_FLOAT, .initial = 1});
 *     int64_t first = pb_int_at(pb_message(root, "shape"), "dim", 0);
 */
#ifndef TENON_FORMATS_PROTOBUF_H
#define TENON_FORMATS_PROTOBUF_H

#include "base/arena.h"

enum {
    PB_MAX_DEPTH = 64,
    /* For the tree of one input: about a million fields. Lists of numbers and the text of strings don't count. */
    PB_MAX_TREE_BYTES = 96 << 20
};

/* ---- Schemas ---- */

typedef enum PbType {
    PB_INT32,
    PB_INT64,
    PB_UINT32,
    PB_UINT64,
    PB_BOOL,
    PB_ENUM,
    PB_FLOAT,
    PB_DOUBLE,
    PB_STRING, /* copied and terminated; may not hold a zero byte */
    PB_BYTES,  /* left in the input, when that is in the wire format */
    PB_MESSAGE,
    PB_IGNORED /* a field of any type whose contents are skipped; pb_has tells whether it was there */
} PbType;

typedef struct PbEnumValue {
    const char *name;
    int number;
} PbEnumValue;

typedef struct PbField {
    int number;
    const char *name;
    PbType type;
    bool repeated;
    double initial;                 /* the default of a number, bool or enum */
    const char *initial_text;       /* the default of a string */
    const struct PbSchema *message; /* for PB_MESSAGE */
    const PbEnumValue *values;      /* for PB_ENUM; ends with a NULL name */
} PbField;

typedef struct PbSchema {
    const char *name;
    const PbField *fields; /* ends with a NULL name */
} PbSchema;

/* An initialiser for use at file scope. Give each field a designator, if only `.type = PB_BOOL`: it tells the compiler
 * that the rest is left out on purpose. */
// clang-format off
#define PB_SCHEMA(title, ...) {title, (const PbField[]){__VA_ARGS__, {.name = NULL}}}
// clang-format on

/* ---- Reading ---- */

/* A message, passed by value. With only its schema set, it is the empty message. */
typedef struct PbMessage {
    const PbSchema *schema;
    struct PbSlot *slots;
    size_t position; /* where it starts: the line in text, the byte offset on the wire */
} PbMessage;

typedef struct PbBytes {
    const unsigned char *data;
    size_t size;
} PbBytes;

/* The result lives in `arena` and points into `data`. An error gives the byte offset. Unknown fields are skipped. */
tn_status pb_read_wire(const PbSchema *schema, const void *data, size_t size, Arena *arena, PbMessage *message,
                       Error *error);
/* Likewise, but an error gives the line and column, and unknown fields are errors. */
tn_status pb_read_text(const PbSchema *schema, const void *data, size_t size, Arena *arena, PbMessage *message,
                       Error *error);

/* Fields are found by name. One that is absent, or an index past the end, gives the default; a name that the schema
 * lacks gives zero or empty. No string is NULL. */
size_t pb_count(PbMessage message, const char *name);
int64_t pb_int_at(PbMessage message, const char *name, size_t index); /* integers, bools and enums */
double pb_real_at(PbMessage message, const char *name, size_t index); /* floats and doubles */
const char *pb_string_at(PbMessage message, const char *name, size_t index);
PbBytes pb_bytes_at(PbMessage message, const char *name, size_t index);
PbMessage pb_message_at(PbMessage message, const char *name, size_t index);
/* The name of an enum's value; "" for a number that the schema lacks, which only the wire format can hold. */
const char *pb_enum_name(PbMessage message, const char *name);
/* All the values of a numeric field, perhaps unaligned: floats or doubles (left in the input if they came as one packed
 * run), or int64_t for the other types. */
PbBytes pb_packed(PbMessage message, const char *name);

static inline bool pb_has(PbMessage message, const char *name) {
    return pb_count(message, name) > 0;
}
static inline int64_t pb_int(PbMessage message, const char *name) {
    return pb_int_at(message, name, 0);
}
static inline bool pb_bool(PbMessage message, const char *name) {
    return pb_int_at(message, name, 0) != 0;
}
static inline double pb_real(PbMessage message, const char *name) {
    return pb_real_at(message, name, 0);
}
static inline const char *pb_string(PbMessage message, const char *name) {
    return pb_string_at(message, name, 0);
}
static inline PbBytes pb_bytes(PbMessage message, const char *name) {
    return pb_bytes_at(message, name, 0);
}
static inline PbMessage pb_message(PbMessage message, const char *name) {
    return pb_message_at(message, name, 0);
}

/* ---- Writing ---- */

/* Start from {.schema = ...}. Call a pb_put function again for each value of a repeated field. The first failure is
 * kept in `error`, and later calls do nothing. The output is `data` and `size`, until pb_writer_free. */
typedef struct PbWriter {
    const PbSchema *schema;
    unsigned char *data;
    size_t size, capacity;
    struct {
        const PbSchema *schema;
        size_t start;
    } outer[PB_MAX_DEPTH];
    int depth;
    Error error;
} PbWriter;

void pb_put_int(PbWriter *writer, const char *name, int64_t value);
void pb_put_real(PbWriter *writer, const char *name, double value);
void pb_put_string(PbWriter *writer, const char *name, const char *value);
/* Also writes a packed run of floats or doubles, or a message that is encoded already. */
void pb_put_bytes(PbWriter *writer, const char *name, const void *data, size_t size);
/* Likewise, but returns the room for the caller to fill before the next call; NULL on failure. */
void *pb_put_room(PbWriter *writer, const char *name, size_t size);
/* Fields put between these two go into the inner message `name`. */
void pb_begin(PbWriter *writer, const char *name);
void pb_end(PbWriter *writer);
/* Writes all of a message that was read, as the inner message `name`. PB_IGNORED fields are lost. */
void pb_put_message(PbWriter *writer, const char *name, PbMessage message);
/* Likewise, but into the current message, and without the field `except`, which may be NULL. */
void pb_put_fields(PbWriter *writer, PbMessage message, const char *except);
/* Likewise, but only the field `name`. */
void pb_put_field(PbWriter *writer, PbMessage message, const char *name);
void pb_writer_free(PbWriter *writer);

#endif
