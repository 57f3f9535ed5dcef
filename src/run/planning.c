/* A plan for the device: from the disk cache or the planner, and without fusions that this driver gets wrong. */
#include "run/saved_plan.h"
#include "run/state.h"

double scratch_bytes(const Plan *plan) {
    double bytes = 0;
    for (int i = 0; i < plan->slots.count; i++)
        bytes += (double)plan->slots.at[i].bytes;
    return bytes;
}

static double needed_bytes(const Plan *plan) {
    double bytes = scratch_bytes(plan);
    for (int i = 0; i < plan->stored.count; i++)
        bytes += is_evictable(plan, plan->stored.at[i]) ? 0 : (double)node_bytes(plan->stored.at[i]);
    return bytes;
}

tn_status lack_of_memory(const Runtime *runtime, const Plan *plan, Error *error) {
    const OclInfo *info = ocl_info(runtime->device);
    return error_set(error, TN_ERROR_MEMORY,
                     "the device lacks memory: this work needs %lld MB, and %s has %lld MB in all",
                     (long long)(needed_bytes(plan) / 1e6) + 1, info->name, (long long)(info->memory_bytes / 1000000));
}

typedef struct Planning {
    Runtime *runtime;
    const Assignment *assignments;
    int count;
    tn_precision precision;
    Plan *plan;
    bool was_saved;
} Planning;

static tn_status recall_or_plan(Arena *arena, void *argument) {
    Planning *p = argument;
    Runtime *runtime = p->runtime;
    PlanOrigin origin = plan_origin(arena, p->assignments, p->count, &runtime->target, p->precision);
    const void *saved = runtime->device ? ocl_recall_whole(runtime->device, origin.key.words[0], arena) : NULL;
    p->plan = saved ? plan_load(&origin, saved, runtime->error) : NULL;
    p->was_saved = p->plan;
    tn_status status =
        p->was_saved ? TN_OK
                     : plan_create(p->assignments, p->count, &runtime->target, p->precision, &p->plan, runtime->error);
    if (status || !runtime->device)
        return status;
    if (needed_bytes(p->plan) > (double)ocl_info(runtime->device)->memory_bytes)
        return lack_of_memory(runtime, p->plan, runtime->error);
    if (p->was_saved)
        return TN_OK;
    status = kernels_generate(p->plan, runtime->error);
    if (!status) {
        Text bytes = plan_save(arena, &origin, p->plan);
        ocl_remember(runtime->device, origin.key.words[0], bytes.data, bytes.length);
    }
    return status;
}

typedef struct Verdict {
    Runtime *runtime;
    const Plan *plan;
    Error *trouble;
} Verdict;

static tn_status judge_fusions(Arena *arena, void *argument) {
    const Verdict *v = argument;
    UnitList units = {0};
    for (int i = 0; i < v->plan->launches.count; i++)
        if (v->plan->launches.at[i].tasks.at[0]->kind->fusion)
            LIST_PUSH(arena, units, unit_of(&v->plan->launches.at[i]));
    tn_status status = ladder_judge(v->runtime, arena, v->plan, units, v->trouble);
    for (int i = 0; i < units.count && !status; i++) {
        const TaskKind *kind = units.at[i].tasks.at[0]->kind;
        if (units.at[i].compiled->verdict != VERDICT_BAD || !(v->runtime->target.fusions & kind->fusion))
            continue;
        v->runtime->target.fusions &= ~kind->fusion;
        v->runtime->fallbacks++;
        runtime_notice(v->runtime, "%s, as \"%s\" can't run: %s", kind->unfused,
                       describe_tasks(arena, v->plan, units.at[i].tasks), units.at[i].compiled->cause);
    }
    return status;
}

static tn_status check_fusions(void *argument, Error *trouble) {
    Verdict *v = argument;
    v->trouble = trouble;
    return v->runtime->device ? arena_call(judge_fusions, v, trouble) : TN_OK;
}

/* The rung below a fusion's kernel is its parts, which take a plan of their own. Strict mode has no rungs. */
tn_status plan_for_device(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                          Plan **plan) {
    Planning planning = {runtime, assignments, count, precision, .plan = NULL};
    tn_status status = arena_call(recall_or_plan, &planning, runtime->error);
    *plan = planning.plan;
    unsigned used = 0;
    for (int i = 0; !status && i < (*plan)->tasks.count; i++)
        used |= (*plan)->tasks.at[i]->kind->fusion;
    if (used && !runtime->strict)
        status = with_recovery(runtime, check_fusions, &(Verdict){runtime, *plan, NULL});
    if (!status && !(used & ~runtime->target.fusions)) {
        runtime->plans_made++;
        runtime->plans_read += planning.was_saved;
        return TN_OK;
    }
    plan_free(*plan);
    *plan = NULL;
    return status ? status : plan_for_device(runtime, assignments, count, precision, plan);
}
