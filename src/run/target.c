/* What the planner may count on from a device: its family's description, within the limits that its driver states. */
#include "base/hash.h"
#include "base/integer.h"
#include "base/os.h"
#include "plan/schedule/tuned.h"
#include "run/state.h"

#include <stdio.h>

static uint64_t schedule_key(const GemmProblem *problem) {
    const char *forced = os_environment("TENON_SCHEDULES");
    return hash_string(hash_string(hash_string(0, "schedule"), forced ? forced : ""), problem_text(problem).text);
}

void remember_schedule(Runtime *runtime, const GemmProblem *problem, const GemmSchedule *schedule) {
    TunedText line = {""};
    snprintf(line.text, sizeof line.text, "%s", schedule_text(schedule).text);
    ocl_remember(runtime->device, schedule_key(problem), &line, sizeof line);
}

static bool recall_schedule(void *user, const GemmProblem *problem, GemmSchedule *schedule) {
    Runtime *runtime = user;
    TunedText line;
    return ocl_recall(runtime->device, schedule_key(problem), &line, sizeof line) &&
           schedule_parse(line.text, problem, schedule);
}

static int offer_number(const Card *card, const char *instruction) {
    for (int i = 0; i < MOST_OFFERS && card->offers[i].name; i++)
        if (!strcmp(card->offers[i].name, instruction))
            return i;
    return -1;
}

/* A card by its name; or for an instruction's, the device's own card if that has it, else the first that does. */
static const Card *card_named(const char *name, const Card *own) {
    if (card_find(name) || offer_number(own, name) >= 0)
        return card_find(name) ? card_find(name) : own;
    int row = 0;
    while (card_at(row) && offer_number(card_at(row), name) < 0)
        row++;
    return card_at(row);
}

/* TENON_SCHEDULES names a card to plan for, or the best instruction to use. What the device lacks is emulated. */
static Target chosen_target(const Card *own) {
    const char *name = os_environment("TENON_SCHEDULES");
    const Card *card = name ? card_named(name, own) : NULL;
    Target target = target_of_card(card ? card : own);
    if (!card)
        return target;
    for (int row = 0; instruction_at(row); row++)
        if (offer_number(card, instruction_at(row)->name) < offer_number(card, name))
            target.instructions &= ~instruction_bit(instruction_at(row));
    target.is_forced = true;
    target.emulates = card != own && card->dialect &&
                      !(card->dialect == own->dialect && card->dialect->runs_on_later_cards && card < own);
    target.converts_pairs &= !target.emulates;
    return target;
}

static Choice choice_of(const char *variable) {
    const char *value = os_environment(variable);
    return !value ? CHOICE_BY_COST : strcmp(value, "0") ? CHOICE_ALWAYS : CHOICE_NEVER;
}

/* No driver tells, and a kernel that tried would kill the process. */
static bool host_has_vnni(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}

void target_describe(Runtime *runtime) {
    const OclInfo *info = ocl_info(runtime->device);
    const Card *own = card_identify(&(Identity){info->name, info->vendor, info->kind == OCL_CPU,
                                                info->nvidia_capability, info->intel_sub_group, info->has_intel_matrix,
                                                info->vector_width == 16 && host_has_vnni()});
    Target target = chosen_target(own);
    /* Some drivers let a kernel declare more than they report. A probe tells. */
    int64_t local_bytes = max64(info->local_bytes, (int64_t)own->most_local_kib << 10);
    target.local_bytes = target.card == own ? local_bytes : min64(target.local_bytes, local_bytes);
    target.has_f64 = info->has_f64;
    target.fuses = choice_of("TENON_FUSE") != CHOICE_NEVER;
    target.has_table = !target.is_forced && choice_of("TENON_TABLE") != CHOICE_NEVER;
    target.winograd = choice_of("TENON_WINOGRAD");
    target.barriers_apart = info->kind == OCL_CPU && !target.is_cpu;
    target.compute_units = (int)max64(info->compute_units / own->reported_for_each_unit, 1);
    target.vector_width = (int)clamp64(power_of_two_above(info->vector_width), 4, 16);
    target.group_size = (int)power_of_two_above(clamp64(info->max_group_size, 1, target.group_size) + 1) / 2;
    target.max_arguments = (int)clamp64(info->max_argument_bytes / 8, 4, 256);
    target.piece_bytes = power_of_two_above(max64(info->max_buffer_bytes, 4096) + 1) / 2;
    target.recall = recall_schedule;
    target.user = runtime;
    runtime->card = own;
    runtime->target = target;
}
