/* Kernels that outlast the garbage of generating them. */
#include "kernels/kernel.h"

typedef LIST(const Kernel *) KernelList;

typedef struct Generation {
    Arena *keep;
    const Plan *plan;
    TaskList tasks;
    Rung rung;
    KernelList known; /* whose sources are kept already */
    Kernel kernel;
    bool is_new;
} Generation;

static tn_status generate_apart(Arena *arena, void *argument) {
    Generation *g = argument;
    Kernel kernel = kernel_generate(arena, g->plan, g->tasks, g->rung);
    int same = 0;
    while (same < g->known.count && g->known.at[same]->key != kernel.key)
        same++;
    g->is_new = kernel.source && same == g->known.count;
    g->keep->escape = arena->escape;
    if (kernel.source)
        kernel.source = g->is_new ? arena_printf(g->keep, "%s", kernel.source) : g->known.at[same]->source;
    kernel.arguments.at = arena_copy(g->keep, kernel.arguments.at, (size_t)kernel.arguments.count * sizeof(Argument));
    g->kernel = kernel;
    return TN_OK;
}

static void generate(Generation *g) {
    jmp_buf *outer = g->keep->escape;
    tn_status status = arena_call(generate_apart, g, &(Error){0});
    g->keep->escape = outer;
    if (status)
        longjmp(*outer, 1);
}

Kernel kernel_generate_kept(Arena *arena, const Plan *plan, TaskList tasks, Rung rung) {
    Generation generation = {arena, plan, tasks, .rung = rung};
    generate(&generation);
    return generation.kernel;
}

static tn_status generate_launches(Arena *arena, void *argument) {
    Plan *plan = argument;
    Generation generation = {&plan->arena, plan, .rung = RUNG_TUNED};
    plan->arena.escape = arena->escape;
    for (int i = 0; i < plan->launches.count; i++) {
        Launch *launch = &plan->launches.at[i];
        generation.tasks = launch->tasks;
        generate(&generation);
        launch->kernel = arena_copy(&plan->arena, &generation.kernel, sizeof generation.kernel);
        if (generation.is_new)
            LIST_PUSH(arena, generation.known, launch->kernel);
    }
    return TN_OK;
}

tn_status kernels_generate(Plan *plan, Error *error) {
    tn_status status = arena_call(generate_launches, plan, error);
    plan->arena.escape = NULL;
    return status;
}
