/* Writes the wire format. */
#include "formats/protobuf/tree.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_VARINT_BYTES = 10 };

static unsigned char *extend(PbWriter *writer, size_t size) {
    if (writer->error.status != TN_OK)
        return NULL;
    if (size > INT32_MAX - writer->size) {
        error_set(&writer->error, TN_ERROR_UNSUPPORTED, "a protobuf file holds at most 2 GiB");
        return NULL;
    }
    if (!writer->data || writer->size + size > writer->capacity) {
        size_t capacity = writer->size + size + writer->size / 2 + 256;
        unsigned char *grown = realloc(writer->data, capacity);
        if (!grown) {
            error_out_of_memory(&writer->error);
            return NULL;
        }
        writer->data = grown;
        writer->capacity = capacity;
    }
    writer->size += size;
    return writer->data + writer->size - size;
}

static void put_raw(PbWriter *writer, const void *data, size_t size) {
    unsigned char *room = extend(writer, size);
    if (room && size)
        memcpy(room, data, size);
}

static size_t encode_varint(uint64_t value, unsigned char *bytes) {
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (unsigned char)(value | 0x80);
    bytes[size++] = (unsigned char)value;
    return size;
}

static void put_varint(PbWriter *writer, uint64_t value) {
    unsigned char bytes[MAX_VARINT_BYTES];
    put_raw(writer, bytes, encode_varint(value, bytes));
}

/* Starts a field whose type must lie from `first` to `last`. */
static const PbField *put_tag(PbWriter *writer, const char *name, PbType first, PbType last, bool sized) {
    const PbField *field = pb_field_named(writer->schema, name);
    if (!field || field->type < first || field->type > last) {
        error_set(&writer->error, TN_ERROR_ARGUMENT, "%s has no field '%s' of that type", writer->schema->name, name);
        return NULL;
    }
    put_varint(writer, (uint64_t)field->number << 3 | (sized ? WIRE_SIZED : pb_wire_type(field->type)));
    return writer->error.status == TN_OK ? field : NULL;
}

void pb_put_int(PbWriter *writer, const char *name, int64_t value) {
    if (put_tag(writer, name, PB_INT32, PB_ENUM, false))
        put_varint(writer, (uint64_t)value);
}

void pb_put_real(PbWriter *writer, const char *name, double value) {
    const PbField *field = put_tag(writer, name, PB_FLOAT, PB_DOUBLE, false);
    if (field && field->type == PB_FLOAT)
        put_raw(writer, &(float){(float)value}, sizeof(float));
    else if (field)
        put_raw(writer, &value, sizeof value);
}

void *pb_put_room(PbWriter *writer, const char *name, size_t size) {
    if (put_tag(writer, name, PB_FLOAT, PB_MESSAGE, true))
        put_varint(writer, size);
    return extend(writer, size);
}

void pb_put_bytes(PbWriter *writer, const char *name, const void *data, size_t size) {
    void *room = pb_put_room(writer, name, size);
    if (room && size)
        memcpy(room, data, size);
}

void pb_put_string(PbWriter *writer, const char *name, const char *value) {
    pb_put_bytes(writer, name, value, strlen(value));
}

void pb_begin(PbWriter *writer, const char *name) {
    if (writer->depth == PB_MAX_DEPTH)
        error_set(&writer->error, TN_ERROR_ARGUMENT, "messages are nested more than %d deep", PB_MAX_DEPTH);
    const PbField *field = put_tag(writer, name, PB_MESSAGE, PB_MESSAGE, true);
    if (!field)
        return;
    writer->outer[writer->depth].schema = writer->schema;
    writer->outer[writer->depth++].start = writer->size;
    writer->schema = field->message;
}

/* The length goes before the contents, which move up to make room for it. */
void pb_end(PbWriter *writer) {
    if (writer->depth == 0 || writer->error.status != TN_OK)
        return;
    writer->schema = writer->outer[--writer->depth].schema;
    size_t start = writer->outer[writer->depth].start, length = writer->size - start;
    unsigned char prefix[MAX_VARINT_BYTES];
    size_t prefix_size = encode_varint(length, prefix);
    if (!extend(writer, prefix_size))
        return;
    memmove(writer->data + start + prefix_size, writer->data + start, length);
    memcpy(writer->data + start, prefix, prefix_size);
}

static void put_value(PbWriter *writer, PbMessage message, const PbField *field, size_t index) {
    const char *name = field->name;
    if (field->type <= PB_ENUM) {
        pb_put_int(writer, name, pb_int_at(message, name, index));
    } else if (field->type <= PB_DOUBLE) {
        pb_put_real(writer, name, pb_real_at(message, name, index));
    } else if (field->type <= PB_BYTES) {
        PbBytes bytes = pb_bytes_at(message, name, index);
        pb_put_bytes(writer, name, bytes.data, bytes.size);
    } else if (field->type == PB_MESSAGE) {
        pb_put_message(writer, name, pb_message_at(message, name, index));
    }
}

void pb_put_field(PbWriter *writer, PbMessage message, const char *name) {
    const PbField *field = pb_field_named(message.schema, name);
    size_t count = pb_count(message, name);
    if (count && field->repeated && (field->type == PB_FLOAT || field->type == PB_DOUBLE))
        pb_put_bytes(writer, name, pb_packed(message, name).data, pb_packed(message, name).size);
    else
        for (size_t i = 0; i < count; i++)
            put_value(writer, message, field, i);
}

void pb_put_fields(PbWriter *writer, PbMessage message, const char *except) {
    for (const PbSlot *slot = message.slots; slot; slot = slot->next)
        if (!except || strcmp(slot->field->name, except) != 0)
            pb_put_field(writer, message, slot->field->name);
}

void pb_put_message(PbWriter *writer, const char *name, PbMessage message) {
    pb_begin(writer, name);
    pb_put_fields(writer, message, NULL);
    pb_end(writer);
}

void pb_writer_free(PbWriter *writer) {
    free(writer->data);
    writer->data = NULL;
    writer->size = writer->capacity = 0;
}
