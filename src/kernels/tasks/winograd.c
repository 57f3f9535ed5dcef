/* A whole convolution by Winograd's algorithm, on a CPU, so that the transformed tiles never leave the cache. It emits
 * the sizes, the two transforms as functions, and tiles/winograd_on_cores.cl, which for a block of tiles transforms the
 * inputs, multiplies, and transforms back. Its anchor is the output's transform, or for a weight gradient the product.
 */
#include "base/integer.h"
#include "kernels/skeletons.h"
#include "kernels/tasks/transform.h"

#include <inttypes.h>

extern const char skeleton_winograd_on_cores[];

static const Node *product_of(const Task *task) {
    return task->anchor->op == OP_GEMM ? task->anchor : under_views(task->anchor->inputs[0]);
}

static void write_tile_function(Program *program, const Task *task, const char *name, const Node *node, int64_t pitch,
                                Text *source) {
    Emitter *e = emitter_create(program, task, program->plan->target.vector_width);
    Index tile = index_variable(&e->algebra, "tile", node->inputs[0]->shape.at[0], 0);
    Index channel = lanes_of(e, index_variable(&e->algebra, "run", node->shape.at[3] / e->lanes, 0));
    Cells array = {"cells", pitch}, own = {0};
    emit_tile_transform(e, node, tile, channel, transform_joins(node) ? array : own,
                        transform_joins(node) ? own : array);
    text_printf(source, "FUNCTION void %s(PARAMETERS, int tile, int run, Vector *cells) {\n%s}\n", name,
                text_string(&e->code));
}

static int64_t write_winograd(Program *program, const Task *task, Text *source) {
    if (program->rung != RUNG_TUNED)
        return 0;
    const Node *product = product_of(task);
    const GemmSchedule *s = &gemm_of(program->plan, product)->schedule;
    bool sums_tiles = product == task->anchor;
    const Node *a = under_views(product->inputs[0]), *b = under_views(product->inputs[1]), *input = sums_tiles ? b : a;
    int64_t lanes = program->plan->target.vector_width, tiles = input->shape.at[2],
            block = sums_tiles ? s->tile_k : s->tile_m;
    int64_t out_planes = (sums_tiles ? a : b)->shape.at[3];
    /* The gap keeps a tile's cells out of each other's sets in the cache. */
    int64_t input_pitch = block * input->shape.at[3] / lanes | 1,
            output_pitch = block * (sums_tiles ? out_planes : s->part_n) / lanes | 1;
    const Definition sizes[] = {{"SUMS_TILES", sums_tiles},
                                {"CELLS", product->shape.at[1]},
                                {"TILES", tiles},
                                {"CHUNK", product->attr.chunk},
                                {"BLOCK", block},
                                {"IN_PLANES", input->shape.at[3]},
                                {"OUT_PLANES", out_planes},
                                {"INPUT_PITCH", input_pitch},
                                {"OUTPUT_PITCH", output_pitch},
                                {"PART_M", s->part_m},
                                {"VECTORS", s->part_n / lanes},
                                {"VECTOR_LANES", lanes}};
    program->group_size = 1;
    write_instruction(program, s->instruction, source);
    write_definitions(source, sizes, COUNT_OF(sizes));
    text_printf(source, "#define PARAMETERS %s\n#define ARGUMENTS %s\ntypedef float%d Vector;\n", program->declarations,
                program->names, (int)lanes);
    text_printf(source, "FUNCTION global %sfloat *matrices(PARAMETERS) { return %s; }\n", sums_tiles ? "" : "const ",
                pointer_to(emitter_create(program, task, 1), sums_tiles ? product : b, "0"));
    write_tile_function(program, task, "spread_input", input, input_pitch, source);
    write_tile_function(program, task, sums_tiles ? "spread_slope" : "join_output", sums_tiles ? a : task->anchor,
                        output_pitch, source);
    text_puts(source, skeleton_winograd_on_cores);
    return sums_tiles ? product->shape.at[0] : ceil_div(tiles, block);
}

static bool is_output(const Node *node) {
    return node->attr.fusion && node->op == OP_TRANSFORM && transform_joins(node);
}

static bool is_other_part(const Node *node) {
    return node->attr.fusion && !is_output(node);
}

static void describe_winograd(Text *text, const Plan *plan, const Task *task) {
    const GemmProblem *p = &gemm_of(plan, product_of(task))->problem;
    text_printf(text, " %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " %s, in the cache", p->groups, p->rows,
                p->columns, p->depth, pass_name((Role)p->role));
}

static double winograd_operations(const Task *task) {
    const Node *product = product_of(task);
    return 2.0 * (double)product->inputs[0]->size * (double)product->shape.at[3];
}

#define WINOGRAD                                                                                                       \
    .name = "winograd", .reads_memory = true, .fusion = FUSION_WINOGRAD,                                               \
    .unfused = "convolutions keep their tiles in memory", .describe = describe_winograd,                               \
    .operations = winograd_operations, .write_program = write_winograd

const TaskKind task_winograd = {WINOGRAD, .is_anchor = is_output, .has_epilogue = true};
const TaskKind task_winograd_sums = {WINOGRAD, .is_anchor = is_other_part};
