/* Q-learning: an agent learns to walk to an apple, both placed at random on a grid. Usage: q_grid */
#include "example.h"

#include <string.h>

enum { SIDE = 5, CELLS = SIDE * SIDE, SENSES = 2 * CELLS, MOVE_LIMIT = 2 * (SIDE - 1), EPISODES = 200 };

typedef struct World {
    int agent, apple;
    uint32_t random;
} World;

static int random_below(World *world, int bound) {
    world->random = world->random * 1664525 + 1013904223;
    return (int)(world->random >> 16) % bound;
}

static void reset(void *user) {
    World *world = user;
    world->agent = random_below(world, CELLS);
    world->apple = (world->agent + 1 + random_below(world, CELLS - 1)) % CELLS;
}

static void perceive(float *planes, void *user) {
    const World *world = user;
    memset(planes, 0, SENSES * sizeof *planes);
    planes[world->agent] = planes[CELLS + world->apple] = 1;
}

static bool finished(void *user) {
    const World *world = user;
    return world->agent == world->apple;
}

static double act(int action, void *user) {
    World *world = user;
    int x = world->agent % SIDE + (action == 0) - (action == 1),
        y = world->agent / SIDE + (action == 2) - (action == 3);
    if (x < 0 || x >= SIDE || y < 0 || y >= SIDE)
        return -0.3;
    world->agent = y * SIDE + x;
    return finished(world) ? 1 : -0.1;
}

static tn_array *net(tn_params *params, tn_array *planes, void *netdef) {
    return tn_net(params, netdef, planes, 0);
}

/* An episode is won by reaching the apple in no more moves than the longest direct walk takes. */
static bool wins_greedily(tn_qlearner *learner, World *world) {
    reset(world);
    for (int move = 0; move < MOVE_LIMIT && !finished(world); move++) {
        float planes[SENSES];
        perceive(planes, world);
        act(tn_qlearner_best(learner, planes, SENSES), world);
    }
    return finished(world);
}

int main(void) {
    World world = {.random = 1};
    reset(&world);
    tn_context *context = open_device();
    tn_params *params = tn_params_create(context, 1);
    tn_optimizer *adam = tn_optimizer_create(params, "adam", 0.003);
    tn_optimizer_set_schedule(adam, TN_SCHEDULE_COSINE, 10000, 0);
    tn_scenario scenario = {TN_DIMS(2, SIDE, SIDE), 4, perceive, act, finished, reset, &world};
    tn_qlearner *learner = tn_qlearner_create(adam, net, "64n-relu-64n-relu-4n", &scenario);
    tn_qlearner_set(learner, TN_Q_EXPLORATION, 0.4);
    tn_qlearner_run(learner, 10000);

    int won = 0;
    for (int i = 0; i < EPISODES; i++)
        won += wins_greedily(learner, &world);
    tn_qlearner_free(learner);
    tn_optimizer_free(adam);
    tn_params_free(params);
    return finish(context, "share of greedy episodes won", (double)won / EPISODES);
}
