/* Q-learning, with a bounded replay memory and a target net.
 *
 * The net maps perceptions, [batch, ...], to one value for each action. After every action the learner trains it on a
 * batch of remembered transitions, to the mean of (Q - reward - discount * the target net's best next Q)^2 / 2. */
#ifndef TENON_QLEARNING_H
#define TENON_QLEARNING_H

#include "tenon/model.h"
#include "tenon/optimizer.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_qlearner tn_qlearner;

/* A world to act in. Only tn_qlearner_run needs the callbacks. */
typedef struct tn_scenario {
    tn_dims shape; /* of one perception */
    int actions;
    void (*perceive)(float *perception, void *user);
    double (*act)(int action, void *user); /* returns the reward */
    bool (*finished)(void *user);
    void (*reset)(void *user);
    void *user;
} tn_scenario;

/* A learner of `net`, which gets `user`, in the optimiser's parameter set. `scenario` is copied. The caller frees the
 * learner, before the optimiser. */
TN_API tn_qlearner *tn_qlearner_create(tn_optimizer *optimizer, tn_net_function net, void *user,
                                       const tn_scenario *scenario);
/* Frees a learner. The parameters keep what was learnt. */
TN_API void tn_qlearner_free(tn_qlearner *learner);

typedef enum tn_q_setting {
    TN_Q_DISCOUNT = 0,     /* of later rewards (0.9) */
    TN_Q_EXPLORATION = 1,  /* the share of actions that are taken at random (0.1) */
    TN_Q_BATCH = 2,        /* transitions in one update, drawn with replacement (32) */
    TN_Q_MEMORY = 3,       /* the latest transitions that are kept (10000); setting it forgets them all */
    TN_Q_TARGET_PERIOD = 4 /* updates between copies to the target net (100); 0: no target net, as in DeepCL */
} tn_q_setting;

/* Changes a setting, at any time; the defaults are in brackets above. */
TN_API tn_status tn_qlearner_set(tn_qlearner *learner, tn_q_setting setting, double value);
/* Takes `count` actions in the scenario and learns from each, resetting it whenever it has finished. */
TN_API tn_status tn_qlearner_run(tn_qlearner *learner, int64_t count);
/* One turn, for callers who run the world themselves: learns from the last action's reward, and returns the next
 * action, or -1 on failure. `was_reset` says that the last action ended an episode. `perception` has `count` values. */
TN_API int tn_qlearner_step(tn_qlearner *learner, double last_reward, bool was_reset, const float *perception,
                            int64_t count);
/* The action of the highest value, without exploring or learning; -1 on failure. */
TN_API int tn_qlearner_best(tn_qlearner *learner, const float *perception, int64_t count);

#ifdef __cplusplus
}
#endif
#endif
