/* Operators that choose elements by their values. Where that sets a size, it is done on the host, as the graph is
 * built. */
#include "formats/onnx/operator.h"

#include <math.h>
#include <stdlib.h>

typedef struct Candidate {
    double key;
    int64_t position;
} Candidate;

/* The largest first, with NaN above all; of equals, the earliest. */
static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    if (isnan(a->key) != isnan(b->key))
        return isnan(a->key) ? -1 : 1;
    if (!isnan(a->key) && a->key != b->key)
        return a->key > b->key ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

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
static Ints find_non_zero(Call *call, int index) {
    Reals values = call_read_reals(call, index);
    Ints found = call_new_ints(call, values.count);
    found.count = 0;
    for (int64_t i = 0; i < values.count; i++)
        if (values.at[i] != 0)
            found.at[found.count++] = i;
    return found;
}

static tn_array *non_zero(Call *call) {
    Ints found = find_non_zero(call, 0);
    tn_dims shape = call->inputs[0]->shape;
    Ints coordinates = call_new_ints(call, shape.count * found.count);
    for (int64_t i = 0; i < found.count; i++)
        for (int axis = shape.count - 1; axis >= 0; axis--) {
            coordinates.at[axis * found.count + i] = found.at[i] % shape.at[axis];
            found.at[i] /= shape.at[axis];
        }
    call->type = ONNX_INT64;
    return call_int_array(call, coordinates.at, TN_DIMS(shape.count, found.count));
}

static tn_array *compress(Call *call) {
    Ints found = find_non_zero(call, 1);
    tn_array *x = call_input(call, 0);
    x = call_has_attribute(call, "axis") ? x : tn_reshape(x, TN_DIMS(tn_size(x)));
    return tn_gather(x, call_int_array(call, found.at, TN_DIMS(found.count)),
                     call_axis(call, call_int(call, "axis", 0), tn_rank(x)));
}

/* ---- NonMaxSuppression ---- */

typedef struct Suppression {
    bool centred; /* boxes are a centre and a size, not two corners */
    int64_t most, boxes;
    double overlap_limit, score_limit;
    Candidate *candidates;
} Suppression;

/* In f32, so that an overlap right at the limit falls as it does in other runtimes. */
static float overlap(const double *a, const double *b, bool centred) {
    float common = 1, areas[2] = {1, 1};
    for (int axis = 0; axis < 2; axis++) {
        float low[2], high[2];
        for (int i = 0; i < 2; i++) {
            float first = (float)(i ? b : a)[axis], second = (float)(i ? b : a)[axis + 2];
            low[i] = centred ? first - second / 2 : fminf(first, second);
            high[i] = centred ? first + second / 2 : fmaxf(first, second);
            areas[i] *= high[i] - low[i];
        }
        common *= fmaxf(fminf(high[0], high[1]) - fmaxf(low[0], low[1]), 0);
    }
    return common > 0 ? common / (areas[0] + areas[1] - common) : 0;
}

/* Leaves the boxes that are kept at the start of the candidates, and returns their number. */
static int64_t suppress(const Suppression *rules, const double *boxes, const double *scores) {
    Candidate *candidates = rules->candidates;
    int64_t count = 0, kept = 0;
    for (int64_t i = 0; i < rules->boxes; i++)
        if (scores[i] > rules->score_limit)
            candidates[count++] = (Candidate){scores[i], i};
    qsort(candidates, (size_t)count, sizeof *candidates, compare_candidates);
    for (int64_t i = 0; i < count && kept < rules->most; i++) {
        bool apart = true;
        for (int64_t j = 0; j < kept && apart; j++)
            apart = overlap(boxes + 4 * candidates[i].position, boxes + 4 * candidates[j].position, rules->centred) <=
                    rules->overlap_limit;
        if (apart)
            candidates[kept++] = candidates[i];
    }
    return kept;
}

static tn_array *non_max_suppression(Call *call) {
    Reals boxes = call_read_reals(call, 0), scores = call_read_reals(call, 1);
    tn_dims shape = call->inputs[1]->shape;
    if (shape.count != 3 || boxes.count != shape.at[0] * shape.at[2] * 4)
        CALL_MALFORMED(call, "it needs boxes [batch, count, 4] and scores [batch, classes, count]");
    Suppression rules = {call_int(call, "center_point_box", 0) != 0,
                         call_read_int(call, 2, 0),
                         shape.at[2],
                         call_read_real(call, 3, 0),
                         call_read_real(call, 4, -INFINITY),
                         ARENA_NEW(call->job.arena, Candidate, scores.count ? shape.at[2] : 0)};
    LIST(int64_t) chosen = {0};
    for (int64_t row = 0; row * rules.boxes < scores.count; row++) {
        int64_t example = row / shape.at[1];
        int64_t kept = suppress(&rules, boxes.at + example * rules.boxes * 4, scores.at + row * rules.boxes);
        for (int64_t i = 0; i < kept; i++) {
            LIST_PUSH(call->job.arena, chosen, example);
            LIST_PUSH(call->job.arena, chosen, row % shape.at[1]);
            LIST_PUSH(call->job.arena, chosen, rules.candidates[i].position);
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
