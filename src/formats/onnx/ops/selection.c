/* Operators that choose elements by their values. Where that sets a size, it is done on the host, as the graph is
 * built. */
#include "host/selection.h"
#include "formats/onnx/operator.h"

#include <math.h>

static tn_array *top_k(Call *call) {
    tn_array *x = call_input(call, 0);
    int axis = call_axis(call, call_int(call, "axis", -1), tn_rank(x));
    int64_t k = call_read_int(call, 1, call_int(call, "k", -1)), length = tn_dim(x, axis);
    if (k < 0 || k > length)
        job_fail(call->job, TN_ERROR_ARGUMENT, "k is %lld, on an axis of length %lld", (long long)k, (long long)length);
    tn_array *positions = call_check(call, tn_argsort(x, axis, call_int(call, "largest", 1) != 0, k));
    call_output(call, 1, positions, ONNX_INT64);
    return tn_gather_along(x, positions, axis);
}

/* The row-major positions of an input's non-zero elements. */
static Ints non_zero_positions(Call *call, int index) {
    Value *value = call_value(call, index);
    const void *contents = value_contents(call->build, value);
    Ints found = call_new_ints(call, shape_count(value->shape));
    found.count = find_non_zero(contents, onnx_type_info(value->type).carrier, found.count, found.at);
    return found;
}

static tn_array *non_zero(Call *call) {
    Ints found = non_zero_positions(call, 0);
    tn_dims shape = call->inputs[0]->shape;
    Ints coordinates = call_new_ints(call, shape.count * found.count);
    list_coordinates(found.at, found.count, shape, true, coordinates.at);
    call->type = ONNX_INT64;
    return call_int_array(call, coordinates.at, TN_DIMS(shape.count, found.count));
}

static tn_array *compress(Call *call) {
    Ints found = non_zero_positions(call, 1);
    tn_array *x = call_input(call, 0);
    x = call_has_attribute(call, "axis") ? x : tn_reshape(x, TN_DIMS(tn_size(x)));
    return tn_gather(x, call_int_array(call, found.at, TN_DIMS(found.count)),
                     call_axis(call, call_int(call, "axis", 0), tn_rank(x)));
}

/* ---- NonMaxSuppression ---- */

/* A box is any two opposite corners, or if `centred` a centre and a size. */
static void order_corners(Reals boxes, bool centred) {
    for (double *box = boxes.at; box < boxes.at + boxes.count; box += 4)
        for (int axis = 0; axis < 2; axis++) {
            float first = (float)box[axis], second = (float)box[axis + 2];
            box[axis] = centred ? first - second / 2 : fminf(first, second);
            box[axis + 2] = centred ? first + second / 2 : fmaxf(first, second);
        }
}

static tn_array *non_max_suppression(Call *call) {
    Reals boxes = call_read_reals(call, 0), scores = call_read_reals(call, 1);
    tn_dims shape = call->inputs[1]->shape;
    if (shape.count != 3 || boxes.count != shape.at[0] * shape.at[2] * 4)
        CALL_MALFORMED(call, "it needs boxes [batch, count, 4] and scores [batch, classes, count]");
    order_corners(boxes, call_int(call, "center_point_box", 0) != 0);
    Suppression rules = {.most = call_read_int(call, 2, 0), .overlap_limit = call_read_real(call, 3, 0)};
    double score_limit = call_read_real(call, 4, -INFINITY);
    int64_t length = shape.at[2];
    Candidate *candidates = ARENA_NEW(call->job.arena, Candidate, scores.count ? length : 0);
    LIST(int64_t) chosen = {0};
    for (int64_t row = 0; row * length < scores.count; row++) {
        int64_t example = row / shape.at[1], count = 0;
        for (int64_t i = 0; i < length; i++)
            if (scores.at[row * length + i] > score_limit)
                candidates[count++] = (Candidate){order_key(scores.at, TN_F64, row * length + i), i};
        rules.boxes = boxes.at + example * length * 4;
        int64_t kept = suppress_overlaps(&rules, candidates, count);
        for (int64_t i = 0; i < kept; i++) {
            LIST_PUSH(call->job.arena, chosen, example);
            LIST_PUSH(call->job.arena, chosen, row % shape.at[1]);
            LIST_PUSH(call->job.arena, chosen, candidates[i].position);
        }
    }
    call->type = ONNX_INT64;
    return chosen.count ? call_int_array(call, chosen.at, TN_DIMS(chosen.count / 3, 3))
                        : tn_full(call->job.context, TN_I64, TN_DIMS(0, 3), 0);
}

const Operator selection_operators[] = {
    {"TopK", top_k, .attributes = "axis k largest sorted"},
    {"NonZero", .build = non_zero},
    {"Compress", compress, .attributes = "axis"},
    {"NonMaxSuppression", non_max_suppression, "center_point_box", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
