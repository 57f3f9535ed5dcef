/* Lengths that are known only at run time. Each gets a bound, and arrays are padded to their bounds; the padding holds
 * anything. An axis that merges others, such as batch and time, keeps each of them padded, so reshaping moves nothing.
 * Functions give NULL for NULL, as node constructors do. */
#ifndef TENON_GRAPH_BOUNDS_H
#define TENON_GRAPH_BOUNDS_H

#include "graph/history.h"

enum { FIXED = -1, UNTOLD = -2 };

typedef struct Factor {
    int64_t value, bound;
    int length; /* its number in the history; or FIXED, or UNTOLD for a first factor whose value no kernel needs */
} Factor;

/* How an axis, or several, is padded: as axes of these lengths would be. */
typedef LIST(Factor) Extent;

typedef struct Bounds {
    Arena *arena;
    Graph *graph;
    const int **axes; /* by place: the Length of each of a node's axes; NULL where no lengths vary */
    Extent *extents;  /* by Length */
    /* An i32 array that holds how far each Length falls short of its bound. So the small integers on which kernels are
     * checked stand for nearly full arrays. */
    Node *values;
} Bounds;

/* The least bound, of a series that doubles in `steps` steps. */
int64_t bound_above(int64_t length, int steps);

/* Chooses bounds for the history's latest graph, and leaves `values` to the caller. Gives false if too much of the work
 * would go to padding, or an operation can't be padded. */
bool bounds_choose(Bounds *bounds, const History *history, const Structure *structure);

/* Of the axes from `first` to `last` - 1 of a node of the structure. */
Extent extent_of(const Bounds *bounds, const Node *node, int first, int last);
static inline Extent axis_extent(const Bounds *bounds, const Node *node, int axis) {
    return extent_of(bounds, node, axis, axis + 1);
}
void extent_append(Arena *arena, Extent *extent, Extent more);
int64_t extent_bound(Extent extent);
bool extent_varies(Extent extent);
/* As large, but with all the padding at the end. */
Extent extent_packed(Arena *arena, Extent extent);
tn_dims padded_shape(const Bounds *bounds, const Node *node);

/* The rest make nodes. Those that give integers give them with the type and shape of `like` or `positions`. */

/* The element number `index` of `values`. */
Node *run_time_value(const Bounds *bounds, int index, Node *like);
Node *extent_length(const Bounds *bounds, Extent extent, Node *like);
/* What positions would be without the padding, and whether they lie outside it. */
Node *exact_positions(const Bounds *bounds, Extent extent, Node *positions);
Node *holds_elements(const Bounds *bounds, Extent extent, Node *positions);

/* x, which is [outer, `from`, inner], with that part padded as `to` instead, in the shape `shape`. */
Node *repad(const Bounds *bounds, Node *x, int64_t outer, Extent from, Extent to, tn_dims shape);
/* Crops an axis, or pads it with zeros. */
Node *resize_axis(Node *x, int axis, int64_t length);

#endif
