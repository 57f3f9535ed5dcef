/* Each optimiser's formula for one parameter. */
#include "base/integer.h"
#include "nn/optimizers/optimizer.h"

#include <math.h>
#include <string.h>

static double setting(const Move *move, tn_setting which) {
    return move->optimizer->settings[which];
}

tn_array *move_state(Move *move, const char *kind, double initial) {
    return params_state(move->optimizer->state, kind, move->entry->name, tn_type(move->weight), tn_shape(move->weight),
                        initial);
}

/* Returns `value`. */
static tn_array *assign(Move *move, tn_array *target, tn_array *value) {
    tn_status status = tn_step_assign(move->step, target, move->due ? tn_where(move->due, value, target) : value);
    if (move->status == TN_OK)
        move->status = status;
    return value;
}

static tn_array *blend(tn_array *old, tn_array *fresh, double kept) {
    return tn_add(tn_mul_scalar(old, kept), tn_mul_scalar(fresh, 1 - kept));
}

/* The new momentum, after `push`. */
static tn_array *pushed(Move *move, tn_array *push) {
    if (setting(move, TN_MOMENTUM) == 0)
        return push;
    tn_array *momentum = move_state(move, "momentum.", 0);
    return assign(move, momentum, tn_add(tn_mul_scalar(momentum, setting(move, TN_MOMENTUM)), push));
}

static tn_array *mean_square(Move *move, tn_array *gradient) {
    tn_array *squares = move_state(move, "squares.", setting(move, TN_INITIAL_SQUARES));
    return assign(move, squares, blend(squares, tn_square(gradient), setting(move, TN_SQUARE_DECAY)));
}

static tn_array *over_root(const Move *move, tn_array *x, tn_array *squares) {
    return tn_div(x, tn_add_scalar(tn_sqrt(squares), setting(move, TN_EPSILON)));
}

static tn_array *with_momentum(Move *move, tn_array *gradient, bool look_ahead) {
    bool rate_first = setting(move, TN_RATE_IN_MOMENTUM) != 0;
    tn_array *push = rate_first ? tn_mul(gradient, move->rate) : gradient;
    tn_array *direction = pushed(move, push);
    if (look_ahead)
        direction = tn_add(push, tn_mul_scalar(direction, setting(move, TN_MOMENTUM)));
    return rate_first ? direction : tn_mul(direction, move->rate);
}

static tn_array *sgd(Move *move, tn_array *gradient) {
    return with_momentum(move, gradient, false);
}

static tn_array *nesterov(Move *move, tn_array *gradient) {
    return with_momentum(move, gradient, true);
}

static tn_array *adagrad(Move *move, tn_array *gradient) {
    tn_array *squares = move_state(move, "squares.", setting(move, TN_INITIAL_SQUARES));
    return tn_mul(over_root(move, gradient, assign(move, squares, tn_add(squares, tn_square(gradient)))), move->rate);
}

static tn_array *rmsprop(Move *move, tn_array *gradient) {
    return tn_mul(pushed(move, over_root(move, gradient, mean_square(move, gradient))), move->rate);
}

static tn_array *adadelta(Move *move, tn_array *gradient) {
    double epsilon = setting(move, TN_EPSILON);
    bool legacy = setting(move, TN_LEGACY_EPSILON) != 0;
    tn_array *squares = tn_add_scalar(mean_square(move, gradient), epsilon);
    tn_array *deltas = move_state(move, "deltas.", legacy ? setting(move, TN_INITIAL_SQUARES) : 0);
    tn_array *delta = tn_mul(gradient, tn_sqrt(tn_div(tn_add_scalar(deltas, legacy ? 0 : epsilon), squares)));
    assign(move, deltas, blend(deltas, tn_square(delta), setting(move, TN_SQUARE_DECAY)));
    return tn_mul(delta, move->rate);
}

/* 1 / (1 - beta^t), which makes up for a mean that started at zero. */
static tn_array *bias_correction(const Move *move, double beta) {
    tn_array *one = tn_scalar_like(move->weight, 1);
    if (beta == 0)
        return one;
    tn_array *t = tn_add_scalar(tn_cast(tn_optimizer_updates(move->optimizer), tn_type(move->weight)), 1);
    return tn_div(one, tn_neg(tn_expm1(tn_mul_scalar(t, log(beta)))));
}

static tn_array *adam(Move *move, tn_array *gradient) {
    double beta = setting(move, TN_MOMENTUM);
    tn_array *momentum = move_state(move, "momentum.", 0);
    tn_array *mean = assign(move, momentum, blend(momentum, gradient, beta));
    tn_array *squares = mean_square(move, gradient), *rate = tn_mul(move->rate, bias_correction(move, beta));
    tn_array *correction = bias_correction(move, setting(move, TN_SQUARE_DECAY));
    if (setting(move, TN_LEGACY_EPSILON) != 0)
        return tn_mul(over_root(move, mean, squares), tn_mul(rate, tn_rsqrt(correction)));
    return tn_mul(over_root(move, mean, tn_mul(squares, correction)), rate);
}

const Rule *rule_named(const char *name) {
    static const Rule rules[] = {
        {"sgd", sgd, .momentum = 0},
        {"nesterov", nesterov, .momentum = 0.9},
        {"adagrad", adagrad, .epsilon = 1e-10},
        {"rmsprop", rmsprop, .square_decay = 0.99, .epsilon = 1e-8},
        {"adadelta", adadelta, .square_decay = 0.9, .epsilon = 1e-6},
        {"adam", adam, .momentum = 0.9, .square_decay = 0.999, .epsilon = 1e-8},
        {"adamw", adam, .momentum = 0.9, .square_decay = 0.999, .epsilon = 1e-8, .weight_decay = 0.01, true},
    };
    for (int i = 0; name && i < COUNT_OF(rules); i++)
        if (strcmp(name, rules[i].name) == 0)
            return &rules[i];
    return NULL;
}

tn_status rule_apply(Move *move, tn_array *gradient) {
    const Rule *rule = move->optimizer->rule;
    double share = move->entry->decay, decay = setting(move, TN_WEIGHT_DECAY) * share;
    double l1_decay = setting(move, TN_L1_DECAY) * share, shrink = setting(move, TN_SHRINK) * share;
    tn_array *weight = move->weight;
    if (l1_decay != 0)
        gradient = tn_add(gradient, tn_mul_scalar(tn_sign(weight), l1_decay));
    if (decay != 0 && rule->decay_shrinks)
        weight = tn_mul(weight, tn_add_scalar(tn_mul_scalar(move->rate, -decay), 1));
    else if (decay != 0)
        gradient = tn_add(gradient, tn_mul_scalar(weight, decay));
    weight = tn_sub(weight, rule->descent(move, gradient));
    assign(move, move->entry->array, shrink != 0 ? tn_mul_scalar(weight, 1 - shrink) : weight);
    return move->status;
}
