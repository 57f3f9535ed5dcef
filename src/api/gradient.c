#include "graph/gradient.h"

#include "api/internal.h"

static bool check_request(Node *scalar, Node *const *values, int count, Node **gradients) {
    if (count < 0 || (count && (!values || !gradients)))
        return refuse(owner(scalar), "gradients: the list of values or of gradients is missing");
    if (scalar->size != 1 || !type_is_real(scalar->type))
        return refuse(owner(scalar), "gradients: needs one real number, but has %s of shape %s",
                      tn_dtype_name(scalar->type), dims_text(scalar->shape).text);
    for (int i = 0; i < count; i++) {
        if (!check_pair("gradients", scalar, values[i]))
            return false;
        if (!type_is_real(values[i]->type))
            return refuse(owner(scalar), "gradients: value %d is %s, which has no gradient", i,
                          tn_dtype_name(values[i]->type));
    }
    return true;
}

tn_status tn_gradients(tn_array *scalar, tn_array *const *values, int count, tn_array **gradients) {
    tn_status status = scalar && check_request(scalar, values, count, gradients)
                           ? graph_gradients(scalar, values, count, gradients)
                           : TN_ERROR_ARGUMENT;
    for (int i = 0; status && gradients && i < count; i++)
        gradients[i] = NULL;
    return status;
}

tn_array *tn_gradient(tn_array *scalar, tn_array *value) {
    Node *gradient = NULL;
    tn_gradients(scalar, &value, 1, &gradient);
    return gradient;
}
