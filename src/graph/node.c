#include "graph/node.h"

#include "base/hash.h"

#include <stdlib.h>

static Node *failed(Graph *graph) {
    if (graph->escape)
        longjmp(*graph->escape, 1);
    return NULL;
}

static Node *out_of_memory(Graph *graph) {
    error_out_of_memory(graph->error);
    return failed(graph);
}

/* The number of elements, or -1 if the lengths other than 0 multiply to more than `limit`. */
static int64_t checked_size(const tn_dims *shape, int64_t limit) {
    int64_t product = 1;
    for (int axis = 0; axis < shape->count; axis++) {
        if (shape->at[axis] > limit / product)
            return -1;
        product *= shape->at[axis] ? shape->at[axis] : 1;
    }
    return dims_product(shape, 0, shape->count);
}

static Node **bucket(const Graph *graph, uint64_t hash) {
    return &graph->table[hash & (graph->table_size - 1)];
}

static bool grow_table(Graph *graph) {
    size_t old_size = graph->table_size, size = old_size ? 2 * old_size : 256;
    Node **old = graph->table, **table = calloc(size, sizeof(Node *));
    if (!table)
        return false;
    graph->table = table;
    graph->table_size = size;
    for (size_t i = 0; i < old_size; i++)
        while (old[i]) {
            Node *node = old[i];
            old[i] = node->next;
            node->next = *bucket(graph, node->hash);
            *bucket(graph, node->hash) = node;
        }
    free(old);
    return true;
}

static bool make_room_to_hold(Graph *graph) {
    if (graph->held_count < graph->held_capacity)
        return true;
    size_t capacity = 2 * graph->held_capacity + 256;
    Node **held = realloc(graph->held, capacity * sizeof(Node *));
    if (!held)
        return false;
    graph->held = held;
    graph->held_capacity = capacity;
    return true;
}

Node *graph_hold(Node *node) {
    if (!node)
        return NULL;
    Graph *graph = node->graph;
    if (!make_room_to_hold(graph))
        return out_of_memory(graph);
    return graph->held[graph->held_count++] = node_retain(node);
}

static bool same_attributes(const Attributes *a, const Attributes *b) {
    return !memcmp((const char *)a, (const char *)b, sizeof *a);
}

Node *graph_node(Graph *graph, Op op, tn_dtype type, tn_dims shape, Node *const *inputs, int input_count,
                 const Attributes *attr) {
    static const Attributes none;
    for (int i = 0; i < input_count; i++)
        if (!inputs[i])
            return NULL;
    /* The planner's views of a convolution's windows are never stored, and may be larger than any array. */
    int64_t size = checked_size(&shape, graph->simplifies ? INT64_MAX / 64 : MAX_ELEMENTS);
    if (size < 0) {
        error_set(graph->error, TN_ERROR_ARGUMENT, "%s: the result would have more than 2^40 elements", op_name(op));
        return failed(graph);
    }
    if (size == 0 && op != OP_STORED) {
        op = OP_CONST;
        input_count = 0;
        attr = NULL;
    }
    attr = attr ? attr : &none;
    if (!make_room_to_hold(graph) || ((size_t)graph->live >= graph->table_size && !grow_table(graph)))
        return out_of_memory(graph);

    size_t input_bytes = (size_t)input_count * sizeof(Node *);
    uint64_t hash = hash_bytes(hash_mix(op, type), shape.at, (size_t)shape.count * sizeof *shape.at);
    hash = hash_bytes(hash_bytes(hash, attr, sizeof *attr), inputs, input_bytes);
    for (Node *node = *bucket(graph, hash); node; node = node->next)
        if (node->hash == hash && node->op == op && node->type == type && dims_equal(node->shape, shape) &&
            node->input_count == input_count && (!input_count || !memcmp(node->inputs, inputs, input_bytes)) &&
            same_attributes(&node->attr, attr))
            return graph_hold(node);

    Node *node = malloc(sizeof *node + input_bytes);
    if (!node)
        return out_of_memory(graph);
    *node = (Node){.graph = graph,
                   .op = op,
                   .type = type,
                   .shape = {.count = shape.count},
                   .size = size,
                   .attr = *attr,
                   .id = graph->created++,
                   .hash = hash,
                   .next = *bucket(graph, hash),
                   .input_count = input_count};
    memcpy(node->shape.at, shape.at, (size_t)shape.count * sizeof *shape.at);
    for (int i = 0; i < input_count; i++)
        node->inputs[i] = node_retain(inputs[i]);
    *bucket(graph, hash) = node;
    graph->live++;
    return graph_hold(node);
}

Node *node_retain(Node *node) {
    node->references++;
    return node;
}

static void destroy(Node *node) {
    if (node->storage && node->graph->release_storage)
        node->graph->release_storage(node->storage);
    node->graph->live--;
    free(node);
}

/* Takes one reference away, and moves the node from the table to `dead` if that was the last. */
static void unreference(Node *node, Node **dead) {
    if (--node->references > 0)
        return;
    Node **link = bucket(node->graph, node->hash);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    node->next = *dead;
    *dead = node;
}

void node_release(Node *node) {
    Node *dead = NULL;
    unreference(node, &dead);
    while (dead) {
        Node *doomed = dead;
        dead = doomed->next;
        for (int i = 0; i < doomed->input_count; i++)
            unreference(doomed->inputs[i], &dead);
        destroy(doomed);
    }
}

void graph_drop(Graph *graph, size_t mark) {
    while (graph->held_count > mark)
        node_release(graph->held[--graph->held_count]);
}

void graph_free(Graph *graph) {
    for (size_t i = 0; i < graph->table_size; i++)
        while (graph->table[i]) {
            Node *node = graph->table[i];
            graph->table[i] = node->next;
            destroy(node);
        }
    free(graph->table);
    free(graph->held);
}

static int by_age(const void *a, const void *b) {
    int64_t first = (*(Node *const *)a)->id, second = (*(Node *const *)b)->id;
    return (first > second) - (first < second);
}

static void visit_once(Arena *arena, NodeList *order, Node *node) {
    if (node->visit == node->graph->visits)
        return;
    node->visit = node->graph->visits;
    LIST_PUSH(arena, *order, node);
}

static NodeList walk(Arena *arena, Node *const *roots, int count, bool (*stops)(const Node *node, void *user),
                     void *user, bool only_values) {
    NodeList order = {0};
    if (!count)
        return order;
    roots[0]->graph->visits++;
    for (int i = 0; i < count; i++)
        visit_once(arena, &order, roots[i]);
    for (int next = 0; next < order.count; next++) {
        Node *node = order.at[next];
        if (!stops || !stops(node, user))
            for (int i = 0; i < (only_values ? value_inputs(node) : node->input_count); i++)
                visit_once(arena, &order, node->inputs[i]);
    }
    if (order.count > 1)
        qsort(order.at, (size_t)order.count, sizeof(Node *), by_age);
    for (int i = 0; i < order.count; i++)
        order.at[i]->place = i;
    return order;
}

NodeList graph_order(Arena *arena, Node *const *roots, int count, bool (*stops)(const Node *node, void *user),
                     void *user) {
    return walk(arena, roots, count, stops, user, false);
}

NodeList graph_value_order(Arena *arena, Node *const *roots, int count, bool (*stops)(const Node *node, void *user),
                           void *user) {
    return walk(arena, roots, count, stops, user, true);
}

const char *op_name(Op op) {
    static const char *const names[] = {
        "stored",    "const",  "iota",          "neg",           "abs",       "sqrt",      "exp",       "expm1",
        "log",       "log1p",  "sin",           "cos",           "tanh",      "sigmoid",   "erf",       "floor",
        "round",     "cast",   "stop_gradient", "check_indices", "copy",      "add",       "sub",       "mul",
        "div",       "rem",    "pow",           "atan2",         "maximum",   "minimum",   "and",       "or",
        "xor",       "hash",   "less",          "less_equal",    "equal",     "where",     "reshape",   "permute",
        "broadcast", "slice",  "pad",           "unfold",        "overlap",   "concat",    "gather",    "scatter_add",
        "fold",      "unpack", "sum",           "prod",          "max",       "min",       "mean",      "variance",
        "argmax",    "argmin", "contract",      "composite",     "attention", "recurrent", "correlate", "transform",
        "gemm"};
    _Static_assert(sizeof names / sizeof *names == OP_GEMM + 1, "a name for each operation");
    return names[op];
}

bool dims_equal(tn_dims a, tn_dims b) {
    return a.count == b.count && !memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at);
}

tn_dims dims_insert(tn_dims dims, int position, int64_t value) {
    for (int i = dims.count++; i > position; i--)
        dims.at[i] = dims.at[i - 1];
    dims.at[position] = value;
    return dims;
}

tn_dims dims_remove(tn_dims dims, int position) {
    dims.count--;
    for (int i = position; i < dims.count; i++)
        dims.at[i] = dims.at[i + 1];
    return dims;
}
