/* Loads and stores. */
#include "kernels/emitter.h"

#include <inttypes.h>

const Parameter *parameter_of(const Emitter *e, const Node *node) {
    const Parameter *parameter = e->program->parameters.at;
    while (parameter->node != node)
        parameter++;
    return parameter;
}

const char *pointer_to(Emitter *e, const Node *node, const char *position) {
    const Parameter *parameter = parameter_of(e, node);
    if (parameter->offset)
        position = FORMAT(e, "%s + (%s)", parameter->offset, position);
    if (parameter->pieces == 1)
        return FORMAT(e, "(%s + (%s))", parameter->pointer, position);
    const Plan *plan = e->program->plan;
    int64_t length = plan->target.piece_bytes / (int64_t)tn_dtype_size(value_of(plan, node)->stored_type);
    const char *at = bind(e, "ulong", position);
    Text choice = {.arena = e->arena};
    for (int piece = parameter->pieces - 1; piece > 0; piece--)
        text_printf(&choice, "%s >= %" PRId64 " ? %s_%d : ", at, piece * length, parameter->pointer, piece);
    return FORMAT(e, "((%s%s_0) + %s %% %" PRId64 ")", text_string(&choice), parameter->pointer, at, length);
}

bool is_aligned(const Emitter *e, const Node *node, Index first, int lanes) {
    return index_alignment(first) % lanes == 0 && value_of(e->program->plan, node)->alignment % lanes == 0;
}

/* GPUs move 16-bit numbers fastest in pairs. */
static bool moves_pairs(Emitter *e, tn_dtype type, bool aligned, int lanes) {
    const Target *target = &e->program->plan->target;
    bool native = target->best_form >= GEMM_MMA && !target->emulates_units;
    bool moves = aligned && lanes > 1 && !target->is_cpu && e->program->rung == RUNG_TUNED &&
                 (type == TN_BF16 || (type == TN_F16 && native));
    e->program->uses_pairs |= moves;
    return moves;
}

static const char *component(Emitter *e, const char *vector, int lanes, int lane) {
    return lanes == 1 ? vector : FORMAT(e, "%s.s%x", vector, (unsigned)lane);
}

/* The vector at a pointer, as something to read or assign; NULL if it takes vload or vstore. */
static const char *vector_at(Emitter *e, const char *scalar, int lanes, const char *pointer, bool aligned) {
    const Program *program = e->program;
    if (lanes == 1 || (aligned && !program->plan->target.is_cpu && program->rung == RUNG_TUNED))
        return FORMAT(e, "*(global %s *)%s", vector_name(e, scalar, lanes), pointer);
    if (!program->plan->target.is_cpu || program->rung != RUNG_TUNED)
        return NULL;
    /* A CPU needs no alignment, and a caller's buffer may have none. */
    const char *loose = fresh_name(e, "Loose");
    emit_line(e, "typedef %s%d __attribute__((aligned(1))) %s;", scalar, lanes, loose);
    return FORMAT(e, "*(global %s *)%s", loose, pointer);
}

static const char *load_vector(Emitter *e, tn_dtype type, int lanes, const char *pointer, bool aligned) {
    if (moves_pairs(e, type, aligned, lanes)) {
        const char *pairs = bind(e, vector_name(e, "uint", lanes / 2), vector_at(e, "uint", lanes / 2, pointer, true));
        Text values = {.arena = e->arena};
        for (int pair = 0; pair < lanes / 2; pair++)
            text_printf(&values, "%sunpack_%s(%s)", pair ? ", " : "", tn_dtype_name(type),
                        component(e, pairs, lanes / 2, pair));
        return FORMAT(e, "(float%d)(%s)", lanes, text_string(&values));
    }
    if (type == TN_F16)
        return FORMAT(e, "%s(0, (global const half *)%s)", vector_name(e, "vload_half", lanes), pointer);
    const char *raw = vector_at(e, memory_type(type), lanes, pointer, aligned), *ints = vector_name(e, "int", lanes);
    raw = raw ? raw : FORMAT(e, "vload%d(0, %s)", lanes, pointer);
    if (type == TN_BF16)
        return FORMAT(e, "as_%s(convert_u%s(%s) << 16)", vector_name(e, "float", lanes), ints, raw);
    if (type == TN_BOOL)
        return FORMAT(e, "(convert_%s(%s) != 0) & 1", ints, raw);
    return type == TN_U8 ? FORMAT(e, "convert_%s(%s)", ints, raw) : raw;
}

bool emit_load(Emitter *e, const Node *node, Index position, const char *mask, Operand *value) {
    int lanes = index_uses(position) & USES_LANE ? e->lanes : 1;
    if (lanes > 1 && !index_is_contiguous(&e->algebra, position, &position))
        return false;
    bool aligned = is_aligned(e, node, position, lanes);
    if (!aligned && parameter_of(e, node)->pieces > 1)
        return false;
    const char *at = index_text(e, position);
    /* A masked load reads the first element instead, which needs no branch. */
    if (mask && index_uses(position) & USES_GUARD)
        at = FORMAT(e, "%s ? %s : 0", mask, at);
    tn_dtype type = value_of(e->program->plan, node)->stored_type;
    const char *loaded = load_vector(e, type, lanes, pointer_to(e, node, at), aligned);
    *value = (Operand){bind(e, value_type(e, node->type, lanes), loaded), lanes};
    return true;
}

static void store_vector(Emitter *e, tn_dtype type, Operand value, const char *pointer, bool aligned) {
    int lanes = value.lanes;
    const char *raw = value.text, *scalar = memory_type(type);
    if (moves_pairs(e, type, aligned, lanes)) {
        Text pairs = {.arena = e->arena};
        for (int lane = 0; lane < lanes; lane += 2)
            text_printf(&pairs, "%spack_%s(%s, %s)", lane ? ", " : "", tn_dtype_name(type),
                        component(e, raw, lanes, lane), component(e, raw, lanes, lane + 1));
        emit_line(e, "%s = (%s)(%s);", vector_at(e, "uint", lanes / 2, pointer, true),
                  vector_name(e, "uint", lanes / 2), text_string(&pairs));
        return;
    }
    if (type == TN_F16) {
        emit_line(e, "%s(%s, 0, (global half *)%s);", vector_name(e, "vstore_half", lanes), raw, pointer);
        return;
    }
    if (type == TN_BF16)
        raw = FORMAT(e, "%s >> 16", emit_bf16_bits(e, value));
    if (tn_dtype_size(type) < 4)
        raw = FORMAT(e, "convert_%s(%s)", vector_name(e, scalar, lanes), raw);
    const char *place = vector_at(e, scalar, lanes, pointer, aligned);
    if (place)
        emit_line(e, "%s = %s;", place, raw);
    else
        emit_line(e, "vstore%d(%s, 0, %s);", lanes, raw, pointer);
}

void emit_store(Emitter *e, const Node *node, Index position, Operand value) {
    int lanes = index_uses(position) & USES_LANE ? e->lanes : 1;
    tn_dtype type = value_of(e->program->plan, node)->stored_type;
    if (value.lanes != lanes)
        value = (Operand){bind(e, value_type(e, node->type, lanes), spread(e, value, node->type, lanes)), lanes};
    Index first = position;
    bool together = lanes == 1 || index_is_contiguous(&e->algebra, position, &first);
    bool aligned = is_aligned(e, node, first, lanes);
    if (together && (aligned || parameter_of(e, node)->pieces == 1)) {
        store_vector(e, type, value, pointer_to(e, node, index_text(e, first)), aligned);
        return;
    }
    for (int lane = 0; lane < lanes; lane++)
        emit_store(e, node, index_at_lane(&e->algebra, position, lane),
                   (Operand){component(e, value.text, lanes, lane), 1});
}
