/* Loads and stores, as the widest that alignment allows. Values are f32 or wider in registers, so this is also where
 * 16-bit numbers are converted, small weights unpacked, and a buffer's piece chosen. */
#include "base/integer.h"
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
    bool moves = aligned && lanes > 1 && !target->is_cpu && e->program->rung == RUNG_TUNED &&
                 (type == TN_BF16 || (type == TN_F16 && target->converts_pairs));
    e->program->uses_pairs |= moves;
    e->program->uses_dialect |= moves && target->converts_pairs;
    return moves;
}

static const char *unpacked_pairs(Emitter *e, tn_dtype type, const char *words, int lanes) {
    const char *pairs = bind(e, vector_name(e, "uint", lanes / 2), words);
    Text values = {.arena = e->arena};
    for (int pair = 0; pair < lanes / 2; pair++)
        text_printf(&values, "%sunpack_%s(%s)", pair ? ", " : "", tn_dtype_name(type),
                    component(e, pairs, lanes / 2, pair));
    return FORMAT(e, "(float%d)(%s)", lanes, text_string(&values));
}

static const char *packed_pairs(Emitter *e, tn_dtype type, Operand x) {
    Text pairs = {.arena = e->arena};
    for (int lane = 0; lane < x.lanes; lane += 2)
        text_printf(&pairs, "%spack_%s(%s, %s)", lane ? ", " : "", tn_dtype_name(type),
                    component(e, x.text, x.lanes, lane), component(e, x.text, x.lanes, lane + 1));
    return FORMAT(e, "(%s)(%s)", vector_name(e, "uint", x.lanes / 2), text_string(&pairs));
}

const char *emit_rounded_pairs(Emitter *e, tn_dtype type, Operand x) {
    return moves_pairs(e, type, true, x.lanes) ? unpacked_pairs(e, type, packed_pairs(e, type, x), x.lanes) : NULL;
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

static void prefetch_ahead(Emitter *e, const char *pointer) {
    if (e->prefetches)
        emit_line(e, "PREFETCH_AHEAD(%s);", pointer);
    e->program->prefetches |= e->prefetches;
}

static const char *load_vector(Emitter *e, tn_dtype type, int lanes, const char *pointer, bool aligned) {
    prefetch_ahead(e, pointer);
    if (moves_pairs(e, type, aligned, lanes))
        return unpacked_pairs(e, type, vector_at(e, "uint", lanes / 2, pointer, true), lanes);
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

/* Where a value lies. Without a `pointer`, it can't be loaded at once. */
typedef struct Address {
    const char *pointer;
    const Value *value;
    bool aligned;
} Address;

static Address address_of(Emitter *e, const Node *node, Index position, const char *mask, int lanes) {
    if (lanes > 1 && !index_is_contiguous(&e->algebra, position, &position))
        return (Address){0};
    bool aligned = is_aligned(e, node, position, lanes);
    if (!aligned && parameter_of(e, node)->pieces > 1)
        return (Address){0};
    const char *at = index_text(e, position);
    /* A masked load reads the first element instead, which needs no branch. */
    return (Address){pointer_to(e, node, mask ? FORMAT(e, "%s ? %s : 0", mask, at) : at),
                     value_of(e->program->plan, node), aligned};
}

static Address joined_address(Emitter *e, const Node *node, Index position, const char *mask, int lanes) {
    if (task_reads(e->task, node))
        return address_of(e, node, position, mask, lanes);
    if (op_is_view(node->op)) {
        ViewSource source = view_source(e, node, position);
        bool shows_input = !source.condition && !source.splits_lanes;
        return shows_input ? joined_address(e, node->inputs[0], source.position, mask, lanes) : (Address){0};
    }
    Address joined = {0};
    for (int i = 0; i < node->input_count && node->op == OP_CONCAT; i++) {
        ViewSource source = part_source(e, node, i, position);
        Address part =
            source.splits_lanes ? (Address){0} : joined_address(e, node->inputs[i], source.position, mask, lanes);
        if (!part.pointer || !source.condition)
            return part;
        if (i && (part.value->stored_type != joined.value->stored_type ||
                  part.value->prerounded != joined.value->prerounded))
            return (Address){0};
        part.pointer = i ? FORMAT(e, "(%s ? %s : %s)", source.condition, part.pointer, joined.pointer) : part.pointer;
        part.aligned &= !i || joined.aligned;
        joined = part;
    }
    return joined;
}

static bool load_from(Emitter *e, Address address, tn_dtype type, int lanes, Operand *value) {
    if (!address.pointer)
        return false;
    const char *loaded = load_vector(e, address.value->stored_type, lanes, address.pointer, address.aligned);
    const char *name = value_type(e, type, lanes);
    if (address.value->prerounded)
        loaded = FORMAT(e, "as_%s(as_%s(%s) - %du)", name, vector_name(e, "uint", lanes), loaded, TF32_HALF_PLACE);
    *value = (Operand){bind(e, name, loaded), lanes};
    return true;
}

bool emit_load(Emitter *e, const Node *node, Index position, const char *mask, Operand *value) {
    int lanes = index_uses(position) & USES_LANE ? e->lanes : 1;
    return load_from(e, address_of(e, node, position, mask, lanes), node->type, lanes, value);
}

bool emit_joined_load(Emitter *e, const Node *concat, Index position, const char *mask, Operand *value) {
    int lanes = index_uses(position) & USES_LANE ? e->lanes : 1;
    return load_from(e, joined_address(e, concat, position, mask, lanes), concat->type, lanes, value);
}

/* Converting integers is slow on a GPU. So each field stays where it is in its half of a word, and gets the exponent
 * that makes its lowest bit worth 1; subtracting that power of two leaves the field's value. */
bool emit_unpacked_load(Emitter *e, const Node *unpack, Index position, const char *mask, Operand *value) {
    const Node *bytes = under_reshapes(unpack->inputs[0]);
    int bits = (int)unpack->attr.step, lanes = e->lanes, word_count = (lanes * bits + 31) / 32;
    if (lanes * bits < 16 || !task_reads(e->task, bytes) || !index_is_contiguous(&e->algebra, position, &position) ||
        index_alignment(position) % lanes || value_of(e->program->plan, bytes)->alignment % (lanes * bits / 8))
        return false;
    const char *first = address_of(e, bytes, index_quotient(&e->algebra, position, 8 / bits), mask, 1).pointer;
    const char *words = bind(e, vector_name(e, "uint", word_count),
                             vector_at(e, lanes * bits == 16 ? "ushort" : "uint", word_count, first, true));
    Text lists[5];
    for (int i = 0; i < COUNT_OF(lists); i++)
        lists[i] = (Text){.arena = e->arena};
    for (int lane = 0; lane < lanes; lane++) {
        const char *comma = lane ? ", " : "";
        int place = lane * bits % 16;
        text_printf(&lists[0], "%s%s", comma, component(e, words, word_count, lane * bits / 32));
        text_printf(&lists[1], "%s%du", comma, lane * bits % 32 - place);
        text_printf(&lists[2], "%s%du", comma, ((1 << bits) - 1) << place);
        text_printf(&lists[3], "%s%du", comma, (150 - place) << 23 | (int)unpack->attr.start << place);
        text_printf(&lists[4], "%s%s", comma,
                    literal(e, TN_F32, (Scalar){.real = (1 << (23 - place)) + unpack->attr.value.real}));
    }
    const char *fields =
        FORMAT(e, "as_float%d(((uint%d)(%s) >> (uint%d)(%s) & (uint%d)(%s)) ^ (uint%d)(%s)) - (float%d)(%s)", lanes,
               lanes, text_string(&lists[0]), lanes, text_string(&lists[1]), lanes, text_string(&lists[2]), lanes,
               text_string(&lists[3]), lanes, text_string(&lists[4]));
    *value = (Operand){bind(e, value_type(e, TN_F32, lanes), fields), lanes};
    *value = unpack->type == TN_F64 ? emit_cast(e, *value, TN_F32, TN_F64) : *value;
    return true;
}

/* A NaN's bits could carry into its sign. */
static Operand prerounded(Emitter *e, Operand x) {
    const char *reals = value_type(e, TN_F32, x.lanes), *bits = vector_name(e, "uint", x.lanes);
    return (Operand){bind(e, reals,
                          FORMAT(e, "as_%s(%s != %s ? (%s)(0x7fc00000u) : as_%s(%s) + %du)", reals, x.text, x.text,
                                 bits, bits, x.text, TF32_HALF_PLACE)),
                     x.lanes};
}

static void store_vector(Emitter *e, tn_dtype type, Operand value, const char *pointer, bool aligned) {
    int lanes = value.lanes;
    const char *raw = value.text, *scalar = memory_type(type);
    prefetch_ahead(e, pointer);
    if (moves_pairs(e, type, aligned, lanes)) {
        emit_line(e, "%s = %s;", vector_at(e, "uint", lanes / 2, pointer, true), packed_pairs(e, type, value));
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
        value = value_of(e->program->plan, node)->prerounded ? prerounded(e, value) : value;
        store_vector(e, type, value, pointer_to(e, node, index_text(e, first)), aligned);
        return;
    }
    for (int lane = 0; lane < lanes; lane++)
        emit_store(e, node, index_at_lane(&e->algebra, position, lane),
                   (Operand){component(e, value.text, lanes, lane), 1});
}
