#include "api/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

Node *refuse(tn_context *context, const char *format, ...) {
    char message[sizeof context->error.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(&context->error, TN_ERROR_ARGUMENT, "%s", message);
    return NULL;
}

tn_status failure_status(tn_context *context) {
    if (!context)
        return TN_ERROR_ARGUMENT;
    refuse(context, "a handle is null");
    return context->error.status;
}

DimsText dims_text(tn_dims dims) {
    DimsText result = {"["};
    size_t length = 1;
    for (int i = 0; i < dims.count && i < TN_MAX_RANK; i++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64, i ? ", " : "",
                                   dims.at[i]);
    result.text[length] = ']';
    return result;
}

bool is_open(tn_context *context) {
    if (context && !context->runtime)
        error_set(&context->error, context->open_failure.status, "%s", context->open_failure.message);
    return context && context->runtime;
}

bool check_pair(const char *name, const Node *a, const Node *b) {
    if (a && b && a->graph == b->graph)
        return true;
    if (a || b)
        refuse(owner(a ? a : b), "%s: %s", name,
               a && b ? "the arrays belong to different contexts" : "an array is null");
    return false;
}

bool check_dims(tn_context *context, const char *name, tn_dims dims) {
    if (dims.count < 0 || dims.count > TN_MAX_RANK)
        return refuse(context, "%s: a list has %d entries; the limit is %d", name, dims.count, TN_MAX_RANK);
    return true;
}

bool check_shape(tn_context *context, const char *name, tn_dims shape) {
    if (!check_dims(context, name, shape))
        return false;
    int64_t size = 1;
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] < 0)
            return refuse(context, "%s: the shape %s has a negative length", name, dims_text(shape).text);
        if (shape.at[axis] > MAX_ELEMENTS / size)
            return refuse(context, "%s: the shape %s has more than 2^40 elements", name, dims_text(shape).text);
        size *= shape.at[axis] ? shape.at[axis] : 1;
    }
    return true;
}

bool check_type(tn_context *context, const char *name, tn_dtype type) {
    return tn_dtype_size(type) || refuse(context, "%s: %d is not a type", name, (int)type);
}

bool check_integers(const char *name, const Node *x) {
    return !type_is_real(x->type) || refuse(owner(x), "%s: needs integers, but the array of shape %s is %s", name,
                                            dims_text(x->shape).text, tn_dtype_name(x->type));
}

bool check_axis(const char *name, const Node *x, int *axis) {
    if (!x)
        return false;
    if (*axis < -x->shape.count || *axis >= x->shape.count)
        return refuse(owner(x), "%s: the shape %s has no axis %d", name, dims_text(x->shape).text, *axis);
    *axis += *axis < 0 ? x->shape.count : 0;
    return true;
}

tn_dtype common_type(tn_dtype a, tn_dtype b) {
    bool ties = a != b && type_traits[a].rank == type_traits[b].rank;
    return ties ? TN_F32 : type_traits[a].rank > type_traits[b].rank ? a : b;
}

Node *as_real(Node *x) {
    return x && !type_is_real(x->type) ? node_cast(x, TN_F32) : x;
}

bool common_shape(tn_dims a, tn_dims b, tn_dims *common) {
    const tn_dims *shorter = a.count < b.count ? &a : &b;
    *common = a.count < b.count ? b : a;
    for (int axis = 0; axis < shorter->count; axis++) {
        int64_t *length = &common->at[common->count - shorter->count + axis];
        if (*length == 1)
            *length = shorter->at[axis];
        else if (shorter->at[axis] != 1 && shorter->at[axis] != *length)
            return false;
    }
    return true;
}

Node *fit_to(const char *name, Node *x, tn_dtype type, tn_dims shape) {
    tn_dims common;
    if (!x)
        return NULL;
    if (!common_shape(x->shape, shape, &common) || !dims_equal(common, shape))
        return refuse(owner(x), "%s: the shape %s does not broadcast to %s", name, dims_text(x->shape).text,
                      dims_text(shape).text);
    return node_broadcast(node_cast(x, type), shape);
}

tn_status copy_versioned(void *known, size_t size, const void *given, Error *error) {
    size_t given_size = given ? *(const size_t *)given : 0;
    if (given && given_size < sizeof(size_t))
        return error_set(error, TN_ERROR_ARGUMENT, "the `size` field of the options isn't set");
    if (given)
        memcpy(known, given, given_size < size ? given_size : size);
    return TN_OK;
}
