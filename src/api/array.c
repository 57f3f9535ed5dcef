/* Lifetime, properties and contents of arrays. */
#include "api/internal.h"
#include "graph/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

tn_array *tn_keep(tn_array *x) {
    if (!x)
        return NULL;
    x->user_references++;
    return node_retain(x);
}

void tn_release(tn_array *x) {
    if (!x)
        return;
    if (!x->user_references) {
        refuse(owner(x), "release: the array of shape %s was not kept", dims_text(x->shape).text);
        return;
    }
    x->user_references--;
    node_release(x);
}

tn_context *tn_context_of(const tn_array *x) {
    return x ? owner(x) : NULL;
}

tn_dims tn_shape(const tn_array *x) {
    return x ? x->shape : TN_NO_DIMS;
}

int tn_rank(const tn_array *x) {
    return x ? x->shape.count : 0;
}

int64_t tn_dim(const tn_array *x, int axis) {
    int rank = tn_rank(x);
    return !x || axis < -rank || axis >= rank ? 0 : x->shape.at[axis < 0 ? axis + rank : axis];
}

int64_t tn_size(const tn_array *x) {
    return x ? x->size : 0;
}

tn_dtype tn_type(const tn_array *x) {
    return x ? x->type : TN_F32;
}

bool tn_is_stored(const tn_array *x) {
    return x && x->op == OP_STORED;
}

static Node *new_stored(tn_context *context, const char *name, tn_dtype type, tn_dims shape, void *buffer) {
    if (!is_open(context) || !check_type(context, name, type) || !check_shape(context, name, shape))
        return NULL;
    Storage *storage;
    size_t bytes = (size_t)dims_product(&shape, 0, shape.count) * tn_dtype_size(type);
    if (storage_create(context->runtime, bytes, buffer, &storage))
        return NULL;
    Node *x =
        graph_node(&context->graph, OP_STORED, type, shape, NULL, 0, &(Attributes){.identity = context->graph.created});
    if (x)
        x->storage = storage;
    else
        storage_release(storage);
    return x;
}

static bool check_data(const char *name, tn_context *context, tn_dtype type, tn_dims shape, const void *data,
                       size_t bytes) {
    size_t wanted = (size_t)dims_product(&shape, 0, shape.count) * tn_dtype_size(type);
    if (bytes != wanted)
        return refuse(context, "%s: the buffer has %zu bytes, but %s of shape %s has %zu", name, bytes,
                      tn_dtype_name(type), dims_text(shape).text, wanted);
    return data || !bytes || refuse(context, "%s: the buffer is null", name);
}

tn_array *tn_zeros(tn_context *context, tn_dtype dtype, tn_dims shape) {
    return new_stored(context, "zeros", dtype, shape, NULL);
}

tn_array *tn_from_data(tn_context *context, tn_dtype dtype, tn_dims shape, const void *data, size_t bytes) {
    const char *name = "from_data";
    if (!is_open(context) || !check_type(context, name, dtype) || !check_shape(context, name, shape) ||
        !check_data(name, context, dtype, shape, data, bytes))
        return NULL;
    Node *x = new_stored(context, name, dtype, shape, NULL);
    return tn_write(x, data, bytes) ? NULL : x;
}

tn_array *tn_from_buffer(tn_context *context, tn_dtype dtype, tn_dims shape, void *buffer) {
    if (context && !buffer)
        return refuse(context, "from_buffer: the buffer is null");
    return new_stored(context, "from_buffer", dtype, shape, buffer);
}

tn_array *tn_store(tn_array *x) {
    Node *copy = x ? tn_zeros(owner(x), x->type, x->shape) : NULL;
    return tn_assign(copy, x) ? NULL : copy;
}

tn_status tn_write(tn_array *target, const void *data, size_t bytes) {
    if (!target)
        return TN_ERROR_ARGUMENT;
    tn_context *context = owner(target);
    if (!tn_is_stored(target))
        return error_set(&context->error, TN_ERROR_ARGUMENT, "write: the target is a formula, not a stored array");
    if (!check_data("write", context, target->type, target->shape, data, bytes))
        return TN_ERROR_ARGUMENT;
    return bytes ? storage_write(target->storage, data) : TN_OK;
}

tn_status context_stream(tn_array *target, const void *data, Refill refill, void *recipe) {
    return storage_stream(target->storage, data, refill, recipe);
}

void context_end_streams(tn_context *context) {
    runtime_end_streams(context->runtime);
}

/* Small arrays are written from the host, as each new value would be a new kernel. */
tn_status tn_fill(tn_array *target, double value) {
    enum { SMALL = 1 << 22 };
    void *data = target && target->size <= SMALL ? malloc(node_bytes(target) + 1) : NULL;
    if (data) {
        Scalar element = scalar_of(target->type, value);
        for (int64_t i = 0; i < target->size; i++)
            scalars_store(data, target->type, i, &element, 1);
        tn_status written = tn_write(target, data, node_bytes(target));
        free(data);
        return written;
    }
    size_t mark = tn_scope_begin(tn_context_of(target));
    tn_status status = tn_assign(target, node_like(target, value));
    tn_scope_end(tn_context_of(target), mark);
    return status;
}

tn_status tn_assign(tn_array *target, tn_array *value) {
    if (!check_pair("assign", target, value))
        return failure_status(tn_context_of(target ? target : value));
    tn_step *step = tn_step_create(owner(target));
    if (!step)
        return TN_ERROR_MEMORY;
    tn_step_assign(step, target, value);
    return step_run_once(step, NULL, NULL);
}

tn_status tn_store_all(tn_array **arrays, int count) {
    tn_context *context = NULL;
    for (int i = 0; arrays && i < count && !context; i++)
        context = tn_context_of(arrays[i]);
    if (!context)
        return count ? TN_ERROR_ARGUMENT : TN_OK;
    tn_step *step = tn_step_create(context);
    if (!step)
        return TN_ERROR_MEMORY;
    for (int i = 0; i < count; i++)
        arrays[i] = tn_step_output(step, arrays[i]);
    return step_run_once(step, NULL, NULL);
}

tn_status tn_read(tn_array *x, void *data, size_t bytes) {
    if (!x)
        return TN_ERROR_ARGUMENT;
    tn_context *context = owner(x);
    if (!check_data("read", context, x->type, x->shape, data, bytes))
        return TN_ERROR_ARGUMENT;
    note_read(x);
    while (x->op == OP_RESHAPE)
        x = x->inputs[0];
    size_t mark = tn_scope_begin(context);
    Node *stored = tn_is_stored(x) ? x : tn_zeros(context, x->type, x->shape);
    tn_status status = stored == x ? TN_OK : tn_assign(stored, x);
    if (!status && bytes)
        status = storage_read(stored->storage, data);
    tn_scope_end(context, mark);
    return status ? status : report_bad_indices(context);
}

tn_status context_read_on_host(tn_array *x, void *data, size_t bytes) {
    if (!x || !check_data("read", owner(x), x->type, x->shape, data, bytes))
        return TN_ERROR_ARGUMENT;
    note_read(x);
    return bytes ? runtime_read_on_host(owner(x)->runtime, x, data) : TN_OK;
}

double tn_item(tn_array *x) {
    if (x && x->size != 1)
        x = refuse(owner(x), "item: the array has shape %s, not one element", dims_text(x->shape).text);
    union {
        float f32;
        double f64;
        uint16_t half;
        int32_t i32;
        int64_t i64;
    } memory = {0};
    Scalar value = {0};
    if (!x || tn_read(x, &memory, node_bytes(x)))
        return NAN;
    scalars_load(&memory, x->type, 0, &value, 1);
    return scalar_real(value, x->type);
}

Node *index_flag(tn_context *context) {
    if (!context->index_flag)
        context->index_flag = tn_keep(tn_zeros(context, TN_I64, TN_NO_DIMS));
    return context->index_flag;
}

tn_status report_bad_indices(tn_context *context) {
    if (!context->indices_unchecked)
        return TN_OK;
    context->indices_unchecked = false;
    int64_t flag = 0;
    tn_status status = storage_read(context->index_flag->storage, &flag);
    if (status || !flag)
        return status;
    storage_write(context->index_flag->storage, &(int64_t){0});
    return error_set(&context->error, TN_ERROR_ARGUMENT,
                     "an index or label is out of range: it must be at least 0 and less than %" PRId64, flag - 1);
}

tn_array *tn_full(tn_context *context, tn_dtype dtype, tn_dims shape, double value) {
    if (!is_open(context) || !check_type(context, "full", dtype) || !check_shape(context, "full", shape))
        return NULL;
    return node_const(&context->graph, dtype, shape, scalar_of(dtype, value));
}

tn_array *tn_scalar_like(tn_array *like, double value) {
    return like ? tn_full(owner(like), like->type, TN_NO_DIMS, value) : NULL;
}

tn_array *tn_arange(tn_context *context, tn_dtype dtype, int64_t count) {
    if (!is_open(context) || !check_type(context, "arange", dtype) || !check_shape(context, "arange", TN_DIMS(count)))
        return NULL;
    return node_iota(&context->graph, dtype, count);
}
