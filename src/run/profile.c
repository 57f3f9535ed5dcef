/* Each launch's time, beside the ceiling that binds it. Launches are timed on data of their own. */
#include "base/integer.h"
#include "base/os.h"
#include "run/executable.h"
#include "run/journal.h"
#include "run/ladder.h"
#include "run/memory.h"
#include "run/state.h"
#include "run/trial.h"

#include <math.h>

enum { ROUNDS = 2048 };

typedef struct Profile {
    Executable *executable;
    tn_profile_handler handler;
    void *user;
    Error *trouble;
    int reported;
    double bytes_per_second, operations_per_second[64]; /* by instruction's row */
} Profile;

/* Like the others, this gives infinity if it fails, which makes a share 0. */
static double copy_rate(Runtime *runtime) {
    Error ignored = {0};
    size_t half = (size_t)min64(runtime->target.piece_bytes / 2, runtime->target.is_cpu ? 64 << 20 : 512 << 20);
    Memory memory = {.bytes = 2 * half};
    double best = INFINITY;
    for (int round = 0; round < 4 && !memory_allocate(runtime, &memory, &ignored); round++) {
        double start = os_seconds();
        if (!ocl_copy(runtime->device, memory.pieces[0], round % 2 * half, memory.pieces[0], half - round % 2 * half,
                      half, &ignored) &&
            !ocl_finish(runtime->device, &ignored))
            best = fmin(best, os_seconds() - start);
    }
    memory_free(runtime, &memory);
    return isinf(best) ? INFINITY : 2.0 * (double)half / best;
}

/* The instruction whose rate stands for this one's: one that works on registers alone, in f32 or on matrix units. */
static const Instruction *yardstick(const Target *target, const Instruction *instruction) {
    Target rest = *target;
    rest.instructions &= ~instruction_bit(instruction);
    if (instruction->scope == SCOPE_WARP_GROUP)
        return target_instruction(&rest, instruction->operands);
    return uses_matrix_units(instruction) ? instruction : target_instruction(target, OPERANDS_PLAIN);
}

static double arithmetic_rate(Runtime *runtime, Arena *arena, const Plan *plan, const Instruction *instruction) {
    const Target *target = &plan->target;
    if (!instruction || (target->emulates && uses_matrix_units(instruction)))
        return INFINITY;
    Error ignored = {0};
    int width = uses_matrix_units(instruction) ? instruction->d.elements : target->is_cpu ? target->vector_width : 1;
    OclBuild build = {.source = ceiling_source(arena, plan, instruction, width, ROUNDS),
                      .group_size = target->is_cpu ? 1 : (size_t)min64(target->group_size, 128)};
    build.items = (size_t)target->compute_units * (target->is_cpu ? 256 : 24 * build.group_size);
    Memory memory = {.bytes = build.items * (size_t)width * sizeof(float)};
    OclKernel *kernel = NULL;
    double seconds = 0;
    ocl_build(runtime->device, &build, 1);
    if (!build.program)
        return INFINITY;
    bool failed = memory_allocate(runtime, &memory, &ignored) ||
                  ocl_kernel_create(runtime->device, build.program, &kernel, &ignored) ||
                  ocl_set_buffer(runtime->device, kernel, 0, memory.pieces[0], &ignored) ||
                  time_launches(runtime, kernel, &(Kernel){.items = build.items, .group_size = build.group_size},
                                &seconds, &ignored);
    if (kernel)
        ocl_kernel_release(runtime->device, kernel);
    ocl_program_release(runtime->device, build.program);
    memory_free(runtime, &memory);
    return failed ? INFINITY : (double)build.items * ROUNDS * 16 * 2 * width * instruction->k / seconds;
}

static tn_launch_profile describe_unit(Profile *profile, Arena *arena, const Unit *unit, double seconds) {
    Runtime *runtime = profile->executable->runtime;
    const Plan *plan = profile->executable->plan;
    const Task *first = unit->tasks.at[0];
    const Instruction *instruction = unit->kernel.instruction;
    tn_launch_profile launch = {.description = describe_tasks(arena, plan, unit->tasks),
                                .seconds = seconds,
                                .operations = task_operations(first),
                                .matrix_units = instruction && uses_matrix_units(instruction)};
    if (unit->rung != RUNG_TUNED)
        launch.description = arena_printf(arena, "%s: %s", rung_name(unit->rung), launch.description);
    for (int i = 0; i < unit->tasks.count; i++)
        launch.bytes += (double)task_bytes(plan, unit->tasks.at[i]);
    double least = 0;
    if (instruction) {
        double *rate = &profile->operations_per_second[instruction_row(instruction)];
        *rate = *rate ? *rate : arithmetic_rate(runtime, arena, plan, yardstick(&plan->target, instruction));
        least = launch.operations / *rate / (instruction->scope == SCOPE_CORE ? instruction->k : 1);
    }
    launch.share = seconds > 0 ? fmax(least, launch.bytes / profile->bytes_per_second) / seconds : 0;
    return launch;
}

static tn_status report_units(Arena *arena, void *argument) {
    Profile *profile = argument;
    Executable *executable = profile->executable;
    double *seconds = ARENA_NEW(arena, double, executable->units.count);
    /* The programs of an old plan may have been released. */
    tn_status status = ladder_judge(executable->runtime, arena, executable->plan, executable->units, profile->trouble);
    if (status)
        return status;
    profile->bytes_per_second = copy_rate(executable->runtime);
    for (; profile->reported < executable->units.count; profile->reported++) {
        int i = profile->reported;
        const Unit *unit = &executable->units.at[i];
        for (int earlier = 0; earlier < i && !seconds[i]; earlier++)
            seconds[i] = executable->units.at[earlier].compiled == unit->compiled ? seconds[earlier] : 0;
        if (unit->rung == RUNG_HOST || unit_prepares(unit))
            continue;
        status =
            seconds[i] ? TN_OK : trial_time(executable->runtime, executable->plan, unit, &seconds[i], profile->trouble);
        if (status)
            return status;
        tn_launch_profile launch = describe_unit(profile, arena, unit, seconds[i]);
        profile->handler(&launch, profile->user);
    }
    return TN_OK;
}

static tn_status run_profile(void *argument, Error *trouble) {
    Profile *profile = argument;
    profile->trouble = trouble;
    tn_status status = executable_prepare(profile->executable, trouble);
    return status || !profile->executable->ready ? status : arena_call(report_units, profile, trouble);
}

tn_status executable_profile(Executable *executable, tn_profile_handler handler, void *user) {
    return with_recovery(executable->runtime, run_profile,
                         &(Profile){.executable = executable, .handler = handler, .user = user});
}
