#include "formats/protobuf/tokens.h"

#include <stdint.h>
#include <string.h>

unsigned pb_digit_value(char c) {
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    return (c | 32) >= 'a' && (c | 32) <= 'f' ? (unsigned)((c | 32) - 'a' + 10) : 16;
}

static bool is_word_character(char c) {
    return pb_digit_value(c) < 10 || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '.';
}

static bool starts_with(const char *at, const char *end, const char *prefix) {
    return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

/* Text pasted from a web page has no-break spaces, and joined files have byte-order marks in the middle. */
static size_t blank_length(const char *at, const char *end) {
    if (*at == ' ' || (*at >= '\t' && *at <= '\r'))
        return 1;
    return starts_with(at, end, "\xc2\xa0") ? 2 : starts_with(at, end, "\xef\xbb\xbf") ? 3 : 0;
}

static const char *skip_blanks(PbTokens *tokens, const char *at) {
    for (bool in_comment = false; at < tokens->end;) {
        size_t blank = blank_length(at, tokens->end);
        if (*at == '\n' || (*at == '\r' && !starts_with(at, tokens->end, "\r\n"))) {
            tokens->line++;
            tokens->line_start = at + 1;
            in_comment = false;
        } else if (*at == '#') {
            in_comment = true;
        } else if (!blank && !in_comment) {
            break;
        }
        at += blank ? blank : 1;
    }
    return at;
}

static const char *word_end(const char *at, const char *end) {
    bool numeric = pb_digit_value(*at) < 10 || *at == '.';
    at++;
    while (at < end && (is_word_character(*at) || (numeric && (*at == '-' || *at == '+') && (at[-1] | 32) == 'e')))
        at++;
    return at;
}

static const char *string_end(const char *at, const char *end, PbTokenKind *kind) {
    char quote = *at++;
    bool escaped = false;
    for (; at < end && *at != '\n' && *at != '\r' && (escaped || *at != quote); at++)
        escaped = !escaped && *at == '\\';
    *kind = at < end && *at == quote ? PB_TOKEN_STRING : PB_TOKEN_OPEN_STRING;
    return at + (*kind == PB_TOKEN_STRING);
}

void pb_tokens_advance(PbTokens *tokens) {
    const char *at = skip_blanks(tokens, tokens->text + tokens->length), *after = at;
    if (at == tokens->end) {
        tokens->kind = PB_TOKEN_END;
    } else if (*at == '"' || *at == '\'') {
        after = string_end(at, tokens->end, &tokens->kind);
    } else {
        tokens->kind = is_word_character(*at) ? PB_TOKEN_WORD : PB_TOKEN_SYMBOL;
        after = tokens->kind == PB_TOKEN_WORD ? word_end(at, tokens->end) : at + 1;
    }
    tokens->text = at;
    tokens->length = (size_t)(after - at);
}

PbTokens pb_tokens_start(const char *text, size_t size) {
    const char *first = text + (starts_with(text, text + size, "\xef\xbb\xbf") ? 3 : 0);
    PbTokens tokens = {.text = first, .line = 1, .line_start = first, .end = text + size};
    pb_tokens_advance(&tokens);
    return tokens;
}

bool pb_tokens_take(PbTokens *tokens, char symbol) {
    if (tokens->kind != PB_TOKEN_SYMBOL || *tokens->text != symbol)
        return false;
    pb_tokens_advance(tokens);
    return true;
}

size_t pb_tokens_column(const PbTokens *tokens) {
    size_t column = 1;
    for (const char *at = tokens->line_start; at < tokens->text; at++)
        column += (*at & 0xc0) != 0x80;
    return column;
}

/* Reads up to `most` digits, and returns how many there were. The string's closing quote stops it. */
static int read_digits(const char **at, unsigned base, int most, uint32_t *value) {
    int count = 0;
    for (*value = 0; count < most && pb_digit_value(**at) < base; count++)
        *value = *value * base + pb_digit_value(*(*at)++);
    return count;
}

static void append_utf8(uint32_t code, unsigned char *out, size_t *size) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out[(*size)++] = (unsigned char)(leads[extra] | code >> (6 * extra));
    while (extra-- > 0)
        out[(*size)++] = (unsigned char)(0x80 | (code >> (6 * extra) & 0x3f));
}

/* `at` is just past the backslash. */
static bool read_escape(const char **at, unsigned char *out, size_t *size) {
    static const char letters[] = "abfnrtv\\?'\"", meanings[] = "\a\b\f\n\r\t\v\\?'\"";
    uint32_t value;
    if (!read_digits(at, 8, 3, &value)) {
        char letter = *(*at)++;
        const char *known = memchr(letters, letter, sizeof letters - 1);
        if (letter == 'u' || letter == 'U') {
            int digits = letter == 'u' ? 4 : 8;
            if (read_digits(at, 16, digits, &value) != digits || value > 0x10ffff)
                return false;
            append_utf8(value, out, size);
            return true;
        }
        if (known)
            value = (uint32_t)meanings[known - letters];
        else if ((letter | 32) != 'x' || !read_digits(at, 16, 2, &value))
            return false;
    }
    out[(*size)++] = (unsigned char)value;
    return true;
}

bool pb_tokens_unescape(const PbTokens *tokens, unsigned char *out, size_t *size) {
    for (const char *at = tokens->text + 1; at < tokens->text + tokens->length - 1;) {
        char c = *at++;
        if (c != '\\')
            out[(*size)++] = (unsigned char)c;
        else if (!read_escape(&at, out, size))
            return false;
    }
    return true;
}
