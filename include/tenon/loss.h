/* Losses. Axis 0 counts the examples. Results belong to the current scope; arguments are borrowed. */
#ifndef TENON_LOSS_H
#define TENON_LOSS_H

#include "tenon/array.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tn_reduction {
    TN_REDUCE_MEAN = 0, /* the weighted mean; 0 if all weights are 0 */
    TN_REDUCE_SUM = 1,
    TN_REDUCE_NONE = 2 /* the weighted terms */
} tn_reduction;

/* Start from zeros, which are the defaults, as is a NULL pointer to options. */
typedef struct tn_loss_options {
    tn_reduction reduction;
    tn_array *weights;       /* one for each example, or each term; 0 masks the padding of a short batch */
    tn_array *class_weights; /* cross-entropy: one for each class */
    double smoothing;        /* cross-entropy: the share of the target that is spread over all classes */
    bool ignore;             /* cross-entropy: whether terms with `ignored_label` are left out */
    int64_t ignored_label;
    int64_t reserved[4]; /* zeros */
} tn_loss_options;

/* Softmax cross-entropy. `logits` is [batch, classes, ...]. `labels` is integers, [batch, ...], checked as in
 * tn_gather; or probabilities, in the shape of `logits`. */
TN_API tn_array *tn_cross_entropy(tn_array *logits, tn_array *labels, const tn_loss_options *options);
/* The cross-entropy of sigmoid(logits). Here and in the next three, `targets` has the first argument's shape. */
TN_API tn_array *tn_binary_cross_entropy(tn_array *logits, tn_array *targets, const tn_loss_options *options);
/* (x - targets)^2 */
TN_API tn_array *tn_squared_loss(tn_array *x, tn_array *targets, const tn_loss_options *options);
/* |x - targets| */
TN_API tn_array *tn_l1_loss(tn_array *x, tn_array *targets, const tn_loss_options *options);
/* Half the square of the difference up to `delta`, and linear beyond. */
TN_API tn_array *tn_huber_loss(tn_array *x, tn_array *targets, double delta, const tn_loss_options *options);
/* The multi-class hinge on [batch, classes], as PyTorch's multi_margin_loss: max(0, 1 - the label's score + another
 * score), or its square, summed over the other classes and divided by the number of classes. */
TN_API tn_array *tn_hinge_loss(tn_array *scores, tn_array *labels, bool squared, const tn_loss_options *options);
/* With d the distance between rows of a and b: d^2 / 2 where `similar` is non-zero, else max(0, margin - d)^2 / 2. */
TN_API tn_array *tn_contrastive_loss(tn_array *a, tn_array *b, tn_array *similar, double margin,
                                     const tn_loss_options *options);
/* The share of `labels` at which `logits`, [batch, classes, ...], is largest. */
TN_API tn_array *tn_accuracy(tn_array *logits, tn_array *labels);

#ifdef __cplusplus
}
#endif
#endif
