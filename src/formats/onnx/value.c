#include "formats/onnx/build.h"

#include "graph/build.h"

#include <math.h>

enum { MAX_CHEAP_COUNT = 1 << 14, MAX_FOLDED_BYTES = 32 << 20 };

Value *value_of_contents(Build *build, const void *contents, OnnxType type, tn_dims shape) {
    Value *value = ARENA_NEW(build->job.arena, Value, 1);
    *value =
        (Value){.type = type, .shape = shape, .contents = contents, .costly = shape_count(shape) > MAX_CHEAP_COUNT};
    return value;
}

Value *value_of_array(Build *build, tn_array *array, OnnxType type, Origin origin) {
    job_check(build->job);
    Value *value = value_of_contents(build, NULL, type, tn_shape(array));
    value->array = array;
    value->origin = origin;
    return value;
}

Value *value_of_tensor(Build *build, PbMessage proto) {
    OnnxTensor tensor = tensor_describe(build->job, proto);
    build_spend(build, tensor.count / MAX_CHEAP_COUNT);
    return value_of_contents(build, tensor_contents(build->job, &build->net->external, &tensor), tensor.type,
                             tensor.shape);
}

Value *value_of_weight(Build *build, const Weight *weight) {
    const OnnxTensor *tensor = &weight->tensor;
    Value *value = value_of_contents(build, weight->contents, tensor->type, tensor->shape);
    value->weight = weight;
    if (weight->contents)
        return value;
    const tn_params *params = build->pass->params;
    value->origin = FROM_WEIGHTS;
    value->array = tn_params_array(params, tn_params_find(params, tensor->name));
    if (!value->array)
        JOB_MALFORMED(build->job, "the parameter '%s' is missing", tensor->name);
    if (weight->is_packed) {
        TypeInfo info = onnx_type_info(tensor->type);
        value->reals = node_unpack(value->array, TN_F32, tensor->shape, info.bits, info.is_signed, 0);
        value->array = tensor->type == ONNX_UINT8 ? value->array : tn_cast(value->reals, info.carrier);
        job_check(build->job);
    }
    return value;
}

static void require_tensor(Build *build, const Value *value) {
    if (value->type == ONNX_UNDEFINED)
        JOB_UNSUPPORTED(build->job, "a sequence is used where only a tensor is supported");
}

/* A constant with one value throughout becomes part of the kernels, and takes no buffer. */
static tn_array *constant_array(Build *build, const Value *value) {
    tn_dtype dtype = onnx_type_info(value->type).carrier;
    size_t size = tn_dtype_size(dtype), bytes = (size_t)shape_count(value->shape) * size;
    if (elements_are_equal(value->contents, size, shape_count(value->shape))) {
        double first = element_as_real(value->contents, dtype, 0);
        if (dtype != TN_I64 || fabs(first) < 0x1p53)
            return tn_full(build->job.context, dtype, value->shape, first);
    }
    return tn_from_data(build->job.context, dtype, value->shape, value->contents, bytes);
}

tn_array *value_array(Build *build, Value *value) {
    require_tensor(build, value);
    if (!value->array)
        value->array = constant_array(build, value);
    job_check(build->job);
    return value->array;
}

/* A device checks indices as it goes, but a read on the host doesn't. */
static tn_status check_indices_on_host(Arena *arena, void *formula) {
    NodeList order = graph_order(arena, (Node *[]){formula}, 1, NULL, NULL);
    Error *error = context_error(tn_context_of(formula));
    for (int i = 0; i < order.count && error->status == TN_OK; i++) {
        const Node *check = order.at[i];
        if (check->op != OP_CHECK_INDEX)
            continue;
        int64_t *indices = ARENA_NEW(arena, int64_t, check->size);
        context_read_on_host(tn_cast(check->inputs[0], TN_I64), indices, (size_t)check->size * sizeof *indices);
        for (int64_t j = 0; j < check->size; j++)
            if (indices[j] < 0 || indices[j] >= check->attr.length)
                return error_set(error, TN_ERROR_ARGUMENT, "an index lies outside an axis of length %lld",
                                 (long long)check->attr.length);
    }
    return error->status;
}

const void *value_contents(Build *build, Value *value) {
    require_tensor(build, value);
    if (value->contents)
        return value->contents;
    if (value->origin == FROM_INPUTS && !build->pass->once)
        JOB_UNSUPPORTED(build->job, "a shape or choice here depends on the contents of the model's inputs; that works "
                                    "for a single run (tenon run), but not in a step that is compiled once");
    int64_t count = shape_count(value->shape);
    if (count > MAX_HOST_COUNT)
        JOB_UNSUPPORTED(build->job, "an input has more than %d elements", MAX_HOST_COUNT);
    size_t bytes = (size_t)count * tn_dtype_size(tn_type(value->array));
    void *contents = arena_alloc(build->job.arena, bytes + 1, 1);
    if (value->costly && build->pass->once)
        value->array = tn_store(value->array); /* so that later nodes don't compute it again */
    if (value->costly)
        tn_read(value->array, contents, bytes);
    else if (arena_call(check_indices_on_host, value->array, context_error(build->job.context)) == TN_OK)
        context_read_on_host(value->array, contents, bytes);
    job_check(build->job);
    value->contents = contents;
    value->reals = NULL;
    if (build->pass->once && !value->costly && !tn_is_stored(value->array))
        value->array = NULL; /* likewise */
    return contents;
}

void value_fold(Build *build, Value *value) {
    if (value->origin != FROM_CONSTANTS || value->costly || !value->array || value->contents ||
        build->folded_bytes > MAX_FOLDED_BYTES)
        return;
    value_contents(build, value);
    build->folded_bytes += (size_t)shape_count(value->shape) * tn_dtype_size(onnx_type_info(value->type).carrier);
    value->array = NULL;
}
