/* How messages are held, and how the two readers build them. */
#ifndef TENON_FORMATS_PROTOBUF_TREE_H
#define TENON_FORMATS_PROTOBUF_TREE_H

#include "formats/protobuf/protobuf.h"

typedef enum WireType {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_GROUP = 3,
    WIRE_GROUP_END = 4,
    WIRE_FIXED32 = 5
} WireType;

/* The values of one field: float, double, int64_t, PbBytes or PbMessage. With no capacity, they lie in the input. */
typedef struct PbSlot {
    const PbField *field;
    struct PbSlot *next;
    const void *values;
    size_t count, capacity;
} PbSlot;

/* Its functions give NULL after setting the error. */
typedef struct PbBuilder {
    Arena *arena;
    Error *error;
    size_t tree_bytes;
} PbBuilder;

const PbField *pb_field_named(const PbSchema *schema, const char *name);
size_t pb_value_size(PbType type);
WireType pb_wire_type(PbType type);
/* Finds the field's slot, or adds an empty one. */
PbSlot *pb_slot_for(PbBuilder *builder, PbMessage *message, const PbField *field);
/* Room for `count` more values. For a field that doesn't repeat, this is its one value, which may be set already. */
void *pb_append(PbBuilder *builder, PbSlot *slot, size_t count);
/* Zeroed memory for `size` characters and a terminator. */
unsigned char *pb_text_room(PbBuilder *builder, size_t size);

#endif
