/* Device memory, and how numbers lie in it. */
#ifndef TENON_RUN_MEMORY_H
#define TENON_RUN_MEMORY_H

#include "plan/plan.h"
#include "run/runtime.h"

/* Device memory, in pieces below the driver's limit on one allocation. */
typedef struct Memory {
    size_t bytes;
    OclBuffer **pieces; /* NULL until allocated */
    int64_t allocation; /* tells these pieces from any that had their addresses before */
} Memory;

/* Where a buffer of a plan lies, in a run or a trial. */
typedef const Memory *(*MemoryOf)(const Buffer *buffer, void *user);

tn_status memory_allocate(Runtime *runtime, Memory *memory, Error *trouble);
void memory_free(Runtime *runtime, Memory *memory);
/* Frees it, or keeps it for the next array of its size: a driver takes longer to allocate than to run a small kernel.
 */
void memory_spare(Runtime *runtime, Memory *memory);
void memory_free_spares(Runtime *runtime);
tn_status memory_read(Runtime *runtime, const Memory *memory, size_t offset, void *data, size_t bytes, Error *trouble);
tn_status memory_write(Runtime *runtime, const Memory *memory, size_t offset, const void *data, size_t bytes, bool wait,
                       Error *trouble);
tn_status memory_copy(Runtime *runtime, const Memory *to, const Memory *from, size_t bytes, Error *trouble);
/* Fills it with copies of a block. */
tn_status memory_repeat(Runtime *runtime, const Memory *memory, const void *block, size_t bytes, Error *trouble);

/* Between numbers and a planned value's elements as they lie in memory, from element `first` on. */
void value_encode(const Value *value, const Scalar *numbers, int count, void *data, int64_t first);
void value_decode(const Value *value, const void *data, int64_t first, Scalar *numbers, int count);

#endif
