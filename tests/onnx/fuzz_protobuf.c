/* Both protobuf readers. What either accepts must be written, and read back from the wire. */
#include "formats/protobuf/protobuf.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const PbEnumValue phases[] = {{"A", 0}, {"B", -1}, {NULL, 0}};
static const PbSchema sample =
    PB_SCHEMA("Sample", {1, "i", .type = PB_INT32}, {2, "s", PB_STRING, .repeated = true},
              {3, "m", PB_MESSAGE, .message = &sample}, {4, "l", PB_INT64, .repeated = true},
              {5, "f", PB_FLOAT, .repeated = true}, {6, "d", .type = PB_DOUBLE}, {7, "e", PB_ENUM, .values = phases},
              {8, "b", .type = PB_BOOL}, {9, "y", .type = PB_BYTES}, {10, "o", .type = PB_IGNORED},
              {11, "r", PB_MESSAGE, true, .message = &sample}, {12, "u", .type = PB_UINT32});

static void write_and_read_back(PbMessage message, Arena *arena) {
    PbWriter writer = {.schema = &sample};
    PbMessage again;
    pb_put_fields(&writer, message, NULL);
    if (writer.error.status || pb_read_wire(&sample, writer.data, writer.size, arena, &again, &writer.error) ||
        pb_int(again, "i") != pb_int(message, "i") || pb_count(again, "f") != pb_count(message, "f"))
        abort();
    pb_writer_free(&writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Error error = {0};
    PbMessage message;
    if (pb_read_wire(&sample, data, size, &arena, &message, &error) == TN_OK)
        write_and_read_back(message, &arena);
    if (pb_read_text(&sample, data, size, &arena, &message, &error) == TN_OK)
        write_and_read_back(message, &arena);
    arena_free(&arena);
    return 0;
}
