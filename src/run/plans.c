/* Plans for assignments that are run once, such as reading an array. Programs repeat those in loops, with other arrays
 * and often other numbers. So a structure that comes a second time is planned with the numbers that changed as inputs,
 * and that plan is kept. A structure that comes once costs no memory beyond its numbers. */
#include "base/integer.h"
#include "graph/build.h"
#include "graph/scalar.h"
#include "graph/structure.h"
#include "run/internal.h"

#include <stdlib.h>

enum { MOST_STRUCTURES = 256, TYPES = TN_BOOL + 1, SHARE_OF_MEMORY = 4 };

typedef struct Number {
    Scalar value;
    bool varies;
} Number;

struct KnownPlan {
    uint64_t key[2];
    tn_precision precision;
    bool strict;
    Executable *executable; /* or NULL */
    /* For each of its stored arrays: a position among the structure's, or past those, a type of the varying numbers. */
    int *sources;
    KnownPlan *next; /* used less lately */
    Number numbers[];
};

static void drop_executable(KnownPlan *known) {
    if (known->executable)
        executable_release(known->executable);
    free(known->sources);
    known->executable = NULL;
    known->sources = NULL;
}

/* Keeps the latest that fit the limits. */
static void trim(Runtime *runtime, int count, double bytes) {
    KnownPlan **link = &runtime->plans;
    for (KnownPlan *known; (known = *link);) {
        bytes -= known->executable ? scratch_bytes(known->executable->plan) : 0;
        if (bytes < 0 || count <= 0)
            drop_executable(known);
        if (count-- > 0) {
            link = &known->next;
            continue;
        }
        *link = known->next;
        free(known);
    }
}

void plans_forget(Runtime *runtime) {
    trim(runtime, 0, 0);
}

typedef struct Request {
    Runtime *runtime;
    const Assignment *assignments;
    int count;
    tn_precision precision;
    Structure structure;
    Storage *numbers[TYPES]; /* the varying ones */
} Request;

static KnownPlan *take_known(const Request *r) {
    for (KnownPlan **link = &r->runtime->plans, *known; (known = *link); link = &known->next)
        if (known->key[0] == r->structure.key[0] && known->key[1] == r->structure.key[1] &&
            known->precision == r->precision && known->strict == r->runtime->strict) {
            *link = known->next;
            return known;
        }
    return NULL;
}

static KnownPlan *new_known(const Request *r) {
    NodeList numbers = r->structure.numbers;
    KnownPlan *known = calloc(1, sizeof *known + (size_t)numbers.count * sizeof(Number));
    if (known)
        *known = (KnownPlan){{r->structure.key[0], r->structure.key[1]}, r->precision, .strict = r->runtime->strict};
    for (int i = 0; known && i < numbers.count; i++)
        known->numbers[i].value = number_of(numbers.at[i]);
    return known;
}

static tn_status store_numbers(Arena *arena, Request *r, const KnownPlan *known) {
    NodeList numbers = r->structure.numbers;
    void *data = ARENA_NEW(arena, Scalar, numbers.count);
    for (int type = 0; type < TYPES; type++) {
        int count = 0;
        for (int i = 0; i < numbers.count; i++) {
            Scalar value = number_of(numbers.at[i]);
            if (known->numbers[i].varies && number_type(numbers.at[i]) == (tn_dtype)type)
                scalars_store(data, (tn_dtype)type, count++, &value, 1);
        }
        if (count &&
            (storage_create(r->runtime, (size_t)count * tn_dtype_size((tn_dtype)type), NULL, &r->numbers[type]) ||
             storage_write(r->numbers[type], data)))
            return r->runtime->error->status;
    }
    return TN_OK;
}

static Storage *storage_at(const Request *r, int source) {
    NodeList stored = r->structure.stored;
    return source < stored.count ? stored.at[source]->storage : r->numbers[source - stored.count];
}

/* The nodes for the numbers only borrow their storage, and so are made without it and lose it again. */
static tn_status plan_with_inputs(Arena *arena, Request *r, KnownPlan *known) {
    NodeList numbers = r->structure.numbers;
    Graph *graph = r->assignments[0].target->graph;
    Node *arrays[TYPES] = {0}, **stand_ins = ARENA_NEW(arena, Node *, numbers.count);
    Assignment *assignments = arena_copy(arena, r->assignments, (size_t)r->count * sizeof *assignments);
    bool made = true;
    for (int type = 0; type < TYPES; type++) {
        if (!r->numbers[type])
            continue;
        tn_dims shape = TN_DIMS((int64_t)(r->numbers[type]->memory.bytes / tn_dtype_size((tn_dtype)type)));
        arrays[type] =
            graph_node(graph, OP_STORED, (tn_dtype)type, shape, NULL, 0, &(Attributes){.identity = graph->created});
        for (int i = 0, taken = 0; i < numbers.count; i++)
            if (known->numbers[i].varies && number_type(numbers.at[i]) == (tn_dtype)type)
                made &= (stand_ins[i] = node_slice(arrays[type], 0, taken++, 1, 1)) != NULL;
    }
    if (!made || !replace_numbers(arena, &r->structure, stand_ins, assignments, r->count))
        return TN_ERROR_MEMORY;
    for (int type = 0; type < TYPES; type++)
        if (arrays[type])
            arrays[type]->storage = r->numbers[type];
    tn_status status = executable_create(r->runtime, assignments, r->count, r->precision, &known->executable);
    for (int type = 0; type < TYPES; type++)
        if (arrays[type])
            arrays[type]->storage = NULL;
    return status;
}

static tn_status keep_plan(Arena *arena, Request *r, KnownPlan *known) {
    tn_status status = plan_with_inputs(arena, r, known);
    if (status)
        return status;
    const Plan *plan = known->executable->plan;
    known->sources = plan ? malloc(((size_t)plan->stored.count + 1) * sizeof *known->sources) : NULL;
    if (!known->sources) {
        drop_executable(known);
        return TN_OK;
    }
    for (int source = 0; source < r->structure.stored.count + TYPES; source++)
        if (storage_at(r, source))
            storage_at(r, source)->source = source;
    for (int i = 0; i < plan->stored.count; i++)
        known->sources[i] = plan->stored.at[i]->storage->source;
    executable_share(known->executable);
    return TN_OK;
}

static tn_status run_unkept(const Request *r) {
    Executable *executable;
    tn_status status = executable_create(r->runtime, r->assignments, r->count, r->precision, &executable);
    if (status)
        return status;
    status = executable_run(executable);
    executable_release(executable);
    return status;
}

static tn_status run_known(Arena *arena, Request *r, KnownPlan *known) {
    for (int i = 0; i < r->structure.numbers.count; i++) {
        Number *number = &known->numbers[i];
        if (!number->varies && number->value.integer != number_of(r->structure.numbers.at[i]).integer) {
            number->varies = true;
            drop_executable(known);
        }
    }
    tn_status status = store_numbers(arena, r, known);
    status = status || known->executable ? status : keep_plan(arena, r, known);
    if (status || !known->executable)
        return status ? status : run_unkept(r);
    int count = known->executable->plan->stored.count;
    Storage **storages = ARENA_NEW(arena, Storage *, count);
    for (int i = 0; i < count; i++)
        storages[i] = storage_at(r, known->sources[i]);
    return executable_run_on(known->executable, storages);
}

static tn_status answer(Arena *arena, void *argument) {
    Request *r = argument;
    r->structure = structure_of(arena, r->assignments, r->count);
    KnownPlan *known = take_known(r), *latest = known ? known : new_known(r);
    if (latest) {
        latest->next = r->runtime->plans;
        r->runtime->plans = latest;
    }
    return known ? run_known(arena, r, known) : run_unkept(r);
}

tn_status runtime_assign(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision) {
    Request request = {runtime, assignments, count, .precision = precision};
    if (!runtime->device || !count)
        return run_unkept(&request);
    Graph *graph = assignments[0].target->graph;
    size_t mark = graph->held_count;
    double room = (double)ocl_info(runtime->device)->memory_bytes / SHARE_OF_MEMORY;
    tn_status status = arena_call(answer, &request, runtime->error);
    graph_drop(graph, mark);
    for (int type = 0; type < TYPES; type++)
        if (request.numbers[type])
            storage_release(request.numbers[type]);
    trim(runtime, MOST_STRUCTURES, room);
    return status;
}
