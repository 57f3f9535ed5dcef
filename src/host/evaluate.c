#include "base/integer.h"
#include "host/host.h"
#include "host/operations.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK = 256 };

typedef struct Slot {
    const void *data;
    void *owned;
    int uses;
    bool needed_whole; /* by something other than elementwise operations */
    bool uniform;      /* `data` is the one value of all elements */
} Slot;

typedef struct Evaluation {
    Node *const *outputs;
    void **results;
    int count;
    HostLookup lookup;
    void *user;
    Error *error;
    NodeList order;
    Slot *slots;
    Arena scratch;
} Evaluation;

static void load_block(const Slot *slot, tn_dtype type, int64_t first, Scalar *out, int count) {
    scalars_load(slot->data, type, slot->uniform ? 0 : first, out, slot->uniform ? 1 : count);
    for (int i = 1; slot->uniform && i < count; i++)
        out[i] = out[0];
}

static void compute_block(const Node *node, Scalar (*in)[BLOCK], int64_t first, int count) {
    Scalar *out = in[0];
    switch (node->op) {
    case OP_CONST:
        for (int i = 0; i < count; i++)
            out[i] = node->attr.value;
        break;
    case OP_IOTA:
        for (int i = 0; i < count; i++)
            out[i] = scalar_cast((Scalar){first + i}, TN_I64, node->type);
        break;
    case OP_CAST:
        for (int i = 0; i < count; i++)
            out[i] = scalar_cast(in[0][i], node->inputs[0]->type, node->type);
        break;
    case OP_WHERE:
        for (int i = 0; i < count; i++)
            out[i] = in[in[0][i].integer ? 1 : 2][i];
        break;
    default: scalars_apply(node->op, node->inputs[0]->type, in[0], in[1], out, count);
    }
}

static void compute_elementwise(const Slot *slots, const Node *node, int64_t size, void *out) {
    Scalar in[3][BLOCK] = {{{0}}};
    for (int64_t first = 0; first < size; first += BLOCK) {
        int count = (int)min64(BLOCK, size - first);
        for (int i = 0; i < node->input_count; i++)
            load_block(&slots[node->inputs[i]->place], node->inputs[i]->type, first, in[i], count);
        compute_block(node, in, first, count);
        scalars_store(out, node->type, first, in[0], count);
    }
}

static void compute_whole(Arena *scratch, const Slot *slots, const Node *node, void *out) {
    const void **inputs = ARENA_NEW(scratch, const void *, node->input_count);
    for (int i = 0; i < value_inputs(node); i++)
        inputs[i] = slots[node->inputs[i]->place].data;
    if (op_is_view(node->op))
        host_view(node, inputs[0], out);
    else if (op_is_reduction(node->op))
        host_reduce(scratch, node, inputs[0], out);
    else if (node->op == OP_CONCAT)
        host_concat(node, inputs, out);
    else if (node->op == OP_GATHER)
        host_gather(node, inputs, out);
    else if (node->op == OP_UNPACK)
        host_unpack(node, inputs[0], out);
    else if (node->op == OP_CONTRACT)
        host_contract(scratch, node, inputs, out);
    else if (node->op == OP_COMPOSITE)
        memcpy(out, inputs[0], node_bytes(node));
    else if (node->op == OP_ATTENTION)
        host_attention(node, inputs, out);
    else if (node->op == OP_RECURRENT)
        host_recurrent(scratch, node, inputs, out);
    else if (node->op == OP_CORRELATE)
        host_correlate(node, inputs, out);
    else if (node->op == OP_TRANSFORM)
        host_transform(node, inputs, out);
    else if (node->op == OP_GEMM)
        host_gemm(scratch, node, inputs, out);
    else
        host_accumulate(scratch, node, inputs, out);
    arena_free(scratch);
}

static void *allocate(Evaluation *e, size_t bytes) {
    void *memory = malloc(bytes + 1);
    if (!memory) {
        error_set(e->error, TN_ERROR_MEMORY, "the host lacks memory for an array of %zu bytes", bytes);
        longjmp(*e->scratch.escape, 1);
    }
    return memory;
}

static void compute(Evaluation *e, const Node *node) {
    Slot *slot = &e->slots[node->place], *first = node->input_count ? &e->slots[node->inputs[0]->place] : NULL;
    if (first && node->op == OP_RESHAPE && (!first->owned || first->uses == 1)) {
        slot->data = first->data;
        slot->owned = first->owned;
        first->owned = NULL;
        return;
    }
    size_t element = tn_dtype_size(node->type);
    bool repeats_one = first && node->op == OP_BROADCAST && node->inputs[0]->size == 1;
    slot->uniform = !slot->needed_whole && (node->op == OP_CONST || repeats_one);
    int64_t size = slot->uniform ? 1 : node->size;
    slot->data = slot->owned = allocate(e, (size_t)size * element);
    if (node->op <= OP_WHERE)
        compute_elementwise(e->slots, node, size, slot->owned);
    else if (repeats_one && slot->uniform)
        memcpy(slot->owned, first->data, element);
    else
        compute_whole(&e->scratch, e->slots, node, slot->owned);
}

static void use_up(Slot *slot) {
    if (--slot->uses == 0) {
        free(slot->owned);
        slot->owned = NULL;
    }
}

static bool is_known(const Node *node, void *evaluation) {
    const Evaluation *e = evaluation;
    return e->lookup(node, e->user) != NULL;
}

static void count_uses(Evaluation *e) {
    for (int place = 0; place < e->order.count; place++) {
        const Node *node = e->order.at[place];
        e->slots[place].data = e->lookup(node, e->user);
        for (int i = 0; i < value_inputs(node) && !e->slots[place].data; i++) {
            Slot *input = &e->slots[node->inputs[i]->place];
            input->uses++;
            input->needed_whole |= !op_is_elementwise(node->op);
        }
    }
    for (int i = 0; i < e->count; i++) {
        e->slots[e->outputs[i]->place].uses++;
        e->slots[e->outputs[i]->place].needed_whole = true;
    }
}

static void evaluate(Evaluation *e) {
    count_uses(e);
    for (int place = 0; place < e->order.count; place++) {
        const Node *node = e->order.at[place];
        if (e->slots[place].data)
            continue;
        compute(e, node);
        for (int i = 0; i < value_inputs(node); i++)
            use_up(&e->slots[node->inputs[i]->place]);
    }
    for (int i = 0; i < e->count; i++) {
        Slot *slot = &e->slots[e->outputs[i]->place];
        if (slot->owned) {
            e->results[i] = slot->owned;
            slot->owned = NULL;
        } else {
            e->results[i] = memcpy(allocate(e, node_bytes(e->outputs[i])), slot->data, node_bytes(e->outputs[i]));
        }
    }
}

static tn_status evaluate_or_clean_up(Arena *arena, void *evaluation) {
    Evaluation *e = evaluation;
    e->order = graph_value_order(arena, e->outputs, e->count, is_known, e);
    e->slots = ARENA_NEW(arena, Slot, e->order.count);
    jmp_buf escape;
    e->scratch.escape = &escape;
    if (!setjmp(escape)) {
        evaluate(e);
        e->scratch.escape = NULL;
        return TN_OK;
    }
    e->scratch.escape = NULL;
    arena_free(&e->scratch);
    for (int place = 0; place < e->order.count; place++)
        free(e->slots[place].owned);
    for (int i = 0; i < e->count; i++) {
        free(e->results[i]);
        e->results[i] = NULL;
    }
    return error_out_of_memory(e->error);
}

tn_status host_evaluate(Node *const *outputs, void **results, int count, HostLookup lookup, void *user, Error *error) {
    for (int i = 0; i < count; i++)
        results[i] = NULL;
    Evaluation evaluation = {
        .outputs = outputs, .results = results, .count = count, .lookup = lookup, .user = user, .error = error};
    return arena_call(evaluate_or_clean_up, &evaluation, error);
}
