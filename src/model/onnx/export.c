/* Builds a model on stand-in inputs, and writes what it computes as ONNX. */
#include "tenon/onnx.h"

#include "formats/onnx/export/quantize.h"
#include "formats/onnx/export/trace.h"
#include "graph/build.h"
#include "model/model.h"
#include "model/onnx/onnx.h"

#include <string.h>

/* Primes, so that no other length is likely to equal one and merge two nodes in only one of the graphs. */
enum { FIRST_BATCH = 1009, SECOND_BATCH = 1013 };

typedef struct Built {
    int64_t batch;
    tn_array **inputs, **outputs;
    int input_count;
} Built;

typedef struct Export {
    Job job;
    tn_model *model;
    PbWriter *writer;
    int64_t fixed_batch; /* 0 for any */
    int opset;
} Export;

static tn_dims input_shape(const Export *export, int index, int64_t batch) {
    const tn_port *port = tn_model_input(export->model, index);
    tn_dims shape = index == 0 ? dims_insert(tn_model_shape(export->model), 0, batch) : port->shape;
    shape.at[0] = index == 0 || !export->fixed_batch || shape.at[0] < 0 ? batch : shape.at[0];
    bool is_known = port->shape.count > 0 || shape.count > 1;
    for (int axis = 0; axis < shape.count; axis++)
        is_known &= shape.at[axis] > 0;
    if (!is_known)
        JOB_UNSUPPORTED(export->job, "the model doesn't say what shape its input '%s' has%s", port->name,
                        index == 0 ? "; give it with --shape" : "");
    return shape;
}

/* An input takes no memory, and is a node of its own that no view can be seen through. */
static Built build_at(const Export *export, int64_t batch) {
    tn_model *model = export->model;
    int input_count = tn_model_input_count(model), output_count = tn_model_output_count(model);
    Built built = {batch, ARENA_NEW(export->job.arena, tn_array *, input_count),
                   ARENA_NEW(export->job.arena, tn_array *, output_count), input_count};
    for (int i = 0; i < input_count; i++) {
        tn_array *unique = tn_zeros(export->job.context, tn_model_input(model, i)->dtype, TN_NO_DIMS);
        Node *spread = tn_broadcast(unique, input_shape(export, i, batch));
        job_check(export->job);
        built.inputs[i] = node_unary(OP_STOP_GRADIENT, spread);
    }
    tn_params_begin(tn_model_params(model), false);
    tn_model_apply(model, built.inputs, input_count, built.outputs, output_count);
    job_check(export->job);
    return built;
}

static int input_index(const Built *built, const Node *node) {
    for (int i = 0; i < built->input_count; i++)
        if (built->inputs[i] == node)
            return i;
    return -1;
}

static bool is_input(const Node *node, void *built) {
    return input_index(built, node) >= 0;
}

static _Noreturn void depends_on_batch(Job job) {
    JOB_UNSUPPORTED(job, "the net is built differently for each batch size");
}

static void pair_up(Trace *trace, const Node *node, Node *twin) {
    Node **known = &trace->traced[node->place].twin;
    if ((*known && *known != twin) || node->op != twin->op || node->input_count != twin->input_count ||
        node->shape.count != twin->shape.count || memcmp(&node->attr, &twin->attr, sizeof node->attr) != 0) /* NOLINT */
        depends_on_batch(trace->draft.job);
    *known = twin;
}

static Extent compare_shapes(Job job, const Node *node, const Node *twin) {
    Extent extent = fixed_extent(node->shape);
    for (int axis = 0; axis < node->shape.count; axis++) {
        int64_t length = node->shape.at[axis];
        if (length == twin->shape.at[axis])
            continue;
        if (length * SECOND_BATCH != twin->shape.at[axis] * FIRST_BATCH)
            depends_on_batch(job);
        extent.dims.at[axis] = length / FIRST_BATCH;
        extent.batched |= 1u << axis;
    }
    return extent;
}

static void pair_graphs(Trace *trace, Built *built, const Built *other, int output_count) {
    Job job = trace->draft.job;
    trace->order = graph_value_order(job.arena, built->outputs, output_count, is_input, built);
    trace->traced = ARENA_NEW(job.arena, Traced, trace->order.count);
    for (int i = 0; i < output_count; i++)
        pair_up(trace, built->outputs[i], other->outputs[i]);
    for (int place = trace->order.count - 1; place >= 0; place--) {
        Node *node = trace->order.at[place], *twin = trace->traced[place].twin;
        Extent extent = trace->traced[place].extent = compare_shapes(job, node, twin);
        bool counts_along_axis = node->op == OP_SLICE || node->op == OP_PAD || node->op == OP_UNFOLD;
        if (counts_along_axis && extent.batched >> node->attr.axis & 1)
            depends_on_batch(job);
        for (int i = 0; i < value_inputs(node) && !is_input(node, built); i++)
            pair_up(trace, node->inputs[i], twin->inputs[i]);
    }
}

/* Whether the node depends on an input or on the batch size. All others become initialisers. */
static bool *find_varying(Trace *trace, Built *built) {
    bool *varies = ARENA_NEW(trace->draft.job.arena, bool, trace->order.count);
    for (int place = 0; place < trace->order.count; place++) {
        const Node *node = trace->order.at[place];
        varies[place] = is_input(node, built) || trace->traced[place].extent.batched;
        for (int i = 0; i < value_inputs(node) && !varies[place]; i++)
            varies[place] = varies[node->inputs[i]->place];
    }
    return varies;
}

static void write_traced(void *argument) {
    Export *export = argument;
    const tn_model *model = export->model;
    Built built = build_at(export, export->fixed_batch ? export->fixed_batch : FIRST_BATCH);
    Built other = export->fixed_batch ? built : build_at(export, SECOND_BATCH);
    Trace trace = {.draft = {.job = export->job, .opset = export->opset}, .params = tn_model_params(model)};
    Item **inputs = ARENA_NEW(export->job.arena, Item *, built.input_count);
    for (int i = 0; i < built.input_count; i++)
        inputs[i] = draft_input(&trace.draft, tn_model_input(model, i)->name, tn_type(built.inputs[i]),
                                compare_shapes(export->job, built.inputs[i], other.inputs[i]));
    pair_graphs(&trace, &built, &other, tn_model_output_count(model));
    const bool *varies = find_varying(&trace, &built);
    for (int place = 0; place < trace.order.count; place++) {
        Node *node = trace.order.at[place];
        int index = input_index(&built, node);
        if (varies[place])
            trace.traced[place].item = index >= 0 ? inputs[index] : translate(&trace, node);
    }
    for (int i = 0; i < tn_model_output_count(model); i++)
        draft_output(&trace.draft, tn_model_output(model, i)->name, tn_type(built.outputs[i]),
                     operand(&trace, built.outputs[i]));
    draft_write(&trace.draft, "net", export->writer);
}

static tn_status try_tracing(tn_model *model, int64_t fixed_batch, int opset, PbWriter *writer) {
    Arena arena = {0};
    Export export = {{model->context, &arena}, model, writer, fixed_batch, opset};
    size_t scope = tn_scope_begin(model->context);
    tn_status status = job_run(export.job, write_traced, &export);
    tn_scope_end(model->context, scope);
    arena_free(&arena);
    if (status != TN_OK) {
        pb_writer_free(writer);
        *writer = (PbWriter){.schema = &onnx_model_schema};
    }
    return status;
}

/* An imported ONNX net keeps its own nodes, and so all its free lengths, unless there is something to add. */
static tn_status write_net(tn_model *model, int opset, PbWriter *writer) {
    bool is_plain_onnx =
        model->architecture == &onnx_architecture && !model->input_scaling.count && !model->target_scaling.count;
    int64_t own_batch = model_fixed_batch(model);
    if (is_plain_onnx && !own_batch)
        return onnx_rewrite(onnx_net_of(model), model->params, true, NULL, writer);
    tn_status status = try_tracing(model, 0, opset, writer);
    if (status == TN_OK || status == TN_ERROR_MEMORY || status == TN_ERROR_DEVICE)
        return status;
    tn_clear_error(model->context);
    own_batch = own_batch ? own_batch : 1;
    status = is_plain_onnx ? onnx_rewrite(onnx_net_of(model), model->params, true, NULL, writer)
                           : try_tracing(model, own_batch, opset, writer);
    if (status == TN_OK)
        context_notice(model->context, "this net depends on its batch size, so the file takes only batches of %lld",
                       (long long)own_batch);
    return status;
}

static tn_status check_writer(tn_model *model, const PbWriter *writer, const char *path) {
    if (writer->error.status != TN_OK)
        error_set(model_error(model), writer->error.status, "%s: %s", path, writer->error.message);
    return tn_error(model->context);
}

static tn_status write_model(tn_model *model, int opset, PbWriter *writer, const char *path) {
    if (write_net(model, opset, writer) != TN_OK || model_finish_weights(model) != TN_OK ||
        model_check_output(model, path, onnx_architecture.name, NULL) != TN_OK)
        return tn_error(model->context);
    onnx_put_metadata(writer, model);
    return check_writer(model, writer, path);
}

static tn_status write_file(tn_model *model, const PbWriter *writer, const char *path) {
    if (os_write_file(path, writer->data, writer->size, model_error(model)) == TN_OK && model->crop)
        context_notice(model->context, "the model takes pictures cropped to their middle. The file's metadata tells "
                                       "Tenon so; other runtimes leave the cropping to you");
    return tn_error(model->context);
}

static tn_status check_arguments(tn_model *model, const char *path, const char *function) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    return path ? TN_OK : error_set(model_error(model), TN_ERROR_ARGUMENT, "%s: the path is NULL", function);
}

tn_status tn_model_export(tn_model *model, const char *path) {
    tn_status status = check_arguments(model, path, __func__);
    if (status != TN_OK)
        return status;
    PbWriter writer = {.schema = &onnx_model_schema};
    if (write_model(model, EXPORT_OPSET, &writer, path) == TN_OK)
        write_file(model, &writer, path);
    pb_writer_free(&writer);
    return tn_error(model->context);
}

static void hand_over(tn_model *model, tn_export_summary found, tn_export_summary *summary) {
    if (!found.int8_weights && !found.int4_weights)
        context_notice(model->context, "the model has no large weights of reals, so nothing was rounded");
    found.size = summary ? summary->size : 0;
    if (summary)
        memcpy(summary, &found, found.size < sizeof found ? found.size : sizeof found);
}

tn_status tn_model_export_quantized(tn_model *model, const char *path, int bits, tn_export_summary *summary) {
    tn_status status = check_arguments(model, path, __func__);
    if (status != TN_OK)
        return status;
    if (bits != 4 && bits != 8)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s: weights have 8 or 4 bits, not %d", __func__, bits);
    if (summary && summary->size < sizeof summary->size)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s: the summary's `size` isn't set", __func__);
    PbWriter whole = {.schema = &onnx_model_schema}, small = whole;
    tn_export_summary found = {0};
    if (write_model(model, bits == 4 ? BLOCKS_OPSET : EXPORT_OPSET, &whole, path) == TN_OK &&
        quantize_model(model->context, (PbBytes){whole.data, whole.size}, bits, &small, &found) == TN_OK &&
        check_writer(model, &small, path) == TN_OK && write_file(model, &small, path) == TN_OK) {
        found.bytes_before = (int64_t)whole.size;
        found.bytes_after = (int64_t)small.size;
        hand_over(model, found, summary);
    }
    pb_writer_free(&whole);
    pb_writer_free(&small);
    return tn_error(model->context);
}
