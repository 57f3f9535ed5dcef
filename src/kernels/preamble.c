/* The first lines of a program: its options, and the helper functions and vendor's spellings that it
 * uses. A kernel that needs none is plain OpenCL C from its first line. */
#include "base/integer.h"
#include "kernels/skeletons.h"
#include "opencl/opencl.h"

#include <inttypes.h>

extern const char skeleton_prelude[], skeleton_emulated[], skeleton_hopper[], skeleton_pairs[], skeleton_own_math[],
    skeleton_fast_math[], skeleton_ceilings[];

void write_definitions(Text *source, const Definition *definitions, int count) {
    for (int i = 0; i < count; i++)
        text_printf(source, "#define %s %" PRId64 "\n", definitions[i].name, definitions[i].value);
}

static void write_layout(Text *source, char letter, const Layout *layout, Operands operands) {
    if (!layout->elements)
        return;
    char upper = (char)(letter - 'a' + 'A');
    int words = layout->elements / (operands == OPERANDS_TF32 ? 1 : 2);
    text_printf(source, "FUNCTION uint %c_row(uint l, uint e) { return %s; }\n", letter, layout->row);
    text_printf(source, "FUNCTION uint %c_column(uint l, uint e) { return %s; }\n", letter, layout->column);
    text_printf(source, "#define %c_ELEMENTS %d\n#define %c_RUN %d\n", upper, layout->elements, upper, layout->run);
    if (letter != 'd')
        text_printf(source, "#define %c_LOAD %d\n#define %c_WORDS %d\n#define %c_TYPE uint%.0d\n", upper, layout->load,
                    upper, words, upper, words > 1 ? words : 0);
}

void write_instruction(Program *program, const Instruction *instruction, Text *source) {
    const Target *target = &program->plan->target;
    const Definition shape[] = {{"STEP_M", instruction->m},
                                {"STEP_N", instruction->n},
                                {"STEP_K", instruction->k},
                                {"LANES", instruction->lanes},
                                {"IS_TF32", instruction->operands == OPERANDS_TF32},
                                {"ONLY_ALONG_K", instruction->only_along_k},
                                {"SUMS_IN_F16", instruction->sums_in_f16},
                                {"MULTIPLIES_ALONE", instruction->scope == SCOPE_WARP_GROUP},
                                {"LOADS_MATRICES", LOAD_MATRICES},
                                {"LOADS_BLOCK", LOAD_BLOCK}};
    write_definitions(source, shape, COUNT_OF(shape));
    write_layout(source, 'a', &instruction->a, instruction->operands);
    write_layout(source, 'b', &instruction->b, instruction->operands);
    write_layout(source, 'd', &instruction->d, instruction->operands);
    if (instruction->scope != SCOPE_WARP_GROUP && (!target->emulates || instruction->operands == OPERANDS_PLAIN))
        text_printf(source, "#define INSTRUCTION(a, b, d) %s\n", instruction->spelling);
    program->instruction = instruction;
    program->uses_dialect |= uses_matrix_units(instruction);
}

static const char *compiler_options(const Program *program) {
    const Target *target = &program->plan->target;
    if (target->emulates || !program->uses_dialect)
        return NULL;
    return program->instruction && program->instruction->options ? program->instruction->options
                                                                 : target->card->dialect->options;
}

void write_preamble(const Program *program, const char *description, Text *source) {
    const Target *target = &program->plan->target;
    bool is_hopper = program->instruction && program->instruction->scope == SCOPE_WARP_GROUP && !target->emulates;
    if (is_hopper)
        text_puts(source, OCL_HOPPER_MARK);
    if (compiler_options(program))
        text_printf(source, OCL_OPTIONS_MARK "%s */\n", compiler_options(program));
    text_printf(source, "/* %s %s */\n", rung_name(program->rung), description);
    if (program->uses_f64)
        text_puts(source, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n");
    if (program->instruction && program->instruction->sums_in_f16 && !target->emulates)
        text_puts(source, "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n");
    if (!program->instruction && !program->uses_dialect && !program->uses_pairs && !program->uses_own_math &&
        !program->uses_fast_math && !program->prefetches)
        return;
    const Definition settings[] = {{"EMULATED", target->emulates},
                                   {"SUB_GROUP", target->card->lanes},
                                   {"USES_PAIRS", program->uses_pairs},
                                   {"CONVERTS_PAIRS", program->uses_pairs && target->converts_pairs}};
    write_definitions(source, settings, COUNT_OF(settings));
    text_printf(source, "#define INLINING%s\n%s", program->rung == RUNG_TUNED ? " __attribute__((always_inline))" : "",
                skeleton_prelude);
    text_puts(source, !program->uses_dialect ? "#define SUB_GROUP_ATTRIBUTE\n"
                      : target->emulates     ? skeleton_emulated
                                             : target->card->dialect->source);
    if (is_hopper)
        text_printf(source,
                    "#define HIDDEN \"" OCL_HIDDEN_PTX "\"\n#define REGISTERS_MARK \"" OCL_REGISTERS_PTX "\"\n%s",
                    skeleton_hopper);
    text_printf(source, "%s%s%s", program->uses_pairs ? skeleton_pairs : "",
                program->uses_own_math ? skeleton_own_math : "", program->uses_fast_math ? skeleton_fast_math : "");
}

const char *ceiling_source(Arena *arena, const Plan *plan, const Instruction *instruction, int width, int rounds) {
    Program program = {.arena = arena, .plan = plan};
    Text body = {.arena = arena}, source = {.arena = arena};
    write_instruction(&program, instruction, &body);
    write_preamble(&program, "ceiling", &source);
    text_printf(&source, "%s#define ROUNDS %d\n#define VECTOR float%.0d\n%s", text_string(&body), rounds,
                width > 1 ? width : 0, skeleton_ceilings);
    return text_string(&source);
}
