#include "api/internal.h"

tn_array *tn_random_key(tn_array *key, tn_array *data) {
    const char *name = "random_key";
    tn_dims shape;
    if (!check_pair(name, key, data) || !check_integers(name, key) || !check_integers(name, data))
        return NULL;
    if (!common_shape(key->shape, data->shape, &shape))
        return refuse(owner(key), "%s: the shapes %s and %s do not broadcast", name, dims_text(key->shape).text,
                      dims_text(data->shape).text);
    key = fit_to(name, key, TN_I32, shape);
    return node_binary(OP_HASH, key, fit_to(name, data, TN_I32, shape));
}

/* 32 random bits for each element. */
static Node *random_bits(const char *name, Node *key, tn_dims shape) {
    if (!key || !check_integers(name, key) || !check_shape(owner(key), name, shape))
        return NULL;
    tn_dims per_key = shape, per_element = shape, start = shape;
    start.count = key->shape.count;
    if (start.count > shape.count || !dims_equal(start, key->shape))
        return refuse(owner(key), "%s: the key's shape %s is not the start of %s", name, dims_text(key->shape).text,
                      dims_text(shape).text);
    for (int axis = 0; axis < shape.count; axis++)
        (axis < start.count ? &per_element : &per_key)->at[axis] = 1;
    Node *position = node_iota(key->graph, TN_I32, dims_product(&shape, start.count, shape.count));
    return tn_random_key(node_reshape(key, per_key), node_reshape(position, per_element));
}

static Node *unit_interval(Node *bits) {
    return tn_mul_scalar(node_cast(tn_and(bits, node_like(bits, 0xffffff)), TN_F32), 0x1p-24);
}

tn_array *tn_random_uniform(tn_array *key, tn_dims shape) {
    return unit_interval(random_bits("random_uniform", key, shape));
}

/* Box and Muller's method. */
tn_array *tn_random_normal(tn_array *key, tn_dims shape) {
    Node *bits = random_bits("random_normal", key, shape);
    Node *radius = tn_sqrt(tn_mul_scalar(tn_log(tn_add_scalar(unit_interval(bits), 0x1p-24)), -2));
    Node *angle = tn_mul_scalar(unit_interval(tn_random_key(bits, node_like(bits, 1))), 6.283185307179586);
    return tn_mul(radius, tn_cos(angle));
}

/* The largest logit after adding Gumbel noise, for which the uniform numbers must be neither 0 nor 1. */
tn_array *tn_random_choice(tn_array *key, tn_array *logits) {
    int axis = -1;
    if (!check_pair("random_choice", key, logits) || !check_axis("random_choice", logits, &axis))
        return NULL;
    Node *uniform = unit_interval(random_bits("random_choice", key, logits->shape));
    uniform = tn_add_scalar(tn_mul_scalar(uniform, 1 - 0x1p-23), 0x1p-24);
    return tn_argmax(tn_sub(logits, tn_log(tn_neg(tn_log(uniform)))), TN_DIMS(axis), false);
}
