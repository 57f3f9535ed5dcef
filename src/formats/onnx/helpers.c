/* Small steps that many operators share. */
#include "formats/onnx/operator.h"
#include "formats/onnx/small_reals.h"

#include <string.h>

enum { INTS_PER_STEP = 256 /* so that host tables count against the limit of a pass */ };

int word_position(const char *words, const char *word) {
    for (int position = 0; *words; position++) {
        size_t length = strcspn(words, " ");
        if (length == strlen(word) && memcmp(words, word, length) == 0)
            return position;
        words += length + (words[length] == ' ');
    }
    return -1;
}

tn_array *call_check(Call *call, tn_array *x) {
    job_check(call->job);
    if (!x)
        CALL_MALFORMED(call, "an input is missing");
    return x;
}

int call_axis(Call *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        job_fail(call->job, TN_ERROR_ARGUMENT, "there is no axis %lld among %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

tn_dims call_axes(Call *call, Ints axes, int rank) {
    tn_dims dims = call_dims(call, axes);
    for (int i = 0; i < dims.count; i++) {
        dims.at[i] = call_axis(call, dims.at[i], rank);
        for (int j = 0; j < i; j++)
            if (dims.at[j] == dims.at[i])
                CALL_MALFORMED(call, "axis %d is named twice", (int)dims.at[i]);
    }
    return dims;
}

void call_append(Call *call, tn_dims *dims, int64_t value) {
    if (dims->count == TN_MAX_RANK)
        CALL_UNSUPPORTED(call, "an array has at most %d axes", TN_MAX_RANK);
    dims->at[dims->count++] = value;
}

tn_dims call_dims(Call *call, Ints list) {
    tn_dims dims = {0};
    for (int64_t i = 0; i < list.count; i++)
        call_append(call, &dims, list.at[i]);
    return dims;
}

static void spend_on_table(Call *call, int64_t count) {
    if (count < 0 || count > MAX_HOST_COUNT)
        CALL_UNSUPPORTED(call, "this needs a table of more than %d positions", MAX_HOST_COUNT);
    build_spend(call->build, count / INTS_PER_STEP);
}

Ints call_new_ints(Call *call, int64_t count) {
    spend_on_table(call, count);
    return (Ints){ARENA_NEW(call->job.arena, int64_t, count), count};
}

Reals call_new_reals(Call *call, int64_t count) {
    spend_on_table(call, count);
    return (Reals){ARENA_NEW(call->job.arena, double, count), count};
}

tn_array *call_converted(Call *call, tn_array *x) {
    if (!is_small_real(call->type))
        return x;
    return small_real_round(call_check(call, x), call->type, call_int(call, "saturate", 1) != 0,
                            (Rounding)call_choice(call, "round_mode", "up down nearest"));
}

tn_array *call_int_array(Call *call, const int64_t *values, tn_dims shape) {
    return tn_from_data(call->job.context, TN_I64, shape, values, (size_t)shape_count(shape) * sizeof *values);
}

tn_array *call_real_array(Call *call, const double *values, tn_dims shape, tn_array *like) {
    size_t count = (size_t)shape_count(shape);
    if (tn_type(like) == TN_F64)
        return tn_from_data(call->job.context, TN_F64, shape, values, count * sizeof *values);
    float *singles = ARENA_NEW(call->job.arena, float, count);
    for (size_t i = 0; i < count; i++)
        singles[i] = (float)values[i];
    return tn_from_data(call->job.context, TN_F32, shape, singles, count * sizeof *singles);
}

bool is_real_array(const tn_array *x) {
    return type_is_real(tn_type(x));
}

tn_dims axis_range(int first, int end) {
    tn_dims axes = {0};
    for (int axis = first; axis < end; axis++)
        axes.at[axes.count++] = axis;
    return axes;
}

int64_t length_of_axes(const tn_array *x, int first, int end) {
    tn_dims shape = tn_shape(x);
    return dims_product(&shape, first, end);
}

tn_array *insert_axis(Call *call, tn_array *x, int axis) {
    tn_dims shape = {0};
    for (int i = 0; i <= tn_rank(x); i++)
        call_append(call, &shape, i == axis ? 1 : tn_dim(x, i - (i > axis)));
    return tn_reshape(x, shape);
}

tn_array *remove_axis(tn_array *x, int axis) {
    tn_dims shape = {0};
    for (int i = 0; i < tn_rank(x); i++)
        if (i != axis)
            shape.at[shape.count++] = tn_dim(x, i);
    return tn_reshape(x, shape);
}

tn_array *take_at(tn_array *x, int axis, int64_t position) {
    return remove_axis(tn_slice(x, axis, position, position + 1, 1), axis);
}

tn_array *move_axis(tn_array *x, int from, int to) {
    tn_dims order = {.count = tn_rank(x)};
    for (int i = 0, next = 0; i < order.count; i++) {
        next += next == from;
        order.at[i] = i == to ? from : next++;
    }
    return tn_permute(x, order);
}

tn_array *along_axis(tn_array *vector, int axis, int rank) {
    tn_dims shape = {.count = rank};
    for (int i = 0; i < rank; i++)
        shape.at[i] = i == axis ? tn_size(vector) : 1;
    return tn_reshape(vector, shape);
}

tn_array *positions_along(tn_array *x, int axis) {
    return along_axis(tn_arange(tn_context_of(x), TN_I64, tn_dim(x, axis)), axis, tn_rank(x));
}

tn_array *wrap_indices(Call *call, tn_array *indices, int64_t length) {
    if (is_real_array(call_check(call, indices)))
        CALL_MALFORMED(call, "indices must be integers");
    return tn_where(with_number(tn_less, indices, 0), tn_add_scalar(indices, (double)length), indices);
}

tn_array *where_else(tn_array *condition, tn_array *x, double otherwise) {
    return tn_where(condition, x, tn_scalar_like(x, otherwise));
}
