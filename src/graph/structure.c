#include "graph/structure.h"

static bool is_number(const Node *node) {
    return node->size && (node->op == OP_CONST || node->op == OP_SLICE || node->op == OP_PAD);
}

Scalar number_of(const Node *node) {
    return node->op == OP_CONST ? node->attr.value : (Scalar){.integer = node->attr.start};
}

tn_dtype number_type(const Node *node) {
    if (node->op == OP_CONST)
        return node->type;
    bool is_short = node->size < 1 << 28 && node->inputs[0]->size < 1 << 28;
    return is_short ? TN_I32 : TN_I64;
}

typedef struct Walk {
    Arena *arena;
    Structure *structure;
    int *ranks; /* by place: 1 more than the position in `nodes` */
} Walk;

static void refer_to(Walk *walk, Node *node) {
    if (!walk->ranks[node->place]) {
        LIST_PUSH(walk->arena, walk->structure->nodes, node);
        walk->ranks[node->place] = walk->structure->nodes.count;
    }
    key_add(&walk->structure->skeleton, (uint64_t)walk->ranks[node->place]);
}

static void take_in(Arena *arena, Structure *structure, Node *node) {
    Attributes attr = node->attr;
    uint64_t lengths = hash_mix(hash_mix((uint64_t)attr.length, (uint64_t)attr.behind), (uint64_t)attr.ahead);
    key_add(&structure->key, hash_bytes(lengths, node->shape.at, (size_t)node->shape.count * sizeof *node->shape.at));
    attr.identity = attr.length = attr.behind = attr.ahead = 0;
    if (node->op == OP_STORED)
        LIST_PUSH(arena, structure->stored, node);
    if (is_number(node)) {
        LIST_PUSH(arena, structure->numbers, node);
        *(node->op == OP_CONST ? &attr.value.integer : &attr.start) = 0;
    }
    int64_t kind[] = {node->op, node->type, node->input_count, node->shape.count,
                      is_number(node) ? (int)number_type(node) : -1};
    key_add(&structure->skeleton, hash_bytes(hash_bytes(0, kind, sizeof kind), &attr, sizeof attr));
    structure->axes += node->shape.count;
}

NodeList assignments_order(Arena *arena, const Assignment *assignments, int count) {
    Node **ends = ARENA_NEW(arena, Node *, 2 * (int64_t)count);
    for (int i = 0; i < 2 * count; i++)
        ends[i] = i % 2 ? assignments[i / 2].value : assignments[i / 2].target;
    return graph_order(arena, ends, 2 * count, NULL, NULL);
}

/* Nodes' ages depend on what else is alive, so they are taken in the order in which they are reached. */
Structure structure_of(Arena *arena, const Assignment *assignments, int count) {
    Structure structure = {.skeleton = {{(uint64_t)count}}, .order = assignments_order(arena, assignments, count)};
    Walk walk = {arena, &structure, ARENA_NEW(arena, int, structure.order.count)};
    for (int i = 0; i < count; i++) {
        refer_to(&walk, assignments[i].target);
        refer_to(&walk, assignments[i].value);
    }
    for (int next = 0; next < structure.nodes.count; next++) {
        Node *node = structure.nodes.at[next];
        take_in(arena, &structure, node);
        for (int i = 0; i < node->input_count; i++)
            refer_to(&walk, node->inputs[i]);
    }
    key_add(&structure.key, structure.skeleton.words[0]);
    key_add(&structure.key, structure.skeleton.words[1]);
    return structure;
}
