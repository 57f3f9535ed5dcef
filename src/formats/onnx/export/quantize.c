/* Replaces weights by levels and scales, and adds the nodes that join those again. Standard operators serve wherever
 * the model's opset has them; 4 bits in an older one take ONNX Runtime's. */
#include "formats/onnx/export/quantize.h"

#include "formats/onnx/export/draft.h"
#include "formats/onnx/export/matrices.h"
#include "formats/onnx/operator.h"

#include <string.h>

#define MICROSOFT "com.microsoft"

enum { BROADCAST_OPSET = 7, CHANNELS_OPSET = 13 };

typedef enum Form {
    /* Nodes at the graph's start give the weight, under its old name. */
    FORM_CAST,     /* 8 bits: Cast and Mul */
    FORM_CHANNELS, /* 8 bits: DequantizeLinear along an axis */
    FORM_BLOCKS,   /* 4 bits: DequantizeLinear in blocks */
    FORM_GROUPS,   /* 4 bits: Microsoft's DequantizeLinear, with each group as a row */
    /* The weight's users are replaced, so that a runtime needn't compute all of it. */
    FORM_TABLE,       /* 8 bits: Gather of the levels and of the scales */
    FORM_BLOCK_TABLE, /* 4 bits: GatherBlockQuantized */
    FORM_PRODUCT      /* 4 bits: MatMulNBits */
} Form;

typedef struct Small {
    const Matrix *matrix;
    Form form;
    Rounded rounded;
    const char *levels, *scales, *shape; /* names; there is a shape if the levels have another than the weight */
} Small;

typedef struct Quantizer {
    Job job;
    PbBytes source;
    int bits, opset;
    PbWriter *writer;
    tn_export_summary *summary;
    Matrices matrices;
    LIST(Small *) smalls;
    NameMap by_name;
    bool uses_microsoft;
} Quantizer;

/* ---- Forms ---- */

static Form choose_form(const Quantizer *q, const Matrix *matrix) {
    bool is_table = matrix->gathers == matrix->uses, is_single = matrix->tensor.type == ONNX_FLOAT;
    if (q->bits == 4 && matrix->depth >= LEVELS_IN_GROUP) {
        if (q->opset >= BLOCKS_OPSET)
            return FORM_BLOCKS;
        if (is_single && (is_table || matrix->products == matrix->uses))
            return is_table ? FORM_BLOCK_TABLE : FORM_PRODUCT;
        if (!matrix->channels_last && matrix->depth % LEVELS_IN_GROUP == 0)
            return FORM_GROUPS;
    }
    return is_table ? FORM_TABLE : q->opset >= CHANNELS_OPSET ? FORM_CHANNELS : FORM_CAST;
}

static int bits_of(Form form) {
    return form == FORM_CAST || form == FORM_CHANNELS || form == FORM_TABLE ? 8 : 4;
}

static const char *new_name(Quantizer *q, const char *base, const char *suffix) {
    NameMap *names = &q->matrices.names;
    const char *name = arena_printf(q->job.arena, "%s_%s", base, suffix);
    for (int number = names->values.count; name_map_get(names, name); number++)
        name = arena_printf(q->job.arena, "%s_%s_%d", base, suffix, number);
    name_map_set(q->job.arena, names, name, q);
    return name;
}

static void shrink(Quantizer *q, const Matrix *matrix) {
    if (q->opset < BROADCAST_OPSET)
        JOB_UNSUPPORTED(q->job, "small weights need opset %d or later, and the model has %d", BROADCAST_OPSET,
                        q->opset);
    Form form = choose_form(q, matrix);
    Packing packing = {bits_of(form), matrix->channels_last && form != FORM_PRODUCT, form == FORM_PRODUCT};
    Small *small = ARENA_NEW(q->job.arena, Small, 1);
    if (!round_matrix(q->job, matrix, packing, &small->rounded))
        return;
    const char *name = matrix->tensor.name;
    small->matrix = matrix;
    small->form = form;
    small->levels = new_name(q, name, "levels");
    small->scales = new_name(q, name, "scales");
    if (form == FORM_GROUPS || (form == FORM_BLOCKS && matrix->tensor.shape.count > 2))
        small->shape = new_name(q, name, "shape");
    LIST_PUSH(q->job.arena, q->smalls, small);
    name_map_set(q->job.arena, &q->by_name, name, small);
    ++*(packing.bits == 4 ? &q->summary->int4_weights : &q->summary->int8_weights);
}

/* ---- Initialisers ---- */

static void put_initializer(PbWriter *writer, const char *name, OnnxType type, tn_dims shape, const void *bytes) {
    OnnxTensor tensor = {name, type, shape, .count = shape_count(shape)};
    pb_begin(writer, "initializer");
    onnx_put_description(writer, &tensor);
    pb_put_bytes(writer, "raw_data", bytes, packed_size(type, tensor.count));
    pb_end(writer);
}

static void put_initializers(PbWriter *writer, const Small *small) {
    const Matrix *matrix = small->matrix;
    int64_t channels = matrix->channels, groups = small->rounded.groups;
    const tn_dims *whole = &matrix->tensor.shape;
    tn_dims levels = *whole, scales = TN_DIMS(channels);
    OnnxType type = bits_of(small->form) == 8 ? ONNX_INT8 : ONNX_INT4;
    switch (small->form) {
    case FORM_CHANNELS: break;
    case FORM_CAST:
    case FORM_TABLE:
        while (!matrix->channels_last && scales.count < whole->count)
            dims_append(&scales, 1);
        break;
    case FORM_BLOCKS:
    case FORM_BLOCK_TABLE:
        levels = matrix->channels_last ? *whole : TN_DIMS(channels, matrix->depth);
        scales = matrix->channels_last ? TN_DIMS(groups, channels) : TN_DIMS(channels, groups);
        break;
    case FORM_GROUPS:
        levels = TN_DIMS(channels * groups, LEVELS_IN_GROUP);
        scales = TN_DIMS(channels * groups);
        break;
    case FORM_PRODUCT:
        type = ONNX_UINT8;
        levels = TN_DIMS(channels, groups, LEVELS_IN_GROUP / 2);
        scales = TN_DIMS(channels, groups);
        break;
    }
    put_initializer(writer, small->levels, type, levels, small->rounded.levels);
    put_initializer(writer, small->scales, ONNX_FLOAT, scales, small->rounded.scales);
    if (small->shape)
        put_initializer(writer, small->shape, ONNX_INT64, TN_DIMS(whole->count), whole->at);
}

/* ---- Nodes ---- */

/* Unused inputs and attributes are NULL. */
typedef struct NewNode {
    const char *op_type, *inputs[3];
    struct {
        const char *name;
        int64_t value;
    } attributes[4];
    bool is_microsofts;
} NewNode;

/* Gives the output's name. That is `result` if the node is the last on the way to it. */
static const char *put_node(Quantizer *q, NewNode node, const char *result, bool is_last) {
    PbWriter *writer = q->writer;
    const char *output = is_last ? result : new_name(q, result, node.op_type);
    pb_begin(writer, "node");
    for (int i = 0; i < COUNT_OF(node.inputs) && node.inputs[i]; i++)
        pb_put_string(writer, "input", node.inputs[i]);
    pb_put_string(writer, "output", output);
    pb_put_string(writer, "op_type", node.op_type);
    for (int i = 0; i < COUNT_OF(node.attributes) && node.attributes[i].name; i++) {
        pb_begin(writer, "attribute");
        pb_put_string(writer, "name", node.attributes[i].name);
        pb_put_int(writer, "i", node.attributes[i].value);
        pb_put_int(writer, "type", ATTRIBUTE_INT);
        pb_end(writer);
    }
    if (node.is_microsofts)
        pb_put_string(writer, "domain", MICROSOFT);
    pb_end(writer);
    q->uses_microsoft |= node.is_microsofts;
    return output;
}

/* `node` gives f32 in the levels' shape; `result` has the weight's shape and type. */
static void put_ending(Quantizer *q, const Small *small, NewNode node, const char *result) {
    OnnxType type = small->matrix->tensor.type;
    if (small->shape)
        node = (NewNode){"Reshape", .inputs = {put_node(q, node, result, false), small->shape}};
    if (type != ONNX_FLOAT)
        node = (NewNode){"Cast", {put_node(q, node, result, false)}, .attributes = {{"to", type}}};
    put_node(q, node, result, true);
}

static NewNode scaled(Quantizer *q, const char *levels, const char *scales, const char *result) {
    NewNode cast = {"Cast", {levels}, .attributes = {{"to", ONNX_FLOAT}}};
    return (NewNode){"Mul", .inputs = {put_node(q, cast, result, false), scales}};
}

static void put_whole_weight(Quantizer *q, const Small *small) {
    const Matrix *matrix = small->matrix;
    NewNode node = {"DequantizeLinear",
                    {small->levels, small->scales},
                    {{"axis", matrix->channels_last}},
                    small->form == FORM_GROUPS};
    if (small->form == FORM_BLOCKS)
        node = (NewNode){node.op_type,
                         {small->levels, small->scales},
                         .attributes = {{"axis", !matrix->channels_last}, {"block_size", LEVELS_IN_GROUP}}};
    else if (small->form == FORM_CAST)
        node = scaled(q, small->levels, small->scales, matrix->tensor.name);
    put_ending(q, small, node, matrix->tensor.name);
}

static void put_user(Quantizer *q, const Small *small, PbMessage user) {
    const char *result = pb_string(user, "output"), *other = pb_string_at(user, "input", small->form != FORM_PRODUCT);
    const Matrix *matrix = small->matrix;
    NewNode node;
    if (small->form == FORM_PRODUCT) {
        node = (NewNode){"MatMulNBits",
                         {other, small->levels, small->scales},
                         {{"K", matrix->depth}, {"N", matrix->channels}, {"bits", 4}, {"block_size", LEVELS_IN_GROUP}},
                         true};
    } else if (small->form == FORM_BLOCK_TABLE) {
        node = (NewNode){"GatherBlockQuantized",
                         {small->levels, other, small->scales},
                         {{"gather_axis", 0}, {"quantize_axis", 1}, {"block_size", LEVELS_IN_GROUP}},
                         true};
    } else {
        const char *levels = put_node(q, (NewNode){"Gather", .inputs = {small->levels, other}}, result, false);
        const char *scales = put_node(q, (NewNode){"Gather", .inputs = {small->scales, other}}, result, false);
        node = scaled(q, levels, scales, result);
    }
    put_ending(q, small, node, result);
}

static void put_old_node(Quantizer *q, PbMessage node) {
    if (name_map_get(&q->by_name, pb_string(node, "output")))
        return; /* a Constant that was a weight */
    const Small *small = name_map_get(&q->by_name, pb_string_at(node, "input", onnx_node_is(node, "MatMul")));
    if (small && small->form >= FORM_TABLE)
        put_user(q, small, node);
    else
        pb_put_message(q->writer, "node", node);
}

/* ---- The model ---- */

static void put_graph(Quantizer *q, PbMessage graph) {
    PbWriter *writer = q->writer;
    pb_begin(writer, "graph");
    for (int i = 0; i < q->smalls.count; i++)
        if (q->smalls.at[i]->form < FORM_TABLE)
            put_whole_weight(q, q->smalls.at[i]);
    for (size_t i = 0; i < pb_count(graph, "node"); i++)
        put_old_node(q, pb_message_at(graph, "node", i));
    pb_put_field(writer, graph, "name");
    for (size_t i = 0; i < pb_count(graph, "initializer"); i++)
        if (!name_map_get(&q->by_name, pb_string(pb_message_at(graph, "initializer", i), "name")))
            pb_put_message(writer, "initializer", pb_message_at(graph, "initializer", i));
    for (int i = 0; i < q->smalls.count; i++)
        put_initializers(writer, q->smalls.at[i]);
    pb_put_field(writer, graph, "input");
    pb_put_field(writer, graph, "output");
    pb_end(writer);
}

static void import_microsoft(PbWriter *writer, PbMessage model) {
    for (size_t i = 0; i < pb_count(model, "opset_import"); i++)
        if (strcmp(pb_string(pb_message_at(model, "opset_import", i), "domain"), MICROSOFT) == 0)
            return;
    pb_begin(writer, "opset_import");
    pb_put_string(writer, "domain", MICROSOFT);
    pb_put_int(writer, "version", 1);
    pb_end(writer);
}

static void put_model(void *argument) {
    Quantizer *q = argument;
    PbMessage model;
    pb_read_wire(&onnx_model_schema, q->source.data, q->source.size, q->job.arena, &model,
                 context_error(q->job.context));
    job_check(q->job);
    q->opset = onnx_opset_of(model, 0);
    q->matrices = find_matrices(q->job, pb_message(model, "graph"));
    for (int i = 0; i < q->matrices.list.count; i++)
        shrink(q, q->matrices.list.at[i]);
    int64_t least_version = q->summary->int4_weights ? BLOCKS_IR_VERSION : 0;
    for (const PbField *field = onnx_model_schema.fields; field->name; field++)
        if (strcmp(field->name, "ir_version") == 0)
            pb_put_int(q->writer, field->name, max64(pb_int(model, field->name), least_version));
        else if (strcmp(field->name, "graph") == 0)
            put_graph(q, pb_message(model, field->name));
        else
            pb_put_field(q->writer, model, field->name);
    if (q->uses_microsoft)
        import_microsoft(q->writer, model);
}

tn_status quantize_model(tn_context *context, PbBytes model, int bits, PbWriter *writer, tn_export_summary *summary) {
    Arena arena = {0};
    Quantizer quantizer = {{context, &arena}, model, bits, .writer = writer, .summary = summary};
    tn_status status = job_run(quantizer.job, put_model, &quantizer);
    arena_free(&arena);
    return status;
}
