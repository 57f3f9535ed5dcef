/* Reads the text format. On failure, the current token is the place of the error. */
#include "base/number.h"
#include "formats/protobuf/tokens.h"
#include "formats/protobuf/tree.h"

#include <stdio.h>
#include <string.h>

enum { MAX_QUOTED = 60 /* characters of a token that an error shows */ };

typedef struct TextReader {
    PbBuilder builder;
    PbTokens tokens;
    int depth;
} TextReader;

#define FAIL(reader, ...) (error_set((reader)->builder.error, TN_ERROR_FORMAT, __VA_ARGS__), false)

static int quoted_length(const PbTokens *tokens) {
    return tokens->length < MAX_QUOTED ? (int)tokens->length : MAX_QUOTED;
}

static bool expected(TextReader *reader, const char *what, const PbField *field) {
    const PbTokens *tokens = &reader->tokens;
    if (tokens->kind == PB_TOKEN_END)
        (void)FAIL(reader, "expected %s, but the text ends", what);
    else if (tokens->kind == PB_TOKEN_OPEN_STRING)
        (void)FAIL(reader, "a string lacks its closing quote");
    else if (*tokens->text < ' ' || *tokens->text > '~')
        (void)FAIL(reader, "expected %s, found the byte 0x%02x; only strings and comments may go beyond ASCII", what,
                   (unsigned char)*tokens->text);
    else
        (void)FAIL(reader, "expected %s, found '%.*s'", what, quoted_length(tokens), tokens->text);
    if (field)
        error_prefix(reader->builder.error, "field '%s'", field->name);
    return false;
}

static bool word_is(const PbTokens *tokens, const char *word) {
    return tokens->kind == PB_TOKEN_WORD && tokens->length == strlen(word) &&
           memcmp(tokens->text, word, tokens->length) == 0;
}

/* Decimal, octal or hexadecimal, as in C. */
static bool parse_magnitude(const PbTokens *tokens, uint64_t *value) {
    bool hexadecimal = tokens->length > 2 && tokens->text[0] == '0' && (tokens->text[1] | 32) == 'x';
    unsigned base = hexadecimal ? 16 : tokens->text[0] == '0' ? 8 : 10;
    *value = 0;
    for (size_t i = hexadecimal ? 2 : 0; i < tokens->length; i++) {
        unsigned digit = pb_digit_value(tokens->text[i]);
        if (digit >= base || *value > (UINT64_MAX - digit) / base)
            return false;
        *value = *value * base + digit;
    }
    return true;
}

static bool parse_integer(const PbTokens *tokens, PbType type, bool negative, int64_t *value) {
    uint64_t magnitude, limit;
    switch (type) {
    case PB_INT64: limit = (uint64_t)INT64_MAX + negative; break;
    case PB_UINT64: limit = negative ? 0 : UINT64_MAX; break;
    case PB_UINT32: limit = negative ? 0 : UINT32_MAX; break;
    case PB_BOOL: limit = !negative; break;
    default: limit = (uint64_t)INT32_MAX + negative;
    }
    if (tokens->kind != PB_TOKEN_WORD || !parse_magnitude(tokens, &magnitude) || magnitude > limit)
        return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

static bool parse_bool(const PbTokens *tokens, int64_t *value) {
    *value = word_is(tokens, "true") || word_is(tokens, "True") || word_is(tokens, "t");
    return *value || word_is(tokens, "false") || word_is(tokens, "False") || word_is(tokens, "f");
}

static bool parse_real(const PbTokens *tokens, double *value) {
    if (tokens->kind != PB_TOKEN_WORD)
        return false;
    size_t used = number_scan(tokens->text, tokens->length, value);
    return used > 0 && (used == tokens->length || (used + 1 == tokens->length && (tokens->text[used] | 32) == 'f'));
}

static bool read_enum(TextReader *reader, const PbField *field, bool negative, int64_t *value) {
    bool numeric = parse_integer(&reader->tokens, PB_ENUM, negative, value);
    char names[400] = "one of";
    for (const PbEnumValue *known = field->values; known->name; known++) {
        if (numeric ? known->number == *value : !negative && word_is(&reader->tokens, known->name)) {
            *value = known->number;
            return true;
        }
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, " %s", known->name);
    }
    return expected(reader, names, field);
}

static bool read_number(TextReader *reader, const PbField *field, void *value) {
    static const char *const kinds[] = {[PB_INT32] = "a 32-bit integer",
                                        [PB_INT64] = "a 64-bit integer",
                                        [PB_UINT32] = "a 32-bit integer that is not negative",
                                        [PB_UINT64] = "a 64-bit integer that is not negative",
                                        [PB_BOOL] = "true or false"};
    bool negative = pb_tokens_take(&reader->tokens, '-');
    if (field->type == PB_ENUM)
        return read_enum(reader, field, negative, value);
    if (field->type < PB_ENUM)
        return parse_integer(&reader->tokens, field->type, negative, value) ||
               (field->type == PB_BOOL && !negative && parse_bool(&reader->tokens, value)) ||
               expected(reader, kinds[field->type], field);
    double real;
    if (!parse_real(&reader->tokens, &real))
        return expected(reader, "a number", field);
    if (field->type == PB_FLOAT)
        *(float *)value = (float)(negative ? -real : real);
    else
        *(double *)value = negative ? -real : real;
    return true;
}

/* Strings that follow each other are joined. */
static bool read_string(TextReader *reader, const PbField *field, PbBytes *value) {
    size_t room = 0, size = 0;
    for (PbTokens ahead = reader->tokens; ahead.kind == PB_TOKEN_STRING; pb_tokens_advance(&ahead))
        room += ahead.length;
    if (room == 0)
        return expected(reader, "a string in quotes", field);
    unsigned char *text = pb_text_room(&reader->builder, room);
    for (; text && reader->tokens.kind == PB_TOKEN_STRING; pb_tokens_advance(&reader->tokens)) {
        size_t before = size;
        if (!pb_tokens_unescape(&reader->tokens, text, &size))
            return FAIL(reader, "field '%s': a string has an unknown escape; write a backslash as \\\\", field->name);
        if (field->type == PB_STRING && memchr(text + before, 0, size - before))
            return FAIL(reader, "field '%s': a string holds a zero byte", field->name);
    }
    *value = (PbBytes){text, size};
    return text != NULL;
}

static bool skip_value(TextReader *reader, const PbField *field) {
    PbTokens *tokens = &reader->tokens;
    size_t open = 0;
    pb_tokens_take(tokens, '-');
    do {
        char symbol = (char)(tokens->kind == PB_TOKEN_SYMBOL ? *tokens->text : 0);
        bool opens = symbol == '{' || symbol == '<';
        if (tokens->kind == PB_TOKEN_END || tokens->kind == PB_TOKEN_OPEN_STRING || (!open && symbol && !opens))
            return expected(reader, open ? "'}'" : "a value", field);
        open += opens;
        open -= symbol == '}' || symbol == '>';
        pb_tokens_advance(tokens);
    } while (open > 0 || tokens->kind == PB_TOKEN_STRING);
    return true;
}

static bool read_field(TextReader *reader, PbMessage *message);

static bool read_inner(TextReader *reader, const PbField *field, PbMessage *inner) {
    if (reader->depth == PB_MAX_DEPTH)
        return FAIL(reader, "messages are nested more than %d deep", PB_MAX_DEPTH);
    *inner = (PbMessage){field->message, NULL, reader->tokens.line};
    char closer = pb_tokens_take(&reader->tokens, '<') ? '>' : '}';
    if (closer == '}' && !pb_tokens_take(&reader->tokens, '{'))
        return expected(reader, "'{'", field);
    reader->depth++;
    while (!pb_tokens_take(&reader->tokens, closer)) {
        if (reader->tokens.kind == PB_TOKEN_END)
            return FAIL(reader, "the text ends, but '%s' from line %zu lacks its '%c'", field->name, inner->position,
                        closer);
        if (!read_field(reader, inner))
            return false;
    }
    reader->depth--;
    return true;
}

static bool read_value(TextReader *reader, PbSlot *slot) {
    const PbField *field = slot->field;
    if (field->type == PB_IGNORED) {
        slot->count++;
        return skip_value(reader, field);
    }
    void *value = pb_append(&reader->builder, slot, 1);
    if (!value)
        return false;
    if (field->type == PB_MESSAGE)
        return read_inner(reader, field, value);
    if (field->type == PB_STRING || field->type == PB_BYTES)
        return read_string(reader, field, value);
    if (!read_number(reader, field, value))
        return false;
    pb_tokens_advance(&reader->tokens);
    return true;
}

static bool read_list(TextReader *reader, PbSlot *slot) {
    if (pb_tokens_take(&reader->tokens, ']'))
        return true;
    do {
        if (!read_value(reader, slot))
            return false;
    } while (pb_tokens_take(&reader->tokens, ','));
    return pb_tokens_take(&reader->tokens, ']') || expected(reader, "',' or ']'", slot->field);
}

static bool read_field(TextReader *reader, PbMessage *message) {
    PbTokens *tokens = &reader->tokens;
    if (tokens->kind != PB_TOKEN_WORD)
        return expected(reader, "a field's name", NULL);
    const PbField *field = message->schema->fields;
    while (field->name && !word_is(tokens, field->name))
        field++;
    if (!field->name)
        return FAIL(reader, "%s has no field '%.*s'", message->schema->name, quoted_length(tokens), tokens->text);
    PbSlot *slot = pb_slot_for(&reader->builder, message, field);
    if (!slot)
        return false;
    bool repeats = field->repeated || field->type == PB_IGNORED;
    if (slot->count > 0 && !repeats)
        return FAIL(reader, "field '%s' of %s is given twice", field->name, message->schema->name);
    pb_tokens_advance(tokens);
    if (!pb_tokens_take(tokens, ':') && field->type < PB_MESSAGE)
        return expected(reader, "':'", field);
    if (!(repeats && pb_tokens_take(tokens, '[') ? read_list(reader, slot) : read_value(reader, slot)))
        return false;
    if (!pb_tokens_take(tokens, ';'))
        pb_tokens_take(tokens, ',');
    return true;
}

tn_status pb_read_text(const PbSchema *schema, const void *data, size_t size, Arena *arena, PbMessage *message,
                       Error *error) {
    *message = (PbMessage){schema, NULL, 1};
    if (size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0))
        return error_set(error, TN_ERROR_FORMAT, "the text is in UTF-16; save it as UTF-8");
    Error cause = {0};
    TextReader reader = {{arena, &cause, 0}, pb_tokens_start(size ? data : "", size), 0};
    while (reader.tokens.kind != PB_TOKEN_END) {
        if (!read_field(&reader, message)) {
            message->slots = NULL;
            return error_set(error, cause.status, "line %zu, column %zu: %s", reader.tokens.line,
                             pb_tokens_column(&reader.tokens), cause.message);
        }
    }
    return TN_OK;
}
