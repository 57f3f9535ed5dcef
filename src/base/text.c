#include "base/text.h"

#include <string.h>

void text_append(Text *text, const char *data, size_t length) {
    if (text->failed)
        return;
    if (text->length + length >= text->capacity) {
        size_t capacity = 2 * (text->length + length) + 32;
        char *grown = arena_alloc(text->arena, capacity, 1);
        if (!grown) {
            text->failed = true;
            return;
        }
        text->data = memcpy(grown, text_string(text), text->length);
        text->capacity = capacity;
    }
    if (length)
        memcpy(text->data + text->length, data, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_puts(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *piece = arena_vprintf(text->arena, format, arguments);
    va_end(arguments);
    if (piece)
        text_puts(text, piece);
    else
        text->failed = true;
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}
