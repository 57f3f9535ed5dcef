/* Weights that products want in another order or type. Such a pack is made when its weights have changed, and is shared
 * by all plans that need the same one. Weights that a plan reads only through packs then leave the device: the host has
 * them anyway, to recover from a failure, and they return if anything else reads them. */
#include "run/executable.h"
#include "run/journal.h"
#include "run/state.h"
#include "run/storage.h"

/* Smaller weights are not worth an upload for each plan that reads them as they are. */
enum { SMALLEST_EVICTED = 1 << 16 };

static uint64_t formula_hash(const Plan *plan, const Task *task, const Node *node) {
    const Value *value = value_of(plan, node);
    Attributes attr = node->attr;
    attr.identity = 0;
    uint64_t hash = hash_mix(hash_mix(hash_mix(node->op, node->type), value->stored_type), value->prerounded);
    hash =
        hash_bytes(hash_bytes(hash, &attr, sizeof attr), node->shape.at, (size_t)node->shape.count * sizeof(int64_t));
    for (int i = 0; i < task->inputs.count; i++)
        if (task->inputs.at[i].node == node)
            return hash_mix(hash, (uint64_t)i);
    for (int i = 0; i < node->input_count; i++)
        hash = hash_mix(hash, formula_hash(plan, task, node->inputs[i]));
    return hash;
}

/* Of what a pack or a stored array should hold now. */
static uint64_t stamp_of(const Plan *plan, const Node *node) {
    if (node->op == OP_STORED)
        return (uint64_t)node->storage->version;
    Value *value = value_of(plan, node);
    if (!value->formula)
        value->formula = formula_hash(plan, value->task, node);
    uint64_t stamp = value->formula;
    for (int i = 0; i < value->task->inputs.count; i++)
        stamp = hash_mix(stamp, stamp_of(plan, value->task->inputs.at[i].node));
    return stamp;
}

static bool only_packed(const Plan *plan, const Node *stored) {
    const Buffer *buffer = value_of(plan, stored)->buffer;
    return buffer && buffer->storage && buffer->readers && plan->launches.count > buffer->last_launch &&
           plan->launches.at[buffer->last_launch].tasks.at[0]->prepares;
}

bool is_evictable(const Plan *plan, const Node *stored) {
    return only_packed(plan, stored) && node_bytes(stored) >= SMALLEST_EVICTED &&
           !stored->storage->runtime->borrowed_queue;
}

tn_status packs_make_room(Runtime *runtime, const Plan *plan) {
    size_t changed = 0;
    for (int i = 0; i < plan->stored.count; i++)
        changed += is_evictable(plan, plan->stored.at[i]) && plan->stored.at[i]->storage->changed
                       ? node_bytes(plan->stored.at[i])
                       : 0;
    /* The checkpoint copies all changed arrays to the host, which pays only if these are a fair part of them. */
    tn_status status = 8 * (int64_t)changed > runtime->bytes ? journal_checkpoint(runtime) : TN_OK;
    for (int i = 0; i < plan->stored.count && !status && runtime->device; i++)
        if (is_evictable(plan, plan->stored.at[i]))
            storage_evict(plan->stored.at[i]->storage);
    return status;
}

void packs_find_shared(Executable *executable) {
    const Plan *plan = executable->plan;
    for (int i = 0; i < plan->packs.count; i++) {
        const Value *value = value_of(plan, plan->packs.at[i]);
        if (!value->buffer || !value->buffer->lasts || executable->slots[value->buffer->slot])
            continue;
        uint64_t stamp = stamp_of(plan, plan->packs.at[i]);
        Scratch *scratch = executable->runtime->scratch;
        while (scratch && scratch->stamp != stamp)
            scratch = scratch->next;
        if (scratch)
            scratch_take(executable, value->buffer->slot, scratch);
    }
}

/* Says whether any of a unit's packs was out of date. A caller's buffer may change unseen. */
static bool restamp(Executable *executable, const Unit *unit, bool holds) {
    bool differs = executable->runtime->borrowed_queue;
    for (int i = 0; i < unit->tasks.count; i++)
        for (int j = 0; j < unit->tasks.at[i]->members.count; j++) {
            const Member *member = &unit->tasks.at[i]->members.at[j];
            if (!member->written)
                continue;
            Scratch *scratch = executable->slots[value_of(executable->plan, member->node)->buffer->slot];
            uint64_t stamp = stamp_of(executable->plan, member->node);
            differs |= scratch->stamp != stamp;
            scratch->stamp = holds ? stamp : scratch->stamp;
        }
    return differs;
}

static tn_status visit_weights(const Plan *plan, const Unit *unit, bool uploads, Error *trouble) {
    tn_status status = TN_OK;
    for (int i = 0; i < unit->tasks.count; i++)
        for (int j = 0; j < unit->tasks.at[i]->inputs.count && !status; j++) {
            const Node *input = unit->tasks.at[i]->inputs.at[j].node;
            if (input->op == OP_STORED && uploads)
                status = storage_upload(input->storage, trouble);
            else if (input->op == OP_STORED && is_evictable(plan, input))
                storage_evict(input->storage);
        }
    return status;
}

tn_status pack_if_due(Executable *executable, Unit *unit, bool carefully, Error *trouble) {
    if (!restamp(executable, unit, false))
        return TN_OK;
    tn_status status = visit_weights(executable->plan, unit, true, trouble);
    status = status ? status : enqueue_unit(executable, unit, carefully, trouble);
    if (status)
        return status;
    restamp(executable, unit, true);
    return visit_weights(executable->plan, unit, false, trouble);
}
