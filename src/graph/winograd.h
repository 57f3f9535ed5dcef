/* Winograd's transforms. With n points, a correlation of a square tile d with a filter g is
 *     A' [(G g G') * (B' d B)] A,    where ' transposes and * multiplies element by element,
 * which gives n - r + 1 outputs along each axis of a filter of size r, for n products in place of r for each.
 *
 * An OP_TRANSFORM takes tiles [T, size, size, C], and multiplies each by its matrix M from both sides: M x M'. It has
 * `length` points, and gives tiles of size `step`. These are spread out as [step, step, T, C], which makes a batch of
 * matrices; or they are joined as pictures [batch, height, width, C], whose last tiles may be cut off.
 *
 * The transforms mix a tile's elements, and so would spread a NaN. An output transform therefore also takes windows
 * [batch * height * width, K] and filters [C, K], whose product stands in for any result that is not finite. */
#ifndef TENON_GRAPH_WINOGRAD_H
#define TENON_GRAPH_WINOGRAD_H

#include "graph/node.h"

enum { MOST_POINTS = 8 };

typedef enum Transform {
    TRANSFORM_INPUT,           /* B' */
    TRANSFORM_FILTER,          /* G */
    TRANSFORM_OUTPUT_GRADIENT, /* A */
    TRANSFORM_OUTPUT,          /* A', joined */
    TRANSFORM_FILTER_GRADIENT  /* G', joined */
} Transform;

typedef struct Matrix {
    int rows, columns;
    double at[MOST_POINTS][MOST_POINTS];
} Matrix;

Matrix transform_matrix(const Node *node);

static inline bool transform_joins(const Node *node) {
    return node->attr.transform >= TRANSFORM_OUTPUT;
}

/* The tile that an element of the result comes from, and its place there. */
typedef struct TileCell {
    int64_t tile, row, column, channel;
} TileCell;
TileCell transform_cell(const Node *node, int64_t position);

#endif
