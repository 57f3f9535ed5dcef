/* The protobuf reader and writer, against encodings worked out from the format's specification. */
#include "base/integer.h"
#include "base/text.h"
#include "formats/protobuf/protobuf.h"
#include "support/support.h"

#include <math.h>
#include <string.h>

static const PbEnumValue phases[] = {{"TRAIN", 0}, {"TEST", 1}, {NULL, 0}};
static const PbSchema sample = PB_SCHEMA(
    "Sample", {1, "count", PB_INT32, .initial = 7}, {2, "name", PB_STRING, .initial_text = "none"},
    {3, "inner", PB_MESSAGE, .message = &sample}, {4, "dims", PB_INT64, .repeated = true},
    {5, "data", PB_FLOAT, .repeated = true}, {6, "rate", .type = PB_DOUBLE}, {7, "phase", PB_ENUM, .values = phases},
    {8, "on", .type = PB_BOOL}, {9, "raw", .type = PB_BYTES}, {10, "old", .type = PB_IGNORED},
    {11, "items", PB_MESSAGE, true, .message = &sample}, {12, "size", .type = PB_UINT32});

typedef tn_status (*Reader)(const PbSchema *, const void *, size_t, Arena *, PbMessage *, Error *);

static PbMessage accept(Reader read, const void *data, size_t size, Arena *arena) {
    PbMessage message;
    Error error = {0};
    read(&sample, data, size, arena, &message, &error);
    assert_string_equal(error.message, "");
    return message;
}

static void refuse(Reader read, const void *data, size_t size, const char *words) {
    Arena arena = {0};
    PbMessage message;
    Error error = {0};
    assert_int_equal(read(&sample, data, size, &arena, &message, &error), TN_ERROR_FORMAT);
    assert_contains(error.message, words);
    arena_free(&arena);
}

#define LITERAL(text) text, sizeof(text) - 1

static const char wire[] = "\x08\x96\x01"
                           "\x12\x02hi"
                           "\x1a\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
                           "\x20\x03\x20\x8e\x02"
                           "\x2a\x08\x00\x00\x80\x3f\x00\x00\x20\xc0"
                           "\x38\x01";

static void check_sample(PbMessage message) {
    assert_int_equal(pb_int(message, "count"), 150);
    assert_string_equal(pb_string(message, "name"), "hi");
    assert_int_equal(pb_int(pb_message(message, "inner"), "count"), -1);
    assert_int_equal(pb_count(message, "dims"), 2);
    assert_int_equal(pb_int_at(message, "dims", 1), 270);
    assert_true(pb_real_at(message, "data", 1) == -2.5);
    assert_string_equal(pb_enum_name(message, "phase"), "TEST");
    PbMessage absent = pb_message(pb_message(message, "inner"), "inner");
    assert_false(pb_has(absent, "count"));
    assert_int_equal(pb_int(absent, "count"), 7);
    assert_string_equal(pb_string(absent, "name"), "none");
}

static void wire_reads_without_copying_and_writes_back(void **state) {
    (void)state;
    Arena arena = {0};
    PbMessage message = accept(pb_read_wire, LITERAL(wire), &arena);
    check_sample(message);
    assert_ptr_equal(pb_packed(message, "data").data, wire + 27);
    PbWriter writer = {.schema = &sample};
    pb_put_fields(&writer, message, NULL);
    assert_int_equal(writer.size, sizeof wire - 1);
    assert_memory_equal(writer.data, wire, writer.size);
    pb_writer_free(&writer);
    arena_free(&arena);
}

static void wire_joins_pieces_and_skips_unknown_fields(void **state) {
    (void)state;
    Arena arena = {0};
    PbMessage message = accept(pb_read_wire,
                               LITERAL("\x22\x03\x03\x8e\x02\x20\x05"                 /* packed, then alone */
                                       "\x2d\x00\x00\x80\x3f\x2a\x04\x00\x00\x00\x40" /* alone, then packed */
                                       "\x1a\x02\x08\x01\x1a\x02\x40\x01"             /* a message in two */
                                       "\x7b\x08\x01\x7c\x72\x01x\x50\x01"),
                               &arena);
    assert_memory_equal(pb_packed(message, "dims").data, ((int64_t[]){3, 270, 5}), 3 * sizeof(int64_t));
    assert_memory_equal(pb_packed(message, "data").data, ((float[]){1, 2}), 2 * sizeof(float));
    assert_true(pb_int(pb_message(message, "inner"), "count") == 1 && pb_bool(pb_message(message, "inner"), "on"));
    assert_true(pb_has(message, "old") && !pb_has(message, "count"));
    arena_free(&arena);
}

static void damaged_wire_is_refused_with_its_offset(void **state) {
    (void)state;
    refuse(pb_read_wire, LITERAL("\x08\x01\x12\x7fhi"), "byte 2: a field needs 127 bytes, but 2 are left");
    refuse(pb_read_wire, LITERAL("\x1a\x02\x08\x80\x01"), "byte 2: a number is cut short");
    refuse(pb_read_wire, LITERAL("\x2a\x03xyz"), "real numbers is cut short");
    refuse(pb_read_wire, LITERAL("\x10\x01"), "field 'name' of Sample holds the wrong kind");
    refuse(pb_read_wire, LITERAL("\x00"), "byte 0");
}

static void text_reads_alike_in_every_style(void **state) {
    (void)state;
    static const char *const styles[] = {
        "count: 150 name: \"hi\" inner { count: -1 } dims: 3 dims: 270 data: 1 data: -2.5 phase: TEST",
        ("\xef\xbb\xbf# c\xc3\xa9\r\ncount: 0x96; name: 'h' \"\\151\", # }\r\ninner: <count: - 1>\r\n"
         "dims: [3, 0416]\r\ndata: [1.f, -25e-1] phase: 1 old { a: '}' b < c: 1 > } old: -3 items: []\r\n"),
        "# old Mac\rcount:150\xc2\xa0name:'\\x68\\u0069'inner{count:-1}dims:[3,270]data:[.1E+1,-2.50]phase:TEST#"};
    for (int i = 0; i < COUNT_OF(styles); i++) {
        Arena arena = {0};
        check_sample(accept(pb_read_text, styles[i], strlen(styles[i]), &arena));
        arena_free(&arena);
    }
    Arena arena = {0};
    PbMessage message = accept(pb_read_text, LITERAL("rate: 0.1\ndata: -Inf on: true raw: '\\0\\n'\nitems {}"), &arena);
    assert_true(pb_real(message, "rate") == 0.1 && pb_real(message, "data") == -INFINITY && pb_bool(message, "on"));
    assert_int_equal(pb_bytes(message, "raw").size, 2);
    assert_int_equal(pb_message(message, "items").position, 3);
    arena_free(&arena);
}

static void bad_text_is_refused_with_line_and_column(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"inner {\r\n  cuont: 1 }", "line 2, column 3: Sample has no field 'cuont'"},
                                           {"count: 1.5", "column 8: field 'count': expected a 32-bit integer"},
                                           {"count: 2147483648", "32-bit"},
                                           {"size: -1", "not negative"},
                                           {"count: 1 count: 2", "given twice"},
                                           {"phase: EVAL", "one of TRAIN TEST, found 'EVAL'"},
                                           {"name: \"a\nb\"", "closing quote"},
                                           {"name: 'C:\\data'", "unknown escape"},
                                           {"\ninner { on: true", "'inner' from line 2 lacks its '}'"},
                                           {"rate: 1,5", "no field '5'"},
                                           {"\xff\xfe\x63", "UTF-16"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        refuse(pb_read_text, cases[i][0], strlen(cases[i][0]), cases[i][1]);
}

static void absurd_depth_and_counts_are_refused(void **state) {
    (void)state;
    Arena arena = {0};
    Text deep = {.arena = &arena}, wide = {.arena = &arena};
    PbWriter writer = {.schema = &sample};
    for (int i = 0; i < PB_MAX_DEPTH; i++) {
        text_puts(&deep, "inner { inner {");
        pb_begin(&writer, "inner");
    }
    pb_put_bytes(&writer, "inner", "", 0);
    for (int i = 0; i < PB_MAX_DEPTH; i++)
        pb_end(&writer);
    for (int i = 0; i < 3000000; i++)
        text_append(&wide, "\x5a\x00", 2);
    refuse(pb_read_text, deep.data, deep.length, "nested more than 64");
    refuse(pb_read_wire, writer.data, writer.size, "nested more than 64");
    refuse(pb_read_wire, wide.data, wide.length, "too many fields");
    pb_writer_free(&writer);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(wire_reads_without_copying_and_writes_back),
                                       cmocka_unit_test(wire_joins_pieces_and_skips_unknown_fields),
                                       cmocka_unit_test(damaged_wire_is_refused_with_its_offset),
                                       cmocka_unit_test(text_reads_alike_in_every_style),
                                       cmocka_unit_test(bad_text_is_refused_with_line_and_column),
                                       cmocka_unit_test(absurd_depth_and_counts_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
