/* Plans for assignments that are run once, such as reading an array. Programs repeat those in loops, with other arrays,
 * and often with other numbers and lengths. So a structure that comes a second time is planned with the numbers that
 * changed as inputs, and that plan is kept. Where lengths keep changing, one plan serves all that fit its bounds. */
#include "base/integer.h"
#include "graph/build.h"
#include "graph/generalise.h"
#include "graph/scalar.h"
#include "run/executable.h"
#include "run/state.h"
#include "run/storage.h"

#include <stdlib.h>

enum { MOST_STRUCTURES = 256, SHARE_OF_MEMORY = 4 };
/* Lengths that stay the same for this many runs get a plan without padding. */
enum { SETTLED_RUNS = 64 };
/* A plan's stored arrays come from its structure's, and after those from an array of varying numbers for each type, and
 * one of lengths. */
enum { LENGTHS = TYPE_COUNT, OWN_SOURCES };

struct KnownPlan {
    Key key, numbers;       /* the second is of those that are part of its kernels */
    Executable *executable; /* NULL for a structure that has only been seen */
    double bytes;
    int *sources; /* of each of its stored arrays */
    int recordings;
    bool is_bounded;
    Key latest; /* the exact structure that it last ran for, */
    int runs;   /* and how often in a row */
    KnownPlan *next;
};

static void drop_executable(KnownPlan *known) {
    if (known->executable)
        executable_release(known->executable);
    free(known->sources);
    known->executable = NULL;
    known->sources = NULL;
    known->bytes = 0;
}

/* Keeps the latest that fit the limits. A function's is as large as a step would be, and so stays whatever its size. */
static void trim(Runtime *runtime, int count, double bytes) {
    KnownPlan **link = &runtime->plans;
    for (int kept = 0; *link;) {
        KnownPlan *known = *link;
        bytes -= known->recordings ? 0 : known->bytes;
        if ((bytes < 0 && !known->recordings) || kept == count)
            drop_executable(known);
        if (kept < count) {
            kept++;
            link = &known->next;
            continue;
        }
        *link = known->next;
        free(known);
    }
    History **rest = &runtime->histories;
    for (int kept = 0; *rest && kept < count; kept++)
        rest = &(*rest)->next;
    for (History *history; (history = *rest);) {
        *rest = history->next;
        history_free(history);
    }
}

void plans_forget(Runtime *runtime) {
    trim(runtime, 0, 0);
}

/* Moves it to the front. */
static KnownPlan *find_known(Runtime *runtime, Key key) {
    for (KnownPlan **link = &runtime->plans, *known; (known = *link); link = &known->next)
        if (keys_equal(known->key, key)) {
            *link = known->next;
            known->next = runtime->plans;
            return runtime->plans = known;
        }
    return NULL;
}

static KnownPlan *add_known(Arena *arena, Runtime *runtime, Key key) {
    KnownPlan *known = malloc(sizeof *known);
    if (!known)
        longjmp(*arena->escape, 1);
    *known = (KnownPlan){.key = key, .next = runtime->plans};
    return runtime->plans = known;
}

static bool has_settled(const KnownPlan *known, Key exact) {
    return known->is_bounded && known->runs >= SETTLED_RUNS && keys_equal(known->latest, exact);
}

static tn_status run_known(KnownPlan *known, Key exact, Storage *const *sources) {
    known->runs = keys_equal(known->latest, exact) ? known->runs + (known->runs < SETTLED_RUNS) : 1;
    known->latest = exact;
    return executable_run_on(known->executable, sources, known->sources);
}

/* ---- One request ---- */

typedef struct Request {
    Runtime *runtime;
    const Assignment *assignments;
    int count;
    tn_precision precision;
    Recording **recording; /* NULL unless the caller wants one */
    Arena *arena;
    Structure structure;
    History *history;
    Key exact, numbers;
    Storage **sources, *own[OWN_SOURCES];
} Request;

/* The assignments as they are planned, and the node for each source. */
typedef struct General {
    Assignment *assignments;
    Node **sources;
} General;

static int source_count(const Request *r) {
    return r->structure.stored.count + OWN_SOURCES;
}

static Key with_settings(const Request *r, Key key) {
    key_add(&key, 2 * (uint64_t)r->precision + r->runtime->strict);
    return key;
}

static History *find_history(Request *r) {
    History **link = &r->runtime->histories, *history;
    while ((history = *link) && !keys_equal(history->skeleton, r->structure.skeleton))
        link = &history->next;
    if (history)
        *link = history->next;
    else if (!(history = history_create(&r->structure)))
        longjmp(*r->arena->escape, 1);
    history->next = r->runtime->histories;
    return r->runtime->histories = history;
}

static bool varies_as(const Request *r, int number, int type) {
    return r->history->numbers[number].varies && (int)number_type(r->structure.numbers.at[number]) == type;
}

static tn_status store_own(Request *r, int which, const void *data, size_t bytes) {
    tn_status status = storage_create(r->runtime, bytes, NULL, &r->own[which]);
    r->own[which] = r->sources[r->structure.stored.count + which] = status ? NULL : r->own[which];
    return status ? status : storage_write(r->own[which], data);
}

static tn_status store_numbers(Request *r) {
    NodeList numbers = r->structure.numbers;
    void *data = ARENA_NEW(r->arena, Scalar, numbers.count);
    unsigned types = 0;
    for (int i = 0; i < numbers.count; i++) {
        const Number *number = &r->history->numbers[i];
        types |= (unsigned)number->varies << number_type(numbers.at[i]);
        key_add(&r->numbers, number->varies ? 1 : hash_mix(0, (uint64_t)number->value.integer));
    }
    tn_status status = TN_OK;
    for (int type = 0; type < TYPE_COUNT && !status; type++) {
        int count = 0;
        for (int i = 0; i < numbers.count && types >> type & 1; i++)
            if (varies_as(r, i, type))
                scalars_store(data, (tn_dtype)type, count++, (Scalar[]){number_of(numbers.at[i])}, 1);
        status = count ? store_own(r, type, data, (size_t)count * tn_dtype_size((tn_dtype)type)) : TN_OK;
    }
    return status;
}

static Node *own_array(const Request *r, int which) {
    Graph *graph = r->assignments[0].target->graph;
    tn_dtype type = which == LENGTHS ? TN_I32 : (tn_dtype)which;
    if (!r->own[which])
        return NULL;
    Node *array =
        graph_node(graph, OP_STORED, type, TN_DIMS((int64_t)(r->own[which]->memory.bytes / tn_dtype_size(type))), NULL,
                   0, &(Attributes){.identity = graph->created});
    if (!array)
        longjmp(*r->arena->escape, 1);
    return array;
}

static General general_form(const Request *r, Bounds *bounds) {
    const Structure *structure = &r->structure;
    General general = {arena_copy(r->arena, r->assignments, (size_t)r->count * sizeof(Assignment)),
                       ARENA_NEW(r->arena, Node *, source_count(r))};
    Node **own = general.sources + structure->stored.count;
    Node **stand_ins = ARENA_NEW(r->arena, Node *, structure->numbers.count);
    bool made = true;
    for (int type = 0; type < TYPE_COUNT; type++) {
        own[type] = own_array(r, type);
        for (int i = 0, taken = 0; i < structure->numbers.count && own[type]; i++)
            if (varies_as(r, i, type))
                made &= (stand_ins[i] = node_slice(own[type], 0, taken++, 1, 1)) != NULL;
    }
    bounds->values = own[LENGTHS] = bounds->axes ? own_array(r, LENGTHS) : NULL;
    for (int place = 0; place < structure->order.count; place++)
        structure->order.at[place]->place = place;
    if (!made || !generalise(bounds, structure, stand_ins, general.assignments, r->count, general.sources))
        longjmp(*r->arena->escape, 1);
    return general;
}

/* The new stored nodes only borrow their storage, and so lose it again. */
static void lend_storage(const Request *r, General general, bool lends) {
    for (int i = 0; i < source_count(r); i++)
        if (general.sources[i] && (i >= r->structure.stored.count || general.sources[i]->attr.is_padded))
            general.sources[i]->storage = lends ? r->sources[i] : NULL;
}

/* Leaves no executable if the device was lost meanwhile. */
static tn_status keep_plan(const Request *r, General general, KnownPlan *known) {
    lend_storage(r, general, true);
    tn_status status = executable_create(r->runtime, general.assignments, r->count, r->precision, &known->executable);
    lend_storage(r, general, false);
    const Plan *plan = status ? NULL : known->executable->plan;
    known->sources = plan ? malloc(((size_t)plan->stored.count + 1) * sizeof *known->sources) : NULL;
    if (!known->sources) {
        drop_executable(known);
        return status;
    }
    for (int source = 0; source < source_count(r); source++)
        if (r->sources[source])
            r->sources[source]->source = source;
    for (int i = 0; i < plan->stored.count; i++)
        known->sources[i] = plan->stored.at[i]->storage->source;
    known->numbers = r->numbers;
    known->bytes = scratch_bytes(plan);
    executable_share(known->executable);
    return TN_OK;
}

/* Of a graph with all its numbers, and of where its stored arrays come from. */
static Key general_key(const Request *r, General general) {
    Structure structure = structure_of(r->arena, general.assignments, r->count);
    int *sources = ARENA_NEW(r->arena, int, structure.order.count);
    for (int i = 0; i < source_count(r); i++) {
        const Node *node = general.sources[i];
        if (node && node->place < structure.order.count && structure.order.at[node->place] == node)
            sources[node->place] = i;
    }
    for (int i = 0; i < structure.stored.count; i++)
        key_add(&structure.key, (uint64_t)sources[structure.stored.at[i]->place]);
    for (int i = 0; i < structure.numbers.count; i++)
        key_add(&structure.key, (uint64_t)number_of(structure.numbers.at[i]).integer);
    key_add(&structure.key, r->structure.skeleton.words[0]);
    return with_settings(r, structure.key);
}

/* Gives no plan where the exact lengths should have one. */
static tn_status find_bounded(Request *r, KnownPlan **found) {
    Runtime *runtime = r->runtime;
    Bounds bounds = {.arena = r->arena, .graph = r->assignments[0].target->graph};
    if (runtime->borrowed_queue || !history_wants_bounds(r->history, &r->structure) ||
        !bounds_choose(&bounds, r->history, &r->structure))
        return TN_OK;
    RunTimeValues values = run_time_values(&bounds, r->history, &r->structure);
    tn_status status = store_own(r, LENGTHS, values.at, (size_t)values.count * sizeof *values.at);
    if (status)
        return status;
    General general = general_form(r, &bounds);
    Key key = general_key(r, general);
    KnownPlan *known = find_known(runtime, key);
    known = known ? known : add_known(r->arena, runtime, key);
    known->is_bounded = true;
    if (has_settled(known, r->exact))
        return TN_OK;
    Error before = *runtime->error;
    status = known->executable ? TN_OK : keep_plan(r, general, known);
    *found = known->executable ? known : NULL;
    if (status != TN_ERROR_MEMORY)
        return status;
    *runtime->error = before;
    return TN_OK;
}

static tn_status find_plan(Request *r, KnownPlan **found) {
    KnownPlan *known = find_known(r->runtime, r->exact);
    tn_status status = known && known->executable ? TN_OK : find_bounded(r, found);
    if (status || *found)
        return status;
    bool repeats = known || r->recording;
    known = known ? find_known(r->runtime, r->exact) : add_known(r->arena, r->runtime, r->exact);
    if (!keys_equal(known->numbers, r->numbers))
        drop_executable(known);
    if (repeats && !known->executable)
        status = keep_plan(r, general_form(r, &(Bounds){.arena = r->arena, .graph = r->assignments[0].target->graph}),
                           known);
    *found = known->executable ? known : NULL;
    return status;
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

/* ---- Recordings ---- */

struct Recording {
    Runtime *runtime;
    Key plan, numbers, exact;
    int count;      /* of the structure's stored arrays */
    Node **arrays;  /* those, where they are held */
    int *arguments; /* for the others: which argument takes their place */
    Storage *sources[];
};

static Recording *record(Request *r, KnownPlan *known) {
    int count = r->structure.stored.count;
    Recording *made = calloc(1, sizeof *made + (size_t)source_count(r) * (2 * sizeof(void *) + sizeof(int)));
    if (!made)
        return NULL;
    *made = (Recording){r->runtime, known->key, known->numbers, r->exact, .count = count};
    known->recordings++;
    made->arrays = (Node **)(made->sources + source_count(r));
    made->arguments = (int *)(made->arrays + count);
    for (int i = 0; i < source_count(r); i++)
        made->sources[i] = r->sources[i];
    for (int i = 0; i < count; i++)
        made->arrays[i] = node_retain(r->structure.stored.at[i]);
    memset((void *)r->own, 0, sizeof r->own);
    return made;
}

void recording_take_arguments(Recording *recording, Node *const *arguments, int count) {
    for (int i = 0; i < recording->count; i++)
        recording->sources[i]->source = -1;
    for (int i = 0; i < count; i++)
        arguments[i]->storage->source = i;
    for (int i = 0; i < recording->count; i++) {
        recording->arguments[i] = recording->sources[i]->source;
        if (recording->arguments[i] >= 0) {
            node_release(recording->arrays[i]);
            recording->arrays[i] = NULL;
        }
    }
}

void recording_free(Recording *recording) {
    KnownPlan *known = recording->runtime->plans;
    while (known && !keys_equal(known->key, recording->plan))
        known = known->next;
    if (known && known->recordings)
        known->recordings--;
    for (int i = 0; i < recording->count + OWN_SOURCES; i++) {
        if (i < recording->count && recording->arrays[i])
            node_release(recording->arrays[i]);
        else if (i >= recording->count && recording->sources[i])
            storage_release(recording->sources[i]);
    }
    free(recording);
}

tn_status recording_run(Recording *recording, Node *const *arguments, int count, bool *ran) {
    KnownPlan *known = find_known(recording->runtime, recording->plan);
    *ran = known && known->executable && keys_equal(known->numbers, recording->numbers) &&
           !has_settled(known, recording->exact);
    for (int i = 0; i < recording->count; i++) {
        if (recording->arrays[i])
            recording->sources[i]->source = -1;
        else
            recording->sources[i] = arguments[recording->arguments[i]]->storage;
    }
    /* The plan takes its arrays to be apart. */
    for (int i = 0; i < count; i++)
        arguments[i]->storage->source = i;
    for (int i = 0; i < recording->count; i++)
        *ran &= !recording->arrays[i] || recording->sources[i]->source < 0;
    return *ran ? run_known(known, recording->exact, recording->sources) : TN_OK;
}

/* ---- Running ---- */

static tn_status answer(Arena *arena, void *argument) {
    Request *r = argument;
    r->arena = arena;
    r->structure = structure_of(arena, r->assignments, r->count);
    r->exact = with_settings(r, r->structure.key);
    r->history = find_history(r);
    history_note(arena, r->history, &r->structure);
    r->sources = ARENA_NEW(arena, Storage *, source_count(r));
    for (int i = 0; i < r->structure.stored.count; i++)
        r->sources[i] = r->structure.stored.at[i]->storage;
    KnownPlan *known = NULL;
    tn_status status = store_numbers(r);
    status = status ? status : find_plan(r, &known);
    if (status || !known)
        return status ? status : run_unkept(r);
    status = run_known(known, r->exact, r->sources);
    if (r->recording && !status)
        *r->recording = record(r, known);
    return status;
}

tn_status runtime_assign(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                         Recording **recording) {
    Request request = {runtime, assignments, count, precision, .recording = recording};
    if (!runtime->device || !count)
        return run_unkept(&request);
    Graph *graph = assignments[0].target->graph;
    size_t mark = graph->held_count;
    double room = (double)ocl_info(runtime->device)->memory_bytes / SHARE_OF_MEMORY;
    tn_status status = arena_call(answer, &request, runtime->error);
    graph_drop(graph, mark);
    for (int i = 0; i < OWN_SOURCES; i++)
        if (request.own[i])
            storage_release(request.own[i]);
    trim(runtime, MOST_STRUCTURES, room);
    return status;
}
