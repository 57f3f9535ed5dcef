/* Memory that is freed all at once. */
#ifndef TENON_BASE_ARENA_H
#define TENON_BASE_ARENA_H

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>

/* Start from {0}. When memory runs out, an arena jumps to `escape` if that is set, and otherwise gives NULL. The jump
 * spares code whose memory is all in the arena a check at every allocation. */
typedef struct Arena {
    struct ArenaBlock *blocks;
    jmp_buf *escape;
} Arena;

/* Zeroed memory for `count` items. */
void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *data, size_t bytes);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_vprintf(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void arena_free(Arena *arena);
/* Calls `work` with a new arena that has an escape, then frees the arena. A jump to the escape gives the status that
 * `error` holds, which is lack of memory unless another cause was set first. */
tn_status arena_call(tn_status (*work)(Arena *arena, void *argument), void *argument, Error *error);

#define ARENA_NEW(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))

/* A growing list, in an arena that has an escape. Start from {0}. */
#define LIST(Type)                                                                                                     \
    struct {                                                                                                           \
        Type *at;                                                                                                      \
        int count, capacity;                                                                                           \
    }
#define LIST_PUSH(arena, list, item)                                                                                   \
    ((list).at = arena_grow(arena, (list).at, (list).count, &(list).capacity, sizeof *(list).at),                      \
     (list).at[(list).count] = (item), (void)(list).count++)
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size);

#endif
