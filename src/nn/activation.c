#include "nn/check.h"
#include "tenon/nn.h"

#include <math.h>

static tn_array *is_positive(tn_array *x) {
    return tn_greater(x, tn_scalar_like(x, 0));
}

tn_array *tn_relu(tn_array *x) {
    return tn_maximum(x, tn_scalar_like(x, 0));
}

tn_array *tn_relu6(tn_array *x) {
    return tn_clamp(x, 0, 6);
}

tn_array *tn_leaky_relu(tn_array *x, double slope) {
    return tn_where(is_positive(x), x, tn_mul_scalar(x, slope));
}

tn_array *tn_prelu(tn_array *x, tn_array *slopes) {
    if (!nn_given("prelu", x, "slopes", slopes))
        return NULL;
    bool shared = tn_size(slopes) == 1;
    if (!shared && !nn_fits("prelu", x, "slopes", slopes, TN_DIMS(tn_dim(x, 1))))
        return NULL;
    slopes = shared ? tn_reshape(slopes, TN_NO_DIMS) : nn_align(slopes, 1, tn_rank(x));
    return tn_where(is_positive(x), x, tn_mul(x, slopes));
}

tn_array *tn_elu(tn_array *x, double alpha) {
    tn_array *positive = is_positive(x);
    /* An overflow in the unused branch would make the gradient NaN. */
    tn_array *negative_part = tn_where(positive, tn_scalar_like(x, 0), x);
    return tn_where(positive, x, tn_mul_scalar(tn_expm1(negative_part), alpha));
}

tn_array *tn_gelu(tn_array *x) {
    return tn_mul(tn_mul_scalar(x, 0.5), tn_add_scalar(tn_erf(tn_mul_scalar(x, sqrt(0.5))), 1));
}

tn_array *tn_silu(tn_array *x) {
    return tn_mul(x, tn_sigmoid(x));
}

tn_array *tn_softplus(tn_array *x) {
    /* With max and abs in place of `where`, the gradient at 0 would not be 1/2. */
    tn_array *positive = is_positive(x);
    return tn_add(tn_where(positive, x, tn_scalar_like(x, 0)), tn_log1p(tn_exp(tn_where(positive, tn_neg(x), x))));
}

tn_array *tn_scaled_tanh(tn_array *x) {
    return tn_mul_scalar(tn_tanh(tn_mul_scalar(x, 0.66667)), 1.7159);
}

tn_array *tn_threshold(tn_array *x, double threshold, double value) {
    x = nn_as_real(x);
    return tn_where(tn_less_equal(x, tn_scalar_like(x, threshold)), tn_scalar_like(x, value), x);
}

/* Softmax ignores a shift, and this one keeps e^x in range. */
static tn_array *below_maximum(const char *operation, tn_array *x, int axis) {
    if (!nn_find_axis(operation, x, &axis))
        return NULL;
    x = nn_as_real(x);
    return tn_sub(x, tn_max(tn_stop_gradient(x), TN_DIMS(axis), true));
}

tn_array *tn_softmax(tn_array *x, int axis) {
    tn_array *powers = tn_exp(below_maximum("softmax", x, axis));
    return tn_div(powers, tn_sum(powers, TN_DIMS(axis), true));
}

tn_array *tn_log_softmax(tn_array *x, int axis) {
    tn_array *shifted = below_maximum("log_softmax", x, axis);
    return tn_sub(shifted, tn_log(tn_sum(tn_exp(shifted), TN_DIMS(axis), true)));
}
