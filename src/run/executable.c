/* A plan, bound to kernels and memory: running it is a flat list of launches. */
#include "run/executable.h"
#include "base/hash.h"
#include "base/os.h"
#include "run/journal.h"
#include "run/ladder.h"
#include "run/memory.h"
#include "run/state.h"
#include "run/storage.h"

#include <stdlib.h>
#include <string.h>

static tn_status set_argument(Runtime *runtime, OclKernel *kernel, int index, Argument argument, MemoryOf memory_of,
                              void *user, Error *trouble) {
    return argument.buffer ? ocl_set_buffer(runtime->device, kernel, index,
                                            memory_of(argument.buffer, user)->pieces[argument.number], trouble)
                           : ocl_set_long(runtime->device, kernel, index, argument.number, trouble);
}

tn_status bind_kernel(Runtime *runtime, const Unit *unit, MemoryOf memory_of, void *user, OclKernel **kernel,
                      Error *trouble) {
    tn_status status = ocl_kernel_create(runtime->device, unit->compiled->program, kernel, trouble);
    for (int i = 0; i < unit->kernel.arguments.count && !status; i++) {
        Argument argument = unit->kernel.arguments.at[i];
        if (!argument.buffer || memory_of(argument.buffer, user)->pieces) /* else it is evicted */
            status = set_argument(runtime, *kernel, i, argument, memory_of, user, trouble);
    }
    return status;
}

/* Tickets are random, as memory may hold those of another context. */
tn_status launch_kernel(Runtime *runtime, OclKernel *bound, const Kernel *kernel, Error *trouble) {
    if (kernel->takes_ticket) {
        runtime->ticket = (int64_t)(hash_mix((uint64_t)runtime->ticket, (uint64_t)(os_seconds() * 1e9)) >> 2);
        tn_status status = ocl_set_long(runtime->device, bound, kernel->arguments.count - 1, runtime->ticket, trouble);
        if (status)
            return status;
    }
    return ocl_launch(runtime->device, bound, kernel->items, kernel->group_size, trouble);
}

static const Memory *memory_of_buffer(const Buffer *buffer, void *executable) {
    return buffer->storage ? &buffer->storage->memory : &((Executable *)executable)->slots[buffer->slot]->memory;
}

void scratch_take(Executable *executable, int slot, Scratch *scratch) {
    scratch->users++;
    scratch->taken_by = executable;
    executable->slots[slot] = scratch;
}

static tn_status take_scratch(Executable *executable, int slot, Error *trouble) {
    Runtime *runtime = executable->runtime;
    size_t bytes = executable->plan->slots.at[slot].bytes;
    bool lasts = executable->plan->slots.at[slot].lasts;
    Scratch *best = NULL;
    for (Scratch *scratch = runtime->scratch; scratch && !lasts; scratch = scratch->next)
        if (!scratch->lasts && scratch->taken_by != executable && scratch->memory.bytes >= bytes &&
            (!best || scratch->memory.bytes < best->memory.bytes))
            best = scratch;
    bool is_new = !best;
    if (is_new) {
        best = malloc(sizeof *best);
        if (!best)
            return error_out_of_memory(trouble);
        *best = (Scratch){.memory = {.bytes = bytes}, .lasts = lasts, .next = runtime->scratch};
        runtime->scratch = best;
        count_bytes(runtime, (int64_t)bytes);
    }
    scratch_take(executable, slot, best);
    tn_status status = memory_allocate(runtime, &best->memory, trouble);
    /* Drivers put off allocating until the first use. */
    return status || !is_new ? status : memory_write(runtime, &best->memory, 0, "", 1, true, trouble);
}

static void give_up_scratch(Runtime *runtime, Scratch *scratch) {
    scratch->taken_by = NULL;
    if (--scratch->users)
        return;
    Scratch **link = &runtime->scratch;
    while (*link != scratch)
        link = &(*link)->next;
    *link = scratch->next;
    count_bytes(runtime, -(int64_t)scratch->memory.bytes);
    memory_free(runtime, &scratch->memory);
    free(scratch);
}

void executable_unbind(Executable *executable) {
    Runtime *runtime = executable->runtime;
    readbacks_release(executable);
    for (int i = 0; i < executable->units.count; i++)
        if (executable->units.at[i].bound)
            ocl_kernel_release(runtime->device, executable->units.at[i].bound);
    for (int slot = 0; executable->slots && slot < executable->plan->slots.count; slot++)
        if (executable->slots[slot])
            give_up_scratch(runtime, executable->slots[slot]);
    arena_free(&executable->arena);
    executable->units = (UnitList){0};
    executable->slots = NULL;
    executable->ready = false;
}

/* An array that is only written needs no contents. */
static tn_status upload_stored(const Plan *plan, Error *trouble) {
    tn_status status = TN_OK;
    for (int i = 0; i < plan->stored.count && !status; i++) {
        Storage *storage = plan->stored.at[i]->storage;
        const Buffer *buffer = value_of(plan, plan->stored.at[i])->buffer;
        if (is_evictable(plan, plan->stored.at[i]))
            continue;
        status = buffer && !buffer->readers ? memory_allocate(storage->runtime, &storage->memory, trouble)
                                            : storage_upload(storage, trouble);
    }
    return status;
}

static tn_status bind_all(Executable *executable, Error *trouble) {
    Runtime *runtime = executable->runtime;
    Arena *arena = &executable->arena;
    const Plan *plan = executable->plan;
    for (int i = 0; i < plan->launches.count; i++)
        LIST_PUSH(arena, executable->units, unit_of(&plan->launches.at[i]));
    executable->slots = ARENA_NEW(arena, Scratch *, plan->slots.count);
    tn_status status = ladder_settle(runtime, arena, plan, &executable->units, trouble);
    packs_find_shared(executable);
    for (int slot = 0; slot < plan->slots.count && !status; slot++)
        status = executable->slots[slot] ? TN_OK : take_scratch(executable, slot, trouble);
    if (!status)
        status = upload_stored(plan, trouble);
    for (int i = 0; i < executable->units.count && !status; i++) {
        Unit *unit = &executable->units.at[i];
        unit->allocations = ARENA_NEW(arena, int64_t, unit->kernel.arguments.count);
        if (unit->rung != RUNG_HOST)
            status = bind_kernel(runtime, unit, memory_of_buffer, executable, &unit->bound, trouble);
    }
    return status;
}

static tn_status bind_or_escape(Executable *executable, Error *trouble) {
    jmp_buf escape;
    executable->arena.escape = &escape;
    if (setjmp(escape)) {
        executable->arena.escape = NULL;
        return error_out_of_memory(trouble);
    }
    tn_status status = bind_all(executable, trouble);
    executable->arena.escape = NULL;
    return status;
}

static tn_status explained(Executable *executable, tn_status status, Error *trouble) {
    if (status != TN_ERROR_MEMORY)
        return status;
    error_clear(trouble);
    return lack_of_memory(executable->runtime, executable->plan, trouble);
}

tn_status executable_prepare(void *argument, Error *trouble) {
    Executable *executable = argument;
    if (executable->ready || !executable->runtime->device)
        return TN_OK;
    tn_status status = bind_or_escape(executable, trouble);
    if (status)
        executable_unbind(executable);
    executable->ready = !status;
    return explained(executable, status, trouble);
}

tn_status enqueue_unit(Executable *executable, Unit *unit, bool carefully, Error *trouble) {
    Runtime *runtime = executable->runtime;
    if (unit->rung == RUNG_HOST)
        return run_tasks_on_host(runtime, executable->plan, unit->tasks, memory_of_buffer, executable, trouble);
    tn_status status = TN_OK;
    for (int i = 0; i < unit->kernel.arguments.count && !status; i++) {
        Argument argument = unit->kernel.arguments.at[i];
        const Storage *storage = argument.buffer ? argument.buffer->storage : NULL;
        if (!storage || storage->memory.allocation == unit->allocations[i])
            continue;
        status = set_argument(runtime, unit->bound, i, argument, memory_of_buffer, executable, trouble);
        unit->allocations[i] = status ? 0 : storage->memory.allocation;
    }
    status = status ? status : launch_kernel(runtime, unit->bound, &unit->kernel, trouble);
    if (!status && carefully)
        status = ocl_finish(runtime->device, trouble);
    if (status == TN_ERROR_DEVICE && carefully)
        ladder_blame(runtime, unit->compiled, trouble);
    return status;
}

/* Kernels see a padded array in scratch memory of its full size, so none can pass the end of the array's own. */
static tn_status copy_padded(Executable *executable, bool back, Error *trouble) {
    const Plan *plan = executable->plan;
    NodeList arrays = back ? plan->root_targets : plan->stored;
    tn_status status = TN_OK;
    for (int i = 0; i < arrays.count && !status; i++) {
        const Buffer *buffer = value_of(plan, arrays.at[i])->buffer;
        if (!arrays.at[i]->attr.is_padded || !buffer || (!back && !buffer->readers))
            continue;
        const Memory *own = &arrays.at[i]->storage->memory, *padded = memory_of_buffer(buffer, executable);
        status = memory_copy(executable->runtime, back ? own : padded, back ? padded : own, own->bytes, trouble);
    }
    return status;
}

tn_status executable_enqueue(Executable *executable, bool carefully, Error *trouble) {
    const Plan *plan = executable->plan;
    if (!executable->runtime->device)
        return assign_on_host(plan->roots.at, plan->root_targets.at, plan->roots.count, trouble);
    tn_status status = executable_prepare(executable, trouble);
    if (!status)
        status = upload_stored(plan, trouble);
    if (!status)
        status = copy_padded(executable, false, trouble);
    for (int i = 0; i < plan->root_targets.count && !status; i++)
        storage_touch(plan->root_targets.at[i]->storage);
    for (int i = 0; i < executable->units.count && !status; i++) {
        Unit *unit = &executable->units.at[i];
        status = (unit_prepares(unit) ? pack_if_due : enqueue_unit)(executable, unit, carefully, trouble);
        if (!status && executable->reads_back)
            readbacks_start(executable, i);
    }
    return explained(executable, status ? status : copy_padded(executable, true, trouble), trouble);
}

static tn_status hold_for_host(Executable *executable, const Assignment *assignments, int count) {
    Runtime *runtime = executable->runtime;
    if (runtime->strict && runtime->fallbacks)
        return error_set(runtime->error, TN_ERROR_DEVICE, "%s, and strict mode forbids the host",
                         runtime->last_failure.message);
    executable->ends = malloc((2 * (size_t)count + 1) * sizeof(Node *));
    if (!executable->ends)
        return error_out_of_memory(runtime->error);
    executable->count = count;
    for (int i = 0; i < count; i++) {
        executable->ends[i] = node_retain(assignments[i].value);
        executable->ends[count + i] = node_retain(assignments[i].target);
    }
    return TN_OK;
}

static tn_status plan_and_bind(Executable *executable, const Assignment *assignments, int count,
                               tn_precision precision) {
    Runtime *runtime = executable->runtime;
    tn_status status = plan_for_device(runtime, assignments, count, precision, &executable->plan);
    if (status)
        return status;
    for (int i = 0; i < executable->plan->stored.count; i++)
        executable->plan->stored.at[i]->storage->references++;
    status = packs_make_room(runtime, executable->plan);
    return status ? status : with_recovery(runtime, executable_prepare, executable);
}

tn_status executable_create(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                            Executable **executable) {
    if (target_probe_for(runtime, assignments, count, precision))
        return TN_ERROR_MEMORY;
    Executable *made = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory(runtime->error);
    *made =
        (Executable){.runtime = runtime, .references = 1, .next = runtime->executables, .link = &runtime->executables};
    if (made->next)
        made->next->link = &made->next;
    runtime->executables = made;
    tn_status status =
        runtime->device ? plan_and_bind(made, assignments, count, precision) : hold_for_host(made, assignments, count);
    if (status)
        executable_unreference(made);
    else
        *executable = made;
    return status;
}

void executable_unreference(Executable *executable) {
    if (--executable->references)
        return;
    executable_unbind(executable);
    *executable->link = executable->next;
    if (executable->next)
        executable->next->link = executable->link;
    for (int i = 0; executable->plan && !executable->is_shared && i < executable->plan->stored.count; i++)
        storage_unreference(executable->plan->stored.at[i]->storage);
    for (int i = 0; i < 2 * executable->count; i++)
        node_release(executable->ends[i]);
    plan_free(executable->plan);
    free(executable->ends);
    free(executable);
}

/* The journal may still need its plan, but not its memory. */
void executable_release(Executable *executable) {
    executable->runtime->journal.orphans += executable->references > 1;
    executable_unbind(executable);
    executable_unreference(executable);
}

tn_status executable_run(Executable *executable) {
    Runtime *runtime = executable->runtime;
    if (!executable->plan) {
        tn_status status = with_recovery(runtime, NULL, NULL);
        return status ? status
                      : assign_on_host(executable->ends, executable->ends + executable->count, executable->count,
                                       runtime->error);
    }
    suggest_tuning(executable);
    if (runtime->borrowed_queue)
        return executable_enqueue(executable, false, runtime->error);
    return journal_add(runtime, (Entry){.executable = executable});
}

void executable_share(Executable *executable) {
    executable->is_shared = true;
    for (int i = 0; i < executable->plan->stored.count; i++)
        storage_unreference(executable->plan->stored.at[i]->storage);
}

tn_status executable_run_on(Executable *executable, Storage *const *storages, const int *positions) {
    Runtime *runtime = executable->runtime;
    int count = executable->plan->stored.count;
    Storage **own = (Storage **)malloc((size_t)count * sizeof(Storage *) + 1);
    if (!own)
        return error_out_of_memory(runtime->error);
    for (int i = 0; i < count; i++)
        own[i] = storages[positions[i]];
    if (!runtime->borrowed_queue)
        return journal_add(runtime, (Entry){.executable = executable, .storages = own});
    plan_point_at(executable->plan, own);
    free((void *)own);
    return executable_enqueue(executable, false, runtime->error);
}

int64_t executable_launches(const Executable *executable) {
    int64_t launches = 0;
    for (int i = 0; i < executable->units.count; i++)
        launches += executable->units.at[i].rung != RUNG_HOST && !unit_prepares(&executable->units.at[i]);
    return launches;
}
