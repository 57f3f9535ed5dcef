/* Fused attention, which never holds its scores, and so needs memory in step with the length. A work-group owns some
 * rows and streams the others past them in tiles. It emits the sizes, functions for the bias, the dropout and the rows'
 * addresses (tiles/attention_rows.cl lists them), and a skeleton for the instruction's scope, which does
 *
 *     for each streamed tile
 *         scores = own * streamed^T + bias;
 *         sums = rescaled(sums) + softmax_so_far(scores) * values;
 *
 * Each skeleton serves both gradients too: this file tells it which inputs it owns, and where results go. */
#include "plan/lower/attention.h"
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

extern const char skeleton_elements[], skeleton_fragments[], skeleton_attention_rows[], skeleton_attention[],
    skeleton_attention_items[], skeleton_attention_on_cores[], skeleton_attention_scores[], skeleton_warp_group[],
    skeleton_attention_warp_group[];

static const char *const pieces[][3] = {
    [SCOPE_CORE] = {"", "", skeleton_attention_on_cores},
    [SCOPE_ITEM] = {"", "", skeleton_attention_items},
    [SCOPE_SUB_GROUP] = {skeleton_fragments, skeleton_attention_scores, skeleton_attention},
    [SCOPE_WARP_GROUP] = {skeleton_warp_group, skeleton_attention_scores, skeleton_attention_warp_group}};

typedef struct Writer {
    Program *program;
    const Task *task;
    AttentionSchedule schedule;
    Text *source;
    int64_t heads, head_size, own_rows;
} Writer;

static Index variable(Emitter *e, const char *name, int64_t count) {
    return index_variable(&e->algebra, name, count, 0);
}

/* The address of a row of [batch, heads, rows, ...]. Gives false if its memory is in pieces. */
static bool write_row_locator(const Writer *w, const char *name, int input) {
    Emitter *e = emitter_create(w->program, w->task, 1);
    const Node *node = w->task->anchor->inputs[input];
    const int64_t *shape = node->shape.at;
    Around row = {variable(e, "head", shape[0] * shape[1]), variable(e, "row", shape[2]), index_constant(0)};
    Index position = join_around(e, row, shape[2], dims_stride(&node->shape, 2));
    for (; !task_reads(w->task, node); node = node->inputs[0])
        position = view_source(e, node, position).position;
    emit_line(e, "return %s;", pointer_to(e, node, index_text(e, position)));
    text_printf(w->source, "FUNCTION global const %s *%s(PARAMETERS, int head, int row) {\n%s}\n",
                input > INPUT_SLOPE ? "float" : "Element", name, text_string(&e->code));
    return parameter_of(e, node)->pieces == 1;
}

static bool write_locators(const Writer *w) {
    static const int inputs[][4] = {[ATTENTION_OUTPUT] = {INPUT_QUERY, INPUT_QUERY, INPUT_KEY, INPUT_VALUE},
                                    [ATTENTION_QUERY_GRADIENT] = {INPUT_QUERY, INPUT_SLOPE, INPUT_KEY, INPUT_VALUE},
                                    [ATTENTION_KEY_GRADIENT] = {INPUT_KEY, INPUT_VALUE, INPUT_QUERY, INPUT_SLOPE}};
    static const char *const names[] = {"own_first", "own_second", "streamed_first", "streamed_second"};
    bool whole = true;
    for (int i = 0; i < COUNT_OF(names); i++)
        whole &= write_row_locator(w, names[i], inputs[w->task->anchor->attr.role][i]);
    if (is_attention_gradient(w->task->anchor))
        whole &= write_row_locator(w, "log_sum_of", INPUT_LOG_SUM) && write_row_locator(w, "delta_of", INPUT_DELTA);
    return whole;
}

static void write_formula(const Writer *w, const char *name, int input) {
    Emitter *e = emitter_create(w->program, w->task, 1);
    const Node *node = w->task->anchor->inputs[input];
    const int64_t *shape = node->shape.at;
    Around cell = {variable(e, "head", shape[0] * shape[1]), variable(e, "query", shape[2]),
                   variable(e, "key", shape[3])};
    const char *value = emit_value(e, node, join_around(e, cell, shape[2], shape[3]), NULL).text;
    text_printf(w->source, "FUNCTION %s %s(PARAMETERS, int head, int query, int key) {\n%s    return %s;\n}\n",
                type_is_real(node->type) ? "float" : "int", name, text_string(&e->code), value);
}

static void write_stores(const Writer *w, int lanes) {
    const Node *node = w->task->anchor;
    int64_t batch = node->inputs[INPUT_QUERY]->shape.at[0];
    Emitter *e = emitter_create(w->program, w->task, lanes);
    Around head = split_around(e, variable(e, "head", batch * w->heads), w->heads, 1);
    Index example = index_combine(&e->algebra, variable(e, "which", 1 + (node->attr.role == ATTENTION_KEY_GRADIENT)),
                                  batch, head.outer);
    Index row = join_around(e, (Around){example, variable(e, "row", w->own_rows), head.at}, w->own_rows, w->heads);
    Index position =
        index_combine(&e->algebra, row, w->head_size, lanes_of(e, variable(e, "run", w->head_size / lanes)));
    provide_value(e, node, position, (Operand){"result", lanes});
    emit_members(e, true, position);
    text_printf(w->source,
                "FUNCTION void store_result(PARAMETERS, int which, int head, int row, int run, %s result) {\n%s}\n",
                vector_name(e, "float", lanes), text_string(&e->code));
    e = emitter_create(w->program, w->task, 1);
    position =
        index_combine(&e->algebra, variable(e, "head", batch * w->heads), w->own_rows, variable(e, "row", w->own_rows));
    position = index_combine(&e->algebra, position, 1 + is_biased(node->inputs),
                             variable(e, "which", 1 + is_biased(node->inputs)));
    provide_value(e, w->task->members.at[w->task->members.count - 1].node, position, (Operand){"result", 1});
    emit_members(e, false, position);
    text_printf(w->source,
                "FUNCTION void store_log_sum(PARAMETERS, int which, int head, int row, float result) {\n%s}\n",
                text_string(&e->code));
}

static void write_sizes(const Writer *w) {
    const Node *node = w->task->anchor, *query = node->inputs[INPUT_QUERY];
    const AttentionSchedule *s = &w->schedule;
    const Plan *plan = w->program->plan;
    tn_dtype type = value_of(plan, under_views(node->inputs[INPUT_QUERY]))->stored_type;
    bool owns_keys = node->attr.role == ATTENTION_KEY_GRADIENT;
    const Definition sizes[] = {
        {"HEADS", query->shape.at[0] * w->heads},
        {"HEAD", w->head_size},
        {"QUERIES", query->shape.at[2]},
        {"KEYS", node->inputs[INPUT_KEY]->shape.at[2]},
        {"BEFORE", owns_keys ? node->attr.ahead : node->attr.behind},
        {"AFTER", owns_keys ? node->attr.behind : node->attr.ahead},
        {"HAS_BIAS", is_biased(node->inputs)},
        {"HAS_GATE", !node_is_const(node->inputs[INPUT_GATE], 1)},
        {"HAS_FACTOR", !node_is_const(node->inputs[INPUT_FACTOR], 1)},
        {"BACKWARD", is_attention_gradient(node)},
        {"OWNS_KEYS", owns_keys},
        {"SPAN", s->span},
        {"PART_M", s->part},
        {"OWN_TILE", (int64_t)s->part * s->parts},
        {"TILE", s->tile},
        {"CHUNK", s->chunk},
        {"STAGES", s->stages},
        {"REGISTERS", s->registers},
        {"ITEMS", w->program->group_size},
        {"PITCH", 2 * w->head_size + ROW_GAP_BYTES},
        {"STAGE_BYTES", uses_matrix_units(s->instruction) ? attention_stage_bytes(s, w->head_size) : 0},
        {"COPIES_AHEAD", s->instruction->staging == STAGING_ASYNC},
        {"RESULT_IS_OPERAND", s->instruction->result_is_operand},
        {"VECTOR_LANES", plan->target.vector_width},
        {"ELEMENT_BYTES", (int64_t)tn_dtype_size(type)},
        {"IS_BF16", type == TN_BF16},
        {"IS_F16", type == TN_F16}};
    write_definitions(w->source, sizes, COUNT_OF(sizes));
    text_printf(
        w->source,
        "#define PARAMETERS %s\n#define ARGUMENTS %s\n#define SCALE %s\n#define REAL float\ntypedef %s Element;\n",
        w->program->declarations, w->program->names,
        literal(emitter_create(w->program, w->task, 1), TN_F32, node->attr.value), memory_type(type));
}

static int64_t write_attention(Program *program, const Task *task, Text *source) {
    const Node *node = task->anchor;
    const int64_t *own = node->inputs[node->attr.role == ATTENTION_KEY_GRADIENT ? INPUT_KEY : INPUT_QUERY]->shape.at;
    Writer w = {program, task,  attention_schedule(program->plan, node, (AttentionPart)node->attr.role), source, own[1],
                own[3],  own[2]};
    const Instruction *instruction = w.schedule.instruction;
    bool on_units = uses_matrix_units(instruction), on_cores = instruction->scope == SCOPE_CORE;
    program->group_size = w.schedule.items;
    program->uses_pairs |= on_units;
    program->uses_fast_math |= on_units;
    program->uses_dialect |= program->plan->target.shuffles;
    write_instruction(program, instruction, source);
    write_sizes(&w);
    if (program->rung != RUNG_TUNED || !write_locators(&w))
        return 0;
    write_formula(&w, "bias_of", INPUT_BIAS);
    write_formula(&w, "gate_of", INPUT_GATE);
    write_formula(&w, "factor_of", INPUT_FACTOR);
    write_stores(&w, on_units ? instruction->d.run : on_cores ? 8 : 1);
    if (instruction->scope == SCOPE_WARP_GROUP && !program->plan->target.emulates) {
        write_warp_group_call(source, instruction,
                              (WarpGroupCall){"MULTIPLY_ROWS", w.schedule.chunk, false, false, false});
        write_warp_group_call(source, instruction,
                              (WarpGroupCall){"ADD_WEIGHTED_ROWS", w.schedule.span, true, false, true});
    }
    text_printf(source, "%s%s", skeleton_elements, skeleton_attention_rows);
    for (int i = 0; i < COUNT_OF(pieces[0]); i++)
        text_puts(source, pieces[instruction->scope][i]);
    return own[0] * own[1] * ceil_div(own[2], (int64_t)w.schedule.part * w.schedule.parts) *
           ceil_div(own[3], w.schedule.span);
}

static bool is_attention(const Node *node) {
    return node->op == OP_ATTENTION;
}

static bool also_computes(const Node *anchor, const Node *node) {
    bool same = anchor->attr.role == ATTENTION_OUTPUT && node->attr.role == ATTENTION_LOG_SUM &&
                anchor->attr.behind == node->attr.behind && anchor->attr.ahead == node->attr.ahead &&
                anchor->attr.value.real == node->attr.value.real;
    for (int i = 0; i < node->input_count && same; i++)
        same = anchor->inputs[i] == node->inputs[i];
    return same;
}

static void describe_attention(Text *text, const Plan *plan, const Task *task) {
    static const char *const parts[] = {"forward", "query gradient", "key and value gradient"};
    const Node *node = task->anchor;
    const int64_t *shape = node->inputs[INPUT_QUERY]->shape.at, keys = node->inputs[INPUT_KEY]->shape.at[2];
    AttentionSchedule s = attention_schedule(plan, node, (AttentionPart)node->attr.role);
    text_printf(text, " %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 "%s %s, %s %dx%d by %dx%d", shape[0] * shape[1],
                shape[2], keys, shape[3],
                node->attr.behind < shape[2] ? " windowed"
                : node->attr.ahead < keys    ? " causal"
                                             : "",
                parts[node->attr.role], s.instruction->name, s.part * s.parts, s.tile, s.part, s.chunk);
    if (s.span < shape[3])
        text_printf(text, " in spans of %d", s.span);
}

/* Two products for the output, three and four for the gradients, over the keys that each query sees. */
static double attention_operations(const Task *task) {
    const Node *node = task->anchor;
    const int64_t *shape = node->inputs[INPUT_QUERY]->shape.at, keys = node->inputs[INPUT_KEY]->shape.at[2];
    int64_t seen = 0;
    for (int64_t query = 0; query < shape[2]; query++)
        seen += max64(min64(query + node->attr.ahead + 1, keys) - max64(query - node->attr.behind, 0), 0);
    return 2.0 * (2 + node->attr.role) * (double)(shape[0] * shape[1] * shape[3]) * (double)seen;
}

const TaskKind task_attention = {.name = "attention",
                                 .is_anchor = is_attention,
                                 .reads_memory = true,
                                 .formulas = INPUT_QUERY,
                                 .fusion = FUSION_ATTENTION,
                                 .unfused = "attention runs as separate products, with more memory",
                                 .has_barriers = true,
                                 .also_computes = also_computes,
                                 .describe = describe_attention,
                                 .operations = attention_operations,
                                 .write_program = write_attention};
