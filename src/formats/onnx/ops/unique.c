/* Unique, which sorts on the host while the graph is built. */
#include "formats/onnx/operator.h"
#include "host/selection.h"

/* A row of keys for each slice of the input along an axis of x, which is the input in some shape. */
static Ints slice_keys(Call *call, tn_array *x, int axis) {
    const void *contents = value_contents(call->build, call->inputs[0]);
    tn_dtype dtype = onnx_type_info(call->type).carrier;
    Ints keys = call_new_ints(call, tn_size(x));
    int64_t count = tn_dim(x, axis), width = keys.count / max64(count, 1);
    int64_t inner = length_of_axes(x, axis + 1, tn_rank(x));
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < width; j++)
            keys.at[i * width + j] = order_key(contents, dtype, (j / inner * count + i) * inner + j % inner);
    return keys;
}

static tn_array *unique(Call *call) {
    tn_array *x = call_input(call, 0);
    x = call_has_attribute(call, "axis") ? x : call_check(call, tn_reshape(x, TN_DIMS(tn_size(x))));
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    int64_t count = tn_dim(x, axis);
    Distinct found = {.firsts = call_new_ints(call, count).at,
                      .sizes = call_new_ints(call, count).at,
                      .groups = call_new_ints(call, count).at};
    Ints keys = slice_keys(call, x, axis);
    find_distinct(call->job.arena, keys.at, count, keys.count / max64(count, 1), call_int(call, "sorted", 1) != 0,
                  &found);
    tn_array *chosen = call_int_array(call, found.firsts, TN_DIMS(found.count));
    call_output(call, 1, chosen, ONNX_INT64);
    call_output(call, 2, call_int_array(call, found.groups, TN_DIMS(count)), ONNX_INT64);
    call_output(call, 3, call_int_array(call, found.sizes, TN_DIMS(found.count)), ONNX_INT64);
    return tn_gather(x, chosen, axis);
}

const Operator unique_operators[] = {
    {"Unique", unique, .attributes = "axis sorted"},
    {.name = NULL},
};
