#include "run/memory.h"
#include "base/integer.h"
#include "graph/scalar.h"
#include "run/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_SPARE = 1 << 20 };

static size_t piece_bytes(const Runtime *runtime) {
    return (size_t)runtime->target.piece_bytes;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static Memory take_spare(Runtime *runtime, int position) {
    Memory *spare = &runtime->spares[position], taken = *spare;
    memmove(spare, spare + 1, (size_t)(--runtime->spare_count - position) * sizeof *spare);
    return taken;
}

tn_status memory_allocate(Runtime *runtime, Memory *memory, Error *trouble) {
    if (memory->pieces)
        return TN_OK;
    for (int i = runtime->spare_count - 1; i >= 0; i--)
        if (runtime->spares[i].bytes == memory->bytes) {
            *memory = take_spare(runtime, i);
            return TN_OK;
        }
    size_t piece = piece_bytes(runtime), count = (memory->bytes + piece - 1) / piece;
    memory->pieces = calloc(count + 1, sizeof(OclBuffer *));
    memory->allocation = ++runtime->allocations;
    tn_status status = memory->pieces ? TN_OK : error_out_of_memory(trouble);
    for (size_t i = 0; i < count && !status; i++)
        status =
            ocl_buffer_create(runtime->device, smaller(piece, memory->bytes - i * piece), &memory->pieces[i], trouble);
    if (status)
        memory_free(runtime, memory);
    return status;
}

void memory_free(Runtime *runtime, Memory *memory) {
    for (OclBuffer **piece = memory->pieces; piece && *piece; piece++)
        ocl_buffer_release(runtime->device, *piece);
    free(memory->pieces);
    memory->pieces = NULL;
}

void memory_spare(Runtime *runtime, Memory *memory) {
    if (!memory->pieces || memory->bytes > LARGEST_SPARE || runtime->borrowed_queue || runtime->broken) {
        memory_free(runtime, memory);
        return;
    }
    if (runtime->spare_count == MOST_SPARES) {
        Memory oldest = take_spare(runtime, 0);
        memory_free(runtime, &oldest);
    }
    runtime->spares[runtime->spare_count++] = *memory;
    memory->pieces = NULL;
}

void memory_free_spares(Runtime *runtime) {
    while (runtime->spare_count)
        memory_free(runtime, &runtime->spares[--runtime->spare_count]);
}

tn_status memory_read(Runtime *runtime, const Memory *memory, size_t offset, void *data, size_t bytes, Error *trouble) {
    size_t piece = piece_bytes(runtime);
    tn_status status = TN_OK;
    for (size_t done = 0, part; done < bytes && !status; done += part, offset += part) {
        part = smaller(bytes - done, piece - offset % piece);
        status = ocl_read(runtime->device, memory->pieces[offset / piece], offset % piece, (char *)data + done, part,
                          trouble);
    }
    return status;
}

tn_status memory_write(Runtime *runtime, const Memory *memory, size_t offset, const void *data, size_t bytes, bool wait,
                       Error *trouble) {
    size_t piece = piece_bytes(runtime);
    tn_status status = TN_OK;
    for (size_t done = 0, part; done < bytes && !status; done += part, offset += part) {
        part = smaller(bytes - done, piece - offset % piece);
        status = ocl_write(runtime->device, memory->pieces[offset / piece], offset % piece, (const char *)data + done,
                           part, wait, trouble);
    }
    return status;
}

tn_status memory_copy(Runtime *runtime, const Memory *to, const Memory *from, size_t bytes, Error *trouble) {
    size_t piece = piece_bytes(runtime);
    tn_status status = TN_OK;
    for (size_t i = 0; i * piece < bytes && !status; i++)
        status =
            ocl_copy(runtime->device, to->pieces[i], 0, from->pieces[i], 0, smaller(piece, bytes - i * piece), trouble);
    return status;
}

tn_status memory_repeat(Runtime *runtime, const Memory *memory, const void *block, size_t bytes, Error *trouble) {
    bool doubles = memory->bytes <= piece_bytes(runtime);
    tn_status status = TN_OK;
    for (size_t done = 0, part; done < memory->bytes && !status; done += part) {
        part = smaller(memory->bytes - done, doubles && done ? done : bytes);
        status = doubles && done
                     ? ocl_copy(runtime->device, memory->pieces[0], done, memory->pieces[0], 0, part, trouble)
                     : memory_write(runtime, memory, done, block, part, true, trouble);
    }
    return status;
}

void value_encode(const Value *value, const Scalar *numbers, int count, void *data, int64_t first) {
    scalars_store(data, value->stored_type, first, numbers, count);
    for (int i = 0; i < count && value->prerounded; i++) {
        uint32_t bits;
        memcpy(&bits, (float *)data + first + i, sizeof bits);
        bits = isnan(numbers[i].real) ? 0x7fc00000 : bits + TF32_HALF_PLACE;
        memcpy((float *)data + first + i, &bits, sizeof bits);
    }
}

void value_decode(const Value *value, const void *data, int64_t first, Scalar *numbers, int count) {
    scalars_load(data, value->stored_type, first, numbers, count);
    for (int i = 0; i < count && value->prerounded; i++) {
        uint32_t bits;
        float number;
        memcpy(&bits, (const float *)data + first + i, sizeof bits);
        bits -= TF32_HALF_PLACE;
        memcpy(&number, &bits, sizeof bits);
        numbers[i].real = number;
    }
}
