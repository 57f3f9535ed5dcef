#include "tenon/qlearning.h"

#include "base/hash.h"
#include "nn/check.h"
#include "nn/optimizers/optimizer.h"
#include "tenon/nn.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define MAX_PERCEPTION (1 << 26)
#define MAX_COUNT (1 << 24)

/* A transition is a row of floats: these three, the perception before it, and the one after. */
enum { ACTION, REWARD, GOES_ON, PERCEPTIONS };

struct tn_qlearner {
    tn_context *context;
    tn_optimizer *optimizer;
    tn_params *target;
    tn_net_function net;
    void *user;
    tn_scenario scenario;
    int64_t size, row; /* floats in a perception and in a transition */
    double discount, exploration;
    int64_t batch, capacity, target_period;
    uint64_t draws;

    tn_step *choose, *learn;
    tn_array *seen, *choice, *sampled;
    int64_t updates;

    float *memory; /* a ring of `capacity` transitions, then room for a batch */
    int64_t remembered;
    float *last_perception, *perception;
    int last_action; /* -1 before the first */
    double last_reward;
    bool was_reset;
};

static uint64_t draw_below(tn_qlearner *learner, int64_t bound) {
    return hash_mix(learner->optimizer->params->seed, learner->draws++) % (uint64_t)bound;
}

static int64_t perception_size(tn_dims shape) {
    int64_t size = shape.count >= 1 && shape.count < TN_MAX_RANK;
    for (int i = 0; size && i < shape.count; i++)
        size = shape.at[i] >= 1 && shape.at[i] <= MAX_PERCEPTION / size ? size * shape.at[i] : 0;
    return size;
}

tn_qlearner *tn_qlearner_create(tn_optimizer *optimizer, tn_net_function net, void *user, const tn_scenario *scenario) {
    tn_context *context = optimizer ? optimizer->params->context : NULL;
    int64_t size = scenario ? perception_size(scenario->shape) : 0;
    if (!context || !net || size == 0 || scenario->actions < 1 || scenario->actions > MAX_COUNT) {
        nn_fail(context,
                "qlearner: needs a net, and a scenario with 1 to 2^24 actions and perceptions of 1 to 2^26 values");
        return NULL;
    }
    tn_qlearner *learner = malloc(sizeof *learner);
    float *perceptions = calloc(2 * (size_t)size, sizeof *perceptions);
    if (!learner || !perceptions) {
        free(learner);
        free(perceptions);
        error_out_of_memory(context_error(context));
        return NULL;
    }
    *learner = (tn_qlearner){.context = context,
                             .optimizer = optimizer,
                             .net = net,
                             .user = user,
                             .scenario = *scenario,
                             .size = size,
                             .row = PERCEPTIONS + 2 * size,
                             .discount = 0.9,
                             .exploration = 0.1,
                             .batch = 32,
                             .capacity = 10000,
                             .target_period = 100,
                             .last_perception = perceptions,
                             .perception = perceptions + size,
                             .last_action = -1};
    return learner;
}

static void drop_step(tn_step **step) {
    tn_step_free(*step);
    *step = NULL;
}

void tn_qlearner_free(tn_qlearner *learner) {
    if (!learner)
        return;
    drop_step(&learner->choose);
    drop_step(&learner->learn);
    tn_release(learner->seen);
    tn_release(learner->sampled);
    tn_params_free(learner->target);
    free(learner->memory);
    free(learner->last_perception);
    free(learner);
}

tn_status tn_qlearner_set(tn_qlearner *learner, tn_q_setting setting, double value) {
    bool is_share = setting == TN_Q_DISCOUNT || setting == TN_Q_EXPLORATION;
    bool valid = is_share ? value >= 0 && value <= 1
                          : value == floor(value) && value >= (setting != TN_Q_TARGET_PERIOD) && value <= MAX_COUNT;
    if (!learner || !valid || (unsigned)setting > TN_Q_TARGET_PERIOD) {
        nn_fail(learner ? learner->context : NULL,
                "qlearner: the discount and exploration are from 0 to 1; other settings are counts, up to 2^24");
        return TN_ERROR_ARGUMENT;
    }
    switch (setting) {
    case TN_Q_EXPLORATION: learner->exploration = value; return TN_OK;
    case TN_Q_DISCOUNT: learner->discount = value; break;
    case TN_Q_BATCH: learner->batch = (int64_t)value; break;
    case TN_Q_TARGET_PERIOD: learner->target_period = (int64_t)value; break;
    default: learner->capacity = (int64_t)value; learner->remembered = 0;
    }
    drop_step(&learner->learn);
    return TN_OK;
}

/* ---- The two steps ---- */

/* The net's values, [batch, actions], for perceptions that are rows. */
static tn_array *values_of(const tn_qlearner *learner, tn_params *params, bool training, tn_array *rows) {
    tn_dims shape = TN_DIMS(tn_dim(rows, 0));
    for (int i = 0; i < learner->scenario.shape.count; i++)
        shape.at[shape.count++] = learner->scenario.shape.at[i];
    tn_params_begin(params, training);
    tn_array *x = tn_reshape(rows, shape), *values = x ? learner->net(params, x, learner->user) : NULL;
    if (!nn_given("qlearner", x, "net's output", values))
        return NULL;
    values = tn_flatten(values);
    return nn_fits("qlearner", x, "net's output", values, TN_DIMS(shape.at[0], learner->scenario.actions)) ? values
                                                                                                           : NULL;
}

/* Makes `*input` a new stored array that the learner keeps. */
static tn_array *new_input(tn_context *context, tn_array **input, tn_dims shape) {
    tn_release(*input);
    *input = tn_keep(tn_zeros(context, TN_F32, shape));
    return *input;
}

static tn_status build_choice(tn_qlearner *learner, tn_step *step) {
    tn_array *seen = new_input(learner->context, &learner->seen, TN_DIMS(1, learner->size));
    tn_array *values = values_of(learner, learner->optimizer->params, false, seen);
    learner->choice = tn_step_output(step, tn_cast(tn_argmax(values, TN_NO_DIMS, false), TN_I32));
    return learner->choice ? TN_OK : TN_ERROR_ARGUMENT;
}

static tn_array *columns(const tn_qlearner *learner, int64_t first, int64_t count) {
    return tn_slice(learner->sampled, 1, first, first + count, 1);
}

static tn_status build_update(tn_qlearner *learner, tn_step *step) {
    tn_params *params = learner->optimizer->params;
    if (learner->target_period && !learner->target)
        learner->target = tn_params_create(learner->context, params->seed);
    if (learner->target_period && tn_params_copy(learner->target, params) != TN_OK)
        return tn_error(learner->context);
    new_input(learner->context, &learner->sampled, TN_DIMS(learner->batch, learner->row));
    tn_array *next = values_of(learner, learner->target_period ? learner->target : params, false,
                               columns(learner, PERCEPTIONS + learner->size, learner->size));
    tn_array *future = tn_mul(columns(learner, GOES_ON, 1), tn_max(tn_stop_gradient(next), TN_DIMS(1), true));
    tn_array *wanted = tn_add(columns(learner, REWARD, 1), tn_mul_scalar(future, learner->discount));
    tn_array *values = values_of(learner, params, true, columns(learner, PERCEPTIONS, learner->size));
    tn_array *was_taken = tn_equal(columns(learner, ACTION, 1), tn_arange(learner->context, TN_F32, tn_dim(values, 1)));
    tn_array *taken = tn_sum(tn_where(was_taken, values, tn_scalar_like(values, 0)), TN_DIMS(1), true);
    return tn_minimize(learner->optimizer, step, tn_mul_scalar(tn_squared_loss(taken, wanted, NULL), 0.5));
}

static tn_status ensure_step(tn_qlearner *learner, tn_step **step, tn_status (*build)(tn_qlearner *, tn_step *)) {
    if (*step)
        return TN_OK;
    size_t mark = tn_scope_begin(learner->context);
    *step = tn_step_create(learner->context);
    tn_status status = build(learner, *step);
    tn_scope_end(learner->context, mark);
    if (status != TN_OK)
        drop_step(step);
    return status;
}

/* ---- Acting and learning ---- */

static bool perception_fits(const tn_qlearner *learner, const float *perception, int64_t count) {
    if (learner && perception && count == learner->size)
        return true;
    if (learner)
        nn_fail(learner->context, "qlearner: a perception of shape %s can't have %" PRId64 " values",
                dims_text(learner->scenario.shape).text, perception ? count : 0);
    return false;
}

int tn_qlearner_best(tn_qlearner *learner, const float *perception, int64_t count) {
    int32_t action;
    if (!perception_fits(learner, perception, count) || ensure_step(learner, &learner->choose, build_choice) != TN_OK ||
        tn_write(learner->seen, perception, (size_t)count * sizeof *perception) != TN_OK ||
        tn_step_run(learner->choose) != TN_OK || tn_read(learner->choice, &action, sizeof action) != TN_OK)
        return -1;
    return action;
}

static tn_status prepare_to_learn(tn_qlearner *learner) {
    if (learner->learn)
        return TN_OK;
    uint64_t floats = (uint64_t)(learner->capacity + learner->batch) * (uint64_t)learner->row;
    float *memory =
        floats <= SIZE_MAX / sizeof *memory ? realloc(learner->memory, (size_t)floats * sizeof *memory) : NULL;
    if (!memory)
        return error_out_of_memory(context_error(learner->context));
    learner->memory = memory;
    /* Building the choice creates the parameters, which the target net is copied from. */
    tn_status status = ensure_step(learner, &learner->choose, build_choice);
    return status == TN_OK ? ensure_step(learner, &learner->learn, build_update) : status;
}

static void remember(tn_qlearner *learner, double reward, bool ended, const float *perception) {
    float *row = learner->memory + learner->remembered++ % learner->capacity * learner->row;
    size_t bytes = (size_t)learner->size * sizeof *row;
    row[ACTION] = (float)learner->last_action;
    row[REWARD] = (float)reward;
    row[GOES_ON] = ended ? 0 : 1;
    memcpy(row + PERCEPTIONS, learner->last_perception, bytes);
    memcpy(row + PERCEPTIONS + learner->size, perception, bytes);
}

static tn_status replay(tn_qlearner *learner) {
    int64_t held = learner->remembered < learner->capacity ? learner->remembered : learner->capacity;
    float *batch = learner->memory + learner->capacity * learner->row;
    size_t row = (size_t)learner->row;
    for (size_t i = 0; i < (size_t)learner->batch; i++)
        memcpy(batch + i * row, learner->memory + draw_below(learner, held) * row, row * sizeof *batch);
    tn_status status = tn_write(learner->sampled, batch, (size_t)learner->batch * row * sizeof *batch);
    if (status == TN_OK)
        status = tn_step_run(learner->learn);
    if (status == TN_OK && learner->target_period && ++learner->updates % learner->target_period == 0)
        status = tn_params_copy(learner->target, learner->optimizer->params);
    return status;
}

int tn_qlearner_step(tn_qlearner *learner, double last_reward, bool was_reset, const float *perception, int64_t count) {
    if (!perception_fits(learner, perception, count) || prepare_to_learn(learner) != TN_OK)
        return -1;
    bool first = learner->last_action < 0;
    if (!first) {
        remember(learner, last_reward, was_reset, perception);
        if (replay(learner) != TN_OK)
            return -1;
    }
    memcpy(learner->last_perception, perception, (size_t)count * sizeof *perception);
    bool explores = first || (double)draw_below(learner, MAX_COUNT) < learner->exploration * MAX_COUNT;
    learner->last_action =
        explores ? (int)draw_below(learner, learner->scenario.actions) : tn_qlearner_best(learner, perception, count);
    return learner->last_action;
}

tn_status tn_qlearner_run(tn_qlearner *learner, int64_t count) {
    const tn_scenario *world = learner ? &learner->scenario : NULL;
    if (!world || !world->perceive || !world->act || !world->finished || !world->reset) {
        nn_fail(learner ? learner->context : NULL, "qlearner: to be run, a scenario needs all four callbacks");
        return TN_ERROR_ARGUMENT;
    }
    for (int64_t i = 0; i < count; i++) {
        world->perceive(learner->perception, world->user);
        int action =
            tn_qlearner_step(learner, learner->last_reward, learner->was_reset, learner->perception, learner->size);
        if (action < 0)
            return tn_error(learner->context);
        learner->last_reward = world->act(action, world->user);
        learner->was_reset = world->finished(world->user);
        if (learner->was_reset)
            world->reset(world->user);
    }
    return TN_OK;
}
