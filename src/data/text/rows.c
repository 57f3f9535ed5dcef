#include "data/text/rows.h"

#include "data/source/readers.h"
#include "data/text/unicode.h"

#include <string.h>

enum { RAW_BYTES = 1 << 16, DECODED_BYTES = UNICODE_GROWTH * RAW_BYTES };
enum { END = -1, DOS_END_OF_FILE = 0x1a, ESCAPE = 0x1b, MOST_CONTROLS = 2 };

struct Rows {
    Opening *opening;
    Stream *stream;
    Encoding encoding; /* has no name while all was ASCII */
    tn_status status;
    unsigned char *raw;
    size_t raw_left; /* the start of a character that the last block cut */
    char *decoded;
    const unsigned char *next, *end;
    char separator;
    int64_t line;
    LIST(char) text;  /* the row's cells, each terminated */
    LIST(int) starts; /* of the cells in `text` */
    LIST(char *) cells;
};

/* A few stray control characters leave a file text, so that its reader can say where they are. */
bool is_text(const FileHead *head) {
    Encoding detected = unicode_detect(head->bytes, head->length);
    const char *encoding = detected.is_guess ? NULL : detected.name; /* any bytes get a guess */
    char room[UNICODE_GROWTH * sizeof head->bytes];
    const unsigned char *text = encoding ? (const unsigned char *)room : head->bytes;
    Decoded decoded = {.length = head->length};
    Error ignored = {0};
    if (encoding && unicode_decode(encoding, head->bytes, head->length, room, sizeof room, &decoded, &ignored) != TN_OK)
        return false;
    size_t controls = 0;
    for (size_t i = 0; i < decoded.length; i++) {
        int c = text[i];
        bool is_control = c < '\t' || (c > '\r' && c < ' ' && c != DOS_END_OF_FILE && c != ESCAPE);
        if (is_control && (i == 0 || ++controls > MOST_CONTROLS))
            return false;
    }
    return true;
}

const char *rows_guessed_encoding(const Rows *rows) {
    return rows->encoding.is_guess ? rows->encoding.name : NULL;
}

/* Such a block needs no converting, and tells nothing of the later ones. */
static bool is_ascii(const unsigned char *bytes, size_t length) {
    unsigned char bits = 0;
    for (size_t i = 0; i < length; i++)
        bits |= bytes[i];
    return bits < 0x80 && !memchr(bytes, 0, length);
}

static tn_status read_block(Rows *rows) {
    size_t bytes = RAW_BYTES - rows->raw_left;
    RETURN_IF_FAILED(stream_read_some(rows->stream, rows->raw + rows->raw_left, &bytes));
    bytes += rows->raw_left;
    if (!rows->encoding.name && !is_ascii(rows->raw, bytes))
        rows->encoding = unicode_detect(rows->raw, bytes);
    Decoded decoded = {.length = bytes};
    /* Whole lines hold paths, which must keep their bytes. */
    bool as_is = !rows->encoding.name || (!rows->separator && rows->encoding.is_guess);
    if (!as_is)
        RETURN_IF_FAILED(unicode_decode(rows->encoding.name, rows->raw, bytes, rows->decoded, DECODED_BYTES, &decoded,
                                        &rows->opening->error));
    memmove(rows->raw, rows->raw + bytes - decoded.left, rows->raw_left = decoded.left);
    rows->next = as_is ? rows->raw : (const unsigned char *)rows->decoded;
    rows->end = rows->next + decoded.length;
    return TN_OK;
}

static int refill(Rows *rows) {
    if (rows->status != TN_OK || (rows->status = read_block(rows)) != TN_OK)
        return END;
    return rows->next < rows->end ? *rows->next : END;
}

static inline int peek(Rows *rows) {
    return rows->next < rows->end ? *rows->next : refill(rows);
}

/* Takes one byte, with every kind of line end as '\n'. */
static inline int take(Rows *rows) {
    int c = peek(rows);
    if (c == END)
        return END;
    rows->next++;
    if (c == '\r' && peek(rows) == '\n')
        rows->next++;
    if (c != '\r' && c != '\n')
        return c;
    rows->line++;
    return '\n';
}

tn_status rows_open(Opening *opening, const char *path, Rows **result) {
    Rows *rows = *result = ARENA_NEW(&opening->scratch, Rows, 1);
    rows->opening = opening;
    rows->encoding.name = opening->options->encoding;
    rows->raw = arena_alloc(&opening->scratch, RAW_BYTES, 1);
    rows->decoded = arena_alloc(&opening->scratch, DECODED_BYTES, 1);
    RETURN_IF_FAILED(stream_open(opening, path, &rows->stream));
    rows_restart(rows, '\0');
    return TN_OK;
}

void rows_restart(Rows *rows, char separator) {
    stream_rewind(rows->stream);
    rows->next = rows->end = rows->raw;
    rows->raw_left = 0;
    rows->status = TN_OK;
    rows->separator = separator;
    rows->line = 1;
    while (peek(rows) != END && rows->end - rows->next >= 3 && memcmp(rows->next, "\xef\xbb\xbf", 3) == 0)
        rows->next += 3;
}

/* Bytes in the blank that `text` starts with: a space, a tab, a no-break or zero-width space, or a byte-order mark. */
static int blank_length(const char *text) {
    unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return first == ' ' || first == '\t' || first == '\n' || first == '\f' || first == DOS_END_OF_FILE;
    if (strncmp(text, "\xc2\xa0", 2) == 0)
        return 2;
    bool wide = strncmp(text, "\xef\xbb\xbf", 3) == 0 || strncmp(text, "\xe2\x80\x8b", 3) == 0 ||
                strncmp(text, "\xe2\x80\xaf", 3) == 0 || strncmp(text, "\xe3\x80\x80", 3) == 0;
    return wide ? 3 : 0;
}

static char *trim(char *text) {
    while (blank_length(text))
        text += blank_length(text);
    char *end = text;
    for (char *next = text; *next;) {
        int blank = blank_length(next);
        next += blank ? blank : 1;
        end = blank ? end : next;
    }
    *end = '\0';
    return text;
}

static inline bool append(Rows *rows, int c) {
    if (c == '\0' || rows->text.count >= ROWS_MAX_BYTES)
        return false;
    if (rows->text.count < rows->text.capacity)
        rows->text.at[rows->text.count++] = (char)c;
    else
        LIST_PUSH(&rows->opening->scratch, rows->text, (char)c);
    return true;
}

static tn_status cannot_append(Rows *rows, int c) {
    const char *name = stream_name(rows->stream);
    if (c == '\0')
        return MALFORMED(rows->opening, "%s, line %lld: a zero byte, which text never has", name,
                         (long long)rows->line);
    return MALFORMED(rows->opening, "%s, line %lld: a row has at most %d bytes and %d cells", name,
                     (long long)rows->line, ROWS_MAX_BYTES, ROWS_MAX_CELLS);
}

static tn_status read_quoted(Rows *rows) {
    int64_t line = rows->line;
    take(rows);
    for (int c = take(rows); c != '"' || (peek(rows) == '"' && take(rows)); c = take(rows)) {
        RETURN_IF_FAILED(rows->status);
        if (c == END || (c && rows->text.count >= ROWS_MAX_BYTES))
            return MALFORMED(rows->opening, "%s, line %lld, column %d: the quote is never closed",
                             stream_name(rows->stream), (long long)line, rows->starts.count);
        if (!append(rows, c))
            return cannot_append(rows, c);
    }
    return TN_OK;
}

static inline bool separates(const Rows *rows, int c) {
    return c != '\0' && (c == rows->separator || (c == '\t' && rows->separator == ' '));
}

/* Reads a cell, and gives what ended it. */
static tn_status read_cell(Rows *rows, int *last) {
    int start = rows->text.count, c;
    if (rows->starts.count == ROWS_MAX_CELLS)
        return cannot_append(rows, ' ');
    LIST_PUSH(&rows->opening->scratch, rows->starts, start);
    while (peek(rows) == ' ' || (peek(rows) == '\t' && rows->separator != '\t'))
        rows->next++;
    if (rows->separator && peek(rows) == '"')
        RETURN_IF_FAILED(read_quoted(rows));
    while ((c = take(rows)) != END && c != '\n' && !separates(rows, c))
        if (!append(rows, c))
            return cannot_append(rows, c);
    *last = c;
    LIST_PUSH(&rows->opening->scratch, rows->text, '\0');
    return rows->status;
}

tn_status rows_next(Rows *rows, Row *row) {
    *row = (Row){0};
    for (int last = '\n'; row->count == 0 && last != END;) {
        row->line = rows->line;
        rows->text.count = rows->starts.count = rows->cells.count = 0;
        do
            RETURN_IF_FAILED(read_cell(rows, &last));
        while (last != END && last != '\n');
        for (int i = 0; i < rows->starts.count; i++) {
            LIST_PUSH(&rows->opening->scratch, rows->cells, trim(rows->text.at + rows->starts.at[i]));
            row->count = *rows->cells.at[i] ? i + 1 : row->count;
        }
    }
    row->cells = rows->cells.at;
    return TN_OK;
}
