/* The matrix product. Its kernel is put together from the pieces in tiles/: one that stages tiles, one that multiplies
 * them and one that stores the result, each picked by the instruction's row. This file gives them their sizes. */
#include "kernels/gemm.h"

#include "base/integer.h"
#include "graph/scalar.h"
#include "opencl/opencl.h"
#include "plan/schedule.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_COLUMN_SUMS = 3, WIDEST_SLAB = 64, SLAB_GAP = 8 };

extern const char skeleton_elements[], skeleton_fragments[], skeleton_tile[], skeleton_stage_registers[],
    skeleton_stage_async[], skeleton_multiply_items[], skeleton_multiply_fragments[], skeleton_multiply_warp_group[],
    skeleton_reduce_rows[], skeleton_store_items[], skeleton_store_slabs[], skeleton_product[],
    skeleton_product_on_cores[];

static const char *const stagings[] = {
    [STAGING_NONE] = "", [STAGING_REGISTERS] = skeleton_stage_registers, [STAGING_ASYNC] = skeleton_stage_async};

static const char *const pieces[][4] = {
    [SCOPE_CORE] = {"", "", "", skeleton_product_on_cores},
    [SCOPE_ITEM] = {skeleton_multiply_items, skeleton_reduce_rows, skeleton_store_items, skeleton_product},
    [SCOPE_SUB_GROUP] = {skeleton_multiply_fragments, skeleton_reduce_rows, skeleton_store_slabs, skeleton_product},
    [SCOPE_WARP_GROUP] = {skeleton_multiply_warp_group, skeleton_reduce_rows, skeleton_store_slabs, skeleton_product}};

/* The instruction names every accumulator, so its text depends on the part's width. */
static void write_warp_group_text(const Product *product) {
    Text *source = product->source;
    const Instruction *instruction = product->schedule.instruction;
    int each = instruction->d.elements, count = product->schedule.part_n / instruction->n * each;
    const char *width = strchr(instruction->spelling, '%');
    text_puts(source, "#define HIDDEN \"" OCL_HIDDEN_PTX "\"\n#define ACCUMULATORS(d) ");
    for (int i = 0; i < count; i++)
        text_printf(source, "%s\"+f\"(d[%d][%d])", i ? ", " : "", i / each, i % each);
    text_printf(source, "\n#define WARP_GROUP_TEXT \"%.*s%d%s {", (int)(width - instruction->spelling),
                instruction->spelling, product->schedule.part_n, width + strlen("%d"));
    for (int i = 0; i < count; i++)
        text_printf(source, "%s%%%d", i ? ", " : "", i);
    text_printf(source, "}, %%%d, %%%d, 1, 1, 1", count, count + 1);
    if (!instruction->only_along_k)
        text_printf(source, ", %d, %d", !product->problem->a_along_k, !product->problem->b_along_k);
    text_puts(source, ";\"\n");
}

static void write_sizes(const Product *product) {
    const GemmProblem *p = product->problem;
    const GemmSchedule *s = &product->schedule;
    const Program *program = product->program;
    Panels panels = schedule_panels(p, s);
    const Definition sizes[] = {{"GROUPS", p->groups},
                                {"ROWS", p->rows},
                                {"COLUMNS", p->columns},
                                {"DEPTH", p->depth},
                                {"CHUNK", product->task->anchor->attr.chunk},
                                {"TILE_M", s->tile_m},
                                {"TILE_N", s->tile_n},
                                {"TILE_K", s->tile_k},
                                {"PART_M", s->part_m},
                                {"PART_N", s->part_n},
                                {"STAGES", s->stages},
                                {"STAGE_BYTES", schedule_stage_bytes(p, s)},
                                {"PANEL", panels.depth},
                                {"PANEL_GAP", panels.gap_bytes},
                                {"STAGED_BYTES", panels.element_bytes},
                                {"ITEMS", program->group_size},
                                {"VECTOR_LANES", register_lanes(product)},
                                {"ELEMENT_BYTES", (int64_t)tn_dtype_size((tn_dtype)p->type)},
                                {"IS_BF16", p->type == TN_BF16},
                                {"IS_F16", p->type == TN_F16}};
    write_definitions(product->source, sizes, COUNT_OF(sizes));
    const char *real = memory_type(product->task->anchor->type);
    /* An emulated instruction is a loop with barriers, of which one copy compiles far sooner. */
    bool rolls = program->plan->target.emulates && s->instruction->operands != OPERANDS_PLAIN;
    text_printf(product->source,
                "#define PARAMETERS %s\n#define ARGUMENTS %s\n#define REAL %s\n#define STAGED %s\n"
                "#define UNROLL_DEPTHS %s\n#define UNROLL_SLABS %s\ntypedef %s Element;\n",
                program->declarations, program->names, real, panels.element_bytes == 2 ? "ushort" : real,
                rolls ? "ROLLED" : "UNROLL", rolls ? "ROLLED" : "UNROLL", memory_type((tn_dtype)p->type));
}

/* Once the stages are done with, the same local memory holds each sub-group's slab, and then the column sums. */
static void write_local_memory(const Product *product, int out_lanes) {
    const GemmSchedule *s = &product->schedule;
    const Instruction *instruction = s->instruction;
    const Target *target = &product->program->plan->target;
    int items = product->program->group_size, lanes = uses_matrix_units(instruction) ? target->card->lanes : 1;
    int64_t stages = s->stages * schedule_stage_bytes(product->problem, s);
    int64_t shares = s->tile_m / s->part_m * (instruction->lanes / lanes);
    int64_t sums = task_totals(product->program->arena, product->task, 0).count;
    int64_t totals = sums ? (1 + sums * shares) * s->tile_n * (int64_t)tn_dtype_size(product->task->anchor->type) : 0;
    int64_t room = max64(stages, min64(target->local_bytes, (int64_t)target->card->unit_local_kib << 9));
    int64_t slab_m = instruction->m * lanes / instruction->lanes, slab_bytes = 0;
    int64_t slab_n = min64(s->part_n & -s->part_n, min64(WIDEST_SLAB, (int64_t)lanes * out_lanes));
    for (; uses_matrix_units(instruction); slab_n /= 2) {
        slab_bytes = 4 * max64(slab_m * (slab_n + SLAB_GAP), (int64_t)lanes * out_lanes);
        if (items / lanes * slab_bytes + totals <= room || slab_n <= (instruction->only_along_k ? 32 : 16))
            break;
    }
    int64_t used = round_up(max64(stages, items / lanes * slab_bytes + totals), 16);
    /* An emulated sub-group lays out its fragments' cells. */
    int64_t cells = (int64_t)items * instruction->a.elements / instruction->m * (s->part_m + s->part_n);
    const Definition layout[] = {{"SHARES", shares},
                                 {"SLAB_N", slab_n},
                                 {"SLAB_PITCH", slab_n + SLAB_GAP},
                                 {"SLAB_BYTES", slab_bytes},
                                 {"TOTALS_OFFSET", items / lanes * slab_bytes},
                                 {"EMULATION_OFFSET", used},
                                 {"LOCAL_BYTES", used + (target->emulates ? 4 * cells : 0)}};
    write_definitions(product->source, layout, COUNT_OF(layout));
}

static int64_t write_gemm(Program *program, const Task *task, Text *source) {
    const Target *target = &program->plan->target;
    const Gemm *gemm = gemm_of(program->plan, task->anchor);
    const GemmProblem *p = &gemm->problem;
    Product product = {program, task, p, gemm->schedule, source};
    if (program->rung != RUNG_TUNED)
        product.schedule = schedule_conservative(target, p, &gemm->schedule);
    const Instruction *instruction = product.schedule.instruction;
    int64_t groups = task->anchor->shape.at[0] * schedule_tiles(p, &product.schedule);
    program->group_size = schedule_group_size(&product.schedule);
    if (max64(max64(groups, p->rows), max64(p->columns, p->depth)) > 1 << 30 ||
        program->group_size > target->group_size)
        return 0;
    /* The tile was chosen for the registers of this size of sub-group. */
    program->uses_dialect |= program->rung == RUNG_TUNED && target->shuffles;
    write_instruction(program, instruction, source);
    write_sizes(&product);
    write_locator(&product, 0);
    write_locator(&product, 1);
    write_local_memory(&product, write_epilogue(&product));
    if (instruction->scope == SCOPE_WARP_GROUP && !target->emulates)
        write_warp_group_text(&product);
    text_printf(source, "%s%s%s%s", skeleton_elements, skeleton_tile, stagings[instruction->staging],
                instruction->scope == SCOPE_SUB_GROUP ? skeleton_fragments : "");
    for (int i = 0; i < COUNT_OF(pieces[0]); i++)
        text_puts(source, pieces[instruction->scope][i]);
    return groups;
}

static bool is_gemm(const Node *node) {
    return node->op == OP_GEMM;
}

/* A tile can sum its own columns. */
static bool takes_column_sum(const Plan *plan, const Task *task, const Node *node) {
    const Node *anchor = task->anchor;
    const tn_dims *rows = &node->inputs[0]->shape;
    return task_reductions(task) < MOST_COLUMN_SUMS && reduction_combiner(node->op) == OP_ADD &&
           node->type == anchor->type && rows->at[0] == 1 && rows->at[1] == anchor->shape.at[2] &&
           rows->at[2] == anchor->shape.at[3] && node->attr.chunk == gemm_of(plan, anchor)->schedule.tile_m;
}

const char *pass_name(Role role) {
    static const char *const roles[] = {"input gradient", "weight gradient", "forward"};
    return roles[role];
}

static void describe_gemm(Text *text, const Plan *plan, const Task *task) {
    const GemmProblem *p = &gemm_of(plan, task->anchor)->problem;
    const GemmSchedule *s = &gemm_of(plan, task->anchor)->schedule;
    text_printf(text, " %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " %s, %s %dx%d by %dx%d, %d stages, %d splits",
                p->groups, p->rows, p->columns, p->depth, pass_name((Role)p->role), s->instruction->name, s->tile_m,
                s->tile_n, s->part_m, s->part_n, s->stages, s->splits);
}

static double gemm_operations(const Task *task) {
    return 2.0 * (double)task->anchor->inputs[0]->size * (double)task->anchor->shape.at[3];
}

const TaskKind task_gemm = {.name = "gemm",
                            .is_anchor = is_gemm,
                            .reads_memory = true,
                            .has_epilogue = true,
                            .has_barriers = true,
                            .takes_reduction = takes_column_sum,
                            .describe = describe_gemm,
                            .operations = gemm_operations,
                            .has_elements = true,
                            .write_program = write_gemm};
