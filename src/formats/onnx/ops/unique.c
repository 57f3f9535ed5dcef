/* Unique, which sorts on the host while the graph is built. */
#include "formats/onnx/operator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct Item {
    const int64_t *keys;
    int64_t width, position;
} Item;

/* An integer that sorts as the real does, with the zeros alike and NaN last. */
static int64_t key_of_real(double real) {
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return isnan(real) ? INT64_MAX : bits < 0 ? -(bits & INT64_MAX) : bits;
}

static int compare_keys(const Item *a, const Item *b) {
    for (int64_t i = 0; i < a->width; i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

static int compare_items(const void *left, const void *right) {
    const Item *a = left, *b = right;
    int order = compare_keys(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* The slices of the input along an axis of x, which is the input in some shape. */
static Item *sorted_items(Call *call, tn_array *x, int axis) {
    const void *contents = value_contents(call->build, call->inputs[0]);
    tn_dtype dtype = onnx_type_info(call->type).carrier;
    Ints keys = call_new_ints(call, tn_size(x));
    int64_t count = tn_dim(x, axis), width = keys.count / max64(count, 1);
    int64_t inner = length_of_axes(x, axis + 1, tn_rank(x));
    Item *items = ARENA_NEW(call->job.arena, Item, count + 1);
    for (int64_t i = 0; i < count; i++) {
        items[i] = (Item){keys.at + i * width, width, i};
        for (int64_t j = 0; j < width; j++) {
            int64_t at = (j / inner * count + i) * inner + j % inner;
            keys.at[i * width + j] = type_is_real(dtype) ? key_of_real(element_as_real(contents, dtype, at))
                                                         : element_as_int(contents, dtype, at);
        }
    }
    qsort(items, (size_t)count, sizeof *items, compare_items);
    return items;
}

static tn_array *unique(Call *call) {
    tn_array *x = call_input(call, 0);
    x = call_has_attribute(call, "axis") ? x : call_check(call, tn_reshape(x, TN_DIMS(tn_size(x))));
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    int64_t count = tn_dim(x, axis), found = 0;
    Ints leaders = call_new_ints(call, count), firsts = call_new_ints(call, count);
    Ints groups = call_new_ints(call, count), sizes = call_new_ints(call, count);
    const Item *items = sorted_items(call, x, axis);
    for (int64_t i = 0, start = 0; i < count; i++) {
        start = compare_keys(&items[start], &items[i]) ? i : start;
        leaders.at[items[i].position] = items[start].position;
    }
    /* In either order, the first of equal items comes before the others. */
    bool sorted = call_int(call, "sorted", 1) != 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = sorted ? items[i].position : i, leader = leaders.at[position];
        if (leader == position) {
            firsts.at[found] = position;
            groups.at[position] = found++;
        }
        groups.at[position] = groups.at[leader];
        sizes.at[groups.at[position]]++;
    }
    tn_array *chosen = call_int_array(call, firsts.at, TN_DIMS(found));
    call_output(call, 1, chosen, ONNX_INT64);
    call_output(call, 2, call_int_array(call, groups.at, TN_DIMS(count)), ONNX_INT64);
    call_output(call, 3, call_int_array(call, sizes.at, TN_DIMS(found)), ONNX_INT64);
    return tn_gather(x, chosen, axis);
}

const Operator unique_operators[] = {
    {"Unique", unique, .attributes = "axis sorted"},
    {.name = NULL},
};
