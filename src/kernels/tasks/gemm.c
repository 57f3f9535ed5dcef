/* The matrix product, and with it every convolution. A tile of the result stays in registers while tiles of both
 * operands pass through local memory, so each element is fetched once for a whole row or column of the tile. It emits
 *
 *     #define TILE_M ...              the sizes, and the instruction's layouts
 *     locate_a, locate_b              where an operand's element lies (gemm_operands.c)
 *     finish, store_sums              what becomes of a result (gemm_epilogue.c)
 *     stage, multiply, store          pieces from tiles/, picked by the instruction's row
 *     run                             for each step of K: stage the next tiles, multiply the present ones; then store
 */
#include "kernels/tasks/gemm.h"

#include "base/integer.h"
#include "graph/scalar.h"
#include "plan/schedule/schedule.h"

#include <inttypes.h>

enum { MOST_COLUMN_SUMS = 3, WIDEST_SLAB = 64, SLAB_GAP = 8, GATE_BYTES = 16 };
enum { EPILOGUE_REGISTERS = 72 };

extern const char skeleton_elements[], skeleton_fragments[], skeleton_tile[], skeleton_stage_registers[],
    skeleton_stage_async[], skeleton_multiply_items[], skeleton_multiply_fragments[], skeleton_multiply_warp_group[],
    skeleton_reduce_rows[], skeleton_store_items[], skeleton_store_slabs[], skeleton_product[],
    skeleton_product_on_cores[], skeleton_warp_group[], skeleton_product_pipelined[];

static const char *const stagings[] = {
    [STAGING_NONE] = "", [STAGING_REGISTERS] = skeleton_stage_registers, [STAGING_ASYNC] = skeleton_stage_async};

static const char *const pieces[][4] = {
    [SCOPE_CORE] = {"", "", "", ""},
    [SCOPE_ITEM] = {"", skeleton_multiply_items, skeleton_reduce_rows, skeleton_store_items},
    [SCOPE_SUB_GROUP] = {skeleton_fragments, skeleton_multiply_fragments, skeleton_reduce_rows, skeleton_store_slabs},
    [SCOPE_WARP_GROUP] = {skeleton_warp_group, skeleton_multiply_warp_group, skeleton_reduce_rows,
                          skeleton_store_slabs}};

static void write_sizes(const Product *product) {
    const GemmProblem *p = product->problem;
    const GemmSchedule *s = &product->schedule;
    const Program *program = product->program;
    Panels panels = schedule_panels(p, s);
    const Definition sizes[] = {
        {"GROUPS", p->groups},
        {"ROWS", p->rows},
        {"COLUMNS", p->columns},
        {"DEPTH", p->depth},
        {"CHUNK", product->task->anchor->attr.chunk},
        {"TILE_M", s->tile_m},
        {"TILE_N", s->tile_n},
        {"TILE_K", s->tile_k},
        {"PART_M", s->part_m},
        {"PART_N", s->part_n},
        {"STAGE_BYTES", schedule_stage_bytes(p, s)},
        {"PANEL", panels.depth},
        {"PANEL_GAP", panels.gap_bytes},
        {"STAGED_BYTES", panels.element_bytes},
        {"ITEMS", schedule_tile_items(s)},
        {"STAGING_ITEMS", s->producers ? s->producers * s->instruction->lanes : program->group_size},
        {"HAS_SPARE_ROWS", product->task->anchor->input_count > 2},
        {"ACTIVE_TILES", schedule_active_tiles(s)},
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

/* What those who share a tile need for its epilogue: a slab for each sub-group, and then the column sums. */
typedef struct Slabs {
    int64_t shares, columns, bytes, totals_offset, all_bytes;
} Slabs;

/* The widest slabs that fit `room`, or else the narrowest. */
static Slabs slabs_within(const Product *product, int out_lanes, int64_t room) {
    const GemmSchedule *s = &product->schedule;
    const Instruction *instruction = s->instruction;
    int lanes = uses_matrix_units(instruction) ? product->program->plan->target.card->lanes : 1;
    Slabs slabs = {.shares = s->tile_m / s->part_m * (instruction->lanes / lanes),
                   .columns = min64(s->part_n & -s->part_n, min64(WIDEST_SLAB, (int64_t)lanes * out_lanes))};
    int64_t sums = task_totals(product->program->arena, product->task, 0).count;
    int64_t totals =
        sums ? (1 + sums * slabs.shares) * s->tile_n * (int64_t)tn_dtype_size(product->task->anchor->type) : 0;
    int64_t rows = instruction->m * lanes / instruction->lanes;
    for (;; slabs.columns /= 2) {
        if (uses_matrix_units(instruction))
            slabs.bytes = 4 * max64(rows * (slabs.columns + SLAB_GAP), (int64_t)lanes * out_lanes);
        slabs.totals_offset = schedule_tile_items(s) / lanes * slabs.bytes;
        slabs.all_bytes = round_up(slabs.totals_offset + totals, 32);
        if (!slabs.bytes || slabs.all_bytes <= room ||
            slabs.columns <= (instruction->only_along_k || s->producers ? 32 : 16))
            return slabs;
    }
}

/* The slabs take the stages' place once those are done with. A producer's stages never are, so there each active tile's
 * slabs follow them, at the price of a stage if need be. */
static void write_local_memory(const Product *product, int out_lanes) {
    const GemmSchedule *s = &product->schedule;
    const Instruction *instruction = s->instruction;
    const Target *target = &product->program->plan->target;
    int64_t stage = schedule_stage_bytes(product->problem, s), stages = s->stages,
            active_tiles = schedule_active_tiles(s);
    int64_t room = max64(stages * stage, min64(target->local_bytes, (int64_t)target->card->unit_local_kib << 9));
    if (active_tiles) {
        room = target->local_bytes - GATE_BYTES * stages;
        stages = clamp64((room - active_tiles * slabs_within(product, out_lanes, 0).all_bytes) / stage, 2, stages);
        room = (room - stages * stage) / active_tiles;
    }
    Slabs slabs = slabs_within(product, out_lanes, room);
    int64_t used = active_tiles ? stages * stage + active_tiles * slabs.all_bytes
                                : round_up(max64(stages * stage, slabs.all_bytes), 16);
    /* An emulated sub-group lays out its fragments' cells. */
    int64_t cells =
        instruction->scope == SCOPE_SUB_GROUP && target->emulates
            ? (int64_t)schedule_tile_items(s) * instruction->a.elements / instruction->m * (s->part_m + s->part_n)
            : 0;
    const Definition layout[] = {{"STAGES", stages},
                                 {"SHARES", slabs.shares},
                                 {"SLAB_N", slabs.columns},
                                 {"SLAB_PITCH", slabs.columns + SLAB_GAP},
                                 {"SLAB_BYTES", slabs.bytes},
                                 {"TOTALS_OFFSET", slabs.totals_offset},
                                 {"EPILOGUE_BYTES", slabs.all_bytes},
                                 {active_tiles ? "GATES_OFFSET" : "EMULATION_OFFSET", used},
                                 {"LOCAL_BYTES", used + (active_tiles ? GATE_BYTES * stages : 4 * cells)}};
    write_definitions(product->source, layout, COUNT_OF(layout));
}

/* Gives the work-groups, which take the tiles in turn. Consumers get the registers that the producer can spare. */
static int64_t write_pipeline(const Product *product, int64_t tiles) {
    const Target *target = &product->program->plan->target;
    const GemmSchedule *s = &product->schedule;
    int64_t groups = min64(tiles, target->compute_units),
            first = target->card->unit_registers / schedule_group_size(s) / 8 * 8;
    int64_t all = first * (CONSUMERS + s->producers), least = s->producers * (s->producers > 1 ? 64 : 40);
    int64_t each =
        clamp64(s->part_m * s->part_n / s->instruction->lanes + EPILOGUE_REGISTERS, first, (all - least) / CONSUMERS) /
        8 * 8;
    const Definition sizes[] = {{"TILE_COUNT", tiles},
                                {"GROUP_COUNT", groups},
                                {"FIRST_REGISTERS", first},
                                {"CONSUMER_REGISTERS", each},
                                {"PRODUCER_REGISTERS", (all - each * CONSUMERS) / s->producers / 8 * 8}};
    write_definitions(product->source, sizes, COUNT_OF(sizes));
    return groups;
}

static void write_core_operands(const Product *product) {
    const Node *anchor = product->task->anchor;
    const Program *program = product->program;
    const GemmProblem *p = product->problem;
    bool in_columns = anchor->attr.in_columns && program->rung == RUNG_TUNED &&
                      (p->type == TN_F32 || product->schedule.instruction->operands == OPERANDS_BYTES) &&
                      register_lanes(product) == program->plan->target.vector_width &&
                      p->columns % product->schedule.part_n == 0 &&
                      anchor->inputs[1]->size <= program->plan->target.piece_bytes / 4;
    write_definitions(product->source, &(Definition){"B_IN_COLUMNS", in_columns}, 1);
    if (in_columns)
        write_locator(product, 1);
    else
        write_loader(product);
    Emitter *e = emitter_create(product->program, product->task, 1);
    const char *spare = anchor->input_count > 2 ? emit_value(e, anchor->inputs[2], index_constant(0), NULL).text : "0";
    text_printf(product->source, "FUNCTION int used_rows(PARAMETERS) {\n%s    return ROWS - %s;\n}\n",
                text_string(&e->code), spare);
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
    bool is_pipelined = product.schedule.producers;
    program->group_size =
        (is_pipelined && target->emulates ? schedule_tile_items : schedule_group_size)(&product.schedule);
    if (max64(max64(groups, p->rows), max64(p->columns, p->depth)) > 1 << 30 ||
        program->group_size > target->group_size)
        return 0;
    /* The tile was chosen for the registers of this size of sub-group. */
    program->uses_dialect |= program->rung == RUNG_TUNED && target->shuffles;
    write_instruction(program, instruction, source);
    write_sizes(&product);
    write_locator(&product, 0);
    if (instruction->scope == SCOPE_CORE)
        write_core_operands(&product);
    else
        write_locator(&product, 1);
    write_local_memory(&product, write_epilogue(&product));
    groups = is_pipelined ? write_pipeline(&product, groups) : groups;
    if (instruction->scope == SCOPE_WARP_GROUP && !target->emulates)
        write_warp_group_call(
            source, instruction,
            (WarpGroupCall){"WARP_GROUP_MULTIPLY", product.schedule.part_n, false, !p->a_along_k, !p->b_along_k});
    text_printf(source, "%s%s%s", skeleton_elements, skeleton_tile, stagings[instruction->staging]);
    for (int i = 0; i < COUNT_OF(pieces[0]); i++)
        text_puts(source, pieces[instruction->scope][i]);
    text_puts(source, instruction->scope == SCOPE_CORE ? skeleton_product_on_cores
                      : is_pipelined                   ? skeleton_product_pipelined
                                                       : skeleton_product);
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
    if (s->producers)
        text_printf(text, ", %d producers", s->producers);
}

double product_operations(const Task *task) {
    return 2.0 * (double)task->anchor->inputs[0]->size * (double)task->anchor->shape.at[3];
}

const TaskKind task_gemm = {.name = "gemm",
                            .is_anchor = is_gemm,
                            .reads_memory = true,
                            .has_epilogue = true,
                            .has_barriers = true,
                            .takes_reduction = takes_column_sum,
                            .describe = describe_gemm,
                            .operations = product_operations,
                            .has_elements = true,
                            .write_program = write_gemm};
