/* Lines of OpenCL C, in blocks. Every value becomes `const type name = expression;`, and an equal expression in an open
 * block gives the same name again, so a formula that many others use is written once. */
#include "kernels/emitter.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/number.h"

#include <inttypes.h>
#include <math.h>

Emitter *emitter_create(Program *program, const Task *task, int lanes) {
    Arena *arena = program->arena;
    Emitter *e = ARENA_NEW(arena, Emitter, 1);
    *e = (Emitter){.program = program,
                   .arena = arena,
                   .task = task,
                   .algebra = {.arena = arena},
                   .code = {.arena = arena},
                   .lanes = lanes,
                   .depth = 1};
    e->lane = index_variable(&e->algebra, "lane", lanes, USES_LANE);
    return e;
}

static void write_line(Emitter *e, const char *format, va_list arguments, const char *ending) PRINTF_LIKE(2, 0);
static void write_line(Emitter *e, const char *format, va_list arguments, const char *ending) {
    for (int i = 0; i < e->depth; i++)
        text_puts(&e->code, "    ");
    text_puts(&e->code, arena_vprintf(e->arena, format, arguments));
    text_puts(&e->code, ending);
}

void emit_line(Emitter *e, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(e, format, arguments, "\n");
    va_end(arguments);
}

void emit_open(Emitter *e, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(e, format, arguments, " {\n");
    va_end(arguments);
    e->depth++;
    LIST_PUSH(e->arena, e->block_starts, e->known.count);
}

void emit_close(Emitter *e) {
    e->depth--;
    e->known.count = e->block_starts.at[--e->block_starts.count];
    emit_line(e, "}");
}

const char *fresh_name(Emitter *e, const char *prefix) {
    return FORMAT(e, "%s%d", prefix, e->names++);
}

bool recall(const Emitter *e, uint64_t key, Operand *operand) {
    for (int i = e->known.count - 1; i >= 0; i--)
        if (e->known.at[i].key == key) {
            *operand = e->known.at[i].operand;
            return true;
        }
    return false;
}

void remember(Emitter *e, uint64_t key, Operand operand) {
    LIST_PUSH(e->arena, e->known, ((Known){key, operand}));
}

const char *bind(Emitter *e, const char *type, const char *expression) {
    uint64_t key = hash_string(hash_string(0, type), expression);
    Operand named = {0};
    if (!recall(e, key, &named)) {
        named.text = fresh_name(e, "v");
        emit_line(e, "%s %s = %s;", type, named.text, expression);
        remember(e, key, named);
    }
    return named.text;
}

const char *vector_name(Emitter *e, const char *scalar, int lanes) {
    return lanes == 1 ? scalar : FORMAT(e, "%s%d", scalar, lanes);
}

const char *component(Emitter *e, const char *vector, int lanes, int lane) {
    return lanes == 1 ? vector : FORMAT(e, "%s.s%x", vector, (unsigned)lane);
}

const char *value_type(Emitter *e, tn_dtype type, int lanes) {
    e->program->uses_f64 |= type == TN_F64;
    return vector_name(e, type_traits[type].in_register, lanes);
}

const char *memory_type(tn_dtype type) {
    return type_traits[type].in_memory;
}

const char *counter_type(int64_t limit) {
    return limit < INT32_MAX - (1 << 26) ? "int" : "long";
}

static int64_t magnitude(int64_t x) {
    return x < 0 ? -x : x;
}

static int64_t largest_partial_sum(Index x) {
    int64_t sum = magnitude(x.constant);
    for (int i = 0; i < x.count; i++)
        sum += magnitude(x.terms[i].factor) * (x.terms[i].atom->high + 1);
    return sum;
}

static const char *atom_text(Emitter *e, const Atom *atom) {
    Operand named = {0};
    uint64_t key = hash_mix(1, (uint64_t)atom->id);
    if (atom->kind == ATOM_VARIABLE || recall(e, key, &named))
        return named.text ? named.text : atom->name;
    const char *operand = index_text(e, atom->operand), *type = counter_type(largest_partial_sum(atom->operand));
    if (atom->kind != ATOM_GUARDED)
        operand = FORMAT(e, "(u%s)(%s) %c %" PRId64 "u", type, operand, atom->kind == ATOM_QUOTIENT ? '/' : '%',
                         atom->divisor);
    named.text = bind(e, counter_type(atom->high), operand);
    remember(e, key, named);
    return named.text;
}

const char *index_text(Emitter *e, Index x) {
    Text text = {.arena = e->arena};
    const char *widen = counter_type(largest_partial_sum(x))[0] == 'l' ? "(long)" : "";
    for (int i = 0; i < x.count; i++) {
        int64_t factor = x.terms[i].factor;
        const char *atom = atom_text(e, x.terms[i].atom);
        text_printf(&text, "%s%s%s", factor < 0 ? (i ? " - " : "-") : i ? " + " : "", widen, atom);
        if (magnitude(factor) != 1)
            text_printf(&text, " * %" PRId64, magnitude(factor));
    }
    if (!x.count)
        text_printf(&text, "%" PRId64, x.constant);
    else if (x.constant)
        text_printf(&text, " %c %" PRId64, x.constant < 0 ? '-' : '+', magnitude(x.constant));
    return text_string(&text);
}

Index lanes_of(Emitter *e, Index vector) {
    return index_combine(&e->algebra, vector, e->lanes, e->lane);
}

const char *spread(Emitter *e, Operand x, tn_dtype type, int lanes) {
    return x.lanes == lanes ? x.text : FORMAT(e, "(%s)(%s)", value_type(e, type, lanes), x.text);
}

const char *literal(Emitter *e, tn_dtype type, Scalar value) {
    if (type == TN_I64)
        return value.integer == INT64_MIN ? "LONG_MIN" : FORMAT(e, "(%" PRId64 "L)", value.integer);
    if (!type_is_real(type))
        return value.integer == INT32_MIN ? "INT_MIN"
                                          : FORMAT(e, value.integer < 0 ? "(%d)" : "%d", (int)value.integer);
    if (!isfinite(value.real))
        return FORMAT(e, "((%s)%s)", value_type(e, type, 1),
                      isnan(value.real) ? "NAN"
                      : value.real < 0  ? "-INFINITY"
                                        : "INFINITY");
    NumberText digits = type == TN_F64 ? number_text(fabs(value.real)) : float_text(fabsf((float)value.real));
    return FORMAT(e, signbit(value.real) ? "(-%s%s%s)" : "%s%s%s", digits.text, strpbrk(digits.text, ".e") ? "" : ".0",
                  type == TN_F64 ? "" : "f");
}
