#include "graph/structure.h"

#include "base/hash.h"
#include "graph/build.h"

static bool is_number(const Node *node) {
    return node->size && (node->op == OP_CONST || node->op == OP_SLICE);
}

Scalar number_of(const Node *node) {
    return node->op == OP_CONST ? node->attr.value : (Scalar){.integer = node->attr.start};
}

tn_dtype number_type(const Node *node) {
    return node->op == OP_CONST ? node->type : node->inputs[0]->shape.at[node->attr.axis] > INT32_MAX ? TN_I64 : TN_I32;
}

typedef struct Walk {
    Arena *arena;
    Structure *structure;
    NodeList found;
    int *ranks; /* by place: 1 more than the position in `found` */
} Walk;

static void fold(Structure *structure, uint64_t word) {
    structure->key[0] = hash_mix(structure->key[0], word);
    structure->key[1] = hash_mix(structure->key[1], ~word);
}

static void refer_to(Walk *walk, Node *node) {
    if (!walk->ranks[node->place]) {
        LIST_PUSH(walk->arena, walk->found, node);
        walk->ranks[node->place] = walk->found.count;
    }
    fold(walk->structure, (uint64_t)walk->ranks[node->place]);
}

/* Nodes' ages depend on what else is alive, so they are taken in the order in which they are reached. */
Structure structure_of(Arena *arena, const Assignment *assignments, int count) {
    Node **ends = ARENA_NEW(arena, Node *, 2 * (int64_t)count);
    for (int i = 0; i < 2 * count; i++)
        ends[i] = i % 2 ? assignments[i / 2].value : assignments[i / 2].target;
    Structure structure = {.key = {(uint64_t)count}, .order = graph_order(arena, ends, 2 * count, NULL, NULL)};
    Walk walk = {arena, &structure, .ranks = ARENA_NEW(arena, int, structure.order.count)};
    for (int i = 0; i < 2 * count; i++)
        refer_to(&walk, ends[i]);
    for (int next = 0; next < walk.found.count; next++) {
        Node *node = walk.found.at[next];
        Attributes attr = node->attr;
        attr.identity = 0;
        if (node->op == OP_STORED)
            LIST_PUSH(arena, structure.stored, node);
        if (is_number(node)) {
            LIST_PUSH(arena, structure.numbers, node);
            attr.start = attr.value.integer = 0;
        }
        uint64_t kind = hash_mix(hash_mix(node->op, node->type), (uint64_t)node->input_count);
        fold(&structure, hash_bytes(kind, node->shape.at, (size_t)node->shape.count * sizeof *node->shape.at));
        fold(&structure, hash_bytes(0, &attr, sizeof attr));
        for (int i = 0; i < node->input_count; i++)
            refer_to(&walk, node->inputs[i]);
    }
    return structure;
}

static Node *slice_from(const Node *slice, Node *x, Node *start) {
    tn_dims line = slice->shape;
    for (int axis = 0; axis < line.count; axis++)
        line.at[axis] = axis == slice->attr.axis ? line.at[axis] : 1;
    Node *steps = node_reshape(node_iota(x->graph, start->type, line.at[slice->attr.axis]), line);
    steps = node_add(node_mul(steps, node_like(steps, (double)slice->attr.step)), node_broadcast(start, line));
    return node_gather(x, node_broadcast(steps, slice->shape), slice->attr.axis);
}

bool replace_numbers(Arena *arena, const Structure *structure, Node *const *stand_ins, Assignment *assignments,
                     int count) {
    NodeList order = structure->order;
    Node **made = ARENA_NEW(arena, Node *, order.count);
    for (int i = 0; i < structure->numbers.count; i++)
        made[structure->numbers.at[i]->place] = node_reshape(stand_ins[i], TN_NO_DIMS);
    for (int place = 0; place < order.count; place++) {
        Node *node = order.at[place], *stand_in = made[place], **inputs = ARENA_NEW(arena, Node *, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = made[node->inputs[i]->place];
        if (!stand_in)
            made[place] =
                graph_node(node->graph, node->op, node->type, node->shape, inputs, node->input_count, &node->attr);
        else
            made[place] =
                node->op == OP_CONST ? node_broadcast(stand_in, node->shape) : slice_from(node, inputs[0], stand_in);
        if (!made[place])
            return false;
    }
    for (int i = 0; i < count; i++)
        assignments[i].value = made[assignments[i].value->place];
    return true;
}
