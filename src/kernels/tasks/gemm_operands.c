/* Finds a product's operands. It emits
 *
 *     locate_a(g, row, k, &inside)    the address of a run of elements, and whether it is padding
 *     load_b(g, n, k)                 on a CPU instead of locate_b: the values of any formula
 *
 * Each follows an operand's views down to memory, for the longest run of elements that are neighbours there. Padding
 * becomes a flag, so a convolution needs no copy of its windows. */
#include "base/integer.h"
#include "kernels/tasks/gemm.h"

#include <inttypes.h>

typedef struct Locator {
    Emitter *emitter;
    const Node *source; /* what lies in memory */
    bool separable;     /* the address is a row's plus a depth's, and always valid */
    int64_t pitch;      /* from one line to the next, if that is the same throughout; else 0 */
    bool ends_early;    /* a run's last elements may be zeros */
} Locator;

Index coordinate(Emitter *e, const char *name, int64_t length, bool has_lanes, unsigned uses) {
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

static int64_t pitch_of(Index position, unsigned across) {
    int64_t pitch = 0;
    for (const Term *term = position.terms; term < position.terms + position.count; term++) {
        if (term->atom->uses & (USES_ROW | USES_DEPTH) && term->atom->kind != ATOM_VARIABLE)
            return 0;
        pitch = term->atom->uses & across ? term->factor : pitch;
    }
    return pitch;
}

/* Whether a view only puts zeros in place of the last elements along an axis. */
static bool blanks_end(const Product *product, const Node *node) {
    const Node *cut = node->inputs[0];
    return node->op == OP_PAD && cut->op == OP_SLICE && !task_reads(product->task, cut) &&
           dims_equal(node->shape, cut->inputs[0]->shape) && !node->attr.start && !cut->attr.start &&
           node->attr.step == 1 && cut->attr.step == 1 && node->attr.value.real == 0;
}

/* How many of a run's elements that view keeps; NULL if the run may wrap around its axis. */
static const char *kept_elements(Emitter *e, const Node *pad, Index position) {
    int64_t stride = dims_stride(&pad->shape, pad->attr.axis), line = pad->shape.at[pad->attr.axis] * stride;
    if (line % e->lanes || !index_is_contiguous(&e->algebra, position, &position) ||
        index_alignment(position) % e->lanes)
        return NULL;
    return bind(e, "int",
                FORMAT(e, "clamp((int)(%" PRId64 " - (%s)), 0, %d)", pad->inputs[0]->shape.at[pad->attr.axis] * stride,
                       index_text(e, index_remainder(&e->algebra, position, line)), e->lanes));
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
    const char *kept = NULL;
    bool copies = product->schedule.instruction->staging == STAGING_ASYNC && along_k;
    for (; !task_reads(product->task, node); node = node->inputs[0]) {
        if (node->op == OP_UNPACK) /* of whole bytes, which the instruction takes as they are */
            continue;
        /* A copy engine fills the end of a run with zeros for free. */
        if (copies && !kept && blanks_end(product, node) && (kept = kept_elements(e, node, found.position))) {
            node = node->inputs[0];
            continue;
        }
        ViewSource source = view_source(e, node, found.position);
        if (source.splits_lanes)
            return (Locator){0};
        found = (ViewSource){source.position, both(e, found.condition, source.condition), false};
    }
    bool whole = parameter_of(e, node)->pieces == 1,
         needs_alignment = !whole || product->schedule.instruction->scope != SCOPE_CORE;
    if (lanes > 1 && (!index_is_contiguous(&e->algebra, found.position, &found.position) ||
                      (needs_alignment && !is_aligned(e, node, found.position, lanes))))
        return (Locator){0};
    if (found.condition)
        emit_line(e, "*inside &= %s;", found.condition);
    if (kept)
        emit_line(e, "*inside *= %s;", kept);
    emit_line(e, "return %s;", pointer_to(e, node, index_text(e, found.position)));
    bool is_plain = whole && !found.condition;
    int64_t pitch = is_plain && !kept && lanes > 1 ? pitch_of(found.position, along_k ? USES_ROW : USES_DEPTH) : 0;
    return (Locator){e, node, is_plain && is_separable(found.position), pitch < 1 << 22 ? pitch : 0, kept != NULL};
}

int register_lanes(const Product *product) {
    int64_t part = product->schedule.part_n, most = product->program->plan->target.vector_width;
    return (int)min64(part & -part, max64(product->problem->type == TN_F64 ? most / 2 : most, 2));
}

static int operand_lanes(const Product *product) {
    Scope scope = product->schedule.instruction->scope;
    if (product->program->rung != RUNG_TUNED || scope == SCOPE_CORE)
        return 1;
    return (int)min64(scope == SCOPE_ITEM ? 4 : 8, 16 / (int)tn_dtype_size((tn_dtype)product->problem->type));
}

void write_locator(const Product *product, int input) {
    bool along_k = input ? product->problem->b_along_k : product->problem->a_along_k;
    Locator locator = {0};
    for (int lanes = operand_lanes(product); !locator.emitter; lanes = (lanes + 1) / 2)
        locator = try_locator(product, product->task->anchor->inputs[input], along_k, lanes);
    const Definition facts[] = {{"ALONG_K", along_k},
                                {"LANES", locator.emitter->lanes},
                                {"SEPARABLE", locator.separable && product->program->rung == RUNG_TUNED},
                                {"PITCH", locator.pitch},
                                {"ENDS_EARLY", locator.ends_early},
                                {"PREROUNDED", value_of(product->program->plan, locator.source)->prerounded}};
    for (int i = 0; i < COUNT_OF(facts); i++)
        text_printf(product->source, "#define %c_%s %" PRId64 "\n", input ? 'B' : 'A', facts[i].name, facts[i].value);
    text_printf(product->source,
                "FUNCTION global const Element *locate_%c(PARAMETERS, int g, int row, int k, int *inside) {\n%s}\n",
                input ? 'b' : 'a', text_string(&locator.emitter->code));
}

/* A CPU packs its panels of B from values, and so takes any formula, in the widest vectors that need no gathering. */
void write_loader(const Product *product) {
    const Node *b = product->task->anchor->inputs[1];
    bool along_k = product->problem->b_along_k;
    for (int lanes = product->program->rung == RUNG_TUNED ? register_lanes(product) : 1;; lanes /= 2) {
        if (b->shape.at[along_k ? 2 : 1] % lanes)
            continue;
        Emitter *e = emitter_create(product->program, product->task, lanes);
        Around cell = {.outer = index_variable(&e->algebra, "g", b->shape.at[0], 0)};
        cell.at = coordinate(e, "n", b->shape.at[1], !along_k, 0);
        cell.inner = coordinate(e, "k", b->shape.at[2], along_k, 0);
        Operand run = emit_value(e, b, join_around(e, cell, b->shape.at[1], b->shape.at[2]), NULL);
        if (e->scattered)
            continue;
        const char *whole = spread(e, run, b->type, lanes);
        text_printf(product->source,
                    "#define B_ALONG_K %d\n#define B_LANES %d\ntypedef %s Run;\n"
                    "FUNCTION Run load_b(PARAMETERS, int g, int n, int k) {\n%s    return %s;\n}\n",
                    along_k, lanes, value_type(e, b->type, lanes), text_string(&e->code), whole);
        return;
    }
}
