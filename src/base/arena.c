#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef TN_FUZZING
/* A block of the exact size for each allocation, so that the sanitizer sees an overrun. */
enum { BLOCK_BYTES = 0, ALIGNMENT = 1 };
#else
enum { BLOCK_BYTES = 1 << 15, ALIGNMENT = _Alignof(max_align_t) };
#endif

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    size_t used, capacity;
    max_align_t data[];
} ArenaBlock;

static void *exhausted(Arena *arena) {
    if (arena->escape)
        longjmp(*arena->escape, 1);
    return NULL;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    if (size && count > SIZE_MAX / 2 / size)
        return exhausted(arena);
    size_t bytes = (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    ArenaBlock *block = arena->blocks;
    if (!block || block->capacity - block->used < bytes) {
        size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        block = calloc(1, sizeof *block + capacity);
        if (!block)
            return exhausted(arena);
        block->capacity = capacity;
        block->next = arena->blocks;
        arena->blocks = block;
    }
    void *memory = (char *)block->data + block->used;
    block->used += bytes;
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = arena_alloc(arena, bytes, 1);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments) {
    char small[256];
    va_list first;
    va_copy(first, arguments);
    int length = vsnprintf(small, sizeof small, format, first);
    va_end(first);
    if (length < 0)
        return exhausted(arena);
    if ((size_t)length < sizeof small)
        return arena_copy(arena, small, (size_t)length + 1);
    char *text = arena_alloc(arena, (size_t)length + 1, 1);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *grown = arena_alloc(arena, (size_t)*capacity, size);
    return grown && count ? memcpy(grown, items, (size_t)count * size) : grown;
}

void arena_free(Arena *arena) {
    while (arena->blocks) {
        ArenaBlock *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}

/* The arena lives outside the function that calls setjmp, whose own variables a jump may leave stale. */
static tn_status call_until_escape(tn_status (*work)(Arena *arena, void *argument), Arena *arena, void *argument,
                                   Error *error) {
    if (setjmp(*arena->escape)) {
        error_out_of_memory(error);
        return error->status;
    }
    return work(arena, argument);
}

tn_status arena_call(tn_status (*work)(Arena *arena, void *argument), void *argument, Error *error) {
    jmp_buf escape;
    Arena arena = {.escape = &escape};
    tn_status status = call_until_escape(work, &arena, argument, error);
    arena_free(&arena);
    return status;
}
