/* One walk over a plan both writes and reads it, so the two can't disagree. A structure goes as it lies in memory, and
 * then each of its pointers as a position in a list. What only the passes use is left out. */
#include "run/saved_plan.h"

#include "base/integer.h"
#include "kernels/kernel.h"
#include "plan/schedule/tuned.h"

extern const char planner_digest[];

/* ---- Keys ---- */

static void add_target(Key *key, const Target *t) {
    const int64_t fields[] = {(int64_t)t->instructions,
                              t->is_cpu,
                              t->has_f64,
                              t->shuffles,
                              t->converts_pairs,
                              t->fuses,
                              t->fusions,
                              t->is_forced,
                              t->has_table,
                              t->emulates,
                              t->barriers_apart,
                              t->winograd,
                              t->compute_units,
                              t->vector_width,
                              t->group_size,
                              t->max_arguments,
                              t->local_bytes,
                              t->piece_bytes};
    key_add(key, hash_bytes(hash_string(0, t->card->name), fields, sizeof fields));
}

/* Unlike a structure's key, this one tells the nodes' ages, which the passes go by. */
PlanOrigin plan_origin(Arena *arena, const Assignment *assignments, int count, const Target *target,
                       tn_precision precision) {
    PlanOrigin origin = {target, precision, .key = {{sizeof(Plan)}}};
    key_add(&origin.key, hash_string(precision, planner_digest));
    add_target(&origin.key, target);
    NodeList order = assignments_order(arena, assignments, count);
    for (int i = 0; i < count; i++)
        key_add(&origin.key, (uint64_t)assignments[i].target->place << 32 | (uint64_t)assignments[i].value->place);
    for (int place = 0; place < order.count; place++) {
        Node *node = order.at[place];
        Attributes attr = node->attr;
        attr.identity = 0;
        uint64_t hash = hash_bytes(hash_mix(node->op, node->type), &attr, sizeof attr);
        key_add(&origin.key, hash_bytes(hash, node->shape.at, (size_t)node->shape.count * sizeof *node->shape.at));
        for (int i = 0; i < node->input_count; i++)
            key_add(&origin.key, (uint64_t)node->inputs[i]->place);
        if (node->op == OP_STORED)
            LIST_PUSH(arena, origin.stored, node);
    }
    return origin;
}

/* Of what tuning has found for a plan's products. */
static uint64_t tuning_digest(Arena *arena, const Plan *plan) {
    LIST(const GemmProblem *) asked = {0};
    uint64_t digest = 0;
    for (int i = 0; i < plan->gemms.count && plan->target.recall; i++) {
        const GemmProblem *problem = &plan->gemms.at[i].problem;
        int same = 0;
        while (same < asked.count && memcmp(asked.at[same], problem, sizeof *problem) != 0)
            same++;
        if (same < asked.count)
            continue;
        LIST_PUSH(arena, asked, problem);
        GemmSchedule schedule;
        if (plan->target.recall(plan->target.user, problem, &schedule))
            digest = hash_string(hash_mix(digest, (uint64_t)i), schedule_text(&schedule).text);
    }
    return digest;
}

/* ---- The walk ---- */

typedef struct Walk {
    Arena *arena;
    Plan *plan;
    const PlanOrigin *origin;
    Text *out;               /* when writing, */
    const unsigned char *in; /* and when reading */
    NodeList nodes;          /* those that the plan uses, oldest first */
} Walk;

enum { RUN = 32 };

/* Most words are zero, so a run of them is a mask and the others. */
static void carry(Walk *walk, void *data, size_t bytes) {
    for (unsigned char *next = data; bytes;) {
        uint32_t words[RUN] = {0}, packed[1 + RUN] = {0};
        size_t taken = bytes < sizeof words ? bytes : sizeof words, used = 1;
        if (walk->out) {
            memcpy(words, next, taken);
            for (size_t i = 0; i * sizeof *words < taken; i++)
                if (words[i]) {
                    packed[0] |= UINT32_C(1) << i;
                    packed[used++] = words[i];
                }
            text_append(walk->out, (const char *)packed, used * sizeof *packed);
        } else {
            memcpy(packed, walk->in, sizeof *packed);
            for (uint32_t mask = packed[0]; mask; mask &= mask - 1)
                memcpy(&words[__builtin_ctz(mask)], walk->in + used++ * sizeof *packed, sizeof *packed);
            walk->in += used * sizeof *packed;
            memcpy(next, words, taken);
        }
        next += taken;
        bytes -= taken;
    }
}

static int carry_number(Walk *walk, int number) {
    carry(walk, &number, sizeof number);
    return number;
}

/* Gives the object: when reading, a new one. */
static void *carry_object(Walk *walk, void *object, size_t bytes) {
    object = walk->out ? object : arena_alloc(walk->arena, 1, bytes);
    carry(walk, object, bytes);
    return object;
}

#define CARRY_LIST(walk, list)                                                                                         \
    ((list).capacity = (list).count = carry_number(walk, (list).count),                                                \
     (list).at = carry_object(walk, (void *)(list).at, (size_t)(list).count * sizeof *(list).at))

/* A pointer to an item of `list`, or NULL. When reading, what it holds so far only tells which. */
#define CARRY_POINTER(walk, pointer, list, position)                                                                   \
    ((pointer) = (pointer) ? (list).at[carry_number(walk, (walk)->out ? (pointer)->position : 0)] : NULL)

static void carry_nodes(Walk *walk, NodeList *list) {
    CARRY_LIST(walk, *list);
    for (int i = 0; i < list->count; i++)
        CARRY_POINTER(walk, list->at[i], walk->nodes, place);
}

static void carry_instruction(Walk *walk, const Instruction **instruction) {
    if (*instruction)
        *instruction = instruction_at(carry_number(walk, walk->out ? instruction_row(*instruction) : 0));
}

static NodeList used_nodes(Arena *arena, const Plan *plan) {
    NodeList ends = {0};
    const NodeList lists[] = {plan->roots, plan->root_targets, plan->stored, plan->packs};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < lists[list].count; i++)
            LIST_PUSH(arena, ends, lists[list].at[i]);
    for (int task = 0; task < plan->tasks.count; task++)
        for (int i = 0; i < plan->tasks.at[task]->members.count; i++)
            LIST_PUSH(arena, ends, plan->tasks.at[task]->members.at[i].node);
    return graph_order(arena, ends.at, ends.count, NULL, NULL);
}

static void carry_graph(Walk *walk) {
    int count = carry_number(walk, walk->nodes.count);
    for (int place = 0; place < count; place++) {
        Node *node = walk->out ? walk->nodes.at[place] : &(Node){0};
        NodeList inputs = {node->inputs, node->input_count, 0};
        carry(walk, &node->op, offsetof(Node, storage) - offsetof(Node, op));
        carry_nodes(walk, &inputs);
        if (!walk->out)
            LIST_PUSH(walk->arena, walk->nodes,
                      graph_node(&walk->plan->graph, node->op, node->type, node->shape, inputs.at, inputs.count,
                                 &node->attr));
    }
}

static void carry_tasks(Walk *walk) {
    Plan *plan = walk->plan;
    CARRY_LIST(walk, plan->tasks);
    for (int i = 0; i < plan->tasks.count; i++) {
        Task *task = plan->tasks.at[i] = carry_object(walk, plan->tasks.at[i], sizeof *task);
        task->needs = task->feeds = (TaskList){0};
        task->kind = kind_at(carry_number(walk, walk->out ? kind_row(task->kind) : 0));
        CARRY_POINTER(walk, task->anchor, walk->nodes, place);
        CARRY_LIST(walk, task->members);
        for (int j = 0; j < task->members.count; j++)
            CARRY_POINTER(walk, task->members.at[j].node, walk->nodes, place);
        CARRY_LIST(walk, task->inputs);
        for (int j = 0; j < task->inputs.count; j++)
            CARRY_POINTER(walk, task->inputs.at[j].node, walk->nodes, place);
    }
}

static void carry_values(Walk *walk) {
    Plan *plan = walk->plan;
    CARRY_LIST(walk, plan->slots);
    CARRY_LIST(walk, plan->buffers);
    for (int i = 0; i < plan->buffers.count; i++) {
        plan->buffers.at[i] = carry_object(walk, plan->buffers.at[i], sizeof(Buffer));
        plan->buffers.at[i]->position = i;
    }
    if (!walk->out)
        grow_values(plan);
    for (int place = 0; place < walk->nodes.count; place++) {
        Value *value = value_of(plan, walk->nodes.at[place]);
        value->leaves = (NodeList){0};
        value->target = NULL;
        carry(walk, value, sizeof *value);
        CARRY_POINTER(walk, value->task, plan->tasks, position);
        CARRY_POINTER(walk, value->buffer, plan->buffers, position);
    }
}

typedef LIST(const char *) Sources;

/* Launches share their sources, so each is carried where it first comes. */
static const char *carry_source(Walk *walk, Sources *sources, const char *source) {
    int number = 0;
    while (walk->out && number < sources->count && sources->at[number] != source)
        number++;
    number = carry_number(walk, number);
    if (number == sources->count) {
        LIST(char) text = {(char *)source, walk->out ? (int)strlen(source) + 1 : 0, 0};
        CARRY_LIST(walk, text);
        LIST_PUSH(walk->arena, *sources, text.at);
    }
    return sources->at[number];
}

static void carry_launches(Walk *walk) {
    Plan *plan = walk->plan;
    Sources sources = {0};
    CARRY_LIST(walk, plan->launches);
    for (int i = 0; i < plan->launches.count; i++) {
        Launch *launch = &plan->launches.at[i];
        CARRY_LIST(walk, launch->tasks);
        for (int j = 0; j < launch->tasks.count; j++)
            CARRY_POINTER(walk, launch->tasks.at[j], plan->tasks, position);
        Kernel *kernel = launch->kernel = carry_object(walk, launch->kernel, sizeof *kernel);
        kernel->source = kernel->source ? carry_source(walk, &sources, kernel->source) : NULL;
        carry_instruction(walk, &kernel->instruction);
        CARRY_LIST(walk, kernel->arguments);
        for (int j = 0; j < kernel->arguments.count; j++)
            CARRY_POINTER(walk, kernel->arguments.at[j].buffer, plan->buffers, position);
    }
}

/* The plan's stored nodes are copies of some of the origin's, in the same order. */
static void carry_storage(Walk *walk) {
    Plan *plan = walk->plan;
    NodeList sources = walk->origin->stored;
    Storage **storages = ARENA_NEW(walk->arena, Storage *, plan->stored.count);
    for (int i = 0, source = 0; i < plan->stored.count; i++) {
        while (walk->out && sources.at[source]->hash != plan->stored.at[i]->hash)
            source++;
        storages[i] = sources.at[carry_number(walk, source)]->storage;
    }
    plan_point_at(plan, storages);
}

static bool carry_check(Walk *walk, uint64_t wanted) {
    uint64_t found = wanted;
    carry(walk, &found, sizeof found);
    return found == wanted;
}

/* False if the plan that is being read is not the one wanted. */
static bool carry_plan(Walk *walk) {
    Plan *plan = walk->plan;
    if (!carry_check(walk, walk->origin->key.words[0]) || !carry_check(walk, walk->origin->key.words[1]))
        return false;
    CARRY_LIST(walk, plan->gemms);
    for (int i = 0; i < plan->gemms.count; i++)
        carry_instruction(walk, &plan->gemms.at[i].schedule.instruction);
    if (!carry_check(walk, tuning_digest(walk->arena, plan)))
        return false;
    carry_graph(walk);
    NodeList *lists[] = {&plan->roots, &plan->root_targets, &plan->stored, &plan->packs};
    for (int i = 0; i < COUNT_OF(lists); i++)
        carry_nodes(walk, lists[i]);
    carry_tasks(walk);
    carry_values(walk);
    carry_launches(walk);
    carry_storage(walk);
    return true;
}

Text plan_save(Arena *arena, const PlanOrigin *origin, Plan *plan) {
    Text out = {.arena = arena};
    carry_plan(&(Walk){arena, plan, origin, &out, .nodes = used_nodes(arena, plan)});
    return out;
}

static bool read_plan(Plan *plan, void *argument) {
    Walk *walk = argument;
    walk->plan = plan;
    walk->arena = &plan->arena;
    return carry_plan(walk);
}

Plan *plan_load(const PlanOrigin *origin, const void *bytes, Error *error) {
    Plan *plan =
        plan_build(origin->target, origin->precision, read_plan, &(Walk){.origin = origin, .in = bytes}, &(Error){0});
    if (plan)
        plan->graph.error = error;
    return plan;
}
