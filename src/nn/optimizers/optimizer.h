/* The inside of an optimiser. */
#ifndef TENON_NN_OPTIMIZERS_OPTIMIZER_H
#define TENON_NN_OPTIMIZERS_OPTIMIZER_H

#include "nn/params.h"
#include "tenon/optimizer.h"

#define SETTING_COUNT (TN_LEGACY_EPSILON + 1)

/* One parameter's update, as it is being added to a step. */
typedef struct Move {
    tn_optimizer *optimizer;
    tn_step *step;
    const Entry *entry;
    tn_array *weight, *rate; /* in the type that the update is computed in */
    tn_array *due;           /* whether this run updates anything; NULL if every run does */
    tn_status status;
} Move;

typedef struct Rule {
    const char *name;
    /* What to subtract from the weight. */
    tn_array *(*descent)(Move *move, tn_array *gradient);
    double momentum, square_decay, epsilon, weight_decay;
    bool decay_shrinks;
} Rule;

struct tn_optimizer {
    tn_params *params, *state;
    const Rule *rule;
    double settings[SETTING_COUNT];
    double rate;
    tn_array *rate_array; /* replaces `rate`, if set */
    tn_schedule schedule;
    double schedule_steps, schedule_factor;
    /* For fine-tuning: unless `head` is NULL, the parameters outside that layer stay as they are for `frozen_updates`,
     * and then learn at `body_share` of the rate. */
    const char *head;
    double body_share, frozen_updates;
};

/* NULL for an unknown name. */
const Rule *rule_named(const char *name);
/* Adds the whole update of `move->entry` to the step. */
tn_status rule_apply(Move *move, tn_array *gradient);
/* The state KIND + the parameter's name, in the weight's type and shape. */
tn_array *move_state(Move *move, const char *kind, double initial);

#endif
