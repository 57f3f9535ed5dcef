#include "train/caffe/runner.h"

#include "base/hash.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Sessions ---- */

tn_status session_call(tn_context *context, const char *path, const tn_caffe_options *options, void (*work)(void *)) {
    if (!context)
        return TN_ERROR_ARGUMENT;
    if (!path)
        return error_set(context_error(context), TN_ERROR_ARGUMENT, "the path of the Caffe file is NULL");
    Session session = {.caffe.context = context, .path = path};
    copy_versioned(&session.options, sizeof session.options, options, context_error(context));
    size_t scope = tn_scope_begin(context);
    tn_status status = caffe_guard(&session.caffe, work, &session);
    loop_close(&session.loop);
    tn_optimizer_free(session.optimizer);
    tn_params_free(session.params);
    caffe_free(&session.caffe);
    tn_scope_end(context, scope);
    return status;
}

void session_start(Session *session, uint64_t seed, const char *weights) {
    /* Each rank has its own dropout. */
    session->params = tn_params_create(session->caffe.context, seed + (uint64_t)tn_group_rank(session->options.group));
    caffe_check(&session->caffe);
    session->weights.seed = seed;
    caffe_weights_start(&session->caffe, &session->weights);
    caffe_weights_add_files(&session->caffe, &session->weights, weights);
}

void session_add_state(Session *session, CaffeState *state) {
    const char *list = session->options.stages;
    state->level = session->options.level ? session->options.level : state->level;
    for (const char *stage; (stage = caffe_next_item(&session->caffe, &list));)
        LIST_PUSH(&session->caffe.arena, state->stages, stage);
}

void session_report(Session *session, tn_caffe_report report) {
    if (!session->options.handler)
        return;
    report.iteration += session->iteration;
    report.name = report.name ? report.name : "";
    report.type = report.type ? report.type : "";
    tn_caffe_action action = session->options.handler(&report, session->options.user);
    session->wants_stop |= action == TN_CAFFE_STOP;
    session->wants_snapshot |= action == TN_CAFFE_TAKE_SNAPSHOT;
}

/* ---- Building ---- */

typedef struct NamedValue {
    const char *name;
    int value;
} NamedValue;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const NamedValue *)a)->name, ((const NamedValue *)b)->name);
}

static void sort_outputs(Caffe *caffe, CaffeNet *net) {
    NamedValue *named = ARENA_NEW(&caffe->arena, NamedValue, net->outputs.count);
    for (int i = 0; i < net->outputs.count; i++)
        named[i] = (NamedValue){net->values.at[net->outputs.at[i]].name, net->outputs.at[i]};
    qsort(named, (size_t)net->outputs.count, sizeof *named, compare_names);
    for (int i = 0; i < net->outputs.count; i++)
        net->outputs.at[i] = named[i].value;
}

/* Inputs that no data layer feeds stay zeros, as in Caffe. */
static void open_inputs(Runner *runner, int64_t batch) {
    Caffe *caffe = &runner->session->caffe;
    const CaffeNet *net = &runner->net;
    caffe->path = net->file.path;
    for (int i = 0; i < net->inputs.count; i++) {
        const CaffeValue *value = &net->values.at[net->inputs.at[i]];
        const CaffeLayer *layer = value->producer < 0 ? NULL : &net->layers.at[value->producer];
        caffe->place = layer ? layer->place : NULL;
        uint64_t seed = hash_mix(runner->session->weights.seed, runner->training);
        if (!layer || layer->kind->role != ROLE_DATA) {
            CAFFE_REQUIRE(caffe, value->shape.count > 0, "the input '%s' has no shape", value->name);
            runner->inputs[i] = tn_zeros(caffe->context, caffe_dtype(caffe), value->shape);
        } else if (!runner->feeds[value->producer]) {
            seed = hash_mix(seed, (uint64_t)value->producer);
            runner->feeds[value->producer] =
                caffe_feed_open(caffe, layer, runner->training, seed, batch, runner->inputs + i);
        }
    }
    caffe_check(caffe);
    caffe->path = caffe->place = NULL;
    runner->is_fed = true;
}

static void free_step(void *runner) {
    tn_step_free(((Runner *)runner)->step);
}

Runner *runner_open(Session *session, CaffeFile file, const CaffeState *state, int64_t batch) {
    Caffe *caffe = &session->caffe;
    Runner *runner = caffe_holder(caffe, sizeof *runner, free_step);
    *runner = (Runner){session, {.file = file, .is_snapshot = caffe_is_snapshot(file)}, .training = state->training};
    caffe_net_read(caffe, &runner->net, state);
    sort_outputs(caffe, &runner->net);
    runner->inputs = ARENA_NEW(&caffe->arena, tn_array *, runner->net.inputs.count);
    runner->outputs = ARENA_NEW(&caffe->arena, tn_array *, runner->net.outputs.count);
    runner->feeds = ARENA_NEW(&caffe->arena, CaffeFeed *, runner->net.layers.count);
    open_inputs(runner, batch);
    return runner;
}

/* The weighted sum of the losses. To have something to time, a net without any sums its outputs. */
static tn_array *objective(const Runner *runner, tn_array *const *values) {
    Caffe *caffe = &runner->session->caffe;
    const CaffeNet *net = &runner->net;
    tn_array *sum = tn_full(caffe->context, caffe_dtype(caffe), TN_NO_DIMS, 0);
    bool has_loss = false;
    for (int i = 0; i < net->values.count; i++) {
        if (net->values.at[i].loss_weight == 0)
            continue;
        sum = tn_add(sum, tn_mul_scalar(tn_sum(values[i], TN_NO_DIMS, false), net->values.at[i].loss_weight));
        has_loss = true;
    }
    CAFFE_REQUIRE(caffe, has_loss || runner->goal != GOAL_LEARN, "%s: the net has no loss to train on", net->file.path);
    for (int i = 0; !has_loss && runner->goal == GOAL_GRADIENTS && i < net->outputs.count; i++)
        sum = tn_add(sum, tn_sum(values[net->outputs.at[i]], TN_NO_DIMS, false));
    return sum;
}

static void output_gradients(Runner *runner, tn_array *loss) {
    tn_params *params = runner->session->params;
    int count = 0;
    tn_array **weights = ARENA_NEW(&runner->session->caffe.scratch, tn_array *, 2 * tn_params_count(params));
    for (int i = 0; i < tn_params_count(params); i++)
        if (tn_params_learns(params, i))
            weights[count++] = tn_params_array(params, i);
    if (count > 0 && tn_gradients(loss, weights, count, weights + count) == TN_OK)
        for (int i = 0; i < count; i++)
            tn_step_output(runner->step, weights[count + i]);
}

void runner_build(Runner *runner, Goal goal) {
    Session *session = runner->session;
    Caffe *caffe = &session->caffe;
    size_t scope = tn_scope_begin(caffe->context);
    tn_step_free(runner->step);
    runner->step = tn_step_create(caffe->context);
    runner->goal = goal;
    int ranks = tn_group_size(session->options.group);
    tn_params_begin(session->params, runner->training);
    CaffePass pass = {caffe,           &runner->net,        &session->weights,
                      session->params, .keeps_state = true, .may_read_inputs = true};
    tn_array **values = caffe_build(&pass, runner->inputs), *loss = objective(runner, values);
    runner->is_for_batch = pass.read_inputs;
    runner->loss = tn_step_output(runner->step, loss);
    for (int i = 0; i < runner->net.outputs.count; i++)
        runner->outputs[i] = tn_step_output(runner->step, values[runner->net.outputs.at[i]]);
    if (goal == GOAL_GRADIENTS)
        output_gradients(runner, loss);
    if (goal == GOAL_LEARN)
        tn_loop_minimize(&session->loop, session->optimizer, runner->step,
                         ranks > 1 ? tn_mul_scalar(loss, 1.0 / ranks) : loss);
    else
        tn_params_commit(session->params, runner->step);
    tn_scope_end(caffe->context, scope);
    caffe_check(caffe);
    if (session->weights.saved.count > 0)
        caffe_weights_report(caffe, &session->weights);
}

/* ---- Running ---- */

void runner_run(Runner *runner) {
    Caffe *caffe = &runner->session->caffe;
    bool learns = runner->goal == GOAL_LEARN;
    caffe->path = runner->net.file.path;
    for (int i = 0; !runner->is_fed && i < runner->net.layers.count; i++) {
        caffe->place = runner->net.layers.at[i].place;
        if (runner->feeds[i])
            caffe_feed_next(caffe, runner->feeds[i], learns ? tn_group_size(runner->session->options.group) - 1 : 0);
    }
    caffe->path = caffe->place = NULL;
    if (runner->is_for_batch && !runner->is_fed)
        runner_build(runner, runner->goal);
    runner->is_fed = false;
    if (learns)
        tn_loop_run_step(&runner->session->loop, runner->step);
    else
        tn_step_run(runner->step);
    caffe_check(caffe);
}

static void check_read(const Runner *runner) {
    Caffe *caffe = &runner->session->caffe;
    /* The engine checks indices, and says no more than that one was out of range. */
    if (tn_error(caffe->context) == TN_ERROR_ARGUMENT)
        error_prefix(context_error(caffe->context), "%s: a label or an index in the data doesn't fit the net",
                     runner->net.file.path);
    caffe_check(caffe);
}

double runner_loss(Runner *runner) {
    double loss = tn_item(runner->loss);
    check_read(runner);
    return loss;
}

/* The numbers of all the outputs in a row. */
typedef struct Numbers {
    double *at;
    int64_t count;
} Numbers;

static int64_t count_numbers(const Runner *runner) {
    int64_t count = 0;
    for (int i = 0; i < runner->net.outputs.count; i++)
        count += tn_size(runner->outputs[i]);
    return count;
}

/* The numbers are in `scratch`, which this empties first. */
static Numbers read_outputs(Runner *runner) {
    Arena *scratch = &runner->session->caffe.scratch;
    arena_free(scratch);
    Numbers numbers = {ARENA_NEW(scratch, double, count_numbers(runner)), 0};
    for (int i = 0; i < runner->net.outputs.count; i++) {
        tn_array *output = runner->outputs[i];
        size_t count = (size_t)tn_size(output), size = tn_dtype_size(tn_type(output));
        void *values = arena_alloc(scratch, count, size);
        tn_read(output, values, count * size);
        for (size_t j = 0; j < count; j++)
            numbers.at[numbers.count++] = size == sizeof(double) ? ((double *)values)[j] : ((float *)values)[j];
    }
    check_read(runner);
    return numbers;
}

static void report_numbers(Runner *runner, const double *numbers, tn_caffe_report report) {
    const CaffeNet *net = &runner->net;
    for (int i = 0; i < net->outputs.count; i++) {
        const CaffeValue *value = &net->values.at[net->outputs.at[i]];
        report.name = value->name;
        report.type = value->producer < 0 ? "Input" : net->layers.at[value->producer].kind->type;
        report.loss_weight = value->loss_weight;
        for (int64_t j = 0; j < tn_size(runner->outputs[i]); j++, report.index++) {
            report.value = numbers[report.index];
            session_report(runner->session, report);
        }
    }
}

double runner_accuracy(const Runner *runner) {
    const CaffeNet *net = &runner->net;
    for (int64_t i = 0, index = 0; i < net->outputs.count; index += tn_size(runner->outputs[i++])) {
        int producer = net->values.at[net->outputs.at[i]].producer;
        if (producer >= 0 && index < runner->mean_count && strcmp(net->layers.at[producer].kind->type, "Accuracy") == 0)
            return runner->means[index];
    }
    return NAN;
}

void runner_report_outputs(Runner *runner, tn_caffe_report report) {
    report_numbers(runner, read_outputs(runner).at, report);
}

void runner_test(Runner *runner, int net, int64_t batches, bool each_batch) {
    Session *session = runner->session;
    Caffe *caffe = &session->caffe;
    if (!runner->means) {
        runner->mean_count = count_numbers(runner);
        runner->means = ARENA_NEW(&caffe->arena, double, runner->mean_count);
    }
    memset(runner->means, 0, (size_t)runner->mean_count * sizeof *runner->means);
    double loss = 0;
    session_report(session, (tn_caffe_report){TN_CAFFE_TEST_START, .net = net});
    for (int64_t batch = 0; batch < batches; batch++) {
        if (session->wants_stop)
            return;
        runner_run(runner);
        loss += runner_loss(runner);
        Numbers numbers = read_outputs(runner);
        CAFFE_REQUIRE(caffe, numbers.count == runner->mean_count,
                      "%s: the outputs change size from batch to batch, so they have no mean", runner->net.file.path);
        for (int64_t i = 0; i < numbers.count; i++)
            runner->means[i] += numbers.at[i];
        if (each_batch)
            report_numbers(runner, numbers.at, (tn_caffe_report){TN_CAFFE_BATCH_OUTPUT, .iteration = batch});
        session_report(session, (tn_caffe_report){.event = TN_CAFFE_PROGRESS});
    }
    for (int64_t i = 0; i < runner->mean_count; i++)
        runner->means[i] /= (double)batches;
    runner->mean_loss = loss / (double)batches;
    session_report(session, (tn_caffe_report){TN_CAFFE_TEST_LOSS, .net = net, .value = runner->mean_loss});
    report_numbers(runner, runner->means, (tn_caffe_report){TN_CAFFE_TEST_OUTPUT, .net = net});
}
