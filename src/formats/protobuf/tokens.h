/* Splits protobuf text into tokens. */
#ifndef TENON_FORMATS_PROTOBUF_TOKENS_H
#define TENON_FORMATS_PROTOBUF_TOKENS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum PbTokenKind {
    PB_TOKEN_END,
    PB_TOKEN_WORD,        /* a name or a number without its sign */
    PB_TOKEN_STRING,      /* with its quotes */
    PB_TOKEN_OPEN_STRING, /* one that the line ends in */
    PB_TOKEN_SYMBOL       /* any other character */
} PbTokenKind;

/* The current token, and the place to go on from. */
typedef struct PbTokens {
    PbTokenKind kind;
    const char *text;
    size_t length;
    size_t line;
    const char *line_start, *end;
} PbTokens;

/* Starts at the first token, past any byte-order mark. */
PbTokens pb_tokens_start(const char *text, size_t size);
void pb_tokens_advance(PbTokens *tokens);
/* Moves past the symbol if it is next. */
bool pb_tokens_take(PbTokens *tokens, char symbol);
/* Counts characters, from 1. */
size_t pb_tokens_column(const PbTokens *tokens);
/* Appends the value of a string token, which is never longer than the token. False for a bad escape. */
bool pb_tokens_unescape(const PbTokens *tokens, unsigned char *out, size_t *size);
/* The value of a digit up to base 16, or 16. */
unsigned pb_digit_value(char c);

#endif
