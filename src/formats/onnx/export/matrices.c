/* Finds the weights of products, convolutions and tables, and tells their output channels by how they are used. */
#include "formats/onnx/export/matrices.h"

#include "formats/onnx/operator.h"

enum { LEAST_DEPTH = 4 /* with less, the scales take what the levels save */ };

/* A weight under its own name, or after Identity and Transpose nodes. */
typedef struct Alias {
    Matrix *matrix;
    bool is_direct, is_transposed;
} Alias;

typedef struct Search {
    Job job;
    Matrices found;
    NameMap aliases;
} Search;

static void add_alias(Search *search, const char *name, Alias alias) {
    name_map_set(search->job.arena, &search->aliases, name, arena_copy(search->job.arena, &alias, sizeof alias));
}

static void consider(Search *search, PbMessage proto, const char *name) {
    TypeInfo info = onnx_type_info(pb_int(proto, "data_type"));
    if (!info.is_real || info.bits < 16 || pb_count(proto, "dims") < 2)
        return;
    Matrix *matrix = ARENA_NEW(search->job.arena, Matrix, 1);
    matrix->tensor = tensor_describe(search->job, proto);
    matrix->tensor.name = name;
    if (matrix->tensor.count > MAX_CONSTANT_COUNT)
        add_alias(search, name, (Alias){matrix, .is_direct = true});
}

/* The axis of an input that the node's output keeps, or -1 if the input is no weight of the node. */
static int channel_axis(PbMessage node, size_t input, int rank) {
    if (onnx_node_is(node, "Conv"))
        return input == 1 ? 0 : -1;
    if (rank != 2 || input > 1)
        return -1;
    if (onnx_node_is(node, "Gather"))
        return input == 0 && int_attribute(node, "axis", 0) % 2 == 0 ? 0 : -1;
    if (onnx_node_is(node, "MatMul") || onnx_node_is(node, "Gemm"))
        return (int)input ^ (int_attribute(node, input ? "transB" : "transA", 0) != 0);
    return -1;
}

static void follow_view(Search *search, PbMessage node, Alias alias) {
    PbMessage order;
    bool transposes = onnx_node_is(node, "Transpose") && alias.matrix->tensor.shape.count == 2;
    bool swaps_axes = transposes && (!find_attribute(node, "attribute", "perm", &order) || pb_int(order, "ints") != 0);
    if (transposes || onnx_node_is(node, "Identity"))
        add_alias(search, pb_string(node, "output"),
                  (Alias){alias.matrix, .is_transposed = alias.is_transposed != swaps_axes});
}

/* Where uses differ on the channels, the first decides. */
static void note_use(Search *search, PbMessage node, size_t input, Alias alias, bool in_main_graph) {
    Matrix *matrix = alias.matrix;
    int axis = channel_axis(node, input, matrix->tensor.shape.count);
    matrix->uses++;
    if (axis < 0) {
        follow_view(search, node, alias);
        return;
    }
    axis ^= alias.is_transposed;
    matrix->gathers += in_main_graph && alias.is_direct && onnx_node_is(node, "Gather");
    matrix->products += in_main_graph && alias.is_direct && onnx_node_is(node, "MatMul") && input == 1;
    if (matrix->channels)
        return;
    matrix->channels_last = axis == 1;
    matrix->channels = matrix->tensor.shape.at[axis];
    matrix->depth = matrix->tensor.count / matrix->channels;
    if (matrix->depth >= LEAST_DEPTH)
        LIST_PUSH(search->job.arena, search->found.list, matrix);
}

static void note_name(Search *search, const char *name) {
    name_map_set(search->job.arena, &search->found.names, name, search->job.context);
}

static void search_graph(Search *search, PbMessage graph, bool is_main) {
    for (size_t i = 0; i < pb_count(graph, "input"); i++)
        note_name(search, pb_string(pb_message_at(graph, "input", i), "name"));
    for (size_t i = 0; i < pb_count(graph, "initializer"); i++) {
        PbMessage tensor = pb_message_at(graph, "initializer", i);
        note_name(search, pb_string(tensor, "name"));
        if (is_main)
            consider(search, tensor, pb_string(tensor, "name"));
    }
    for (size_t i = 0; i < pb_count(graph, "node"); i++) {
        PbMessage node = pb_message_at(graph, "node", i), value;
        if (is_main && onnx_node_is(node, "Constant") && find_attribute(node, "attribute", "value", &value))
            consider(search, pb_message(value, "t"), pb_string(node, "output"));
        for (size_t j = 0; j < pb_count(node, "input"); j++) {
            const Alias *alias = name_map_get(&search->aliases, pb_string_at(node, "input", j));
            if (alias)
                note_use(search, node, j, *alias, is_main);
        }
        for (size_t j = 0; j < pb_count(node, "output"); j++)
            note_name(search, pb_string_at(node, "output", j));
        for (size_t j = 0; j < pb_count(node, "attribute"); j++)
            search_graph(search, pb_message(pb_message_at(node, "attribute", j), "g"), false);
    }
    for (size_t i = 0; i < pb_count(graph, "output"); i++) {
        const Alias *alias = name_map_get(&search->aliases, pb_string(pb_message_at(graph, "output", i), "name"));
        if (alias)
            alias->matrix->uses++;
    }
}

Matrices find_matrices(Job job, PbMessage graph) {
    Search search = {.job = job};
    search_graph(&search, graph, true);
    return search.found;
}
