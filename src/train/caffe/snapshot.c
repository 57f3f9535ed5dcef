/* Writes and reads .caffemodel and .solverstate files. */
#include "train/caffe/solver.h"

#include "base/integer.h"

#include <string.h>

enum { FORMAT_HDF5 = 0 };

/* The parameters of the training net, in the order of Caffe's history. In `scratch`. */
typedef LIST(CaffeSlot) Slots;

static const char *file_name(const char *path) {
    for (const char *next = path; *next; next++)
        if (*next == '/' || *next == '\\')
            path = next + 1;
    return path;
}

static void free_writer(void *writer) {
    pb_writer_free(writer);
}

void snapshot_prepare(Solver *solver) {
    Caffe *caffe = solver->caffe;
    PbMessage options = solver->file.root;
    const char *path = solver->file.path, *name = file_name(path), *dot = strrchr(name, '.');
    int stem = (int)(dot ? (size_t)(dot - name) : strlen(name));
    solver->prefix = pb_string(options, "snapshot_prefix");
    if (!*solver->prefix)
        solver->prefix = arena_printf(&caffe->arena, "%.*s", (int)(name - path) + stem, path);
    else if (os_path_kind(solver->prefix) == PATH_FOLDER)
        solver->prefix = arena_printf(&caffe->arena, "%s/%.*s", solver->prefix, stem, name);
    solver->writer = caffe_holder(caffe, sizeof(PbWriter), free_writer);
    if ((pb_int(options, "snapshot") <= 0 && !pb_bool(options, "snapshot_after_train")) ||
        tn_group_rank(solver->session->options.group) > 0)
        return;
    if (pb_int(options, "snapshot_format") == FORMAT_HDF5)
        context_notice(caffe->context,
                       "snapshot_format: HDF5 is taken as BINARYPROTO, so snapshots' names lack the .h5");
    if (pb_bool(options, "snapshot_diff"))
        context_notice(caffe->context, "snapshot_diff is ignored: snapshots hold no gradients");
    caffe->place = "snapshot_prefix";
    AtomicFile *trial = atomic_file_open(arena_printf(&caffe->arena, "%s_iter_N.caffemodel", solver->prefix),
                                         context_error(caffe->context));
    caffe_check(caffe);
    atomic_file_discard(trial);
    caffe->place = NULL;
}

static tn_array *entry_of(const tn_params *params, const char *name) {
    return tn_params_array(params, tn_params_find(params, name));
}

static Slots distinct_slots(Solver *solver) {
    Slots slots = {0};
    const CaffeNet *net = &solver->train->net;
    for (int i = 0; i < net->layers.count; i++)
        for (int j = 0; j < net->layers.at[i].blob_count; j++) {
            CaffeSlot slot = caffe_slot(solver->caffe, &solver->session->weights, &net->layers.at[i], j);
            if (slot.is_owner)
                LIST_PUSH(&solver->caffe->scratch, slots, slot);
        }
    return slots;
}

static int history_count(const Solver *solver, Slots slots) {
    return slots.count * (solver->method->history[1] ? 2 : 1);
}

/* NULL where the optimiser keeps nothing: for frozen blobs, statistics, and a momentum of 0. */
static tn_array *history_array(Solver *solver, Slots slots, int index) {
    const char *name = arena_printf(&solver->caffe->scratch, "%s%s", solver->method->history[index / slots.count],
                                    slots.at[index % slots.count].param);
    return entry_of(tn_optimizer_state(solver->session->optimizer), name);
}

/* ---- Writing ---- */

static void put_layer(Solver *solver, const CaffeLayer *layer) {
    PbWriter *writer = solver->writer;
    PbMessage pooling = pb_message(layer->message, "pooling_param");
    pb_begin(writer, solver->train->net.layer_field);
    /* On the wire, a single dilation of 1 would read as round_mode: FLOOR. */
    bool drops_dilation = pb_count(pooling, "dilation") == 1 && pb_int(pooling, "dilation") == 1;
    pb_put_fields(writer, layer->message, drops_dilation ? "pooling_param" : "blobs");
    if (drops_dilation) {
        pb_begin(writer, "pooling_param");
        pb_put_fields(writer, pooling, "dilation");
        pb_end(writer);
    }
    for (int i = 0; i < layer->blob_count; i++) {
        CaffeSlot slot = caffe_slot(solver->caffe, &solver->session->weights, layer, i);
        blob_write(writer, "blobs", entry_of(solver->session->params, slot.param), caffe_dtype(solver->caffe),
                   slot.shape);
    }
    pb_end(writer);
}

static void put_state(Solver *solver, const char *weights_path) {
    int64_t iteration = solver->session->iteration;
    Slots slots = distinct_slots(solver);
    pb_put_int(solver->writer, "iter", iteration);
    pb_put_string(solver->writer, "learned_net", weights_path);
    for (int i = 0; i < history_count(solver, slots); i++)
        blob_write(solver->writer, "history", history_array(solver, slots, i), caffe_dtype(solver->caffe),
                   slots.at[i % slots.count].shape);
    pb_put_int(solver->writer, "current_step", iteration > 0 ? solver_rate_steps(solver, iteration - 1) : 0);
}

static bool was_read(Caffe *caffe, const char *path) {
    const char *real = os_real_path(&caffe->scratch, path);
    for (int i = 0; real && i < caffe->read_paths.count; i++)
        if (strcmp(caffe->read_paths.at[i], real) == 0)
            return true;
    return false;
}

/* Fine-tuning with the same prefix comes to the name of the weights that it started from. */
static void keep_input(Caffe *caffe, const char *path) {
    const char *copy = os_free_name(&caffe->scratch, path, "previous");
    os_copy_file(path, copy, context_error(caffe->context));
    caffe_check(caffe);
    context_notice(caffe->context, "the snapshot replaces %s, which this run read; that is kept as %s", path, copy);
}

static const char *write_file(Solver *solver, const char *extension) {
    Caffe *caffe = solver->caffe;
    const char *path = arena_printf(&caffe->scratch, "%s_iter_%lld.%s", solver->prefix,
                                    (long long)solver->session->iteration, extension);
    if (solver->writer->error.status)
        caffe_fail(caffe, solver->writer->error.status, "%s: %s", path, solver->writer->error.message);
    caffe_check(caffe);
    if (was_read(caffe, path))
        keep_input(caffe, path);
    os_write_file(path, solver->writer->data, solver->writer->size, context_error(caffe->context));
    caffe_check(caffe);
    pb_writer_free(solver->writer);
    session_report(solver->session, (tn_caffe_report){TN_CAFFE_SNAPSHOT, .name = path});
    return path;
}

void snapshot_write(Solver *solver) {
    const CaffeNet *net = &solver->train->net;
    arena_free(&solver->caffe->scratch);
    *solver->writer = (PbWriter){.schema = &caffe_net_schema};
    pb_put_fields(solver->writer, net->file.root, net->layer_field);
    for (int i = 0; i < net->layers.count; i++)
        put_layer(solver, &net->layers.at[i]);
    const char *weights_path = write_file(solver, "caffemodel");
    *solver->writer = (PbWriter){.schema = &caffe_state_schema};
    put_state(solver, weights_path);
    write_file(solver, "solverstate");
}

/* ---- Resuming ---- */

const char *snapshot_weights(Caffe *caffe, CaffeFile state) {
    const char *path = pb_string(state.root, "learned_net");
    CAFFE_REQUIRE(caffe, *path && pb_int(state.root, "iter") >= 0, "%s: this is not a .solverstate file", state.path);
    if (os_path_kind(path) == PATH_FILE)
        return path;
    /* The two may have been moved together. */
    const char *beside =
        arena_printf(&caffe->arena, "%.*s%s", (int)(file_name(state.path) - state.path), state.path, file_name(path));
    if (os_path_kind(beside) != PATH_FILE)
        caffe_fail(caffe, TN_ERROR_FILE, "%s: its weights, %s, are missing", state.path, path);
    return beside;
}

void snapshot_restore(Solver *solver, CaffeFile state) {
    Caffe *caffe = solver->caffe;
    Slots slots = distinct_slots(solver);
    caffe->path = state.path;
    CAFFE_REQUIRE(caffe, pb_count(state.root, "history") == (size_t)history_count(solver, slots),
                  "it has %zu history blobs, and the %s solver needs %d for this net", pb_count(state.root, "history"),
                  solver->method->type, history_count(solver, slots));
    for (int i = 0; i < history_count(solver, slots); i++) {
        tn_array *history = history_array(solver, slots, i);
        if (history)
            blob_read(caffe, pb_message_at(state.root, "history", (size_t)i), tn_shape(history), history);
    }
    tn_fill(tn_optimizer_updates(solver->session->optimizer), (double)solver->session->iteration);
    caffe_check(caffe);
    caffe->path = NULL;
}
