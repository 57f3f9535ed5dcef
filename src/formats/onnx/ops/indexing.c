/* Gathering and scattering. */
#include "formats/onnx/operator.h"

static tn_array *gather(Call *call) {
    /* Rows of uint8 need no unpacking. */
    tn_array *x = call->type == ONNX_UINT8 ? call_input(call, 0) : call_moved(call);
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    int64_t length = tn_dim(x, axis);
    const Value *indices = call_value(call, 1);
    if (indices->origin != FROM_CONSTANTS || indices->shape.count > 1 || shape_count(indices->shape) != 1)
        return tn_gather(x, wrap_indices(call, call_input(call, 1), length), axis);
    int64_t index = call_read_int(call, 1, 0);
    if (index < -length || index >= length)
        job_fail(call->job, TN_ERROR_ARGUMENT, "index %lld is outside an axis of length %lld", (long long)index,
                 (long long)length);
    index += index < 0 ? length : 0;
    return indices->shape.count ? tn_slice(x, axis, index, index + 1, 1) : take_at(x, axis, index);
}

static tn_array *gather_elements(Call *call) {
    tn_array *x = call_input(call, 0), *indices = call_ranked(call, 1, tn_rank(x), tn_rank(x));
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    for (int other = 0; other < tn_rank(x); other++)
        x = other == axis ? x : tn_slice(x, other, 0, tn_dim(indices, other), 1);
    return tn_gather_along(x, wrap_indices(call, indices, tn_dim(x, axis)), axis);
}

/* `outer` counts rows of the axes so far; this takes in one more axis. */
static tn_array *descend(Call *call, tn_array *outer, tn_array *indices, int64_t length) {
    indices = tn_check_indices(wrap_indices(call, tn_cast(indices, TN_I64), length), length);
    return tn_add(tn_mul_scalar(outer, (double)length), indices);
}

/* The row of x that each tuple along the last axis of `indices` names, with the first `*depth` axes of x as rows. */
static tn_array *tuple_rows(Call *call, tn_array *x, tn_array *indices, int64_t batch_axes, int *depth) {
    int last = tn_rank(indices) - 1;
    if (batch_axes < 0 || batch_axes > last || tn_dim(indices, last) > tn_rank(x) - batch_axes)
        CALL_MALFORMED(call, "indices of shape %s don't fit data of shape %s", dims_text(tn_shape(indices)).text,
                       dims_text(tn_shape(x)).text);
    *depth = (int)(batch_axes + tn_dim(indices, last));
    tn_dims shape = tn_shape(indices);
    shape.count--;
    tn_array *rows = tn_full(call->job.context, TN_I64, shape, 0);
    for (int axis = 0; axis < *depth; axis++) {
        tn_array *here = axis < batch_axes ? positions_along(rows, axis) : take_at(indices, last, axis - batch_axes);
        rows = call_check(call, descend(call, rows, here, tn_dim(x, axis)));
    }
    return rows;
}

static tn_array *gather_nd(Call *call) {
    tn_array *x = call_input(call, 0);
    int depth;
    tn_array *rows = tuple_rows(call, x, call_ranked(call, 1, 1, TN_MAX_RANK), call_int(call, "batch_dims", 0), &depth);
    tn_dims shape = TN_DIMS(length_of_axes(x, 0, depth));
    for (int axis = depth; axis < tn_rank(x); axis++)
        call_append(call, &shape, tn_dim(x, axis));
    return tn_gather(tn_reshape(x, shape), rows, 0);
}

/* ---- Scattering: x is [rows, width], `updates` [count, width], and `rows` [count] ---- */

static tn_array *replace(tn_array *old, tn_array *update) {
    (void)old;
    return update;
}

/* Writes in order: each round gathers, for every row, the next update that names it. */
static tn_array *scatter_in_rounds(Call *call, tn_array *x, tn_array *rows, tn_array *updates,
                                   tn_array *(*combine)(tn_array *, tn_array *)) {
    Value *known = value_of_array(call->build, rows, ONNX_INT64, call->inputs[1]->origin);
    known->costly |= call->inputs[1]->costly;
    const int64_t *targets = value_contents(call->build, known);
    int64_t count = tn_size(rows), length = tn_dim(x, 0);
    bool *done = ARENA_NEW(call->job.arena, bool, count);
    for (int64_t left = count; left > 0;) {
        Ints sources = call_new_ints(call, length); /* counted from 1 */
        build_spend(call->build, 1 + count / 4096);
        for (int64_t i = 0; i < count; i++) {
            if (done[i] || (sources.at[targets[i]] && combine != replace))
                continue;
            sources.at[targets[i]] = i + 1;
            done[i] = true;
            left--;
        }
        tn_array *source = call_int_array(call, sources.at, TN_DIMS(length));
        tn_array *update = tn_gather(tn_pad(updates, 0, 1, 0, 0), source, 0);
        x = tn_where(along_axis(with_number(tn_greater, source, 0), 0, 2), combine(x, update), x);
    }
    return x;
}

static tn_array *scatter(Call *call, tn_array *x, int depth, tn_array *rows, tn_array *updates) {
    tn_array *(*const combiners[])(tn_array *, tn_array *) = {replace, tn_add, tn_mul, tn_maximum, tn_minimum};
    tn_array *(*combine)(tn_array *, tn_array *) = combiners[call_choice(call, "reduction", "none add mul max min")];
    int64_t length = length_of_axes(x, 0, depth), width = length_of_axes(x, depth, tn_rank(x)), count = tn_size(rows);
    tn_array *table = tn_reshape(x, TN_DIMS(length, width));
    updates = call_check(call, tn_reshape(updates, TN_DIMS(count, width)));
    rows = tn_reshape(rows, TN_DIMS(count));
    if (combine == tn_add)
        table =
            tn_add(table, tn_scatter_add(updates, tn_broadcast(along_axis(rows, 0, 2), tn_shape(updates)), 0, length));
    else
        table = scatter_in_rounds(call, table, rows, updates, combine);
    return tn_reshape(table, tn_shape(x));
}

static tn_array *scatter_elements(Call *call) {
    tn_array *x = call_input(call, 0), *indices = call_ranked(call, 1, tn_rank(x), tn_rank(x));
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    tn_array *rows = tn_full(call->job.context, TN_I64, tn_shape(indices), 0);
    for (int other = 0; other < tn_rank(x); other++)
        rows = descend(call, rows, other == axis ? indices : positions_along(indices, other), tn_dim(x, other));
    return scatter(call, x, tn_rank(x), rows, call_input(call, 2));
}

static tn_array *scatter_nd(Call *call) {
    tn_array *x = call_input(call, 0);
    int depth;
    tn_array *rows = tuple_rows(call, x, call_ranked(call, 1, 1, TN_MAX_RANK), 0, &depth);
    return scatter(call, x, depth, rows, call_input(call, 2));
}

static tn_array *reverse_sequence(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, TN_MAX_RANK);
    int time = call_axis(call, call_int(call, "time_axis", 0), 2);
    tn_array *lengths =
        along_axis(call_input(call, 1), call_axis(call, call_int(call, "batch_axis", 1), 2), tn_rank(x));
    tn_array *steps = positions_along(x, time);
    return tn_gather_along(x, tn_where(tn_less(steps, lengths), tn_add_scalar(tn_sub(lengths, steps), -1), steps),
                           time);
}

const Operator indexing_operators[] = {
    {"Gather", gather, .attributes = "axis"},
    {"GatherElements", gather_elements, .attributes = "axis"},
    {"GatherND", gather_nd, .attributes = "batch_dims"},
    {"Scatter", scatter_elements, .attributes = "axis"},
    {"ScatterElements", scatter_elements, .attributes = "axis reduction"},
    {"ScatterND", scatter_nd, .attributes = "reduction"},
    {"ReverseSequence", reverse_sequence, .attributes = "batch_axis time_axis"},
    {.name = NULL},
};
