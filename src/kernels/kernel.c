/* Puts a program together. Small tasks share a launch, as that costs more than their work. It emits
 *
 *     kernel void run(each buffer once) {
 *         if (group < first task's groups) { its body } else if ... { the next one's }
 *     }
 *
 * A kind of task that writes a whole program, such as a product, gets only the parameters from here. */
#include "base/hash.h"
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

const char *rung_name(Rung rung) {
    static const char *const names[] = {"tuned", "conservative", "plain", "host"};
    return names[rung];
}

const char *describe_tasks(Arena *arena, const Plan *plan, TaskList tasks) {
    Text text = {.arena = arena};
    const Task *task = tasks.at[0];
    for (int i = 1; i < tasks.count; i++)
        task = task_bytes(plan, tasks.at[i]) > task_bytes(plan, task) ? tasks.at[i] : task;
    text_puts(&text, task->kind->name);
    if (task->kind->describe)
        task->kind->describe(&text, plan, task);
    else
        text_printf(&text, " %" PRId64, task->size);
    if (task_reductions(task))
        text_printf(&text, ", %d sums", task_reductions(task));
    if (task_phases(task) > 1)
        text_printf(&text, ", %d phases", task_phases(task));
    if (tasks.count > 1)
        text_printf(&text, ", and %d smaller", tasks.count - 1);
    return text_string(&text);
}

typedef struct Signature {
    Program *program;
    Kernel *kernel;
    Text declarations, names;
} Signature;

static void add_argument(Signature *signature, const char *type, const char *name, Argument argument) {
    const char *comma = signature->kernel->arguments.count ? ", " : "";
    text_printf(&signature->declarations, "%s%s%s", comma, type, name);
    text_printf(&signature->names, "%s%s", comma, name);
    LIST_PUSH(signature->program->arena, signature->kernel->arguments, argument);
}

/* One pointer for each buffer, so that none of them alias. */
static void add_parameter(Signature *signature, const Node *node, bool written) {
    Program *program = signature->program;
    const Value *value = value_of(program->plan, node);
    Parameter parameter = {.node = node};
    parameter.pieces = (int)ceil_div((int64_t)value->buffer->bytes, program->plan->target.piece_bytes);
    for (int i = 0; i < program->parameters.count; i++) {
        const Parameter *known = &program->parameters.at[i];
        if (known->node == node)
            return;
        parameter.pointer =
            value_of(program->plan, known->node)->buffer == value->buffer ? known->pointer : parameter.pointer;
    }
    if (!parameter.pointer) {
        const char *type = arena_printf(program->arena, "global %s%s *restrict ", written ? "" : "const ",
                                        memory_type(value->stored_type));
        parameter.pointer = arena_printf(program->arena, "%s%d", written ? "out" : "in", program->parameters.count);
        for (int piece = 0; piece < parameter.pieces; piece++)
            add_argument(signature, type,
                         parameter.pieces > 1 ? arena_printf(program->arena, "%s_%d", parameter.pointer, piece)
                                              : parameter.pointer,
                         (Argument){value->buffer, piece});
    }
    if (value->has_offset) {
        parameter.offset = arena_printf(program->arena, "offset%d", program->parameters.count);
        add_argument(signature, "long ", parameter.offset, (Argument){NULL, value->offset});
    }
    program->uses_f64 |= value->stored_type == TN_F64;
    LIST_PUSH(program->arena, program->parameters, parameter);
}

static void add_parameters(Program *program, Kernel *kernel, TaskList tasks) {
    Signature signature = {program, kernel, {.arena = program->arena}, {.arena = program->arena}};
    for (int i = 0; i < tasks.count; i++)
        for (int j = 0; j < tasks.at[i]->members.count; j++)
            if (tasks.at[i]->members.at[j].written)
                add_parameter(&signature, tasks.at[i]->members.at[j].node, true);
    for (int i = 0; i < tasks.count; i++)
        for (int j = 0; j < tasks.at[i]->inputs.count; j++)
            add_parameter(&signature, tasks.at[i]->inputs.at[j].node, false);
    kernel->takes_ticket = tasks.at[0]->kind->waits_for_groups;
    if (kernel->takes_ticket)
        add_argument(&signature, "ulong ", "ticket", (Argument){NULL, 0});
    program->declarations = text_string(&signature.declarations);
    program->names = text_string(&signature.names);
}

int widest_lanes(const Program *program, const Task *task) {
    const Plan *plan = program->plan;
    if (program->rung != RUNG_TUNED || plan->target.is_cpu)
        return program->rung == RUNG_TUNED ? plan->target.vector_width : 1;
    if (task->kind == &task_matvec && task->anchor->attr.unpacks)
        return 16;
    bool has_halves = false;
    for (int i = 0; i < task->inputs.count + task->members.count; i++) {
        bool is_input = i < task->inputs.count;
        const Node *node = is_input ? task->inputs.at[i].node : task->members.at[i - task->inputs.count].node;
        has_halves |= type_is_half(value_of(plan, node)->stored_type) &&
                      (!task->kind->reads_memory || task->kind == &task_matvec || node->size == task->size);
    }
    return has_halves && task_reductions(task) <= 4 ? 8 : 4;
}

typedef struct Body {
    Emitter *emitter;
    int64_t groups;
} Body;

/* Element by element, a row's later phases would each reduce the row again. */
static bool is_by_element(const Program *program, const Task *task) {
    return program->rung == RUNG_PLAIN && task->kind->has_elements && task_phases(task) == 1;
}

static Body write_body(Program *program, const Task *task, int lanes) {
    Emitter *e = emitter_create(program, task, lanes);
    return (Body){e, is_by_element(program, task) ? write_plain(e) : task->kind->write_body(e)};
}

/* The widest vectors, unless so much is done lane by lane that narrower ones are nearly as brief. */
static Body best_body(Program *program, const Task *task) {
    int lanes = widest_lanes(program, task);
    while (!program->plan->target.is_cpu && lanes > 1 && task->kind != &task_matvec && task->size / lanes < 2048)
        lanes /= 2;
    Body best = {0};
    for (; lanes >= 1; lanes /= 2) {
        Body body = write_body(program, task, lanes);
        if (!body.groups)
            continue;
        if (!best.emitter || 0.7 * body.emitter->names / lanes < (double)best.emitter->names / best.emitter->lanes)
            best = body;
        if (!body.emitter->scattered)
            break;
    }
    return best;
}

/* Large groups have few rows in flight, so that long ones stay in the cache from one phase to the next. */
static int wanted_group_size(const Program *program, TaskList tasks) {
    if (program->plan->target.is_cpu)
        return 1;
    if (program->rung != RUNG_TUNED)
        return program->rung == RUNG_CONSERVATIVE ? 32 : 8;
    bool has_long_rows =
        tasks.count == 1 && task_phases(tasks.at[0]) > 1 && reduction_run(tasks.at[0]->anchor) > 1 << 14;
    return has_long_rows ? 1024 : 256;
}

static int64_t write_tasks(Program *program, TaskList tasks, Text *source) {
    const Target *target = &program->plan->target;
    program->group_size = (int)min64(wanted_group_size(program, tasks), target->group_size);
    Text code = {.arena = program->arena};
    int64_t groups = 0;
    for (int i = 0; i < tasks.count; i++) {
        Body body = best_body(program, tasks.at[i]);
        if (!body.emitter || groups + body.groups > INT32_MAX)
            return 0;
        if (tasks.count > 1)
            text_printf(&code, "%sif (group < %" PRId64 ") {\n    group -= %" PRId64 ";\n", i ? " else " : "",
                        groups + body.groups, groups);
        text_printf(&code, "%s%s", text_string(&body.emitter->code), tasks.count > 1 ? "}" : "");
        groups += body.groups;
    }
    if (program->rung == RUNG_TUNED)
        text_printf(source, "__attribute__((reqd_work_group_size(%d, 1, 1)))%s\n", program->group_size,
                    program->shuffles ? " SUB_GROUP_ATTRIBUTE" : "");
    text_printf(source, "kernel void run(%s) {\n", program->declarations);
    if (program->scratch_bytes)
        text_printf(source, "    local uint16 scratch[%" PRId64 "];\n", program->scratch_bytes / 64);
    if (program->shuffles && target->emulates)
        text_printf(source, "    local uint exchange[%d];\n", program->group_size);
    /* PoCL 7.1 miscompiles branches on get_group_id where a group is one work-item. */
    if (!is_by_element(program, tasks.at[0]))
        text_printf(source, "    int group = get_%s_id(0), item = get_local_id(0);\n",
                    program->group_size == 1 ? "global" : "group");
    text_printf(source, "%s\n}\n", text_string(&code));
    return groups;
}

Kernel kernel_generate(Arena *arena, const Plan *plan, TaskList tasks, Rung rung) {
    Kernel kernel = {0};
    Program program = {.arena = arena, .plan = plan, .rung = rung};
    Text body = {.arena = arena}, source = {.arena = arena};
    const Task *first = tasks.at[0];
    add_parameters(&program, &kernel, tasks);
    int64_t groups = first->kind->write_program && !is_by_element(&program, first)
                         ? first->kind->write_program(&program, first, &body)
                         : write_tasks(&program, tasks, &body);
    kernel.uses_f64 = program.uses_f64;
    if (!groups || kernel.arguments.count > plan->target.max_arguments) {
        kernel.key = hash_string(rung, describe_tasks(arena, plan, tasks));
        return kernel;
    }
    write_preamble(&program, describe_tasks(arena, plan, tasks), &source);
    text_puts(&source, text_string(&body));
    kernel.instruction = program.instruction;
    kernel.source = text_string(&source);
    kernel.key = hash_string(rung, kernel.source);
    kernel.group_size = (size_t)program.group_size;
    kernel.items = (size_t)groups * kernel.group_size;
    return kernel;
}
