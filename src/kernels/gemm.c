/* Fills in the matrix product's skeletons: sizes, the operands' addresses, and what follows each result. */
#include "base/integer.h"
#include "kernels/skeletons.h"
#include "opencl/opencl.h"
#include "plan/schedule.h"

#include <inttypes.h>

typedef struct Product {
    Program *program;
    const Task *task;
    const GemmProblem *problem;
    GemmSchedule schedule;
    Text *source;
} Product;

static void define(const Product *product, const char *name, int64_t value) {
    text_printf(product->source, "#define %s %" PRId64 "\n", name, value);
}

typedef struct Locator {
    Emitter *emitter;
    bool separable; /* the address is a row's plus a depth's, and always valid */
} Locator;

/* A coordinate that the skeleton passes in elements, as the position of each lane. */
static Index coordinate(Emitter *e, const char *name, int64_t length, bool has_lanes, unsigned uses) {
    if (!has_lanes || e->lanes == 1)
        return index_variable(&e->algebra, name, length, uses);
    const char *vector = bind(e, "int", FORMAT(e, "(uint)%s / %d", name, e->lanes));
    return lanes_of(e, index_variable(&e->algebra, vector, length / e->lanes, uses));
}

static bool is_separable(Index position) {
    bool separable = true;
    for (int i = 0; i < position.count; i++)
        separable &= (position.terms[i].atom->uses & (USES_ROW | USES_DEPTH)) != (USES_ROW | USES_DEPTH);
    return separable;
}

/* The body of a function that finds `lanes` neighbouring elements; no emitter if they are not neighbours. */
static Locator try_locator(const Product *product, const Node *node, bool along_k, int lanes) {
    Emitter *e = emitter_create(product->program, product->task, lanes);
    const int64_t *shape = node->shape.at;
    if (shape[along_k ? 2 : 1] % lanes)
        return (Locator){0};
    Around cell = {.outer = index_variable(&e->algebra, "g", shape[0], 0)};
    cell.at = coordinate(e, "row", shape[1], !along_k, USES_ROW);
    cell.inner = coordinate(e, "k", shape[2], along_k, USES_DEPTH);
    ViewSource found = {.position = join_around(e, cell, shape[1], shape[2])};
    for (; !task_reads(product->task, node); node = node->inputs[0]) {
        ViewSource source = view_source(e, node, found.position);
        if (source.splits_lanes)
            return (Locator){0};
        found = (ViewSource){source.position, both(e, found.condition, source.condition), false};
    }
    bool whole = parameter_of(e, node)->pieces == 1, needs_alignment = !whole || product->schedule.form != GEMM_VECTORS;
    if (lanes > 1 && (!index_is_contiguous(&e->algebra, found.position, &found.position) ||
                      (needs_alignment && !is_aligned(e, node, found.position, lanes))))
        return (Locator){0};
    if (found.condition)
        emit_line(e, "*inside &= %s;", found.condition);
    emit_line(e, "return %s;", pointer_to(e, node, index_text(e, found.position)));
    return (Locator){e, whole && !found.condition && is_separable(found.position)};
}

static int register_lanes(const Product *product) {
    int64_t part = product->schedule.part_n, most = product->program->plan->target.vector_width;
    return (int)min64(part & -part, max64(product->problem->type == TN_F64 ? most / 2 : most, 2));
}

static int operand_lanes(const Product *product, int input, bool along_k) {
    if (product->program->rung != RUNG_TUNED)
        return 1;
    if (product->schedule.form == GEMM_VECTORS)
        return input == 1 && !(along_k && type_is_half((tn_dtype)product->problem->type)) ? register_lanes(product) : 1;
    return product->schedule.form == GEMM_FMA ? 4 : 16 / (int)tn_dtype_size((tn_dtype)product->problem->type);
}

static void write_locator(const Product *product, int input) {
    bool along_k = input ? product->problem->b_along_k : product->problem->a_along_k;
    Locator locator = {0};
    for (int lanes = operand_lanes(product, input, along_k); !locator.emitter; lanes = (lanes + 1) / 2)
        locator = try_locator(product, product->task->anchor->inputs[input], along_k, lanes);
    char letter = input ? 'B' : 'A';
    text_printf(product->source,
                "#define %c_ALONG_K %d\n#define %c_LANES %d\n#define %c_SEPARABLE %d\n"
                "FUNCTION global const Element *locate_%c(PARAMETERS, int g, int row, int k, int *inside) {\n%s}\n",
                letter, along_k, letter, locator.emitter->lanes, letter,
                locator.separable && product->program->rung == RUNG_TUNED, input ? 'b' : 'a',
                text_string(&locator.emitter->code));
}

static Emitter *write_finish(const Product *product, int lanes) {
    const Task *task = product->task;
    const int64_t *shape = task->anchor->shape.at;
    Emitter *e = emitter_create(product->program, task, lanes);
    Around cell = {.outer = index_variable(&e->algebra, "matrix", shape[0] * shape[1], 0)};
    cell.at = index_variable(&e->algebra, "m", shape[2], 0);
    cell.inner = coordinate(e, "n", shape[3], true, 0);
    Index position = join_around(e, cell, shape[2], shape[3]);
    provide_value(e, task->anchor, position, (Operand){"product", lanes});
    for (int i = 0, sum = 0; i < task->members.count; i++)
        if (task->members.at[i].stage == STAGE_REDUCTION)
            emit_line(e, "sums[%d] += %s;", sum++,
                      emit_value(e, task->members.at[i].node->inputs[0], position, NULL).text);
    emit_members(e, true, position);
    return e;
}

static Emitter *write_store_sums(const Product *product, int lanes) {
    const Task *task = product->task;
    Emitter *e = emitter_create(product->program, task, lanes);
    int64_t columns = product->problem->columns;
    Index run = index_variable(&e->algebra, "tile", ceil_div(product->problem->rows, product->schedule.tile_m), 0);
    Index position = index_combine(&e->algebra, run, columns, coordinate(e, "n", columns, true, 0));
    for (int i = 0, sum = 0; i < task->members.count; i++)
        if (task->members.at[i].stage == STAGE_REDUCTION)
            provide_value(e, task->members.at[i].node, position, (Operand){FORMAT(e, "sums[%d]", sum++), lanes});
    emit_members(e, false, position);
    return e;
}

static void write_epilogue(const Product *product) {
    GemmForm form = (GemmForm)product->schedule.form;
    int most = form == GEMM_VECTORS ? register_lanes(product) : form == GEMM_FMA ? 4 : 8;
    int lanes = (int)gcd64(product->problem->columns, min64(widest_lanes(product->program, product->task), most));
    Emitter *finish = write_finish(product, lanes);
    define(product, "OUT_LANES", lanes);
    define(product, "SUMS", task_reductions(product->task));
    text_printf(product->source,
                "typedef %s Out;\n"
                "FUNCTION void finish(PARAMETERS, int matrix, int m, int n, Out product, Out *sums) {\n%s}\n"
                "FUNCTION void store_sums(PARAMETERS, int tile, int n, const Out *sums) {\n%s}\n",
                value_type(finish, product->task->anchor->type, lanes), text_string(&finish->code),
                text_string(&write_store_sums(product, lanes)->code));
}

/* The instruction names every accumulator, so its text depends on the tile's width. */
static void write_wgmma_macros(const Product *product) {
    Text *source = product->source;
    const GemmProblem *p = product->problem;
    int count = product->schedule.part_n / 2;
    const char *type = p->type == TN_F32 ? "tf32" : tn_dtype_name((tn_dtype)p->type);
    text_puts(source, "#define HIDDEN \"" OCL_HIDDEN_PTX "\"\n#define ACCUMULATORS(d) ");
    for (int i = 0; i < count; i++)
        text_printf(source, "%s\"+f\"(d[%d][%d])", i ? ", " : "", i / 4, i % 4);
    text_printf(source, "\n#define WGMMA \"wgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s.%s {", 2 * count,
                p->type == TN_F32 ? 8 : 16, type, type);
    for (int i = 0; i < count; i++)
        text_printf(source, "%s%%%d", i ? ", " : "", i);
    text_printf(source, "}, %%%d, %%%d, 1, 1, 1", count, count + 1);
    if (p->type != TN_F32)
        text_printf(source, ", %d, %d", !p->a_along_k, !p->b_along_k);
    text_puts(source, ";\"\n");
}

static void write_sizes(const Product *product) {
    const GemmProblem *p = product->problem;
    const GemmSchedule *s = &product->schedule;
    const Program *program = product->program;
    const struct {
        const char *name;
        int64_t value;
    } sizes[] = {{"GROUPS", p->groups},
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
                 {"ITEMS", program->group_size},
                 {"LANES", register_lanes(product)},
                 {"THROUGH_L1", s->through_l1},
                 {"WARPGROUPS", s->form == GEMM_WGMMA},
                 {"IS_BF16", p->type == TN_BF16},
                 {"IS_F16", p->type == TN_F16}};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        define(product, sizes[i].name, sizes[i].value);
    text_printf(product->source,
                "#define PARAMETERS %s\n#define ARGUMENTS %s\n#define ELEMENT %s\n#define REAL %s\n"
                "#define FUNCTION static%s\ntypedef ELEMENT Element;\n",
                program->declarations, program->names, memory_type((tn_dtype)p->type),
                memory_type(product->task->anchor->type),
                program->rung == RUNG_TUNED ? " __attribute__((always_inline))" : "");
}

int64_t write_gemm(Program *program, const Task *task, Text *source) {
    const Target *target = &program->plan->target;
    const Gemm *gemm = gemm_of(program->plan, task->anchor);
    const GemmProblem *p = &gemm->problem;
    Product product = {program, task, p, gemm->schedule, source};
    if (program->rung != RUNG_TUNED)
        product.schedule = schedule_conservative(target, p, &gemm->schedule);
    const GemmSchedule *s = &product.schedule;
    int64_t groups = task->anchor->shape.at[0] * schedule_tiles(p, s);
    program->group_size = schedule_group_size(s);
    if (max64(max64(groups, p->rows), max64(p->columns, p->depth)) > 1 << 30 ||
        program->group_size > target->group_size)
        return 0;
    write_sizes(&product);
    write_locator(&product, 0);
    write_locator(&product, 1);
    write_epilogue(&product);
    text_puts(source, skeleton_gemm);
    if (s->form == GEMM_WGMMA && !target->emulates_units)
        write_wgmma_macros(&product);
    if (s->form >= GEMM_MMA)
        text_printf(source, "%s%s%s", skeleton_units_tiles,
                    target->emulates_units ? skeleton_units_emulated : skeleton_units_ptx, skeleton_gemm_units);
    else
        text_puts(source, s->form == GEMM_FMA ? skeleton_gemm_fma : skeleton_gemm_vectors);
    return groups;
}
