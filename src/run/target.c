/* What the planner may count on from a device. */
#include "base/hash.h"
#include "base/integer.h"
#include "base/os.h"
#include "graph/build.h"
#include "plan/schedule.h"
#include "run/internal.h"

uint64_t schedule_key(const GemmProblem *problem) {
    return hash_bytes(hash_string(0, "schedule"), problem, sizeof *problem);
}

static bool recall_schedule(void *user, const GemmProblem *problem, GemmSchedule *schedule) {
    Runtime *runtime = user;
    return ocl_recall(runtime->device, schedule_key(problem), schedule, sizeof *schedule);
}

/* NVIDIA's drivers report 48 KB, but let a kernel declare all that the hardware has. */
static int64_t nvidia_local_bytes(int capability) {
    return (capability == 90 || capability == 100 ? 224 : capability == 80 || capability == 87 ? 160 : 96) << 10;
}

/* TENON_SCHEDULES names the most advanced form to use; one that the device lacks is emulated. */
static void apply_settings(Target *target) {
    static const char *const forms[] = {"vectors", "fma", "mma", "wgmma"};
    const char *wanted = os_environment("TENON_SCHEDULES"), *fuses = os_environment("TENON_FUSE");
    target->fuses = !fuses || strcmp(fuses, "0") != 0;
    for (int form = 0; wanted && form < COUNT_OF(forms); form++)
        if (!strcmp(wanted, forms[form])) {
            target->emulates_units = form > (int)target->best_form;
            target->best_form = (GemmForm)form;
            target->barriers_apart = target->is_cpu && form != GEMM_VECTORS;
            target->is_cpu = form == GEMM_VECTORS;
            target->insists = true;
            target->recall = NULL;
            target->capability = 0;
        }
}

void target_describe(Runtime *runtime) {
    const OclInfo *info = ocl_info(runtime->device);
    int capability = info->nvidia_capability;
    Target *target = &runtime->target;
    *target = (Target){.is_cpu = info->kind == OCL_CPU,
                       .has_f64 = info->has_f64,
                       .best_form = info->kind == OCL_CPU ? GEMM_VECTORS
                                    : capability == 90    ? GEMM_WGMMA
                                    : capability >= 80    ? GEMM_MMA
                                                          : GEMM_FMA,
                       .compute_units = (int)max64(info->compute_units, 1),
                       .vector_width = (int)clamp64(power_of_two_above(info->vector_width), 4, 16),
                       .group_size = (int)power_of_two_above(clamp64(info->max_group_size, 1, 512) + 1) / 2,
                       .max_arguments = (int)clamp64(info->max_argument_bytes / 8, 4, 256),
                       .capability = capability,
                       .local_bytes = capability >= 80 ? nvidia_local_bytes(capability) : info->local_bytes,
                       .piece_bytes = power_of_two_above(max64(info->max_buffer_bytes, 4096) + 1) / 2,
                       .recall = recall_schedule,
                       .user = runtime};
    apply_settings(target);
}

typedef struct Probe {
    Runtime *runtime;
    Plan *plan;
    Error *trouble;
    bool works;
} Probe;

static tn_status judge_plan(Arena *arena, void *argument) {
    Probe *probe = argument;
    Unit unit = {.tasks = probe->plan->launches.at[0].tasks};
    tn_status status = ladder_judge(probe->runtime, arena, probe->plan, (UnitList){&unit, 1, 1}, probe->trouble);
    probe->works = !status && unit.compiled->verdict == VERDICT_GOOD;
    return status;
}

/* The tile that needs the most local memory. */
static bool choose_largest(void *target, const GemmProblem *problem, GemmSchedule *schedule) {
    GemmSchedule candidates[MAX_CANDIDATES];
    int count = schedule_candidates(target, problem, candidates);
    *schedule = candidates[0];
    for (int i = 1; i < count; i++)
        if (candidates[i].form > schedule->form ||
            (candidates[i].form == schedule->form &&
             schedule_local_bytes(problem, &candidates[i]) > schedule_local_bytes(problem, schedule)))
            *schedule = candidates[i];
    schedule->splits = 1;
    return true;
}

static tn_status try_product(void *argument, Error *trouble) {
    Probe *probe = argument;
    Target target = probe->runtime->target;
    Graph graph = {.error = trouble};
    Node *stored[3];
    for (int i = 0; i < 3; i++)
        stored[i] = graph_node(&graph, OP_STORED, TN_BF16, i == 1 ? TN_DIMS(1, 512, 512) : TN_DIMS(512, 1, 512), NULL,
                               0, &(Attributes){.serial = i});
    Assignment product = {
        stored[2], node_contract(ROLE_Y, stored[0], stored[1], TN_DIMS(512, 1, 512), &(Geometry){{0}, {0}, {0}})};
    target.recall = choose_largest;
    target.user = &target;
    probe->trouble = trouble;
    probe->plan = NULL;
    probe->works = false;
    tn_status status = product.target && product.value
                           ? plan_create(&product, 1, &target, TN_PRECISION_BF16, &probe->plan, trouble)
                           : TN_ERROR_MEMORY;
    if (!status && probe->runtime->device)
        status = arena_call(judge_plan, probe, trouble);
    plan_free(probe->plan);
    graph_free(&graph);
    return status;
}

void target_probe(Runtime *runtime, tn_precision precision) {
    Target *target = &runtime->target;
    if (runtime->units_probed || precision == TN_PRECISION_FP32 || precision == TN_PRECISION_FP64 ||
        target->emulates_units)
        return;
    runtime->units_probed = true;
    GemmForm hoped = target->best_form;
    Probe probe = {.runtime = runtime};
    while (runtime->device && target->best_form >= GEMM_MMA && !with_recovery(runtime, try_product, &probe) &&
           !probe.works && runtime->device) {
        int64_t reported = ocl_info(runtime->device)->local_bytes;
        if (target->best_form == GEMM_MMA && target->local_bytes > reported)
            target->local_bytes = reported;
        else
            target->best_form--;
    }
    if (target->best_form != hoped)
        runtime_notice(runtime, "this driver's %s matrix instructions don't work; a slower form is used",
                       target->best_form == GEMM_MMA ? "fastest" : "inline");
}
