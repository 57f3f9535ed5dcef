#include "tenon/loss.h"

#include "base/integer.h"
#include "nn/check.h"
#include "tenon/nn.h"

#include <math.h>

static const tn_loss_options *or_defaults(const tn_loss_options *options) {
    static const tn_loss_options defaults = {0};
    return options ? options : &defaults;
}

static tn_array *sum_of_all(tn_array *x) {
    return tn_sum(x, TN_NO_DIMS, false);
}

/* Weighs and reduces the terms. `shares`, if not NULL, is what each term adds to the mean's divisor. */
static tn_array *reduce(const char *operation, tn_array *terms, tn_array *shares, const tn_loss_options *options) {
    tn_array *weights = options->weights;
    if (!terms || !nn_fits(operation, terms, "weights", weights,
                           tn_rank(weights) == 1 ? TN_DIMS(tn_dim(terms, 0)) : tn_shape(terms)))
        return NULL;
    if (weights) {
        weights = nn_align(tn_cast(weights, tn_type(terms)), 0, tn_rank(terms));
        terms = tn_mul(terms, weights);
        shares = shares ? tn_mul(shares, weights) : tn_broadcast(weights, tn_shape(terms));
    }
    switch (options->reduction) {
    case TN_REDUCE_NONE: return terms;
    case TN_REDUCE_SUM: return sum_of_all(terms);
    case TN_REDUCE_MEAN: break;
    default: return nn_fail(tn_context_of(terms), "%s: there is no reduction %d", operation, (int)options->reduction);
    }
    if (!shares)
        return tn_mul_scalar(sum_of_all(terms), 1 / (double)max64(tn_size(terms), 1));
    tn_array *total = sum_of_all(shares);
    return tn_div(sum_of_all(terms), tn_where(total, total, tn_scalar_like(total, 1)));
}

/* ---- Classes ---- */

static bool has_classes(const char *operation, tn_array *logits, tn_array *labels) {
    return nn_given(operation, logits, "labels", labels) &&
           nn_has_rank(operation, logits, 2, TN_MAX_RANK, "[batch, classes, ...]");
}

static bool labels_fit(const char *operation, tn_array *logits, tn_array *labels) {
    tn_dims shape = nn_lengths(logits, 1, tn_rank(logits));
    shape.at[0] = tn_dim(logits, 0);
    if (!has_classes(operation, logits, labels) || !nn_fits(operation, logits, "labels", labels, shape))
        return false;
    if (nn_is_real(labels))
        nn_fail(tn_context_of(labels), "%s: labels of shape %s must be integers, not %s", operation,
                dims_text(shape).text, tn_dtype_name(tn_type(labels)));
    return !nn_is_real(labels);
}

/* Wide enough to compare with any class or ignored label. */
static tn_array *widened(tn_array *labels) {
    return tn_type(labels) == TN_I64 ? labels : tn_cast(labels, TN_I32);
}

/* True where the class is the label, in the shape of `logits`. */
static tn_array *one_hot(tn_array *logits, tn_array *labels) {
    tn_dims shape = tn_shape(logits);
    int64_t classes = shape.at[1];
    shape.at[1] = 1;
    tn_array *all = nn_align(tn_arange(tn_context_of(logits), TN_I32, classes), 1, shape.count);
    return tn_equal(tn_reshape(tn_check_indices(labels, classes), shape), all);
}

static tn_array *sum_over_classes(tn_array *x) {
    return tn_sum(x, TN_DIMS(1), false);
}

static tn_array *at_label(tn_array *x, tn_array *is_label) {
    return sum_over_classes(tn_where(is_label, x, tn_scalar_like(x, 0)));
}

/* Each class's negative log-probability, times its weight. */
static tn_array *class_costs(tn_array *logits, tn_array *class_weights) {
    return tn_scale_bias(tn_neg(tn_log_softmax(logits, 1)), class_weights, NULL, 1);
}

static tn_array *smoothed(tn_array *terms, tn_array *logits, const tn_loss_options *options) {
    if (options->smoothing == 0)
        return terms;
    tn_array *spread = tn_mean(class_costs(logits, options->class_weights), TN_DIMS(1), false);
    return tn_add(tn_mul_scalar(terms, 1 - options->smoothing), tn_mul_scalar(spread, options->smoothing));
}

static tn_array *entropy_with_labels(tn_array *logits, tn_array *labels, const tn_loss_options *options) {
    tn_array *counted = NULL, *shares = NULL;
    if (options->ignore) {
        counted = tn_not_equal(labels, tn_scalar_like(labels, (double)options->ignored_label));
        labels = tn_where(counted, labels, tn_scalar_like(labels, 0));
    }
    /* Unlike a pick from log_softmax, this form's gradient needs no further sum over the classes. */
    tn_array *shifted = tn_sub(logits, tn_max(tn_stop_gradient(logits), TN_DIMS(1), true));
    tn_array *terms = tn_sub(tn_log(sum_over_classes(tn_exp(shifted))), at_label(shifted, one_hot(logits, labels)));
    if (options->class_weights) {
        shares = tn_gather(options->class_weights, labels, 0);
        terms = tn_mul(terms, shares);
    }
    terms = smoothed(terms, logits, options);
    if (counted) {
        tn_array *zero = tn_scalar_like(terms, 0);
        shares = tn_where(counted, shares ? shares : tn_scalar_like(terms, 1), zero);
        terms = tn_where(counted, terms, zero);
    }
    return reduce("cross_entropy", terms, shares, options);
}

tn_array *tn_cross_entropy(tn_array *logits, tn_array *labels, const tn_loss_options *options) {
    options = or_defaults(options);
    if (!has_classes("cross_entropy", logits, labels) ||
        !nn_fits("cross_entropy", logits, "class weights", options->class_weights, TN_DIMS(tn_dim(logits, 1))))
        return NULL;
    if (!(options->smoothing >= 0 && options->smoothing <= 1))
        return nn_fail(tn_context_of(logits), "cross_entropy: the smoothing must be from 0 to 1");
    logits = nn_as_real(logits);
    if (nn_is_real(labels) && dims_equal(tn_shape(labels), tn_shape(logits))) {
        tn_array *terms = sum_over_classes(tn_mul(labels, class_costs(logits, options->class_weights)));
        return reduce("cross_entropy", smoothed(terms, logits, options), NULL, options);
    }
    return labels_fit("cross_entropy", logits, labels) ? entropy_with_labels(logits, widened(labels), options) : NULL;
}

tn_array *tn_hinge_loss(tn_array *scores, tn_array *labels, bool squared, const tn_loss_options *options) {
    if (!labels_fit("hinge_loss", scores, labels) || !nn_has_rank("hinge_loss", scores, 2, 2, "[batch, classes]"))
        return NULL;
    tn_array *is_label = one_hot(scores, widened(labels));
    tn_array *shortfalls = tn_relu(tn_add_scalar(tn_sub(scores, nn_align(at_label(scores, is_label), 0, 2)), 1));
    shortfalls = tn_where(is_label, tn_scalar_like(shortfalls, 0), squared ? tn_square(shortfalls) : shortfalls);
    return reduce("hinge_loss", tn_mean(shortfalls, TN_DIMS(1), false), NULL, or_defaults(options));
}

tn_array *tn_accuracy(tn_array *logits, tn_array *labels) {
    if (!labels_fit("accuracy", logits, labels))
        return NULL;
    return tn_mean(tn_equal(tn_argmax(logits, TN_DIMS(1), false), labels), TN_NO_DIMS, false);
}

/* ---- Real targets ---- */

/* Broadcasting is refused: [n, 1] against [n] would silently compare every pair. */
static bool targets_fit(const char *operation, tn_array *x, tn_array *targets) {
    return nn_given(operation, x, "targets", targets) && nn_fits(operation, x, "targets", targets, tn_shape(x));
}

static tn_array *difference(const char *operation, tn_array *x, tn_array *targets) {
    return targets_fit(operation, x, targets) ? tn_sub(nn_as_real(x), targets) : NULL;
}

tn_array *tn_binary_cross_entropy(tn_array *logits, tn_array *targets, const tn_loss_options *options) {
    if (!targets_fit("binary_cross_entropy", logits, targets))
        return NULL;
    tn_array *terms = tn_sub(tn_softplus(logits), tn_mul(logits, targets));
    return reduce("binary_cross_entropy", terms, NULL, or_defaults(options));
}

tn_array *tn_squared_loss(tn_array *x, tn_array *targets, const tn_loss_options *options) {
    return reduce("squared_loss", tn_square(difference("squared_loss", x, targets)), NULL, or_defaults(options));
}

tn_array *tn_l1_loss(tn_array *x, tn_array *targets, const tn_loss_options *options) {
    return reduce("l1_loss", tn_abs(difference("l1_loss", x, targets)), NULL, or_defaults(options));
}

tn_array *tn_huber_loss(tn_array *x, tn_array *targets, double delta, const tn_loss_options *options) {
    if (!(delta > 0))
        return nn_fail(tn_context_of(x), "huber_loss: delta must be positive");
    tn_array *error = difference("huber_loss", x, targets), *size = tn_abs(error);
    tn_array *terms = tn_where(tn_less(size, tn_scalar_like(size, delta)), tn_mul_scalar(tn_square(error), 0.5),
                               tn_mul_scalar(tn_add_scalar(size, -delta / 2), delta));
    return reduce("huber_loss", terms, NULL, or_defaults(options));
}

tn_array *tn_contrastive_loss(tn_array *a, tn_array *b, tn_array *similar, double margin,
                              const tn_loss_options *options) {
    if (!nn_given("contrastive_loss", a, "similarity flags", similar) ||
        !nn_fits("contrastive_loss", a, "similarity flags", similar, TN_DIMS(tn_dim(a, 0))))
        return NULL;
    tn_array *square = tn_sum(tn_flatten(tn_square(difference("contrastive_loss", a, b))), TN_DIMS(1), false);
    /* The floor keeps the root's slope finite for equal rows. */
    tn_array *distance = tn_sqrt(tn_clamp(square, 1e-30, INFINITY));
    tn_array *shortfall = tn_relu(tn_add_scalar(tn_neg(distance), margin));
    tn_array *terms = tn_mul_scalar(tn_where(similar, square, tn_square(shortfall)), 0.5);
    return reduce("contrastive_loss", terms, NULL, or_defaults(options));
}
