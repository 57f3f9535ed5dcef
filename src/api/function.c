/* A function remembers, for each signature of its calls, how the runtime ran it. It keeps no formulas. */
#include "tenon/function.h"

#include "api/internal.h"
#include "graph/structure.h"

#include <stdlib.h>

enum { MOST_SIGNATURES = 1024 };

typedef struct Result {
    tn_dtype type;
    tn_dims shape;
} Result;

typedef struct Signature {
    Key key;
    Recording *recording;
    bool checks_indices;
    struct Signature *next; /* used less lately */
    Result results[];
} Signature;

struct tn_function {
    tn_context *context;
    tn_function_body body;
    void *user;
    Signature *signatures;
};

typedef struct Call {
    tn_function *function;
    tn_array *const *inputs;
    tn_array **outputs;
    int input_count, output_count;
    Node **arguments; /* the inputs, stored, and then the outputs */
    Key key;
} Call;

tn_function *tn_function_create(tn_context *context, tn_function_body body, void *user) {
    if (!is_open(context) || (!body && !refuse(context, "function_create: the body is null")))
        return NULL;
    tn_function *function = malloc(sizeof *function);
    if (function)
        *function = (tn_function){context, body, user, NULL};
    else
        error_out_of_memory(&context->error);
    return function;
}

static void drop_signature(Signature **link) {
    Signature *signature = *link;
    *link = signature->next;
    recording_free(signature->recording);
    free(signature);
}

void tn_function_free(tn_function *function) {
    while (function && function->signatures)
        drop_signature(&function->signatures);
    free(function);
}

static int argument_count(const Call *call) {
    return call->input_count + call->output_count;
}

static tn_status store_inputs(Arena *arena, Call *call) {
    NodeList formulas = {0};
    for (int i = 0; i < argument_count(call); i++) {
        Node *x = call->arguments[i] = i < call->input_count ? call->inputs[i] : call->outputs[i - call->input_count];
        tn_context *context = call->function->context;
        if ((!x && i < call->input_count) || (x && owner(x) != context))
            return error_set(&context->error, TN_ERROR_ARGUMENT, "function_call: %s %d is null or of another context",
                             i < call->input_count ? "input" : "output",
                             i - (i < call->input_count ? 0 : call->input_count));
        if (i < call->input_count && !tn_is_stored(x))
            LIST_PUSH(arena, formulas, x);
    }
    tn_status status = tn_store_all(formulas.at, formulas.count);
    for (int i = call->input_count - 1; i >= 0 && formulas.count; i--)
        call->arguments[i] = tn_is_stored(call->inputs[i]) ? call->inputs[i] : formulas.at[--formulas.count];
    return status;
}

/* Arguments that are one array must be so again. */
static Key signature_key(const Call *call) {
    Key key = {{(uint64_t)call->input_count, (uint64_t)call->output_count}};
    key_add(&key,
            2 * (uint64_t)call->function->context->precision + runtime_is_strict(call->function->context->runtime));
    for (int i = argument_count(call) - 1; i >= 0; i--)
        if (call->arguments[i])
            call->arguments[i]->place = i;
    for (int i = 0; i < argument_count(call); i++) {
        const Node *x = call->arguments[i];
        uint64_t kind = x ? hash_mix(hash_mix(x->op, x->type), (uint64_t)x->place) : 0;
        key_add(&key, x ? hash_bytes(kind, x->shape.at, (size_t)x->shape.count * sizeof *x->shape.at) : 0);
    }
    return key;
}

static tn_status replay(Call *call, const Signature *signature, bool *ran) {
    tn_context *context = call->function->context;
    Node **outputs = call->arguments + call->input_count;
    for (int i = 0; i < call->output_count; i++)
        if (!outputs[i] && !(outputs[i] = tn_zeros(context, signature->results[i].type, signature->results[i].shape)))
            return TN_ERROR_MEMORY;
    context->indices_unchecked |= signature->checks_indices;
    return recording_run(signature->recording, call->arguments, argument_count(call), ran);
}

/* Whether the formulas reach an argument other than through the view that the body was given. */
static bool captures_argument(Arena *arena, const Call *call, Node *const *views, Node *const *values) {
    NodeList order = graph_order(arena, values, call->output_count, NULL, NULL);
    bool *is_argument = ARENA_NEW(arena, bool, order.count), *is_view = ARENA_NEW(arena, bool, order.count);
    for (int i = 0; i < argument_count(call) + call->input_count; i++) {
        const Node *x = i < argument_count(call) ? call->arguments[i] : views[i - argument_count(call)];
        if (x && x->place < order.count && order.at[x->place] == x)
            (i < argument_count(call) ? is_argument : is_view)[x->place] = true;
    }
    bool captures = false;
    for (int i = 0; i < call->output_count; i++)
        captures |= is_argument[values[i]->place];
    for (int place = 0; place < order.count; place++)
        for (int i = 0; i < order.at[place]->input_count && !is_view[place]; i++)
            captures |= is_argument[order.at[place]->inputs[i]->place];
    return captures;
}

static tn_status build(Arena *arena, const Call *call, Node **values, bool *can_replay) {
    tn_context *context = call->function->context;
    Node **views = ARENA_NEW(arena, Node *, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        Node *x = call->arguments[i];
        views[i] =
            graph_node(x->graph, OP_RESHAPE, x->type, x->shape, &x, 1, &(Attributes){.identity = x->graph->created});
        if (!views[i])
            return TN_ERROR_MEMORY;
    }
    int64_t outer = context->oldest_read, first = context->graph.created;
    context->oldest_read = INT64_MAX;
    context->bodies++;
    bool built = call->function->body(views, values, call->function->user);
    context->bodies--;
    *can_replay = context->oldest_read >= first;
    context->oldest_read = outer < context->oldest_read ? outer : context->oldest_read;
    for (int i = 0; i < call->output_count; i++)
        built &= values[i] && owner(values[i]) == context;
    if (!built)
        return error_set(&context->error, TN_ERROR_ARGUMENT, "function_call: the body failed, or left out an output");
    *can_replay &= !captures_argument(arena, call, views, values);
    return TN_OK;
}

static void remember(const Call *call, Recording *recording, bool checks_indices) {
    Signature **link = &call->function->signatures;
    Signature *signature = malloc(sizeof *signature + (size_t)call->output_count * sizeof(Result));
    recording_take_arguments(recording, call->arguments, argument_count(call));
    if (!signature) {
        recording_free(recording);
        return;
    }
    *signature = (Signature){call->key, recording, checks_indices, *link};
    for (int i = 0; i < call->output_count; i++) {
        const Node *output = call->arguments[call->input_count + i];
        signature->results[i] = (Result){output->type, output->shape};
    }
    *link = signature;
    for (int kept = 0; *link && kept < MOST_SIGNATURES; kept++)
        link = &(*link)->next;
    if (*link)
        drop_signature(link);
}

static tn_status build_and_run(Arena *arena, Call *call) {
    Node **values = ARENA_NEW(arena, Node *, call->output_count), **outputs = call->arguments + call->input_count;
    bool can_replay = false;
    memcpy((void *)outputs, (const void *)call->outputs, (size_t)call->output_count * sizeof(Node *));
    tn_status status = build(arena, call, values, &can_replay);
    tn_step *step = status ? NULL : tn_step_create(call->function->context);
    if (!step)
        return status ? status : TN_ERROR_MEMORY;
    for (int i = 0; i < call->output_count; i++)
        if (outputs[i])
            tn_step_assign(step, outputs[i], values[i]);
        else
            outputs[i] = tn_step_output(step, values[i]);
    Recording *recording = NULL;
    bool checks_indices;
    status = step_run_once(step, can_replay ? &recording : NULL, &checks_indices);
    if (recording)
        remember(call, recording, checks_indices);
    return status;
}

static tn_status run(Arena *arena, Call *call) {
    tn_context *context = call->function->context;
    Signature **link = &call->function->signatures;
    tn_status status = store_inputs(arena, call);
    call->key = signature_key(call);
    /* Within another body, all that this one reads must be seen. */
    while (*link && (!keys_equal((*link)->key, call->key) || context->bodies))
        link = &(*link)->next;
    bool ran = false;
    status = status || !*link ? status : replay(call, *link, &ran);
    if (ran) {
        Signature *signature = *link;
        *link = signature->next;
        signature->next = call->function->signatures;
        call->function->signatures = signature;
    } else if (*link) {
        drop_signature(link);
    }
    return status || ran ? status : build_and_run(arena, call);
}

/* The body's formulas go, and only the outputs stay in the caller's scope. */
static tn_status run_in_scope(Arena *arena, void *argument) {
    Call *call = argument;
    tn_context *context = call->function->context;
    call->arguments = ARENA_NEW(arena, Node *, argument_count(call));
    Node **outputs = call->arguments + call->input_count;
    size_t mark = tn_scope_begin(context);
    tn_status status = run(arena, call);
    int count = status ? 0 : call->output_count;
    for (int i = 0; i < count; i++)
        node_retain(outputs[i]);
    tn_scope_end(context, mark);
    for (int i = 0; i < count; i++) {
        call->outputs[i] = graph_hold(outputs[i]);
        status = call->outputs[i] ? status : TN_ERROR_MEMORY;
        node_release(outputs[i]);
    }
    return status;
}

tn_status tn_function_call(tn_function *function, tn_array *const *inputs, int input_count, tn_array **outputs,
                           int output_count) {
    if (!function)
        return TN_ERROR_ARGUMENT;
    if (input_count < 0 || output_count < 1 || (input_count && !inputs) || !outputs)
        return error_set(&function->context->error, TN_ERROR_ARGUMENT,
                         "function_call: it needs lists of inputs and outputs, and at least one output");
    return arena_call(run_in_scope, &(Call){function, inputs, outputs, input_count, .output_count = output_count},
                      &function->context->error);
}

static tn_status find_oldest(Arena *arena, void *argument) {
    Node *x = argument;
    NodeList order = graph_order(arena, &x, 1, NULL, NULL);
    for (int i = 0; i < order.count; i++)
        if (order.at[i]->op == OP_STORED && order.at[i]->id < owner(x)->oldest_read)
            owner(x)->oldest_read = order.at[i]->id;
    return TN_OK;
}

void note_read(Node *x) {
    if (owner(x)->bodies && arena_call(find_oldest, x, &(Error){0}))
        owner(x)->oldest_read = -1;
}
