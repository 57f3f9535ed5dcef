/* The contents of made-up inputs. They are made on the host, so that neither kernels nor memory of the making count
 * against a step. */
#include "train/workload/workload.h"

#include "api/context.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*state >> 32);
}

/* Frees `data`. */
static tn_array *filled(tn_array *array, void *data, size_t bytes) {
    if (array && !data)
        error_out_of_memory(context_error(tn_context_of(array)));
    bool written = data && !tn_write(array, data, bytes);
    free(data);
    return written ? array : NULL;
}

tn_array *random_array(tn_context *context, tn_dtype dtype, tn_dims shape, int64_t limit) {
    tn_array *array = tn_zeros(context, dtype, shape);
    size_t count = (size_t)tn_size(array), width = tn_dtype_size(dtype);
    unsigned char *data = array ? calloc(count + 1, width) : NULL;
    uint64_t state = count + (uint64_t)tn_count(context, TN_COUNT_ARRAYS);
    for (size_t i = 0; data && i < count; i++) {
        uint32_t bits = next_random(&state);
        double real = (bits * 0x1p-31 - 1) * sqrt(3);
        /* 16-bit values from 0.5 to 2, of either sign */
        uint16_t half = (uint16_t)(dtype == TN_BF16 ? 0x3f00 | (bits & 0x80ff) : 0x3800 | (bits & 0x87ff));
        int64_t integer = bits % limit;
        const void *value = dtype == TN_F32                       ? (const void *)&(float){(float)real}
                            : dtype == TN_F64                     ? (const void *)&real
                            : dtype == TN_F16 || dtype == TN_BF16 ? (const void *)&half
                                                                  : (const void *)&integer;
        memcpy(data + i * width, value, width);
    }
    return filled(array, data, count * width);
}

/* Each example counts from `first`. */
static tn_array *positions(tn_context *context, tn_dtype dtype, const InputShape *shape, int64_t first) {
    tn_array *array = tn_zeros(context, dtype, shape->dims);
    size_t count = (size_t)tn_size(array), width = tn_dtype_size(dtype);
    unsigned char *data = array ? calloc(count + 1, width) : NULL;
    int last = shape->dims.count - 1;
    int64_t length = last < 0 || last == shape->batch_axis ? 1 : shape->dims.at[last];
    for (size_t i = 0; data && i < count; i++)
        memcpy(data + i * width, &(int64_t){first + (int64_t)i % length}, width);
    return filled(array, data, count * width);
}

/* A file doesn't say how large its tables are, but any vocabulary has the ids 0 and 1, and any table a row 0. */
static tn_array *stand_in(const tn_model *model, const InputShapes *shapes, int index) {
    tn_context *context = model->context;
    const tn_port *port = tn_model_input(model, index);
    const InputShape *shape = &shapes->at[index];
    if (shapes->count == 1)
        return random_array(context, port->dtype, shape->dims, token_net(model) ? token_net(model)->words : 2);
    if (is_mask(port) || port->dtype == TN_BOOL) {
        tn_array *ones = tn_zeros(context, port->dtype, shape->dims);
        return tn_fill(ones, 1) ? NULL : ones;
    }
    if (strstr(port->name, "position") && (port->dtype == TN_I32 || port->dtype == TN_I64))
        return positions(context, port->dtype, shape, shapes->past);
    return random_array(context, port->dtype, shape->dims, index == shapes->tokens ? 2 : 1);
}

tn_array **make_stand_ins(const tn_model *model, const InputShapes *shapes) {
    tn_array **inputs = calloc((size_t)shapes->count, sizeof(tn_array *));
    int made = 0;
    while (inputs && made < shapes->count && (inputs[made] = stand_in(model, shapes, made)))
        made++;
    if (made == shapes->count)
        return inputs;
    error_out_of_memory(model_error(model));
    error_prefix(model_error(model), "%s", model->net);
    free(inputs);
    return NULL;
}
