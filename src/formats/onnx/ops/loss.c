/* The two losses of ONNX. */
#include "formats/onnx/operator.h"

static tn_array *negative_log_likelihood_of(Call *call, tn_array *log_probabilities) {
    tn_array *labels = call_input(call, 1), *counted = tn_equal(labels, labels);
    if (call_has_attribute(call, "ignore_index"))
        counted = with_number(tn_not_equal, tn_cast(labels, TN_I64), (double)call_int(call, "ignore_index", 0));
    labels = where_else(counted, labels, 0);
    tn_array *picked = remove_axis(tn_gather_along(log_probabilities, insert_axis(call, labels, 1), 1), 1);
    tn_array *weights = call_has_input(call, 2) ? tn_gather(call_input(call, 2), labels, 0) : tn_scalar_like(picked, 1);
    tn_array *terms = where_else(counted, tn_mul(tn_neg(picked), weights), 0);
    enum { MEAN, SUM, NONE };
    int reduction = call_choice(call, "reduction", "mean sum none");
    if (reduction == NONE)
        return terms;
    tn_array *total = tn_sum(terms, TN_NO_DIMS, false);
    return reduction == SUM ? total : tn_div(total, tn_sum(where_else(counted, weights, 0), TN_NO_DIMS, false));
}

static tn_array *negative_log_likelihood(Call *call) {
    return negative_log_likelihood_of(call, call_ranked(call, 0, 2, TN_MAX_RANK));
}

static tn_array *softmax_cross_entropy(Call *call) {
    tn_array *log_probabilities = tn_log_softmax(call_ranked(call, 0, 2, TN_MAX_RANK), 1);
    call_output(call, 1, log_probabilities, call->type);
    return negative_log_likelihood_of(call, log_probabilities);
}

const Operator loss_operators[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood, "ignore_index reduction", .flags = TAKES_SETTINGS},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, "ignore_index reduction", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
