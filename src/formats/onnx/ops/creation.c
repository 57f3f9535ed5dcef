/* Operators that make arrays from settings and shapes. */
#include "base/hash.h"
#include "formats/onnx/operator.h"

#include <math.h>

static Value *constant_value(Call *call) {
    PbMessage attribute;
    Build *build = call->build;
    if (call_attribute(call, "value", ATTRIBUTE_TENSOR, &attribute))
        return value_of_tensor(build, pb_message(attribute, "t"));
    if (call_attribute(call, "value_ints", ATTRIBUTE_INTS, &attribute))
        return value_of_contents(build, pb_packed(attribute, "ints").data, ONNX_INT64,
                                 TN_DIMS((int64_t)pb_count(attribute, "ints")));
    if (call_attribute(call, "value_floats", ATTRIBUTE_FLOATS, &attribute))
        return value_of_contents(build, pb_packed(attribute, "floats").data, ONNX_FLOAT,
                                 TN_DIMS((int64_t)pb_count(attribute, "floats")));
    int64_t integer = call_int(call, "value_int", 0);
    float real = (float)call_real(call, "value_float", 0);
    if (call_has_attribute(call, "value_int"))
        return value_of_contents(build, arena_copy(call->job.arena, &integer, sizeof integer), ONNX_INT64, TN_NO_DIMS);
    if (!call_has_attribute(call, "value_float"))
        CALL_MALFORMED(call, "it has no value");
    return value_of_contents(build, arena_copy(call->job.arena, &real, sizeof real), ONNX_FLOAT, TN_NO_DIMS);
}

static tn_array *constant(Call *call) {
    call->outputs[0] = constant_value(call);
    return NULL;
}

static tn_array *constant_of_shape(Call *call) {
    tn_dims shape = call_dims(call, call_read_ints(call, 0));
    call->type = ONNX_FLOAT;
    if (!call_has_attribute(call, "value"))
        return tn_full(call->job.context, TN_F32, shape, 0);
    Value *value = constant_value(call);
    call->type = value->type;
    return tn_broadcast(tn_reshape(value_array(call->build, value), TN_NO_DIMS), shape);
}

static tn_dims input_shape(Call *call) {
    if (call_value(call, 0)->type == ONNX_UNDEFINED)
        CALL_MALFORMED(call, "a sequence has no shape");
    return call->inputs[0]->shape;
}

static int64_t bound(int64_t position, int rank) {
    return clamp64(position < 0 ? position + rank : position, 0, rank);
}

static tn_array *shape_of(Call *call) {
    tn_dims shape = input_shape(call);
    int64_t start = bound(call_int(call, "start", 0), shape.count);
    int64_t count = max64(bound(call_int(call, "end", shape.count), shape.count) - start, 0);
    const void *lengths = arena_copy(call->job.arena, shape.at + start, (size_t)count * sizeof(int64_t));
    call->outputs[0] = value_of_contents(call->build, lengths, ONNX_INT64, TN_DIMS(count));
    return NULL;
}

static tn_array *size_of(Call *call) {
    call->type = ONNX_INT64;
    return tn_full(call->job.context, TN_I64, TN_NO_DIMS, (double)shape_count(input_shape(call)));
}

static tn_array *range(Call *call) {
    tn_array *start = tn_reshape(call_input(call, 0), TN_NO_DIMS), *delta = tn_reshape(call_input(call, 2), TN_NO_DIMS);
    call_value(call, 1);
    double count = ceil((call_read_real(call, 1, 0) - call_read_real(call, 0, 0)) / call_read_real(call, 2, 1));
    if (!(count < 0x1p40))
        CALL_MALFORMED(call, "the range is endless or too long");
    return tn_add(start, tn_mul(tn_arange(call->job.context, tn_type(start), (int64_t)fmax(count, 0)), delta));
}

static tn_array *eye_like(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, 2);
    call->type = call_type(call, "dtype", call->type);
    return with_number(tn_equal, tn_sub(positions_along(x, 1), positions_along(x, 0)), (double)call_int(call, "k", 0));
}

static tn_array *one_hot(Call *call) {
    tn_array *values = tn_reshape(call_input(call, 2), TN_DIMS(2));
    call_value(call, 1);
    int64_t depth = call_read_int(call, 1, 0);
    tn_array *indices = wrap_indices(call, tn_cast(call_input(call, 0), TN_I64), depth);
    int axis = call_axis(call, call_int(call, "axis", -1), tn_rank(indices) + 1);
    indices = call_check(call, insert_axis(call, indices, axis));
    tn_array *classes = along_axis(tn_arange(call->job.context, TN_I64, depth), axis, tn_rank(indices));
    call->type = call->inputs[2]->type;
    return tn_where(tn_equal(indices, classes), take_at(values, 0, 1), take_at(values, 0, 0));
}

/* ---- Random numbers: new at each step of training, and otherwise fixed by the node's seed and place ---- */

static tn_array *random_key(Call *call) {
    tn_params *params = call->build->pass->params;
    double seed = call_real(call, "seed", 0);
    uint64_t hash = hash_bytes(hash_mix(0, (uint64_t)call->build->steps), &seed, sizeof seed);
    call->origin = call->origin > FROM_WEIGHTS ? call->origin : FROM_WEIGHTS; /* never to be folded */
    if (tn_params_training(params))
        return tn_reshape(tn_params_keys(params, 1), TN_NO_DIMS);
    return tn_full(call->job.context, TN_I32, TN_NO_DIMS, (double)(hash >> 33));
}

static tn_dims random_shape(Call *call) {
    call->type = call_type(call, "dtype", call->type);
    return call->input_count ? input_shape(call) : call_dims(call, call_ints(call, "shape"));
}

static tn_array *random_uniform(Call *call) {
    double low = call_real(call, "low", 0), high = call_real(call, "high", 1);
    return tn_add_scalar(tn_mul_scalar(tn_random_uniform(random_key(call), random_shape(call)), high - low), low);
}

static tn_array *random_normal(Call *call) {
    tn_array *x = tn_random_normal(random_key(call), random_shape(call));
    return tn_add_scalar(tn_mul_scalar(x, call_real(call, "scale", 1)), call_real(call, "mean", 0));
}

static tn_array *bernoulli(Call *call) {
    return tn_less(tn_random_uniform(random_key(call), random_shape(call)), call_input(call, 0));
}

const Operator creation_operators[] = {
    {"Constant", constant, .attributes = "value value_int value_ints value_float value_floats"},
    {"ConstantOfShape", constant_of_shape, .attributes = "value"},
    {"Shape", shape_of, "start end", .flags = READS_SHAPE_ONLY},
    {"Size", size_of, .flags = READS_SHAPE_ONLY},
    {"Range", range, "stash_type", .flags = TAKES_SETTINGS},
    {"EyeLike", eye_like, "dtype k", .flags = READS_SHAPE_ONLY},
    {"OneHot", one_hot, "axis", .flags = TAKES_SETTINGS},
    {"RandomUniform", random_uniform, .attributes = "dtype low high seed shape"},
    {"RandomUniformLike", random_uniform, .attributes = "dtype low high seed"},
    {"RandomNormal", random_normal, .attributes = "dtype mean scale seed shape"},
    {"RandomNormalLike", random_normal, .attributes = "dtype mean scale seed"},
    {"Bernoulli", bernoulli, .attributes = "dtype seed"},
    {.name = NULL},
};
