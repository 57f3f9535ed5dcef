/* An ONNX graph in the making. Nodes may be added freely: only those that the outputs need are written. */
#ifndef TENON_FORMATS_ONNX_EXPORT_DRAFT_H
#define TENON_FORMATS_ONNX_EXPORT_DRAFT_H

#include "formats/onnx/net.h"

enum { EXPORT_OPSET = 17, EXPORT_IR_VERSION = 8, MAX_ITEM_ATTRIBUTES = 6 };

/* The first with 4-bit integers, and with scales for blocks. */
enum { BLOCKS_OPSET = 21, BLOCKS_IR_VERSION = 10 };

/* A length on an axis in `batched` is multiplied by the batch size. */
typedef struct Extent {
    tn_dims dims;
    uint32_t batched;
} Extent;

typedef struct ItemAttribute {
    const char *name;
    tn_dims values;
    bool is_list;
} ItemAttribute;

/* A value: an input, an initialiser (which has an array) or a node's output (which has an operator). */
typedef struct Item {
    const char *name; /* a wish, or NULL */
    Extent extent;
    tn_array *array;
    const char *op_type;
    const char *problem; /* why it can't be written */
    struct Item **inputs;
    int input_count, attribute_count;
    ItemAttribute attributes[MAX_ITEM_ATTRIBUTES];
    bool is_needed, is_port;
} Item;

typedef struct DraftPort {
    Item *item;
    OnnxType type;
} DraftPort;

typedef struct Draft {
    Job job;
    int opset; /* EXPORT_OPSET or BLOCKS_OPSET */
    LIST(Item *) items;
    LIST(DraftPort) inputs, outputs;
    NameMap names;
} Draft;

/* Every kind of real is written as f32, which all runtimes compute in. */
OnnxType exported_type(tn_dtype dtype);
static inline Extent fixed_extent(tn_dims dims) {
    return (Extent){dims, 0};
}
bool extents_equal(Extent a, Extent b);

Item *draft_input(Draft *draft, const char *name, tn_dtype dtype, Extent extent);
void draft_output(Draft *draft, const char *name, tn_dtype dtype, Item *item);
/* An initialiser with the value that x has when the draft is written. */
Item *draft_constant(Draft *draft, tn_array *x, const char *name);
Item *draft_ints(Draft *draft, tn_dims values);
Item *draft_node(Draft *draft, const char *op_type, Extent extent, Item *const *inputs, int count);
#define DRAFT_NODE(draft, op_type, extent, ...)                                                                        \
    draft_node(draft, op_type, extent, (Item *[]){__VA_ARGS__}, sizeof((Item *[]){__VA_ARGS__}) / sizeof(Item *))
/* A value that fails the export if it turns out to be needed. */
Item *draft_problem(Draft *draft, const char *problem, Extent extent);
/* These set an attribute, and return the item. */
Item *item_int(Item *item, const char *name, int64_t value);
Item *item_ints(Item *item, const char *name, tn_dims values);

/* An extent's lengths, as a list that is computed from the batch size if need be. */
Item *draft_lengths(Draft *draft, Extent extent);
/* These add a node only if the extent differs. */
Item *draft_reshape(Draft *draft, Item *item, Extent extent);
Item *draft_expand(Draft *draft, Item *item, Extent extent);
Item *draft_transpose(Draft *draft, Item *item, tn_dims order);

/* Writes the fields of a model. */
void draft_write(Draft *draft, const char *name, PbWriter *writer);

#endif
