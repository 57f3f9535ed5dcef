#include "nn/check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Keeps sums and products of a few sizes far from overflow. */
#define MAX_EXTENT (INT64_C(1) << 30)

tn_array *nn_fail(tn_context *context, const char *format, ...) {
    if (!context)
        return NULL;
    Error *error = context_error(context);
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(error, TN_ERROR_ARGUMENT, "%s", message);
    return NULL;
}

bool nn_given(const char *operation, tn_array *x, const char *what, const tn_array *other) {
    if (x && other)
        return true;
    nn_fail(tn_context_of(x ? x : other), "%s: a null handle was given for the %s", operation, x ? what : "input");
    return false;
}

bool nn_fits(const char *operation, tn_array *x, const char *what, const tn_array *other, tn_dims wanted) {
    if (!other || dims_equal(tn_shape(other), wanted))
        return true;
    nn_fail(tn_context_of(other), "%s: for an input of shape %s, the %s must have shape %s, not %s", operation,
            dims_text(tn_shape(x)).text, what, dims_text(wanted).text, dims_text(tn_shape(other)).text);
    return false;
}

bool nn_has_rank(const char *operation, tn_array *x, int least, int most, const char *layout) {
    if (x && tn_rank(x) >= least && tn_rank(x) <= most)
        return true;
    nn_fail(tn_context_of(x), "%s: the input must be %s, but has shape %s", operation, layout,
            dims_text(tn_shape(x)).text);
    return false;
}

bool nn_is_image(const char *operation, tn_array *x) {
    return nn_has_rank(operation, x, 3, 2 + MAX_SPATIAL_AXES, "[batch, channels] and 1 to 3 spatial axes");
}

bool nn_find_axis(const char *operation, tn_array *x, int *axis) {
    int rank = tn_rank(x);
    if (*axis < -rank || *axis >= rank) {
        nn_fail(tn_context_of(x), "%s: shape %s has no axis %d", operation, dims_text(tn_shape(x)).text, *axis);
        return false;
    }
    *axis += *axis < 0 ? rank : 0;
    return true;
}

bool nn_spread(const char *operation, tn_array *x, const char *what, tn_dims *list, int64_t fallback, int64_t least) {
    tn_dims spread = {.count = tn_rank(x) - 2};
    if (list->count != 0 && list->count != 1 && list->count != spread.count) {
        nn_fail(tn_context_of(x), "%s: the %s has %d numbers, but shape %s has %d spatial axes", operation, what,
                list->count, dims_text(tn_shape(x)).text, spread.count);
        return false;
    }
    for (int i = 0; i < spread.count; i++) {
        spread.at[i] = list->count == 0 ? fallback : list->at[list->count == 1 ? 0 : i];
        if (spread.at[i] < least || spread.at[i] > MAX_EXTENT) {
            nn_fail(tn_context_of(x), "%s: the %s %s must be from %" PRId64 " to %" PRId64, operation, what,
                    dims_text(*list).text, least, MAX_EXTENT);
            return false;
        }
    }
    *list = spread;
    return true;
}

bool nn_is_real(const tn_array *x) {
    tn_dtype type = tn_type(x);
    return type == TN_F32 || type == TN_F64 || type == TN_F16 || type == TN_BF16;
}

tn_array *nn_as_real(tn_array *x) {
    return nn_is_real(x) ? x : tn_cast(x, TN_F32);
}

tn_dims nn_axes(int first, int end) {
    tn_dims axes = {0};
    for (int axis = first; axis < end && axes.count < TN_MAX_RANK; axis++)
        axes.at[axes.count++] = axis;
    return axes;
}

tn_dims nn_lengths(const tn_array *x, int first, int end) {
    tn_dims lengths = nn_axes(first, end);
    for (int i = 0; i < lengths.count; i++)
        lengths.at[i] = tn_dim(x, first + i);
    return lengths;
}

tn_array *nn_align(tn_array *x, int axis, int rank) {
    tn_dims shape = nn_axes(0, rank);
    for (int i = 0; i < shape.count; i++)
        shape.at[i] = i >= axis && i < axis + tn_rank(x) ? tn_dim(x, i - axis) : 1;
    return tn_reshape(x, shape);
}
