#include "plan/target.h"

#include <stddef.h>

Target target_of_card(const Card *card) {
    Target target = {.card = card,
                     .has_f64 = true,
                     .shuffles = card->dialect != NULL,
                     .converts_pairs = card->converts_pairs,
                     .fuses = true,
                     .has_table = true,
                     .fusions = FUSION_ATTENTION | FUSION_WINOGRAD | FUSION_RECURRENT,
                     .compute_units = card->compute_units,
                     .group_size = card->group_size,
                     .max_arguments = 128,
                     .local_bytes = (int64_t)card->local_kib << 10,
                     .piece_bytes = INT64_C(1) << 31};
    for (int row = 0; instruction_at(row); row++)
        target.instructions |= card_rate(card, instruction_at(row)) ? UINT64_C(1) << row : 0;
    target.is_cpu = target_instruction(&target, OPERANDS_PLAIN)->scope == SCOPE_CORE;
    target.vector_width = target.is_cpu ? 8 : 4;
    return target;
}

const Instruction *target_instruction(const Target *target, Operands operands) {
    for (int i = 0; i < MOST_OFFERS; i++) {
        const Instruction *instruction = instruction_find(target->card->offers[i].name, operands);
        if (instruction && target->instructions & instruction_bit(instruction))
            return instruction;
    }
    return NULL;
}

const Instruction *target_sub_group_instruction(const Target *target, Operands operands) {
    Target rest = *target;
    const Instruction *instruction;
    while ((instruction = target_instruction(&rest, operands)) && instruction->scope != SCOPE_SUB_GROUP)
        rest.instructions &= ~instruction_bit(instruction);
    return instruction;
}

Operands operands_of(tn_precision precision, tn_dtype type) {
    if (type == TN_U8)
        return OPERANDS_BYTES;
    if (type == TN_F64 || (type == TN_F32 && is_exact_precision(precision)))
        return OPERANDS_PLAIN;
    if (type == TN_F32)
        type = precision == TN_PRECISION_BF16 ? TN_BF16 : precision == TN_PRECISION_FP16 ? TN_F16 : type;
    return type == TN_BF16 ? OPERANDS_BF16 : type == TN_F16 ? OPERANDS_F16 : OPERANDS_TF32;
}
