#include "graph/structure.h"

#include "base/hash.h"
#include "graph/build.h"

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
            *(node->op == OP_CONST ? &attr.value.integer : &attr.start) = 0;
        }
        uint64_t kind = hash_mix(hash_mix(node->op, node->type), (uint64_t)node->input_count);
        fold(&structure, hash_bytes(kind, node->shape.at, (size_t)node->shape.count * sizeof *node->shape.at));
        fold(&structure, hash_bytes(0, &attr, sizeof attr));
        for (int i = 0; i < node->input_count; i++)
            refer_to(&walk, node->inputs[i]);
    }
    return structure;
}

/* A slice or a padding, as a gather. */
static Node *view_from(const Node *view, Node *x, Node *start) {
    int axis = view->attr.axis;
    tn_dims line = view->shape;
    for (int i = 0; i < line.count; i++)
        line.at[i] = i == axis ? line.at[i] : 1;
    Node *place = node_reshape(node_iota(x->graph, start->type, line.at[axis]), line);
    Node *step = node_like(place, (double)view->attr.step);
    start = node_broadcast(start, line);
    if (view->op == OP_SLICE)
        return node_gather(x, node_broadcast(node_add(node_mul(place, step), start), view->shape), axis);
    Node *offset = node_binary(OP_SUB, place, start), *source = node_binary(OP_DIV, offset, step);
    Node *inside = node_binary(OP_AND, node_binary(OP_LESS_EQUAL, node_like(place, 0), source),
                               node_binary(OP_LESS, source, node_like(place, (double)x->shape.at[axis])));
    inside = node_binary(OP_AND, inside, node_binary(OP_EQUAL, node_mul(source, step), offset));
    return node_where(node_broadcast(inside, view->shape), node_gather(x, node_broadcast(source, view->shape), axis),
                      node_const(x->graph, view->type, view->shape, view->attr.value));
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
                node->op == OP_CONST ? node_broadcast(stand_in, node->shape) : view_from(node, inputs[0], stand_in);
        if (!made[place])
            return false;
    }
    for (int i = 0; i < count; i++)
        assignments[i].value = made[assignments[i].value->place];
    return true;
}
