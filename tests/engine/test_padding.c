/* Graphs padded to their bounds give what the exact ones do. Both run on the host, and the padding holds NaN. */
#include "api/internal.h"
#include "base/integer.h"
#include "graph/generalise.h"
#include "graph/scalar.h"
#include "host/host.h"
#include "support/formulas.h"

#include <math.h>
#include <stdlib.h>

typedef struct Trial {
    const FormulaKind *kind;
    Formula formula;
    History *histories;
    int padded;
    NodeList stored; /* of the padded graph, */
    void **contents; /* and theirs */
} Trial;

static const void *contents_of(const Node *node, void *user) {
    const Trial *trial = user;
    for (int i = 0; i < trial->stored.count; i++)
        if (trial->stored.at[i] == node)
            return trial->contents[i];
    return NULL;
}

static void add_contents(Arena *arena, Trial *trial, Node *node, const void *data, size_t bytes) {
    void *contents = trial->contents[trial->stored.count] = arena_alloc(arena, node_bytes(node), 1);
    memcpy(memset(contents, 0xff, node_bytes(node)), data, bytes);
    LIST_PUSH(arena, trial->stored, node);
}

static Node *stored_like(Graph *graph, tn_dtype type, int64_t count) {
    return graph_node(graph, OP_STORED, type, TN_DIMS(count), NULL, 0, &(Attributes){.identity = graph->created});
}

static void compare(const Trial *trial, const Node *exact, const void *found, const double *wanted) {
    for (int64_t i = 0; i < exact->size; i++) {
        Scalar element = {0};
        scalars_load(found, exact->type, i, &element, 1);
        if (!test_is_close(scalar_real(element, exact->type), wanted[i], 1e-9))
            fail_msg("%s, growth %d: element %d is %g, not %g", trial->kind->name, trial->formula.growth, (int)i,
                     scalar_real(element, exact->type), wanted[i]);
    }
}

static History *history_for(Trial *trial, const Structure *structure) {
    History *history = trial->histories;
    while (history && !keys_equal(history->skeleton, structure->skeleton))
        history = history->next;
    if (history)
        return history;
    history = history_create(structure);
    history->next = trial->histories;
    return trial->histories = history;
}

static tn_status pad_and_compare(Arena *arena, void *argument) {
    Trial *trial = argument;
    Formula *f = &trial->formula;
    Node *exact[MOST_FORMULA_INPUTS + 1], *values[MOST_FORMULA_INPUTS + 1];
    Assignment assignments[MOST_FORMULA_INPUTS + 1];
    int count = f->input_count + 1;
    tn_gradients(f->loss, f->inputs, f->input_count, exact);
    exact[f->input_count] = f->value;
    for (int i = 0; i < count; i++)
        assignments[i] = (Assignment){tn_zeros(f->context, exact[i]->type, exact[i]->shape), exact[i]};
    Structure structure = structure_of(arena, assignments, count);
    History *history = history_for(trial, &structure);
    history_note(arena, history, &structure);
    Bounds bounds = {.arena = arena, .graph = f->value->graph};
    if (history->first_count < 2 || !bounds_choose(&bounds, history, &structure))
        return TN_OK;

    trial->stored = (NodeList){0};
    trial->contents = ARENA_NEW(arena, void *, structure.stored.count + structure.numbers.count + 1);
    RunTimeValues lengths = run_time_values(&bounds, history, &structure);
    bounds.values = stored_like(bounds.graph, TN_I32, lengths.count);
    add_contents(arena, trial, bounds.values, lengths.at, node_bytes(bounds.values));
    Node **stand_ins = ARENA_NEW(arena, Node *, structure.numbers.count);
    for (int i = 0; i < structure.numbers.count; i++) {
        Scalar number = number_of(structure.numbers.at[i]), bytes;
        if (!history->numbers[i].varies)
            continue;
        stand_ins[i] = stored_like(bounds.graph, number_type(structure.numbers.at[i]), 1);
        scalars_store(&bytes, stand_ins[i]->type, 0, &number, 1);
        add_contents(arena, trial, stand_ins[i], &bytes, node_bytes(stand_ins[i]));
    }
    Node **stored = ARENA_NEW(arena, Node *, structure.stored.count);
    assert_true(generalise(&bounds, &structure, stand_ins, assignments, count, stored));
    for (int i = 0; i < structure.stored.count; i++) {
        size_t bytes = node_bytes(structure.stored.at[i]);
        void *data = arena_alloc(arena, bytes, 1);
        tn_read(structure.stored.at[i], data, bytes);
        add_contents(arena, trial, stored[i], data, bytes);
    }
    void *results[MOST_FORMULA_INPUTS + 1];
    for (int i = 0; i < count; i++)
        values[i] = assignments[i].value;
    assert_int_equal(host_evaluate(values, results, count, contents_of, trial, bounds.graph->error), TN_OK);
    for (int i = 0; i < count; i++) {
        double *wanted = read_doubles(exact[i]);
        compare(trial, exact[i], results[i], wanted);
        free(wanted);
        free(results[i]);
    }
    trial->padded++;
    return TN_OK;
}

static void try_kind(const FormulaKind *kind) {
    static const int growths[] = {1, 2, 3, 6, 7, 1};
    Trial trial = {kind, .padded = 0};
    int seeds = formula_seeds(test_small() ? 3 : 8);
    for (int seed = 0; seed < seeds; seed++)
        for (int i = 0; i < COUNT_OF(growths); i++) {
            tn_context *host = test_open_host();
            trial.formula = (Formula){host, (uint64_t)seed, TN_F64, .scale = 1, .growth = growths[i]};
            formula_build(&trial.formula, kind);
            assert_int_equal(arena_call(pad_and_compare, &trial, context_error(host)), TN_OK);
            tn_close(host);
        }
    for (History *history; (history = trial.histories);) {
        trial.histories = history->next;
        history_free(history);
    }
    /* A thin product's sizes don't grow. */
    if (!trial.padded && strcmp(kind->name, "thin") != 0)
        fail_msg("%s was never padded", kind->name);
}

static void every_primitive_and_its_gradient_can_be_padded(void **state) {
    (void)state;
    for (int kind = 0; kind < formula_kind_count; kind++)
        try_kind(&formula_kinds[kind]);
}

/* Batch and time merge, part again, and merge the other way round. */
static tn_array *merged(Formula *f) {
    int64_t batch = 1 + f->growth / 2 + (int64_t)f->random % 2, time = 2 + f->growth;
    tn_array *x = formula_input(f, TN_DIMS(batch, time, 6)), *flat = formula_input(f, TN_DIMS(batch * time));
    tn_array *rows = tn_reshape(x, TN_DIMS(-1, 6)), *transposed = tn_reshape(tn_transpose(x, 0, 1), TN_DIMS(-1, 6));
    rows = tn_mul(tn_add(rows, transposed), tn_add(tn_reshape(flat, TN_DIMS(-1, 1)), tn_cumsum(rows, 0)));
    rows = tn_concat((tn_array *[]){tn_slice(rows, 0, -2, INT64_MAX, 1), tn_reshape(x, TN_DIMS(-1, 6)), rows}, 3, 0);
    tn_array *noise = tn_random_uniform(tn_full(f->context, TN_I32, TN_NO_DIMS, 3), tn_shape(rows));
    return tn_add(tn_mul(rows, noise), tn_cast(tn_argmax(x, TN_DIMS(0, 1), false), f->type));
}

static tn_array *image(Formula *f) {
    int64_t stride = 1 + (int64_t)f->random % 3;
    tn_conv_options options = {.stride = TN_DIMS(stride), .padding = TN_DIMS((int64_t)f->random % 2)};
    tn_array *x = formula_input(f, TN_DIMS(2, 2, 9 + f->growth, 20 - f->growth));
    tn_array *w = formula_input(f, TN_DIMS(3, 2, 3, 3));
    x = tn_conv_transpose(tn_max_pool(tn_conv(x, w, &options), TN_DIMS(2, 2), NULL), w, &options);
    return tn_layer_norm(x, 1, NULL, NULL, 1e-5);
}

static void merged_axes_and_images_can_be_padded(void **state) {
    (void)state;
    try_kind(&(FormulaKind){"merged", merged});
    try_kind(&(FormulaKind){"image", image});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_primitive_and_its_gradient_can_be_padded),
                                       cmocka_unit_test(merged_axes_and_images_can_be_padded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
