/* A step's kernels as text, planned for this device or for a card that is not here. */
#include "base/hash.h"
#include "base/os.h"
#include "run/state.h"

typedef struct Listing {
    const Plan *plan;
    const char *folder;
    tn_kernel_handler handler;
    void *user;
    int launch;
} Listing;

static tn_status hand_over_kernel(Arena *arena, void *argument) {
    const Listing *listing = argument;
    const Plan *plan = listing->plan;
    TaskList tasks = plan->launches.at[listing->launch].tasks;
    Kernel kernel = kernel_generate(arena, plan, tasks, RUNG_TUNED);
    if (!kernel.source)
        return error_set(plan->graph.error, TN_ERROR_UNSUPPORTED, "the kernel \"%s\" exceeds the limits of %s",
                         describe_tasks(arena, plan, tasks), plan->target.card->name);
    OclOptions options = ocl_options(kernel.source);
    tn_kernel_source source = {.description = describe_tasks(arena, plan, tasks),
                               .source = kernel.source,
                               .options = options.text,
                               .instruction = kernel.instruction ? kernel.instruction->name : "",
                               .operations = task_operations(tasks.at[0]),
                               .matrix_units = kernel.instruction && uses_matrix_units(kernel.instruction),
                               .items = (int64_t)kernel.items,
                               .group_size = (int64_t)kernel.group_size};
    if (listing->folder) {
        source.file = arena_printf(arena, "%s/%s-%012llx.cl", listing->folder, tasks.at[0]->kind->name,
                                   (unsigned long long)(hash_string(0, kernel.source) >> 16));
        AtomicFile *file = atomic_file_open(source.file, plan->graph.error);
        if (file)
            atomic_file_write(file, kernel.source, strlen(kernel.source));
        if (!file || atomic_file_commit_unsynced(file, plan->graph.error))
            return TN_ERROR_FILE;
    }
    listing->handler(&source, listing->user);
    return TN_OK;
}

tn_status runtime_list_kernels(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                               const char *card, const char *folder, tn_kernel_handler handler, void *user) {
    if (card && !card_find(card))
        return error_set(runtime->error, TN_ERROR_ARGUMENT, "no card is described as '%s'", card);
    if (!card)
        target_probe(runtime, precision, ~0u);
    if (!card && !runtime->device)
        return error_set(runtime->error, TN_ERROR_DEVICE, "the host runs no kernels; name a device or a card");
    if (folder && os_make_folders(folder, runtime->error))
        return TN_ERROR_FILE;
    Target target = card ? target_of_card(card_find(card)) : runtime->target;
    Plan *plan;
    tn_status status = plan_create(assignments, count, &target, precision, &plan, runtime->error);
    for (int i = 0; !status && i < plan->launches.count; i++)
        status = arena_call(hand_over_kernel, &(Listing){plan, folder, handler, user, i}, runtime->error);
    plan_free(plan);
    return status;
}
