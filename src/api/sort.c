/* Sorting and running sums, from primitives: each doubling of the length is one pass, and the host and every rung of
 * the ladder have them for free. */
#include "api/internal.h"
#include "base/integer.h"

typedef struct Runs {
    Node *keys, *positions; /* sorted within each run along the axis */
    int axis;
    int64_t length; /* of all runs but the last */
    bool descending;
} Runs;

static Node *plus(Node *x, int64_t number) {
    return node_add(x, node_like(x, (double)number));
}

static Node *minus(Node *a, Node *b) {
    return node_binary(OP_SUB, a, b);
}

static Node *clamped(Node *x, int64_t most) {
    return node_binary(OP_MINIMUM, node_binary(OP_MAXIMUM, x, node_like(x, 0)), node_like(x, (double)most));
}

/* Whether the key at `a` must come before that at `b`. NaN is above all. */
static Node *precedes(const Runs *runs, Node *a, Node *b) {
    Node *low = node_gather(runs->keys, runs->descending ? b : a, runs->axis);
    Node *high = node_gather(runs->keys, runs->descending ? a : b, runs->axis), *less = node_binary(OP_LESS, low, high);
    if (!less || !type_is_real(low->type))
        return less;
    return node_binary(OP_OR, less,
                       node_binary(OP_LESS, node_binary(OP_EQUAL, high, high), node_binary(OP_EQUAL, low, low)));
}

/* Merges pairs of runs, and keeps the first `kept` of each. Every result finds its own source, by a binary search for
 * how many of those before it come from the first run. */
static void merge(Runs *runs, int64_t kept) {
    tn_dims shape = runs->keys->shape, line = shape;
    int64_t width = runs->length, all = shape.at[runs->axis];
    shape.at[runs->axis] = all / (2 * width) * kept + min64(all % (2 * width), kept);
    for (int axis = 0; axis < line.count; axis++)
        line.at[axis] = axis == runs->axis ? shape.at[axis] : 1;
    Node *place = node_iota(runs->keys->graph, runs->positions->type, shape.at[runs->axis]);
    place = node_broadcast(node_reshape(place, line), shape);
    Node *run = node_like(place, (double)kept), *before = node_binary(OP_REM, place, run);
    Node *first = node_mul(node_binary(OP_DIV, place, run), node_like(place, (double)(2 * width))),
         *second = plus(first, width);
    Node *first_count = clamped(minus(node_like(place, (double)all), first), width);
    Node *second_count = clamped(minus(node_like(place, (double)all), second), width);
    Node *taken = clamped(minus(before, second_count), width), *most = node_binary(OP_MINIMUM, before, first_count);
    for (int64_t step = width; step >= 1; step /= 2) {
        Node *tried = plus(taken, step);
        Node *overtaken = precedes(runs, node_add(second, minus(before, tried)), plus(node_add(first, tried), -1));
        taken = node_where(node_binary(OP_OR, node_binary(OP_LESS, most, tried), overtaken), taken, tried);
    }
    Node *others = minus(before, taken), *from_first = node_add(first, taken), *from_second = node_add(second, others);
    Node *second_wins =
        node_binary(OP_AND, node_binary(OP_LESS, others, second_count), precedes(runs, from_second, from_first));
    second_wins = node_binary(OP_OR, second_wins, node_binary(OP_LESS_EQUAL, first_count, taken));
    Node *source = node_where(second_wins, from_second, from_first);
    runs->keys = node_gather(runs->keys, source, runs->axis);
    runs->positions = node_gather(runs->positions, source, runs->axis);
    runs->length = kept;
}

tn_array *tn_argsort(tn_array *x, int axis, bool descending, int64_t count) {
    if (!x || !check_axis("argsort", x, &axis))
        return NULL;
    int64_t length = x->shape.at[axis];
    if (count < 0 || count > length)
        return refuse(owner(x), "argsort: %lld positions are wanted of an axis of length %lld", (long long)count,
                      (long long)length);
    tn_dims line = x->shape;
    for (int i = 0; i < line.count; i++)
        line.at[i] = i == axis ? length : 1;
    Node *positions = node_iota(x->graph, length > INT32_MAX / 4 ? TN_I64 : TN_I32, length);
    Runs runs = {node_unary(OP_STOP_GRADIENT, widened(x)), node_broadcast(node_reshape(positions, line), x->shape),
                 axis, 1, descending};
    while (count && x->size && runs.keys && runs.positions && runs.length < runs.keys->shape.at[axis])
        merge(&runs, min64(2 * runs.length, power_of_two_above(count)));
    return runs.keys ? node_cast(node_slice(runs.positions, axis, 0, 1, count), TN_I64) : NULL;
}

tn_array *running_total(tn_array *x, int axis, int direction, bool multiplies) {
    for (int64_t reach = 1; reach < tn_dim(x, axis); reach *= 2)
        x = (multiplies ? tn_mul : tn_add)(x, tn_pad(x, axis, direction * reach, -direction * reach, multiplies));
    return x;
}

tn_array *tn_cumsum(tn_array *x, int axis) {
    if (!x || !check_axis("cumsum", x, &axis))
        return NULL;
    tn_dtype type = x->type == TN_BOOL || x->type == TN_U8 ? TN_I64 : x->type;
    return node_cast(running_total(widened(node_cast(x, type)), axis, 1, false), type);
}
