/* A growing string in an arena. */
#ifndef TENON_BASE_TEXT_H
#define TENON_BASE_TEXT_H

#include "base/arena.h"

/* Start from {.arena = ...}. If an arena without an escape runs out, `failed` is set and appends do nothing. */
typedef struct Text {
    Arena *arena;
    char *data;
    size_t length, capacity;
    bool failed;
} Text;

void text_append(Text *text, const char *data, size_t length);
void text_puts(Text *text, const char *string);
/* Not for floating-point conversions, which follow the process's locale. */
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
/* The contents, terminated; never NULL. */
const char *text_string(const Text *text);

#endif
