/* An optimiser's settings and schedule. */
#include "nn/optimizers/optimizer.h"

#include "nn/check.h"

#include <math.h>
#include <stdlib.h>

#define PI 3.14159265358979323846

static tn_context *context_of(const tn_optimizer *optimizer) {
    return optimizer ? tn_params_context(optimizer->state) : NULL;
}

static bool is_amount(double value) {
    return value >= 0 && isfinite(value);
}

tn_optimizer *tn_optimizer_create(tn_params *params, const char *name, double rate) {
    tn_context *context = tn_params_context(params);
    const Rule *rule = rule_named(name);
    if (!rule)
        nn_fail(context, "unknown optimiser '%s'; there are sgd, nesterov, adagrad, rmsprop, adadelta, adam and adamw",
                name ? name : "");
    else if (!is_amount(rate))
        nn_fail(context, "the learning rate must be finite and not negative");
    if (!context || !rule || !is_amount(rate))
        return NULL;
    tn_optimizer *optimizer = malloc(sizeof *optimizer);
    if (!optimizer) {
        error_out_of_memory(context_error(context));
        return NULL;
    }
    *optimizer = (tn_optimizer){.params = params,
                                .state = tn_params_create(context, 0),
                                .rule = rule,
                                .rate = rate,
                                .settings = {[TN_MOMENTUM] = rule->momentum,
                                             [TN_SQUARE_DECAY] = rule->square_decay,
                                             [TN_EPSILON] = rule->epsilon,
                                             [TN_WEIGHT_DECAY] = rule->weight_decay,
                                             [TN_ACCUMULATE] = 1}};
    if (optimizer->state && tn_optimizer_updates(optimizer))
        return optimizer;
    tn_optimizer_free(optimizer);
    return NULL;
}

void tn_optimizer_free(tn_optimizer *optimizer) {
    if (!optimizer)
        return;
    tn_release(optimizer->rate_array);
    tn_params_free(optimizer->state);
    free(optimizer);
}

static const char *objection_to_setting(tn_setting setting, double value) {
    bool whole = value == floor(value) && value <= INT32_MAX;
    switch (setting) {
    case TN_MOMENTUM: return value >= 0 && value < 1 ? NULL : "the momentum must be at least 0 and under 1";
    case TN_SQUARE_DECAY: return value >= 0 && value < 1 ? NULL : "the square decay must be at least 0 and under 1";
    case TN_ACCUMULATE: return whole && value >= 1 ? NULL : "the runs to accumulate must be a whole number, from 1";
    case TN_WARMUP: return whole && value >= 0 ? NULL : "the warm-up must be a whole number of updates";
    case TN_WEIGHT_DECAY:
    case TN_L1_DECAY:
    case TN_SHRINK: return is_amount(value) ? NULL : "the weight decay must be finite and not negative";
    case TN_CLIP_NORM:
    case TN_CLIP_VALUE: return is_amount(value) ? NULL : "the clipping limit must be finite and not negative";
    case TN_EPSILON:
    case TN_INITIAL_SQUARES:
    case TN_LEGACY_EPSILON:
    case TN_RATE_IN_MOMENTUM: return is_amount(value) ? NULL : "the value must be finite and not negative";
    default: return "there is no such setting";
    }
}

static tn_status refuse(const tn_optimizer *optimizer, const char *objection) {
    nn_fail(context_of(optimizer), "optimiser: %s", objection ? objection : "a null handle was given");
    return TN_ERROR_ARGUMENT;
}

tn_status tn_optimizer_set(tn_optimizer *optimizer, tn_setting setting, double value) {
    const char *objection = objection_to_setting(setting, value);
    if (!optimizer || objection)
        return refuse(optimizer, objection);
    optimizer->settings[setting] = value;
    return TN_OK;
}

tn_status tn_optimizer_set_schedule(tn_optimizer *optimizer, tn_schedule schedule, int64_t steps, double factor) {
    if (!optimizer || (unsigned)schedule > TN_SCHEDULE_ONE_CYCLE)
        return refuse(optimizer, "there is no such schedule");
    if (schedule != TN_SCHEDULE_CONSTANT && (steps < 1 || !is_amount(factor)))
        return refuse(optimizer, "a schedule needs at least one step, and a finite factor that is not negative");
    if (schedule == TN_SCHEDULE_ONE_CYCLE && factor >= 1)
        return refuse(optimizer, "the rising share of a cycle must be under 1");
    optimizer->schedule = schedule;
    optimizer->schedule_steps = (double)steps;
    optimizer->schedule_factor = factor;
    return TN_OK;
}

tn_status tn_optimizer_set_rate(tn_optimizer *optimizer, tn_array *rate) {
    if (!optimizer || !rate || tn_size(rate) != 1)
        return refuse(optimizer, "the rate must be an array of one element");
    tn_keep(rate);
    tn_release(optimizer->rate_array);
    optimizer->rate_array = rate;
    return TN_OK;
}

tn_array *tn_optimizer_updates(tn_optimizer *optimizer) {
    return optimizer ? params_state(optimizer->state, "updates", "", TN_I32, TN_NO_DIMS, 0) : NULL;
}

tn_params *tn_optimizer_state(tn_optimizer *optimizer) {
    return optimizer ? optimizer->state : NULL;
}

/* Half a cosine, from `from` at t = `start` to `to` at t = `end`, and level outside. */
static tn_array *eased(tn_array *t, double start, double end, double from, double to) {
    tn_array *progress = tn_clamp(tn_mul_scalar(tn_add_scalar(t, -start), 1 / (end - start)), 0, 1);
    tn_array *remaining = tn_square(tn_cos(tn_mul_scalar(progress, PI / 2)));
    return tn_add_scalar(tn_mul_scalar(remaining, from - to), to);
}

static tn_array *one_cycle(tn_array *t, double steps, double rising_share) {
    const double first = 1.0 / 25, last = first / 1e4;
    double peak = fmax((rising_share != 0 ? rising_share : 0.3) * steps - 1, 0);
    tn_array *fall = eased(t, peak, steps - 1 > peak ? steps - 1 : peak + 1, 1, last);
    return peak > 0 ? tn_where(tn_less(t, tn_scalar_like(t, peak)), eased(t, 0, peak, first, 1), fall) : fall;
}

static tn_array *schedule_factor(const tn_optimizer *optimizer, tn_array *updates, tn_array *t) {
    double steps = optimizer->schedule_steps, factor = optimizer->schedule_factor;
    switch (optimizer->schedule) {
    case TN_SCHEDULE_STEP:
        return tn_pow(tn_scalar_like(t, factor), tn_cast(tn_div(updates, tn_scalar_like(updates, steps)), tn_type(t)));
    case TN_SCHEDULE_EXPONENTIAL: return tn_pow(tn_scalar_like(t, factor), tn_mul_scalar(t, 1 / steps));
    case TN_SCHEDULE_COSINE: return eased(t, 0, steps, 1, factor);
    default: return one_cycle(t, steps, factor);
    }
}

tn_array *tn_optimizer_rate(tn_optimizer *optimizer) {
    if (!optimizer)
        return NULL;
    tn_array *updates = tn_optimizer_updates(optimizer), *t = tn_cast(updates, params_real_type(optimizer->state));
    tn_array *rate = optimizer->rate_array ? tn_reshape(tn_cast(optimizer->rate_array, tn_type(t)), TN_NO_DIMS)
                                           : tn_scalar_like(t, optimizer->rate);
    if (optimizer->schedule != TN_SCHEDULE_CONSTANT)
        rate = tn_mul(rate, schedule_factor(optimizer, updates, t));
    double warmup = optimizer->settings[TN_WARMUP];
    return warmup > 0 ? tn_mul(rate, tn_clamp(tn_mul_scalar(tn_add_scalar(t, 1), 1 / warmup), 0, 1)) : rate;
}
