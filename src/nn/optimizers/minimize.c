/* From a loss to a step's assignments: loss scaling, accumulation and clipping, around each parameter's rule. */
#include "nn/check.h"
#include "nn/optimizers/optimizer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The scale halves on overflow, and doubles after enough good runs. */
#define FIRST_LOSS_SCALE 32768
#define MAX_LOSS_SCALE 0x1p24
#define RUNS_BEFORE_DOUBLING 2000

/* The gradients of one step, by parameter; NULL for those left alone. */
typedef struct Gradients {
    tn_optimizer *optimizer;
    tn_step *step;
    tn_array **of;
    int count;
    tn_array *due;
    tn_status status;
} Gradients;

static tn_status failure(const tn_optimizer *optimizer, const char *message) {
    nn_fail(optimizer ? optimizer->params->context : NULL, "optimiser: %s", message);
    return TN_ERROR_ARGUMENT;
}

static tn_array **new_list(const tn_optimizer *optimizer, int count) {
    tn_array **list = (tn_array **)calloc((size_t)count + 1, sizeof *list);
    if (!list)
        error_out_of_memory(context_error(optimizer->params->context));
    return list;
}

static bool scales_loss(const tn_optimizer *optimizer) {
    return tn_get_precision(optimizer->params->context) == TN_PRECISION_FP16;
}

static tn_array *loss_scale(tn_optimizer *optimizer) {
    return params_state(optimizer->state, "loss_scale", "", TN_F32, TN_NO_DIMS, FIRST_LOSS_SCALE);
}

static tn_array *counter(tn_optimizer *optimizer, const char *name) {
    return params_state(optimizer->state, name, "", TN_I32, TN_NO_DIMS, 0);
}

tn_status tn_optimizer_gradients(tn_optimizer *optimizer, tn_array *loss, tn_array **gradients, int count) {
    if (!optimizer || !loss || !gradients)
        return failure(optimizer, "a null handle was given for the loss or the gradients");
    const tn_params *params = optimizer->params;
    if (count < params->count)
        return failure(optimizer, "there must be room for a gradient for each entry of the parameter set");
    tn_array **learners = new_list(optimizer, 2 * params->count);
    if (!learners)
        return TN_ERROR_MEMORY;
    tn_array **slopes = learners + params->count, *scale = scales_loss(optimizer) ? loss_scale(optimizer) : NULL;
    int found = 0;
    for (int i = 0; i < params->count; i++)
        if (tn_params_learns(params, i))
            learners[found++] = params->entries[i].array;
    tn_status status = found
                           ? tn_gradients(scale ? tn_mul(loss, scale) : loss, learners, found, slopes)
                           : failure(optimizer, "there is no parameter to train: the net has none, or all are frozen");
    for (int i = 0; i < count; i++) {
        gradients[i] = status == TN_OK && tn_params_learns(params, i) ? *slopes++ : NULL;
        if (gradients[i] && scale)
            gradients[i] = tn_div(gradients[i], scale);
    }
    free((void *)learners);
    return status;
}

static void note(Gradients *all, tn_status status) {
    if (all->status == TN_OK)
        all->status = status;
}

static void assign(Gradients *all, tn_array *target, tn_array *value) {
    note(all, tn_step_assign(all->step, target, value));
}

/* Keeps a failed formula from passing for a parameter that is left alone. */
static void set_gradient(Gradients *all, int index, tn_array *gradient) {
    all->of[index] = gradient;
    if (!gradient)
        note(all, TN_ERROR_ARGUMENT);
}

static Move move_of(const Gradients *all, int index) {
    const Entry *entry = &all->optimizer->params->entries[index];
    tn_array *weight = tn_type(entry->array) == TN_F64 ? entry->array : tn_cast(entry->array, TN_F32);
    return (Move){.optimizer = all->optimizer, .step = all->step, .entry = entry, .weight = weight, .due = all->due};
}

static void accumulate(Gradients *all, double runs) {
    tn_array *done = counter(all->optimizer, "accumulated"), *next = tn_add_scalar(done, 1);
    all->due = tn_greater_equal(next, tn_scalar_like(next, runs));
    assign(all, done, tn_where(all->due, tn_scalar_like(next, 0), next));
    for (int i = 0; i < all->count; i++) {
        if (!all->of[i])
            continue;
        Move move = move_of(all, i);
        tn_array *sum = move_state(&move, "gradient.", 0);
        set_gradient(all, i, tn_add(sum, tn_mul_scalar(all->of[i], 1 / runs)));
        assign(all, sum, tn_where(all->due, tn_scalar_like(sum, 0), all->of[i]));
    }
}

static tn_array *square_of_norm(const Gradients *all) {
    tn_array *total = tn_full(all->optimizer->params->context, TN_F32, TN_NO_DIMS, 0);
    for (int i = 0; i < all->count; i++)
        if (all->of[i])
            total = tn_add(total, tn_sum(tn_square(all->of[i]), TN_NO_DIMS, false));
    return total;
}

static void skip_overflow(Gradients *all) {
    tn_array *square = square_of_norm(all), *finite = tn_less(square, tn_scalar_like(square, INFINITY));
    tn_array *scale = loss_scale(all->optimizer), *good_runs = counter(all->optimizer, "good_runs");
    tn_array *zero = tn_scalar_like(good_runs, 0), *streak = tn_where(finite, tn_add_scalar(good_runs, 1), zero);
    tn_array *grows = tn_greater_equal(streak, tn_scalar_like(streak, RUNS_BEFORE_DOUBLING));
    tn_array *next = tn_where(finite, tn_where(grows, tn_mul_scalar(scale, 2), scale), tn_mul_scalar(scale, 0.5));
    next = tn_clamp(next, 1, MAX_LOSS_SCALE);
    assign(all, scale, all->due ? tn_where(all->due, next, scale) : next);
    assign(all, good_runs, tn_where(grows, zero, streak));
    all->due = all->due ? tn_and(all->due, finite) : finite;
}

static void clip_values(Gradients *all, double limit) {
    for (int i = 0; i < all->count; i++)
        if (all->of[i])
            set_gradient(all, i, tn_clamp(all->of[i], -limit, limit));
}

static void clip_norm(Gradients *all, double limit) {
    tn_array *norm = tn_add_scalar(tn_sqrt(square_of_norm(all)), 1e-6);
    tn_array *factor = tn_clamp(tn_div(tn_scalar_like(norm, limit), norm), 0, 1);
    for (int i = 0; i < all->count; i++)
        if (all->of[i])
            set_gradient(all, i, tn_mul(all->of[i], tn_cast(factor, tn_type(all->of[i]))));
}

static tn_array *rate_of_body(const tn_optimizer *optimizer, tn_array *rate, tn_array *updates) {
    tn_array *frozen = tn_less(updates, tn_scalar_like(updates, optimizer->frozen_updates));
    return tn_where(frozen, tn_scalar_like(rate, 0), tn_mul_scalar(rate, optimizer->body_share));
}

static bool is_in_layer(const char *name, const char *layer) {
    return strncmp(name, layer, strlen(layer)) == 0 && name[strlen(layer)] == '.';
}

static void descend(Gradients *all) {
    const char *head = all->optimizer->head;
    tn_array *full_rate = tn_optimizer_rate(all->optimizer), *updates = tn_optimizer_updates(all->optimizer);
    tn_array *body_rate = head ? rate_of_body(all->optimizer, full_rate, updates) : NULL;
    for (int i = 0; all->status == TN_OK && i < all->count; i++) {
        if (!all->of[i])
            continue;
        Move move = move_of(all, i);
        tn_array *rate = head && !is_in_layer(move.entry->name, head) ? body_rate : full_rate;
        move.rate = tn_cast(move.entry->rate == 1 ? rate : tn_mul_scalar(rate, move.entry->rate), tn_type(move.weight));
        note(all, rule_apply(&move, all->of[i]));
    }
    assign(all, updates, all->due ? tn_add(updates, tn_cast(all->due, TN_I32)) : tn_add_scalar(updates, 1));
}

static void take_gradients(Gradients *all, tn_array *const *gradients) {
    for (int i = 0; i < all->count; i++) {
        if (!gradients[i] || !tn_params_learns(all->optimizer->params, i))
            continue;
        tn_array *weight = move_of(all, i).weight;
        bool fits = nn_fits("optimiser", weight, "gradient", gradients[i], tn_shape(weight));
        set_gradient(all, i, fits ? tn_cast(gradients[i], tn_type(weight)) : NULL);
    }
}

tn_status tn_optimizer_apply(tn_optimizer *optimizer, tn_step *step, tn_array *const *gradients, int count) {
    if (!optimizer || !step || !gradients || count < 0)
        return failure(optimizer, "a null handle was given for the step or the gradients");
    Gradients all = {optimizer, step, new_list(optimizer, count), .count = count};
    if (!all.of)
        return TN_ERROR_MEMORY;
    const double *settings = optimizer->settings;
    take_gradients(&all, gradients);
    if (settings[TN_ACCUMULATE] > 1)
        accumulate(&all, settings[TN_ACCUMULATE]);
    if (scales_loss(optimizer))
        skip_overflow(&all);
    if (settings[TN_CLIP_VALUE] > 0)
        clip_values(&all, settings[TN_CLIP_VALUE]);
    if (settings[TN_CLIP_NORM] > 0)
        clip_norm(&all, settings[TN_CLIP_NORM]);
    descend(&all);
    free((void *)all.of);
    return all.status;
}

tn_status tn_minimize(tn_optimizer *optimizer, tn_step *step, tn_array *loss) {
    if (!optimizer)
        return TN_ERROR_ARGUMENT;
    int count = optimizer->params->count;
    tn_array **gradients = new_list(optimizer, count);
    tn_status status = gradients ? tn_optimizer_gradients(optimizer, loss, gradients, count) : TN_ERROR_MEMORY;
    if (status == TN_OK)
        status = tn_optimizer_apply(optimizer, step, gradients, count);
    free((void *)gradients);
    return status == TN_OK ? tn_params_commit(optimizer->params, step) : status;
}
