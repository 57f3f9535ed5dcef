/* Losses, and Accuracy. Labels are reals that hold class numbers. */
#include "formats/caffe/layer.h"

#include <float.h>
#include <math.h>

enum { NORMALIZE_FULL, NORMALIZE_VALID, NORMALIZE_BATCH, NORMALIZE_NONE };
enum { HINGE_SQUARED = 2 };
#define SMALLEST_PROBABILITY 1e-20

/* The first two bottoms, around the axis of classes. */
typedef struct Scored {
    tn_array *scores; /* [outer, classes], or [outer, classes, inner] */
    tn_array *labels; /* i32, like scores without the classes; 0 where ignored */
    tn_array *valid;  /* like labels; 0 where ignored, else 1 */
    int64_t outer, classes;
} Scored;

static tn_array *total(tn_array *x) {
    return tn_sum(x, TN_NO_DIMS, false);
}

static tn_array *per_example(const Layer *layer, tn_array *terms, double factor) {
    return tn_mul_scalar(total(terms), factor / fmax((double)tn_dim(layer->bottoms[0], 0), 1));
}

/* Caffe bounds some values, and leaves their gradient as it was. */
static tn_array *bounded(tn_array *x, double low, double high) {
    return tn_add(tn_stop_gradient(tn_clamp(x, low, high)), tn_sub(x, tn_stop_gradient(x)));
}

static PbMessage loss_options(const Layer *layer) {
    return pb_message(layer->definition->message, "loss_param");
}

/* The bottom with this index, in another shape of as many elements. */
static tn_array *bottom_as(Layer *layer, int index, tn_dims shape) {
    REQUIRE(layer, tn_size(layer->bottoms[index]) == shape_size(shape),
            "a first bottom of shape %s needs %lld numbers in bottom %d, whose shape is %s",
            dims_text(tn_shape(layer->bottoms[0])).text, (long long)shape_size(shape), index + 1,
            dims_text(tn_shape(layer->bottoms[index])).text);
    return tn_reshape(layer->bottoms[index], shape);
}

static tn_array *valid_labels(Layer *layer, tn_array *labels, PbMessage options) {
    tn_dtype dtype = caffe_dtype(layer->caffe);
    if (!pb_has(options, "ignore_label"))
        return tn_full(layer->caffe->context, dtype, tn_shape(labels), 1);
    return tn_cast(tn_not_equal(labels, tn_scalar_like(labels, (double)pb_int(options, "ignore_label"))), dtype);
}

static Scored scored(Layer *layer, tn_array *scores, int axis, PbMessage options) {
    tn_dims shape = tn_shape(scores);
    int64_t outer = shape_size(shape_part(shape, 0, axis)), classes = tn_dim(scores, axis);
    int64_t inner = shape_size(shape_part(shape, axis + 1, shape.count));
    tn_array *labels = tn_cast(bottom_as(layer, 1, inner == 1 ? TN_DIMS(outer) : TN_DIMS(outer, inner)), TN_I32);
    tn_array *valid = valid_labels(layer, labels, options);
    labels = tn_check_indices(tn_where(valid, labels, tn_scalar_like(labels, 0)), classes);
    scores = tn_reshape(scores, inner == 1 ? TN_DIMS(outer, classes) : TN_DIMS(outer, classes, inner));
    caffe_check(layer->caffe);
    return (Scored){scores, labels, valid, outer, classes};
}

/* `x`, which is shaped as the labels, with an axis of length 1 for the classes. */
static tn_array *beside_scores(const Scored *batch, tn_array *x) {
    tn_dims shape = tn_shape(batch->scores);
    shape.at[1] = 1;
    return tn_reshape(x, shape);
}

/* Shaped as the scores: true at each label. */
static tn_array *label_places(const Scored *batch) {
    tn_array *classes = tn_arange(tn_context_of(batch->scores), TN_I32, batch->classes);
    return tn_equal(nn_align(classes, 1, tn_rank(batch->scores)), beside_scores(batch, batch->labels));
}

static tn_array *label_scores(const Scored *batch) {
    return tn_gather_along(batch->scores, beside_scores(batch, batch->labels), 1);
}

static tn_array *normalized(Layer *layer, tn_array *terms, tn_array *valid, int64_t outer, int64_t initial) {
    PbMessage options = loss_options(layer);
    int64_t mode = initial;
    if (pb_has(options, "normalization"))
        mode = pb_int(options, "normalization");
    else if (pb_has(options, "normalize"))
        mode = pb_bool(options, "normalize") ? NORMALIZE_VALID : NORMALIZE_BATCH;
    tn_array *sum = total(tn_mul(terms, valid));
    if (mode == NORMALIZE_VALID && pb_has(options, "ignore_label"))
        return tn_div(sum, tn_clamp(total(valid), 1, INFINITY));
    int64_t divisor = mode == NORMALIZE_NONE ? 1 : mode == NORMALIZE_BATCH ? outer : tn_size(valid);
    return tn_mul_scalar(sum, 1 / fmax((double)divisor, 1));
}

static void finish_softmax_loss(Layer *layer, const Scored *batch, tn_array *terms) {
    layer->tops[0] = normalized(layer, terms, batch->valid, batch->outer, NORMALIZE_VALID);
    if (layer->top_count == 2)
        layer->tops[1] = tn_reshape(tn_softmax(tn_stop_gradient(batch->scores), 1), tn_shape(layer->bottoms[0]));
}

static void build_softmax_loss(Layer *layer) {
    Scored batch = scored(layer, layer->bottoms[0], layer_axis(layer, layer->bottoms[0], "axis"), loss_options(layer));
    tn_array *terms = tn_cross_entropy(batch.scores, batch.labels, &(tn_loss_options){.reduction = TN_REDUCE_NONE});
    finish_softmax_loss(layer, &batch, bounded(terms, -INFINITY, -log((double)FLT_MIN)));
}

static void build_infogain_loss(Layer *layer) {
    Scored batch = scored(layer, layer->bottoms[0], layer_axis(layer, layer->bottoms[0], "axis"), loss_options(layer));
    REQUIRE(layer, layer->bottom_count == 3 || pb_has(layer->options, "source"),
            "it needs a source, or a third bottom");
    tn_array *gains =
        layer->bottom_count == 3 ? layer->bottoms[2] : layer_file_blob(layer, pb_string(layer->options, "source"));
    REQUIRE(layer, tn_size(gains) == batch.classes * batch.classes, "its matrix must be %lld by %lld",
            (long long)batch.classes, (long long)batch.classes);
    gains = tn_gather(tn_reshape(tn_stop_gradient(gains), TN_DIMS(batch.classes, batch.classes)), batch.labels, 0);
    tn_array *logs = bounded(tn_log_softmax(batch.scores, 1), log(SMALLEST_PROBABILITY), INFINITY);
    finish_softmax_loss(layer, &batch, tn_neg(tn_sum(tn_mul(tn_transpose(gains, 1, -1), logs), TN_DIMS(1), false)));
}

static void build_sigmoid_loss(Layer *layer) {
    tn_array *logits = layer_rows(layer->bottoms[0], 1);
    tn_array *targets = tn_stop_gradient(bottom_as(layer, 1, tn_shape(logits)));
    tn_array *terms = tn_binary_cross_entropy(logits, targets, &(tn_loss_options){.reduction = TN_REDUCE_NONE});
    tn_array *valid = valid_labels(layer, tn_cast(targets, TN_I32), loss_options(layer));
    layer->tops[0] = normalized(layer, terms, valid, tn_dim(logits, 0), NORMALIZE_BATCH);
}

static void build_euclidean_loss(Layer *layer) {
    tn_array *difference = tn_sub(layer->bottoms[0], bottom_as(layer, 1, tn_shape(layer->bottoms[0])));
    layer->tops[0] = per_example(layer, tn_square(difference), 0.5);
}

static void build_multinomial_loss(Layer *layer) {
    Scored batch = scored(layer, layer_rows(layer->bottoms[0], 1), 1, (PbMessage){0});
    layer->tops[0] = per_example(layer, tn_log(bounded(label_scores(&batch), SMALLEST_PROBABILITY, INFINITY)), -1);
}

static void build_hinge_loss(Layer *layer) {
    Scored batch = scored(layer, layer_rows(layer->bottoms[0], 1), 1, (PbMessage){0});
    tn_array *terms = tn_relu(tn_add_scalar(tn_where(label_places(&batch), tn_neg(batch.scores), batch.scores), 1));
    layer->tops[0] = per_example(layer, pb_int(layer->options, "norm") == HINGE_SQUARED ? tn_square(terms) : terms, 1);
}

static void build_contrastive_loss(Layer *layer) {
    tn_array *a = layer_rows(layer->bottoms[0], 1), *b = bottom_as(layer, 1, tn_shape(a));
    tn_array *similar = tn_cast(bottom_as(layer, 2, TN_DIMS(tn_dim(a, 0))), TN_I32);
    double margin = pb_real(layer->options, "margin");
    if (!pb_bool(layer->options, "legacy_version")) {
        layer->tops[0] = tn_contrastive_loss(a, b, similar, margin, NULL);
        return;
    }
    tn_array *squares = tn_sum(tn_square(tn_sub(a, b)), TN_DIMS(1), false);
    layer->tops[0] =
        per_example(layer, tn_where(similar, squares, tn_relu(tn_add_scalar(tn_neg(squares), margin))), 0.5);
}

static tn_array *share(tn_array *part, tn_array *whole, tn_dims axes) {
    return tn_div(tn_sum(part, axes, false), tn_clamp(tn_sum(whole, axes, false), 1, INFINITY));
}

static void build_accuracy(Layer *layer) {
    Scored batch = scored(layer, layer->bottoms[0], layer_axis(layer, layer->bottoms[0], "axis"), layer->options);
    int64_t k = pb_int(layer->options, "top_k");
    REQUIRE(layer, k <= batch.classes, "its top_k is more than the %lld classes", (long long)batch.classes);
    /* The label's own score is among those not below it, and so is every score if it is NaN. */
    tn_array *not_below = tn_cast(tn_not(tn_less(batch.scores, label_scores(&batch))), TN_I32);
    tn_array *rank = tn_sum(not_below, TN_DIMS(1), true), *valid = beside_scores(&batch, batch.valid);
    tn_array *correct = tn_mul(valid, tn_less_equal(rank, tn_scalar_like(rank, (double)k)));
    layer->tops[0] = share(correct, valid, TN_NO_DIMS);
    if (layer->top_count == 2)
        layer->tops[1] = share(tn_mul(correct, label_places(&batch)), tn_mul(valid, label_places(&batch)),
                               tn_rank(valid) == 3 ? TN_DIMS(0, 2) : TN_DIMS(0));
}

const LayerKind caffe_loss_layers[] = {
    {"Accuracy", "accuracy_param", {2, 2}, {1, 2}, build_accuracy, ROLE_PLAIN},
    {"ContrastiveLoss", "contrastive_loss_param", {3, 3}, {1, 1}, build_contrastive_loss, ROLE_LOSS},
    {"EuclideanLoss", "", {2, 2}, {1, 1}, build_euclidean_loss, ROLE_LOSS},
    {"HingeLoss", "hinge_loss_param", {2, 2}, {1, 1}, build_hinge_loss, ROLE_LOSS},
    {"InfogainLoss", "infogain_loss_param", {2, 3}, {1, 2}, build_infogain_loss, ROLE_LOSS},
    {"MultinomialLogisticLoss", "", {2, 2}, {1, 1}, build_multinomial_loss, ROLE_LOSS},
    {"SigmoidCrossEntropyLoss", "", {2, 2}, {1, 1}, build_sigmoid_loss, ROLE_LOSS},
    {"SoftmaxWithLoss", "softmax_param", {2, 2}, {1, 2}, build_softmax_loss, ROLE_LOSS},
    {0}};
