/* Trials run on a pattern that the host can work out for any position: short fractions, which every type holds. */
#include "run/trial.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/number.h"
#include "base/os.h"
#include "graph/scalar.h"
#include "host/estimate.h"
#include "run/executable.h"
#include "run/memory.h"
#include "run/state.h"

#include <inttypes.h>
#include <math.h>

enum { PERIOD = 4099, WORK_FOR_KERNEL = 400000, WHOLE_READ = 1 << 20, MOST_SAMPLES = 4096, MOST_SINGLE_READS = 48 };

typedef struct Patterned {
    const Buffer *buffer;
    Memory memory;
    Scalar *pattern;     /* PERIOD values */
    const Value *format; /* of the input that the buffer holds, if it holds one */
} Patterned;

struct Trial {
    Runtime *runtime;
    Arena *arena;
    const Plan *plan;
    const Unit *unit;
    LIST(Patterned) buffers;
    OclKernel *kernel;
    const Task *task; /* being checked */
    void *whole;      /* room for a small result */
    Estimator estimator;
    /* The row of a loop's results that was read last. */
    const Node *row_of;
    int64_t row_number;
    void *row;
};

static Patterned *find_patterned(const Trial *trial, const Buffer *buffer) {
    for (int i = 0; i < trial->buffers.count; i++)
        if (trial->buffers.at[i].buffer == buffer)
            return &trial->buffers.at[i];
    return NULL;
}

static const Memory *trial_memory(const Buffer *buffer, void *trial) {
    return &find_patterned(trial, buffer)->memory;
}

static bool is_task_input(const Node *node, void *task) {
    return task_reads(task, node);
}

typedef struct Needs {
    bool positive;  /* roots and logarithms of negative numbers would test nothing */
    bool all_bytes; /* other integers are small, as they may be indices */
} Needs;

static Needs needs_of(Arena *arena, Task *task) {
    NodeList members = {0};
    for (int i = 0; i < task->members.count; i++)
        LIST_PUSH(arena, members, task->members.at[i].node);
    NodeList order = graph_order(arena, members.at, members.count, is_task_input, task);
    Needs needs = {0};
    for (int i = 0; i < order.count; i++) {
        Op op = task_reads(task, order.at[i]) ? OP_STORED : order.at[i]->op;
        needs.positive |= op == OP_SQRT || op == OP_LOG || op == OP_LOG1P || op == OP_POW;
        needs.all_bytes |= op == OP_UNPACK;
    }
    return needs;
}

static void add_buffer(Trial *trial, const Node *node, Needs needs) {
    const Value *value = value_of(trial->plan, node);
    if (find_patterned(trial, value->buffer))
        return;
    /* Larger numbers would saturate a loop's gates, and overflow its slopes. */
    double unit = trial->unit->tasks.at[0]->kind == &task_recurrent ? 64 : 8;
    Patterned made = {value->buffer, {.bytes = value->buffer->bytes}, ARENA_NEW(trial->arena, Scalar, PERIOD), value};
    for (int i = 0; i < min64(PERIOD, (int64_t)made.memory.bytes); i++) {
        uint64_t bits = hash_mix((uint64_t)trial->buffers.count + 1, (uint64_t)i);
        if (type_is_real(node->type))
            made.pattern[i].real = (double)(bits % 16 + 1) / (needs.positive || bits & 16 ? unit : -unit);
        else
            made.pattern[i].integer = (int64_t)(bits % (node->type == TN_BOOL                    ? 2
                                                        : node->type == TN_U8 && needs.all_bytes ? 256
                                                                                                 : 4));
    }
    LIST_PUSH(trial->arena, trial->buffers, made);
}

/* So many of a product's rows are padding that the others end in half a part, which has code of its own. */
static void choose_spare_rows(Trial *trial, const Node *product) {
    const Gemm *gemm = gemm_of(trial->plan, product);
    const Value *count = value_of(trial->plan, under_views(product->inputs[2]));
    int part = gemm->schedule.part_m;
    find_patterned(trial, count->buffer)->pattern[count->offset % PERIOD].integer =
        1 + floor_mod(gemm->problem.rows - 1 - part / 2, part);
}

tn_status trial_begin(Runtime *runtime, Arena *arena, const Plan *plan, const Unit *unit, Trial **made,
                      Error *trouble) {
    Trial *trial = ARENA_NEW(arena, Trial, 1);
    trial->runtime = runtime;
    trial->arena = arena;
    trial->plan = plan;
    trial->unit = unit;
    trial->whole = arena_alloc(arena, WHOLE_READ, 1);
    for (int i = 0; i < unit->tasks.count; i++) {
        Task *task = unit->tasks.at[i];
        Needs needs = needs_of(arena, task);
        for (int j = 0; j < task->inputs.count; j++)
            add_buffer(trial, task->inputs.at[j].node, needs);
        for (int j = 0; j < task->members.count; j++)
            if (task->members.at[j].written)
                add_buffer(trial, task->members.at[j].node, (Needs){0});
        if (task->kind == &task_gemm && task->anchor->input_count > 2)
            choose_spare_rows(trial, task->anchor);
    }
    *made = trial;
    tn_status status = TN_OK;
    for (int i = 0; i < trial->buffers.count && !status; i++) {
        Patterned *buffer = &trial->buffers.at[i];
        value_encode(buffer->format, buffer->pattern, PERIOD, trial->whole, 0);
        status = memory_allocate(runtime, &buffer->memory, trouble);
        if (!status)
            status = memory_repeat(runtime, &buffer->memory, trial->whole,
                                   PERIOD * tn_dtype_size(buffer->format->stored_type), trouble);
    }
    return status ? status : bind_kernel(runtime, unit, trial_memory, trial, &trial->kernel, trouble);
}

void trial_end(Trial *trial) {
    if (!trial)
        return;
    if (trial->kernel)
        ocl_kernel_release(trial->runtime->device, trial->kernel);
    for (int i = 0; i < trial->buffers.count; i++)
        memory_free(trial->runtime, &trial->buffers.at[i].memory);
}

static bool patterned_input(const Node *node, int64_t position, Scalar *element, void *user) {
    const Trial *trial = user;
    const Value *value = value_of(trial->plan, node);
    if (!value->buffer || !task_reads(trial->task, node))
        return false;
    *element = find_patterned(trial, value->buffer)->pattern[(value->offset + position) % PERIOD];
    return true;
}

/* A failed read leaves a wrong number, and so fails the trial. */
static double read_loop_result(void *user, LoopPart part, int64_t position) {
    Trial *trial = user;
    const Member *member = trial->task->members.at;
    while (member->node->attr.role != (int)part)
        member++;
    const Value *value = value_of(trial->plan, member->node);
    int64_t width = member->node->shape.at[2];
    size_t bytes = (size_t)width * tn_dtype_size(value->stored_type);
    if (trial->row_of != member->node || trial->row_number != position / width) {
        trial->row_of = member->node;
        trial->row_number = position / width;
        trial->row = arena_alloc(trial->arena, bytes, 1);
        memory_read(trial->runtime, trial_memory(value->buffer, trial), (size_t)trial->row_number * bytes, trial->row,
                    bytes, &(Error){0});
    }
    Scalar number = {0};
    value_decode(value, trial->row, position % width, &number, 1);
    return number.real;
}

static bool agrees(Scalar found, Estimate wanted, tn_dtype type) {
    if (isinf(wanted.error) || isnan(wanted.error))
        return true;
    if (!type_is_real(type))
        return found.integer == wanted.value.integer;
    double size = fabs(wanted.value.real), tiny = type == TN_F16 ? 0x1p-14 : 0x1p-120;
    if (isnan(size) || size + 2 * wanted.error > (type == TN_F16 ? 65000 : 3e38))
        return true;
    return fabs(found.real - wanted.value.real) <= 2 * wanted.error + 2 * rounding_error(type) * size + tiny;
}

/* Edges go wrong most often. A product's samples go through every cell of a square of 64, which holds all the lanes and
 * elements of any instruction. */
static int64_t sample_position(const Task *task, const Node *node, int64_t i) {
    if (i < 2)
        return i ? 0 : node->size - 1;
    int64_t position = (int64_t)(hash_mix(0, (uint64_t)i) % (uint64_t)node->size);
    /* The host finds a whole row of attention at once. */
    if (task->kind == &task_attention) {
        int64_t length = attention_row_length(node);
        return (int64_t)(hash_mix(1, (uint64_t)(i / min64(length, 8))) % (uint64_t)(node->size / length)) * length +
               position % length;
    }
    if (task->kind != &task_gemm || node->size != task->size)
        return position;
    int64_t columns = task->anchor->shape.at[3], cell = i * 1597 % MOST_SAMPLES;
    int64_t row = (position / columns / 64 * 64 + cell / 64) % (node->size / columns);
    return row * columns + (position % columns / 64 * 64 + cell % 64) % columns;
}

static tn_status check_output(Trial *trial, const Node *node, int64_t work, Error *trouble) {
    const Value *value = value_of(trial->plan, node);
    const Memory *memory = trial_memory(value->buffer, trial);
    size_t element = tn_dtype_size(value->stored_type), bytes = stored_bytes(trial->plan, node);
    size_t start = (size_t)value->offset * element;
    bool whole = bytes <= WHOLE_READ;
    tn_status status = whole ? memory_read(trial->runtime, memory, start, trial->whole, bytes, trouble) : TN_OK;
    int64_t samples = 2 + min64(node->size, whole ? MOST_SAMPLES : MOST_SINGLE_READS),
            limit = trial->estimator.work + work;
    for (int64_t i = 0; i < samples && !status && (!i || trial->unit->is_probe || trial->estimator.work < limit); i++) {
        int64_t position = sample_position(trial->task, node, i);
        if (!whole)
            status =
                memory_read(trial->runtime, memory, start + (size_t)position * element, trial->whole, element, trouble);
        Scalar found = {0};
        value_decode(value, trial->whole, whole ? position : 0, &found, 1);
        Estimate wanted = host_estimate(&trial->estimator, node, position);
        if (!status && !agrees(found, wanted, value->stored_type))
            status = error_set(trouble, TN_ERROR_NUMERIC, "element %" PRId64 " is %s instead of %s", position,
                               number_rounded(scalar_real(found, node->type), 7).text,
                               number_rounded(scalar_real(wanted.value, node->type), 7).text);
    }
    return status;
}

tn_status trial_check(Trial *trial, Error *trouble) {
    const Unit *unit = trial->unit;
    OclDevice *device = trial->runtime->device;
    tn_status status = launch_kernel(trial->runtime, trial->kernel, &unit->kernel, trouble);
    status = status ? status : ocl_finish(device, trouble);
    for (int i = 0; i < unit->tasks.count && !status; i++) {
        const Task *task = trial->task = unit->tasks.at[i];
        trial->estimator = (Estimator){
            .lookup = patterned_input, .result = read_loop_result, .user = trial, .ticket = trial->runtime->ticket};
        trial->estimator.operand_type = trial->plan->precision == TN_PRECISION_BF16 ? TN_BF16 : TN_F16;
        trial->estimator.approximates = task_approximates(trial->plan, task);
        if (unit->kernel.instruction && uses_matrix_units(unit->kernel.instruction))
            trial->estimator.share_error =
                rounding_error(unit->kernel.instruction->operands == OPERANDS_BF16 ? TN_BF16 : TN_F16);
        if (unit->kernel.instruction && unit->kernel.instruction->sums_in_f16)
            trial->estimator.f16_terms = gemm_of(trial->plan, task->anchor)->schedule.tile_k;
        int written = 0;
        for (int j = 0; j < task->members.count; j++)
            written += task->members.at[j].written;
        for (int j = 0; j < task->members.count && !status; j++)
            if (task->members.at[j].written)
                status = check_output(trial, task->members.at[j].node, WORK_FOR_KERNEL / unit->tasks.count / written,
                                      trouble);
    }
    return status;
}

tn_status time_launches(Runtime *runtime, OclKernel *bound, const Kernel *kernel, double *seconds, Error *trouble) {
    tn_status status = ocl_finish(runtime->device, trouble);
    *seconds = INFINITY;
    for (int round = 0, launches = 1; round < 4 && !status; round++) {
        double start = os_seconds();
        for (int i = 0; i < launches && !status; i++)
            status = launch_kernel(runtime, bound, kernel, trouble);
        status = status ? status : ocl_finish(runtime->device, trouble);
        *seconds = fmin(*seconds, (os_seconds() - start) / launches);
        launches = (int)fmin(1 + 2e-3 / *seconds, 100);
    }
    return status;
}

typedef struct Timing {
    Runtime *runtime;
    const Plan *plan;
    const Unit *unit;
    double *seconds;
    Error *trouble;
} Timing;

static tn_status time_apart(Arena *arena, void *argument) {
    const Timing *t = argument;
    Trial *trial = NULL;
    tn_status status = trial_begin(t->runtime, arena, t->plan, t->unit, &trial, t->trouble);
    if (!status)
        status = time_launches(t->runtime, trial->kernel, &t->unit->kernel, t->seconds, t->trouble);
    trial_end(trial);
    return status;
}

tn_status trial_time(Runtime *runtime, const Plan *plan, const Unit *unit, double *seconds, Error *trouble) {
    return arena_call(time_apart, &(Timing){runtime, plan, unit, seconds, trouble}, trouble);
}
