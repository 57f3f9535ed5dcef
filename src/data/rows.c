#include "data/rows.h"

#include "data/readers.h"
#include "data/strings.h"

#include <string.h>

enum { RAW_BYTES = 1 << 16, END = -1, DOS_END_OF_FILE = 0x1a, ESCAPE = 0x1b, MOST_CONTROLS = 2 };

typedef struct Encoding {
    int unit; /* bytes: 1, or 2 and 4 for UTF-16 and UTF-32 */
    bool big_endian;
} Encoding;

struct Rows {
    Opening *opening;
    Stream *stream;
    Encoding encoding;
    uint32_t high_surrogate;
    tn_status status;
    unsigned char *raw, *decoded;
    const unsigned char *next, *end;
    char separator;
    int64_t line;
    LIST(char) text;  /* the row's cells, each terminated */
    LIST(int) starts; /* of the cells in `text` */
    LIST(char *) cells;
};

/* Without a byte-order mark, the zeros in ASCII characters tell. */
static Encoding guess_encoding(const unsigned char *start) {
    if (start[0] == 0 && start[1] == 0 && start[3] != 0)
        return (Encoding){4, true};
    if (start[0] != 0 && start[2] == 0 && start[3] == 0 && start[4] != 0)
        return (Encoding){4, false};
    if ((start[0] == 0xfe && start[1] == 0xff) || (start[0] == 0 && start[1] != 0 && start[2] == 0))
        return (Encoding){2, true};
    if ((start[0] == 0xff && start[1] == 0xfe) || (start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0))
        return (Encoding){2, false};
    return (Encoding){1, false};
}

static uint32_t unit_at(Encoding encoding, const unsigned char *bytes) {
    return (uint32_t)(encoding.big_endian ? big_endian(bytes, encoding.unit) : little_endian(bytes, encoding.unit));
}

/* A few stray control characters leave a file text, so that its reader can say where they are. */
bool is_text(const FileHead *head) {
    Encoding encoding = guess_encoding(head->bytes);
    size_t controls = 0;
    for (size_t i = 0; i + (size_t)encoding.unit <= head->length; i += (size_t)encoding.unit) {
        uint32_t unit = unit_at(encoding, head->bytes + i);
        bool is_control = unit < '\t' || (unit > '\r' && unit < ' ' && unit != DOS_END_OF_FILE && unit != ESCAPE);
        if (is_control && (i == 0 || ++controls > MOST_CONTROLS))
            return false;
    }
    return true;
}

static size_t transcode(Rows *rows, size_t bytes) {
    size_t length = 0;
    for (size_t i = 0; i + (size_t)rows->encoding.unit <= bytes; i += (size_t)rows->encoding.unit) {
        uint32_t character = unit_at(rows->encoding, rows->raw + i), high = rows->high_surrogate;
        rows->high_surrogate = character >= 0xd800 && character < 0xdc00 ? character : 0;
        if (high && character >= 0xdc00 && character < 0xe000)
            character = 0x10000 + ((high - 0xd800) << 10) + (character - 0xdc00);
        if (!rows->high_surrogate)
            length += (size_t)utf8_encode(character, (char *)rows->decoded + length);
    }
    return length;
}

static int refill(Rows *rows) {
    size_t bytes = RAW_BYTES;
    if (rows->status != TN_OK || (rows->status = stream_read_some(rows->stream, rows->raw, &bytes)) != TN_OK)
        return END;
    rows->next = rows->encoding.unit == 1 ? rows->raw : rows->decoded;
    rows->end = rows->next + (rows->encoding.unit == 1 ? bytes : transcode(rows, bytes));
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
    unsigned char start[8] = {0};
    size_t bytes = sizeof start;
    rows->opening = opening;
    rows->raw = arena_alloc(&opening->scratch, RAW_BYTES, 1);
    rows->decoded = arena_alloc(&opening->scratch, RAW_BYTES, 2);
    RETURN_IF_FAILED(stream_open(opening, path, &rows->stream));
    RETURN_IF_FAILED(stream_read_some(rows->stream, start, &bytes));
    rows->encoding = guess_encoding(start);
    rows_restart(rows, '\0');
    return TN_OK;
}

void rows_restart(Rows *rows, char separator) {
    stream_rewind(rows->stream);
    rows->next = rows->end = rows->raw;
    rows->high_surrogate = 0;
    rows->status = TN_OK;
    rows->separator = separator;
    rows->line = 1;
    while (peek(rows) != END && rows->end - rows->next >= 3 && memcmp(rows->next, "\xef\xbb\xbf", 3) == 0)
        rows->next += 3;
}

static bool is_utf8(const unsigned char *text) {
    while (*text) {
        int more = *text < 0x80 ? 0 : *text < 0xc2 ? -1 : *text < 0xe0 ? 1 : *text < 0xf0 ? 2 : *text < 0xf5 ? 3 : -1;
        for (text++; more > 0 && (*text & 0xc0) == 0x80; more--)
            text++;
        if (more != 0)
            return false;
    }
    return true;
}

/* Text that isn't UTF-8 is taken for Windows-1252, which spreadsheets in western locales write. */
static void convert_from_windows(Rows *rows, int start) {
    static const uint16_t from_0x80[32] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                           0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                           0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                           0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    int end = rows->text.count;
    for (int i = start; i < end; i++) {
        unsigned char byte = (unsigned char)rows->text.at[i];
        char bytes[4];
        int count = utf8_encode(byte >= 0x80 && byte < 0xa0 ? from_0x80[byte - 0x80] : byte, bytes);
        for (int k = 0; k < count; k++)
            LIST_PUSH(&rows->opening->scratch, rows->text, bytes[k]);
    }
    memmove(rows->text.at + start, rows->text.at + end, (size_t)(rows->text.count - end));
    rows->text.count -= end - start;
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
    /* Whole lines hold paths, which must keep their bytes. */
    if (rows->separator && !is_utf8((const unsigned char *)rows->text.at + start))
        convert_from_windows(rows, start);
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
