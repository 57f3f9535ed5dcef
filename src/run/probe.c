/* A description says what a card has, but only its driver knows what a kernel can reach. Each feature is tried with one
 * small kernel before anything is planned with it; where that fails, plans do without it from the start. */
#include "base/integer.h"
#include "graph/build.h"
#include "plan/schedule/schedule.h"
#include "run/journal.h"
#include "run/ladder.h"
#include "run/state.h"

#include <stdio.h>
#include <string.h>

enum { SIDE = 256, STEPS = 5 };

typedef struct Probe {
    Runtime *runtime;
    const Instruction *instruction; /* NULL to try shuffles */
    Target target;
    Plan *plan;
    Error *trouble;
    bool works;
} Probe;

static tn_status judge_plan(Arena *arena, void *argument) {
    Probe *probe = argument;
    const Launch *launch = probe->plan->launches.at;
    const Launch *last = launch + probe->plan->launches.count - 1;
    while (launch < last && launch->tasks.at[0]->kind == &task_map) /* it readies an operand */
        launch++;
    Unit unit = {.tasks = launch->tasks, .is_probe = true};
    tn_status status = ladder_judge(probe->runtime, arena, probe->plan, (UnitList){&unit, 1, 1}, probe->trouble);
    probe->works = !status && unit.compiled->verdict == VERDICT_GOOD && unit.kernel.instruction == probe->instruction;
    return status;
}

static int64_t local_bytes(const GemmProblem *problem, const GemmSchedule *schedule) {
    return schedule->stages * schedule_stage_bytes(problem, schedule);
}

/* The tile that needs the most local memory, among those of a product that would use it. */
static bool choose_largest(void *user, const GemmProblem *problem, GemmSchedule *schedule) {
    const Probe *probe = user;
    GemmSchedule candidates[MAX_CANDIDATES];
    int count = schedule_candidates(&probe->target, problem, candidates);
    *schedule = candidates[0];
    for (int i = 1; i < count; i++)
        *schedule = local_bytes(problem, &candidates[i]) > local_bytes(problem, schedule) ? candidates[i] : *schedule;
    schedule->splits = 1;
    return true;
}

static Node *stored(Graph *graph, tn_dtype type, tn_dims shape) {
    return graph_node(graph, OP_STORED, type, shape, NULL, 0, &(Attributes){.identity = graph->created});
}

static Node *probe_formula(Graph *graph, const Instruction *instruction) {
    if (!instruction)
        return node_reduce(OP_SUM, stored(graph, TN_F32, TN_DIMS(SIDE, SIDE)), 1u << 1, TN_F32);
    static const tn_dtype types[] = {
        [OPERANDS_TF32] = TN_F32, [OPERANDS_BF16] = TN_BF16, [OPERANDS_F16] = TN_F16, [OPERANDS_BYTES] = TN_U8};
    tn_dtype type = types[instruction->operands];
    int64_t depth = STEPS * 128 / (int64_t)tn_dtype_size(type);
    Node *x = stored(graph, type, TN_DIMS(SIDE, 1, depth)), *w = stored(graph, type, TN_DIMS(1, SIDE, depth));
    if (type == TN_U8) {
        x = node_cast(x, TN_F32);
        w = node_unpack(w, TN_F32, w ? w->shape : TN_NO_DIMS, 8, true, 0);
    }
    return node_contract(ROLE_Y, x, w, TN_DIMS(SIDE, 1, SIDE), &(Geometry){{0}, {0}, {0}});
}

static tn_status try_formula(void *argument, Error *trouble) {
    Probe *probe = argument;
    Graph graph = {.error = trouble};
    Node *value = probe_formula(&graph, probe->instruction);
    Assignment assignment = {value ? stored(&graph, value->type, value->shape) : NULL, value};
    probe->trouble = trouble;
    probe->plan = NULL;
    probe->works = false;
    tn_status status = assignment.target
                           ? plan_create(&assignment, 1, &probe->target, TN_PRECISION_TF32, &probe->plan, trouble)
                           : TN_ERROR_MEMORY;
    if (!status && probe->runtime->device)
        status = arena_call(judge_plan, probe, trouble);
    plan_free(probe->plan);
    graph_free(&graph);
    return status;
}

static bool works(Runtime *runtime, const Instruction *instruction) {
    Probe probe = {.runtime = runtime, .instruction = instruction, .target = runtime->target};
    if (instruction)
        probe.target.instructions =
            instruction_bit(instruction) | instruction_bit(target_instruction(&runtime->target, OPERANDS_PLAIN));
    probe.target.is_forced = true;
    probe.target.recall = choose_largest;
    probe.target.user = &probe;
    return runtime->device && !with_recovery(runtime, try_formula, &probe) && probe.works;
}

static void probe_instruction(Runtime *runtime, const Instruction *instruction) {
    Target *target = &runtime->target;
    runtime->probed |= instruction_bit(instruction);
    if (works(runtime, instruction) || !runtime->device)
        return;
    /* It may be the local memory that the driver refuses, and then every plan keeps to what it reports. */
    int64_t hoped = target->local_bytes;
    target->local_bytes = min64(hoped, ocl_info(runtime->device)->local_bytes);
    if (target->local_bytes < hoped && works(runtime, instruction))
        return;
    target->local_bytes = hoped;
    target->instructions &= ~instruction_bit(instruction);
    target->converts_pairs &= target_instruction(target, instruction->operands) != NULL;
    if (uses_matrix_units(instruction))
        runtime_notice(runtime, "this driver doesn't give the %s matrix instruction for %s; a slower form is used",
                       instruction->name, operands_name(instruction->operands));
}

void target_probe(Runtime *runtime, tn_precision precision, unsigned types) {
    Target *target = &runtime->target;
    if (!runtime->device || target->emulates)
        return;
    if (target->shuffles && !runtime->shuffles_probed) {
        runtime->shuffles_probed = true;
        target->shuffles = works(runtime, NULL);
        target->converts_pairs &= target->shuffles;
    }
    for (int row = 0; instruction_at(row); row++) {
        const Instruction *instruction = instruction_at(row);
        bool is_wanted = false;
        for (int type = 0; type < TYPE_COUNT; type++)
            is_wanted |= types >> type & 1 && operands_of(precision, (tn_dtype)type) == instruction->operands;
        if (is_wanted && instruction->operands != OPERANDS_PLAIN &&
            target->instructions & ~runtime->probed & instruction_bit(instruction))
            probe_instruction(runtime, instruction);
    }
}

typedef struct Products {
    const Assignment *assignments;
    int count;
    unsigned types; /* a bit for each */
} Products;

static tn_status find_product_types(Arena *arena, void *argument) {
    Products *products = argument;
    NodeList order = assignments_order(arena, products->assignments, products->count);
    for (int i = 0; i < order.count; i++)
        if (order.at[i]->op == OP_CONTRACT || order.at[i]->op == OP_UNPACK)
            products->types |= 1u << (order.at[i]->op == OP_UNPACK ? TN_U8 : order.at[i]->type);
    return TN_OK;
}

tn_status target_probe_for(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision) {
    Products products = {assignments, count, 0};
    tn_status status = runtime->device ? arena_call(find_product_types, &products, runtime->error) : TN_OK;
    if (!status)
        target_probe(runtime, precision, products.types);
    return status;
}

static void append(Runtime *runtime, const char *format, ...) PRINTF_LIKE(2, 3);
static void append(Runtime *runtime, const char *format, ...) {
    size_t length = strlen(runtime->hardware);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(runtime->hardware + length, sizeof runtime->hardware - length, format, arguments);
    va_end(arguments);
}

const char *runtime_hardware(Runtime *runtime) {
    const Target *target = &runtime->target;
    target_probe(runtime, TN_PRECISION_TF32, ~0u);
    if (!runtime->device)
        return "";
    const char *works = target->emulates ? "emulated" : "working";
    *runtime->hardware = 0;
    append(runtime, "%s (%s)", target->card->name, target->card->title);
    if (target->card->dialect)
        append(runtime, "; sub-group shuffles %s", target->shuffles ? works : "refused by the driver");
    for (int row = 0; instruction_at(row); row++) {
        const Instruction *instruction = instruction_at(row);
        if (instruction->operands != OPERANDS_PLAIN &&
            (runtime->probed | target->instructions) & instruction_bit(instruction))
            append(runtime, "; %s in %s %s", instruction->name, operands_name(instruction->operands),
                   target->instructions & instruction_bit(instruction) ? works : "refused by the driver");
    }
    return runtime->hardware;
}
