/* A recurrent layer, or its gradient, as one kernel that loops over time, since a step is shorter than a launch. It
 * emits the sizes, a function for each input's elements and each result's address, and tiles/recurrent.cl, which does
 *
 *     load this work-group's weights into registers
 *     for each step
 *         wait for the other work-groups' hidden state
 *         hidden[step] = cell(inputs[step] + hidden[step - 1] * weights); */
#include "plan/lower/recurrent.h"
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { ITEMS = LOOP_TILE * LOOP_TILE };

extern const char skeleton_elements[], skeleton_fragments[], skeleton_recurrent_cells[], skeleton_recurrent[];

static void write_input(Program *program, const Task *task, const char *name, int input, Text *source) {
    Emitter *e = emitter_create(program, task, 1);
    const Node *node = task->anchor->inputs[input];
    const int64_t *shape = node->shape.at;
    Around cell = {index_variable(&e->algebra, "i", shape[0], 0), index_variable(&e->algebra, "j", shape[1], 0),
                   index_variable(&e->algebra, "k", shape[2], 0)};
    const char *value = emit_value(e, node, join_around(e, cell, shape[1], shape[2]), NULL).text;
    text_printf(source, "FUNCTION float %s(PARAMETERS, int i, int j, int k) {\n%s    return %s;\n}\n", name,
                text_string(&e->code), value);
}

/* Of [length, batch, width] */
static tn_dims loop_shape(const Task *task) {
    tn_dims shape = task->anchor->inputs[1]->shape;
    return TN_DIMS(shape.at[0] - (is_loop_gradient(task->anchor) ? 2 : 0), shape.at[1],
                   task->anchor->inputs[LOOP_WEIGHTS]->shape.at[2]);
}

static int64_t write_recurrent(Program *program, const Task *task, Text *source) {
    static const char *const inputs[][LOOP_INPUT_COUNT] = {
        {"weight_of", "input_of", "bias_of", "first_hidden_of", "first_carry_of"},
        {"weight_of", "slope_of", "gate_of", "carry_of"}};
    static const char *const results[] = {"EXCHANGED", "EXCHANGED",  "KEPT_GATES", "CARRIES",
                                          "CARRIES",   "LAST_CARRY", "PROGRESS",   "PROGRESS"};
    const Node *node = task->anchor;
    const Target *target = &program->plan->target;
    const Instruction *instruction = loop_instruction(program->plan);
    if (program->rung != RUNG_TUNED || !instruction || target->group_size < ITEMS)
        return 0;
    tn_dims shape = loop_shape(task);
    int64_t tiles = node->shape.at[2], shares = node->shape.at[1];
    program->group_size = ITEMS;
    program->uses_pairs = program->uses_fast_math = true;
    write_instruction(program, instruction, source);
    const Definition sizes[] = {{"LENGTH", shape.at[0]},
                                {"BATCH", shape.at[1]},
                                {"WIDTH", shape.at[2]},
                                {"GATES", node->inputs[LOOP_WEIGHTS]->shape.at[0]},
                                {"SHARES", shares},
                                {"BACKWARD", is_loop_gradient(node)},
                                {"IS_BF16", instruction->operands == OPERANDS_BF16},
                                {"IS_F16", instruction->operands == OPERANDS_F16}};
    write_definitions(source, sizes, COUNT_OF(sizes));
    text_printf(source, "#define PARAMETERS %s\n#define ARGUMENTS %s\n#define REAL float\ntypedef ushort Element;\n",
                program->declarations, program->names);
    for (int i = 0; i < LOOP_INPUT_COUNT && inputs[is_loop_gradient(node)][i]; i++)
        write_input(program, task, inputs[is_loop_gradient(node)][i], i, source);
    for (int i = 0; i < task->members.count; i++) {
        const Node *member = task->members.at[i].node;
        text_printf(source, "#define %s %s\n", results[member->attr.role],
                    pointer_to(emitter_create(program, task, 1), member, "0"));
    }
    text_printf(source, "%s%s%s%s", skeleton_elements, skeleton_recurrent_cells, skeleton_fragments,
                skeleton_recurrent);
    return tiles * shares;
}

static bool is_recurrent(const Node *node) {
    return node->op == OP_RECURRENT;
}

static bool also_computes(const Node *anchor, const Node *node) {
    return node->input_count > anchor->input_count && node->inputs[anchor->input_count] == anchor;
}

static void describe_recurrent(Text *text, const Plan *plan, const Task *task) {
    tn_dims shape = loop_shape(task);
    text_printf(text, " %s %" PRId64 "x%" PRId64 "x%" PRId64 " %s, %s",
                task->anchor->attr.cell == CELL_LSTM ? "lstm" : "gru", shape.at[0], shape.at[1], shape.at[2],
                is_loop_gradient(task->anchor) ? "gradient" : "forward", loop_instruction(plan)->name);
}

static double recurrent_operations(const Task *task) {
    tn_dims shape = loop_shape(task);
    return 2.0 * (double)(shape.at[0] * shape.at[1]) * (double)task->anchor->inputs[LOOP_WEIGHTS]->size;
}

const TaskKind task_recurrent = {.name = "recurrent",
                                 .is_anchor = is_recurrent,
                                 .reads_memory = true,
                                 .formulas = LOOP_INPUT_COUNT,
                                 .fusion = FUSION_RECURRENT,
                                 .unfused = "recurrent layers run step by step",
                                 .has_barriers = true,
                                 .waits_for_groups = true,
                                 .also_computes = also_computes,
                                 .describe = describe_recurrent,
                                 .operations = recurrent_operations,
                                 .write_program = write_recurrent};
