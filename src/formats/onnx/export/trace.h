/* Translates a graph of primitives into ONNX nodes.
 *
 * Graphs have plain numbers for shapes. To learn which lengths follow the batch size, the model is built at two sizes,
 * and each node is paired with its twin. */
#ifndef TENON_FORMATS_ONNX_EXPORT_TRACE_H
#define TENON_FORMATS_ONNX_EXPORT_TRACE_H

#include "formats/onnx/export/draft.h"

typedef struct Traced {
    Node *twin;
    Extent extent;
    Item *item; /* with the node's elements in order, but perhaps in another shape; NULL for one that is constant */
} Traced;

typedef struct Trace {
    Draft draft;
    const tn_params *params;
    NodeList order;
    Traced *traced; /* by `place` */
} Trace;

static inline Extent extent_of(const Trace *trace, const Node *node) {
    return trace->traced[node->place].extent;
}
/* The node's value in the given extent, or in its own. */
Item *operand_as(Trace *trace, Node *node, Extent extent);
Item *operand(Trace *trace, Node *node);
/* A scalar of the node's type. */
Item *scalar_item(Trace *trace, const Node *like, double value);

/* The value of a node whose inputs are translated. */
Item *translate(Trace *trace, Node *node);
/* NULL unless the node ends a group that one ONNX operator stands for. */
Item *translate_pattern(Trace *trace, Node *node);
/* `bias` has one number for each output channel, or is NULL. */
Item *translate_contraction(Trace *trace, Node *node, Item *bias);

#endif
