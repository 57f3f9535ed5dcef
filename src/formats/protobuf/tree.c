#include "formats/protobuf/tree.h"

#include <string.h>

const PbField *pb_field_named(const PbSchema *schema, const char *name) {
    for (const PbField *field = schema ? schema->fields : NULL; field && field->name; field++)
        if (strcmp(field->name, name) == 0)
            return field;
    return NULL;
}

size_t pb_value_size(PbType type) {
    switch (type) {
    case PB_FLOAT: return sizeof(float);
    case PB_STRING:
    case PB_BYTES: return sizeof(PbBytes);
    case PB_MESSAGE: return sizeof(PbMessage);
    default: return sizeof(int64_t);
    }
}

WireType pb_wire_type(PbType type) {
    if (type == PB_FLOAT || type == PB_DOUBLE)
        return type == PB_FLOAT ? WIRE_FIXED32 : WIRE_FIXED64;
    return type <= PB_ENUM ? WIRE_VARINT : WIRE_SIZED;
}

/* ---- Building ---- */

static void *allocate(PbBuilder *builder, size_t count, size_t size, bool is_tree) {
    builder->tree_bytes += is_tree ? count * size : 0;
    if (builder->tree_bytes > PB_MAX_TREE_BYTES) {
        error_set(builder->error, TN_ERROR_FORMAT, "too many fields: they would take more than %d MiB",
                  PB_MAX_TREE_BYTES >> 20);
        return NULL;
    }
    void *memory = arena_alloc(builder->arena, count, size);
    if (!memory)
        error_out_of_memory(builder->error);
    return memory;
}

PbSlot *pb_slot_for(PbBuilder *builder, PbMessage *message, const PbField *field) {
    PbSlot **link = &message->slots;
    while (*link && (*link)->field != field)
        link = &(*link)->next;
    if (!*link) {
        *link = allocate(builder, 1, sizeof(PbSlot), true);
        if (*link)
            (*link)->field = field;
    }
    return *link;
}

void *pb_append(PbBuilder *builder, PbSlot *slot, size_t count) {
    size_t size = pb_value_size(slot->field->type);
    size_t first = slot->field->repeated ? slot->count : 0;
    if (first + count > slot->capacity) {
        size_t capacity = count > first ? first + count : 2 * first;
        void *values = allocate(builder, capacity, size, pb_wire_type(slot->field->type) == WIRE_SIZED);
        if (!values)
            return NULL;
        if (first)
            memcpy(values, slot->values, first * size);
        slot->values = values;
        slot->capacity = capacity;
    }
    slot->count = first + count;
    return (char *)slot->values + first * size;
}

unsigned char *pb_text_room(PbBuilder *builder, size_t size) {
    builder->tree_bytes += sizeof(max_align_t);
    return allocate(builder, size + 1, 1, false);
}

/* ---- Access ---- */

static const PbSlot *slot_named(PbMessage message, const char *name) {
    for (const PbSlot *slot = message.slots; slot; slot = slot->next)
        if (strcmp(slot->field->name, name) == 0)
            return slot;
    return NULL;
}

/* Copies the value out if it is there, and of a type from `first` to `last`. */
static bool fetch(PbMessage message, const char *name, size_t index, PbType first, PbType last, void *value) {
    const PbSlot *slot = slot_named(message, name);
    if (!slot || index >= slot->count || slot->field->type < first || slot->field->type > last)
        return false;
    size_t size = pb_value_size(first);
    memcpy(value, (const char *)slot->values + index * size, size);
    return true;
}

static const PbField *field_or_blank(PbMessage message, const char *name) {
    static const PbField blank = {.name = ""};
    const PbField *field = pb_field_named(message.schema, name);
    return field ? field : &blank;
}

size_t pb_count(PbMessage message, const char *name) {
    const PbSlot *slot = slot_named(message, name);
    return slot ? slot->count : 0;
}

int64_t pb_int_at(PbMessage message, const char *name, size_t index) {
    int64_t value;
    return fetch(message, name, index, PB_INT32, PB_ENUM, &value) ? value
                                                                  : (int64_t)field_or_blank(message, name)->initial;
}

double pb_real_at(PbMessage message, const char *name, size_t index) {
    float single;
    double value;
    if (fetch(message, name, index, PB_FLOAT, PB_FLOAT, &single))
        return single;
    if (fetch(message, name, index, PB_DOUBLE, PB_DOUBLE, &value))
        return value;
    const PbField *field = field_or_blank(message, name);
    return field->type == PB_FLOAT ? (float)field->initial : field->initial;
}

PbBytes pb_bytes_at(PbMessage message, const char *name, size_t index) {
    PbBytes value;
    if (fetch(message, name, index, PB_STRING, PB_BYTES, &value))
        return value;
    const char *text = field_or_blank(message, name)->initial_text;
    return (PbBytes){(const unsigned char *)(text ? text : ""), text ? strlen(text) : 0};
}

const char *pb_string_at(PbMessage message, const char *name, size_t index) {
    PbBytes value;
    if (fetch(message, name, index, PB_STRING, PB_STRING, &value))
        return (const char *)value.data;
    const char *text = field_or_blank(message, name)->initial_text;
    return text ? text : "";
}

PbMessage pb_message_at(PbMessage message, const char *name, size_t index) {
    PbMessage value;
    if (fetch(message, name, index, PB_MESSAGE, PB_MESSAGE, &value))
        return value;
    return (PbMessage){field_or_blank(message, name)->message, NULL, message.position};
}

const char *pb_enum_name(PbMessage message, const char *name) {
    int64_t number = pb_int(message, name);
    for (const PbEnumValue *value = field_or_blank(message, name)->values; value && value->name; value++)
        if (value->number == number)
            return value->name;
    return "";
}

PbBytes pb_packed(PbMessage message, const char *name) {
    const PbSlot *slot = slot_named(message, name);
    if (!slot || !slot->count || slot->field->type > PB_DOUBLE)
        return (PbBytes){(const unsigned char *)"", 0};
    return (PbBytes){slot->values, slot->count * pb_value_size(slot->field->type)};
}
