/* Reads the wire format. Floats are taken as they lie, so the host must be little-endian. */
#include "formats/protobuf/tree.h"

#include <string.h>

typedef struct WireReader {
    PbBuilder builder;
    const unsigned char *start, *next, *end; /* `end` is that of the innermost sized value */
    const unsigned char *field_start;        /* for errors */
    int depth;
} WireReader;

static bool malformed(WireReader *reader, const char *cause) {
    error_set(reader->builder.error, TN_ERROR_FORMAT, "%s", cause);
    return false;
}

static bool read_varint(WireReader *reader, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (reader->next == reader->end)
            return malformed(reader, "a number is cut short");
        unsigned byte = *reader->next++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return malformed(reader, "a number is longer than ten bytes");
}

/* Takes the bytes of a value that is sized or of fixed size. */
static bool read_span(WireReader *reader, WireType wire, PbBytes *span) {
    uint64_t size = wire == WIRE_FIXED32 ? 4 : 8;
    if (wire == WIRE_SIZED && !read_varint(reader, &size))
        return false;
    size_t left = (size_t)(reader->end - reader->next);
    if (size > left) {
        error_set(reader->builder.error, TN_ERROR_FORMAT,
                  "a field needs %llu bytes, but %zu are left; the data is cut short or damaged",
                  (unsigned long long)size, left);
        return false;
    }
    *span = (PbBytes){reader->next, (size_t)size};
    reader->next += size;
    return true;
}

static bool read_tag(WireReader *reader, int *number, WireType *wire) {
    uint64_t tag;
    reader->field_start = reader->next;
    if (!read_varint(reader, &tag))
        return false;
    if (tag < 8 || tag > UINT32_MAX || (tag & 7) > WIRE_FIXED32)
        return malformed(reader, "this is not the start of a protobuf field");
    *number = (int)(tag >> 3);
    *wire = (WireType)(tag & 7);
    return true;
}

static bool skip_value(WireReader *reader, WireType wire) {
    for (size_t groups = 0;;) {
        uint64_t varint;
        PbBytes span;
        int number;
        if (wire == WIRE_GROUP)
            groups++;
        else if (wire == WIRE_GROUP_END && groups-- == 0)
            return malformed(reader, "a group ends that never began");
        else if (wire != WIRE_GROUP_END &&
                 !(wire == WIRE_VARINT ? read_varint(reader, &varint) : read_span(reader, wire, &span)))
            return false;
        if (groups == 0)
            return true;
        if (!read_tag(reader, &number, &wire))
            return false;
    }
}

static bool read_integers(WireReader *reader, PbSlot *slot, size_t count) {
    int64_t *values = pb_append(&reader->builder, slot, count);
    for (size_t i = 0; values && i < count; i++) {
        uint64_t bits;
        if (!read_varint(reader, &bits))
            return false;
        switch (slot->field->type) {
        case PB_INT32:
        case PB_ENUM: values[i] = (int32_t)bits; break;
        case PB_UINT32: values[i] = (uint32_t)bits; break;
        case PB_BOOL: values[i] = bits != 0; break;
        default: values[i] = (int64_t)bits;
        }
    }
    return values != NULL;
}

static bool read_packed_integers(WireReader *reader, PbSlot *slot, PbBytes span) {
    if (span.size == 0)
        return true;
    if (span.data[span.size - 1] >= 0x80)
        return malformed(reader, "a list of integers is cut short");
    size_t count = 0;
    for (size_t i = 0; i < span.size; i++)
        count += span.data[i] < 0x80;
    reader->next = span.data;
    return read_integers(reader, slot, count);
}

static bool take_reals(WireReader *reader, PbSlot *slot, PbBytes span) {
    size_t size = pb_value_size(slot->field->type);
    if (span.size % size)
        return malformed(reader, "a list of real numbers is cut short");
    if (slot->count == 0 || !slot->field->repeated) {
        slot->values = span.data;
        slot->count = span.size / size;
        return true;
    }
    void *values = pb_append(&reader->builder, slot, span.size / size);
    return values && memcpy(values, span.data, span.size);
}

static bool take_text(WireReader *reader, PbSlot *slot, PbBytes span) {
    if (slot->field->type == PB_STRING) {
        if (memchr(span.data, 0, span.size))
            return malformed(reader, "a string holds a zero byte");
        unsigned char *copy = pb_text_room(&reader->builder, span.size);
        if (!copy)
            return false;
        span.data = memcpy(copy, span.data, span.size);
    }
    PbBytes *value = pb_append(&reader->builder, slot, 1);
    if (value)
        *value = span;
    return value != NULL;
}

static bool read_fields(WireReader *reader, PbMessage *message);

/* A message that doesn't repeat may come in pieces, which merge. */
static bool read_inner(WireReader *reader, PbSlot *slot, PbBytes span) {
    if (reader->depth == PB_MAX_DEPTH) {
        error_set(reader->builder.error, TN_ERROR_FORMAT, "messages are nested more than %d deep", PB_MAX_DEPTH);
        return false;
    }
    PbMessage *inner = pb_append(&reader->builder, slot, 1);
    if (!inner)
        return false;
    inner->schema = slot->field->message;
    inner->position = (size_t)(span.data - reader->start);
    const unsigned char *outer_end = reader->end;
    reader->end = reader->next;
    reader->next = span.data;
    reader->depth++;
    bool done = read_fields(reader, inner);
    reader->depth--;
    reader->end = outer_end;
    return done;
}

static bool read_value(WireReader *reader, PbMessage *message, const PbField *field, WireType wire) {
    PbSlot *slot = pb_slot_for(&reader->builder, message, field);
    if (!slot)
        return false;
    if (field->type == PB_IGNORED) {
        slot->count++;
        return skip_value(reader, wire);
    }
    WireType expected = pb_wire_type(field->type);
    if (wire != expected && !(wire == WIRE_SIZED && field->repeated)) {
        error_set(reader->builder.error, TN_ERROR_FORMAT, "field '%s' of %s holds the wrong kind of value", field->name,
                  message->schema->name);
        return false;
    }
    if (wire == WIRE_VARINT)
        return read_integers(reader, slot, 1);
    PbBytes span;
    if (!read_span(reader, wire, &span))
        return false;
    if (expected == WIRE_VARINT)
        return read_packed_integers(reader, slot, span);
    if (expected != WIRE_SIZED)
        return take_reals(reader, slot, span);
    return field->type == PB_MESSAGE ? read_inner(reader, slot, span) : take_text(reader, slot, span);
}

static bool read_fields(WireReader *reader, PbMessage *message) {
    while (reader->next < reader->end) {
        int number;
        WireType wire;
        if (!read_tag(reader, &number, &wire))
            return false;
        const PbField *field = message->schema->fields;
        while (field->name && field->number != number)
            field++;
        if (!(field->name ? read_value(reader, message, field, wire) : skip_value(reader, wire)))
            return false;
    }
    return true;
}

tn_status pb_read_wire(const PbSchema *schema, const void *data, size_t size, Arena *arena, PbMessage *message,
                       Error *error) {
    const unsigned char *start = size ? data : "";
    Error cause = {0};
    WireReader reader = {{arena, &cause, 0}, start, start, start + size, start, 0};
    *message = (PbMessage){.schema = schema};
    if (read_fields(&reader, message))
        return TN_OK;
    *message = (PbMessage){.schema = schema};
    return error_set(error, cause.status, "byte %zu: %s", (size_t)(reader.field_start - start), cause.message);
}
