/* Results whose size depends on the data. Shapes are fixed in the graph, so these read their inputs and choose on the
 * host. */
#include "host/selection.h"

#include "api/internal.h"
#include "graph/scalar.h"

#include <string.h>

typedef struct Choice {
    Node *x, *scores;
    double threshold;
    bool wants_inverse, wants_counts;
    Node *result, *inverse, *counts;
} Choice;

static Node *choose(tn_status (*work)(Arena *arena, void *choice), Choice *choice) {
    return arena_call(work, choice, &owner(choice->x)->error) ? NULL : choice->result;
}

/* NULL on failure. */
static const void *contents_of(Arena *arena, Node *x) {
    void *data = arena_alloc(arena, node_bytes(x) + 1, 1);
    return tn_read(x, data, node_bytes(x)) ? NULL : data;
}

static Node *stored_integers(const Node *like, const int64_t *values, tn_dims shape) {
    return tn_from_data(owner(like), TN_I64, shape, values,
                        (size_t)dims_product(&shape, 0, shape.count) * sizeof *values);
}

static tn_status store_non_zero(Arena *arena, void *argument) {
    Choice *choice = argument;
    Node *x = choice->x;
    const void *data = contents_of(arena, x);
    if (!data)
        return failure_status(owner(x));
    int64_t count = find_non_zero(data, x->type, x->size, NULL);
    int64_t *positions = ARENA_NEW(arena, int64_t, count);
    int64_t *coordinates = ARENA_NEW(arena, int64_t, tn_rank(x) * count);
    find_non_zero(data, x->type, x->size, positions);
    list_coordinates(positions, count, x->shape, false, coordinates);
    choice->result = stored_integers(x, coordinates, TN_DIMS(count, tn_rank(x)));
    return TN_OK;
}

tn_array *tn_nonzero(tn_array *x) {
    return x ? choose(store_non_zero, &(Choice){.x = x}) : NULL;
}

tn_array *tn_gather_mask(tn_array *x, tn_array *mask, int axis) {
    const char *name = "gather_mask";
    if (!check_pair(name, x, mask))
        return NULL;
    if (mask->type != TN_BOOL)
        return refuse(owner(x), "%s: the mask is %s, not bool", name, tn_dtype_name(mask->type));
    int first = axis < 0 ? axis + x->shape.count : axis;
    bool fits = first >= 0 && first <= x->shape.count - mask->shape.count;
    tn_dims joined = x->shape;
    for (int i = 0; fits && i < mask->shape.count; i++) {
        fits = joined.at[first] == mask->shape.at[i];
        joined = dims_remove(joined, first);
    }
    if (!fits)
        return refuse(owner(x), "%s: a mask of shape %s does not fit the shape %s from axis %d on", name,
                      dims_text(mask->shape).text, dims_text(x->shape).text, axis);
    if (joined.count == TN_MAX_RANK)
        return refuse(owner(x), "%s: the result would have more than %d axes", name, TN_MAX_RANK);
    Node *positions = tn_nonzero(node_reshape(mask, TN_DIMS(mask->size)));
    return tn_gather(node_reshape(x, dims_insert(joined, first, mask->size)),
                     node_reshape(positions, TN_DIMS(tn_size(positions))), first);
}

static tn_status store_distinct(Arena *arena, void *argument) {
    Choice *choice = argument;
    Node *x = choice->x;
    const char *data = contents_of(arena, x);
    if (!data)
        return failure_status(owner(x));
    int64_t *keys = ARENA_NEW(arena, int64_t, x->size + 1);
    for (int64_t i = 0; i < x->size; i++)
        keys[i] = order_key(data, x->type, i);
    Distinct found = {0, ARENA_NEW(arena, int64_t, x->size), ARENA_NEW(arena, int64_t, x->size),
                      ARENA_NEW(arena, int64_t, x->size)};
    find_distinct(arena, keys, x->size, 1, true, &found);
    size_t size = tn_dtype_size(x->type);
    char *values = arena_alloc(arena, (size_t)found.count, size);
    for (int64_t i = 0; i < found.count; i++)
        memcpy(values + (size_t)i * size, data + (size_t)found.firsts[i] * size, size);
    if ((choice->wants_inverse && !(choice->inverse = stored_integers(x, found.groups, x->shape))) ||
        (choice->wants_counts && !(choice->counts = stored_integers(x, found.sizes, TN_DIMS(found.count)))))
        return failure_status(owner(x));
    choice->result = tn_from_data(owner(x), x->type, TN_DIMS(found.count), values, (size_t)found.count * size);
    return TN_OK;
}

tn_array *tn_unique(tn_array *x, tn_array **inverse, tn_array **counts) {
    Choice choice = {.x = x, .wants_inverse = inverse != NULL, .wants_counts = counts != NULL};
    Node *values = x ? choose(store_distinct, &choice) : NULL;
    if (inverse)
        *inverse = values ? choice.inverse : NULL;
    if (counts)
        *counts = values ? choice.counts : NULL;
    return values;
}

static tn_status store_kept_boxes(Arena *arena, void *argument) {
    Choice *choice = argument;
    Node *boxes = choice->x, *scores = choice->scores;
    const void *box_data = contents_of(arena, boxes), *score_data = box_data ? contents_of(arena, scores) : NULL;
    if (!score_data)
        return failure_status(owner(boxes));
    double *corners = ARENA_NEW(arena, double, boxes->size);
    for (int64_t i = 0; i < boxes->size; i++) {
        Scalar value;
        scalars_load(box_data, boxes->type, i, &value, 1);
        corners[i] = scalar_real(value, boxes->type);
    }
    Candidate *candidates = ARENA_NEW(arena, Candidate, scores->size + 1);
    for (int64_t i = 0; i < scores->size; i++)
        candidates[i] = (Candidate){order_key(score_data, scores->type, i), i};
    Suppression rules = {corners, boxes->type == TN_F64, choice->threshold, scores->size};
    int64_t count = suppress_overlaps(&rules, candidates, scores->size), *kept = ARENA_NEW(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        kept[i] = candidates[i].position;
    choice->result = stored_integers(boxes, kept, TN_DIMS(count));
    return TN_OK;
}

tn_array *tn_nms(tn_array *boxes, tn_array *scores, double iou_threshold) {
    if (!check_pair("nms", boxes, scores))
        return NULL;
    if (scores->shape.count != 1 || !dims_equal(boxes->shape, TN_DIMS(scores->size, 4)))
        return refuse(owner(boxes), "nms: needs boxes [n, 4] and scores [n], but the shapes are %s and %s",
                      dims_text(boxes->shape).text, dims_text(scores->shape).text);
    if (!(iou_threshold >= 0 && iou_threshold <= 1))
        return refuse(owner(boxes), "nms: the threshold must be from 0 to 1");
    return choose(store_kept_boxes, &(Choice){.x = boxes, .scores = scores, .threshold = iou_threshold});
}
