/* Chooses the bounds. */
#include "graph/bounds.h"

#include "base/integer.h"

#include <math.h>

/* Lengths this near that change in step, such as a cache's before and after a token, pass their bounds together. */
enum { NEAR = 16 };
enum { MOST_WASTE = 3, FREE_ELEMENTS = 1 << 20, LARGEST_PADDED = 1 << 28, MOST_STEPS = 8 };

int64_t bound_above(int64_t length, int steps) {
    return round_up(length, max64(power_of_two_above(length) / 2 / steps, 1));
}

static void append_factor(Arena *arena, Extent *extent, Factor factor) {
    Factor *last = extent->count ? &extent->at[extent->count - 1] : NULL;
    if (factor.length == FIXED && last && last->length == FIXED)
        last->bound = last->value *= factor.value;
    else if (factor.length != FIXED || factor.value != 1)
        LIST_PUSH(arena, *extent, factor);
}

void extent_append(Arena *arena, Extent *extent, Extent more) {
    for (int i = 0; i < more.count; i++)
        append_factor(arena, extent, more.at[i]);
}

static Factor fixed(int64_t value) {
    return (Factor){value, value, FIXED};
}

Extent extent_of(const Bounds *bounds, const Node *node, int first, int last) {
    Extent extent = {0};
    for (int axis = first; axis < last; axis++)
        if (bounds->axes)
            extent_append(bounds->arena, &extent, bounds->extents[bounds->axes[node->place][axis]]);
        else
            append_factor(bounds->arena, &extent, fixed(node->shape.at[axis]));
    return extent;
}

int64_t extent_bound(Extent extent) {
    int64_t product = 1;
    for (int i = 0; i < extent.count; i++)
        product *= extent.at[i].bound;
    return product;
}

bool extent_varies(Extent extent) {
    return extent.count > 1 || (extent.count && extent.at[0].length != FIXED);
}

Extent extent_packed(Arena *arena, Extent extent) {
    int varying = extent.count - (extent.count && extent.at[extent.count - 1].length == FIXED);
    if (varying <= 1)
        return extent;
    Factor whole = {1, 1, UNTOLD};
    for (int i = 0; i < varying; i++)
        whole = (Factor){whole.value * extent.at[i].value, whole.bound * extent.at[i].bound, UNTOLD};
    Extent packed = {0};
    append_factor(arena, &packed, whole);
    extent_append(arena, &packed, (Extent){extent.at + varying, extent.count - varying, 0});
    return packed;
}

tn_dims padded_shape(const Bounds *bounds, const Node *node) {
    tn_dims shape = node->shape;
    for (int axis = 0; axis < shape.count && bounds->axes; axis++)
        shape.at[axis] = extent_bound(bounds->extents[bounds->axes[node->place][axis]]);
    return shape;
}

static void drop_first(Extent *extent, int64_t part) {
    extent->at[0].bound = extent->at[0].value /= part;
    if (extent->at[0].length != FIXED || extent->at[0].value == 1)
        *extent = (Extent){extent->at + 1, extent->count - 1, 0};
}

/* The first factors of `rest` that multiply to `whole`, if they are several and one of them varies. */
static Extent factors_of(Arena *arena, Factor whole, Extent rest) {
    Extent run = {0};
    int64_t left = whole.value;
    for (int i = 0; i < rest.count && (left > 1 || rest.at[i].value == 1); i++) {
        Factor next = rest.at[i].length == FIXED && rest.at[i].value % left == 0 ? fixed(left) : rest.at[i];
        if (left % next.value || next.length == whole.length)
            return (Extent){0};
        append_factor(arena, &run, next);
        left /= next.value;
        if (next.value != rest.at[i].value)
            break;
    }
    return whole.length != FIXED && left == 1 && run.count > 1 ? run : (Extent){0};
}

static void substitute(Bounds *bounds, int count, int length, Extent factors) {
    for (int i = 0; i < count; i++) {
        Extent old = bounds->extents[i];
        bounds->extents[i] = (Extent){0};
        for (int j = 0; j < old.count; j++)
            extent_append(bounds->arena, &bounds->extents[i],
                          old.at[j].length == length ? factors : (Extent){old.at + j, 1, 0});
    }
}

/* Where a reshape first fails to line up, it may show one length to be a product. Says whether it did. */
static bool find_product(Bounds *bounds, int count, const Node *reshape) {
    Extent sides[] = {extent_of(bounds, reshape, 0, reshape->shape.count),
                      extent_of(bounds, reshape->inputs[0], 0, reshape->inputs[0]->shape.count)};
    while (sides[0].count && sides[1].count && sides[0].at->length == sides[1].at->length) {
        int64_t common = gcd64(sides[0].at->value, sides[1].at->value);
        if (common == 1 && sides[0].at->length == FIXED)
            return false;
        drop_first(&sides[0], common);
        drop_first(&sides[1], common);
    }
    for (int side = 0; side < 2 && sides[0].count && sides[1].count; side++) {
        Extent factors = factors_of(bounds->arena, *sides[side].at, sides[!side]);
        if (factors.count) {
            substitute(bounds, count, sides[side].at->length, factors);
            return true;
        }
    }
    return false;
}

static void set_bounds(Bounds *bounds, const History *history, int steps) {
    for (int i = 0; i < history->length_count; i++)
        for (Factor *f = bounds->extents[i].at; f < bounds->extents[i].at + bounds->extents[i].count; f++) {
            if (f->length == FIXED)
                continue;
            const Length *own = &history->lengths[f->length];
            int64_t value = max64(f->value, steps == 1 ? min64(own->largest, NEAR / 2) : 1);
            for (const Length *other = history->lengths; other < history->lengths + history->length_count; other++)
                if (other->changes == own->changes && other->value <= own->value + NEAR)
                    value = max64(value, other->value);
            f->bound = bound_above(value, steps);
        }
}

static bool wastes_little(const Bounds *bounds, NodeList nodes) {
    double exact = 0, padded = 0, largest = 0;
    for (int i = 0; i < nodes.count; i++) {
        tn_dims shape = padded_shape(bounds, nodes.at[i]);
        double size = 1;
        for (int axis = 0; axis < shape.count; axis++)
            size *= (double)shape.at[axis];
        exact += (double)nodes.at[i]->size;
        padded += size;
        largest = fmax(largest, size);
    }
    return largest < LARGEST_PADDED && padded <= MOST_WASTE * exact + FREE_ELEMENTS;
}

/* Zero weights would still carry a NaN to outputs that never read it. */
static bool can_be_padded(const Bounds *bounds, const Node *node) {
    if (node->op == OP_UNPACK)
        return !extent_varies(axis_extent(bounds, node, 0)) && !extent_varies(axis_extent(bounds, node->inputs[0], 0));
    if (node->op != OP_CONTRACT)
        return true;
    const Node *filter = node->attr.role == ROLE_W ? node : node->inputs[node->attr.role == ROLE_Y];
    return !extent_varies(extent_of(bounds, filter, 3, filter->shape.count));
}

bool bounds_choose(Bounds *bounds, const History *history, const Structure *structure) {
    NodeList nodes = structure->nodes;
    bounds->axes = ARENA_NEW(bounds->arena, const int *, nodes.count);
    bounds->extents = ARENA_NEW(bounds->arena, Extent, history->length_count);
    for (int i = 0; i < history->length_count; i++) {
        const Length *length = &history->lengths[i];
        if (!length->value)
            return false;
        append_factor(bounds->arena, &bounds->extents[i],
                      length->changes ? (Factor){length->value, length->value, i} : fixed(length->value));
    }
    for (int i = 0, axis = 0; i < nodes.count; axis += nodes.at[i++]->shape.count)
        bounds->axes[nodes.at[i]->place] = history->axes + axis;
    for (int i = 0; i < nodes.count; i++) {
        if (!can_be_padded(bounds, nodes.at[i]))
            return false;
        while (nodes.at[i]->op == OP_RESHAPE && find_product(bounds, history->length_count, nodes.at[i]))
            continue;
    }
    for (int steps = 1; steps <= MOST_STEPS; steps *= 2) {
        set_bounds(bounds, history, steps);
        if (wastes_little(bounds, nodes))
            return true;
    }
    return false;
}
