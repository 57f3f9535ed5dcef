/* tn_caffe_train: a solver, as settings and callbacks of the training loop. An epoch is the iterations between two
 * tests. */
#include "train/caffe/solver.h"

#include "base/integer.h"
#include "nn/params.h"

#include <math.h>

enum { MAX_AVERAGED_LOSSES = 1 << 20, MAX_TEST_NETS = 100 };

static int64_t option(const Solver *solver, const char *name) {
    return pb_int(solver->file.root, name);
}

/* ---- The solver's file ---- */

/* The net that an entry of the solver holds, or names. */
static CaffeFile net_at(Solver *solver, const char *field, size_t index) {
    PbMessage inner = pb_message_at(solver->file.root, field, index);
    if (inner.schema)
        return (CaffeFile){solver->file.path, inner, solver->file.text};
    solver->caffe->path = solver->file.path;
    CaffeFile file = caffe_open(solver->caffe, &caffe_net_schema, pb_string_at(solver->file.root, field, index));
    solver->caffe->path = NULL;
    return file;
}

static const char *training_field(Solver *solver) {
    static const char *const fields[] = {"net", "net_param", "train_net", "train_net_param"};
    const char *found = NULL;
    int count = 0;
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (pb_has(solver->file.root, fields[i])) {
            found = fields[i];
            count++;
        }
    CAFFE_REQUIRE(solver->caffe, found && count == 1,
                  "a solver needs exactly one of net, net_param, train_net and train_net_param");
    return found;
}

static void check_options(Solver *solver) {
    Caffe *caffe = solver->caffe;
    PbMessage options = solver->file.root;
    size_t tests = pb_count(options, "test_iter"), states = pb_count(options, "test_state");
    size_t named = pb_count(options, "test_net_param") + pb_count(options, "test_net");
    bool net_serves_both = pb_has(options, "net") || pb_has(options, "net_param");
    training_field(solver);
    CAFFE_REQUIRE(caffe, net_serves_both ? tests >= named : tests == named, "each test net needs one test_iter");
    CAFFE_REQUIRE(caffe, tests <= MAX_TEST_NETS, "a solver has at most %d test nets", MAX_TEST_NETS);
    CAFFE_REQUIRE(caffe, !states || states == tests, "give one test_state for each test_iter, or none");
    CAFFE_REQUIRE(caffe, !tests || option(solver, "test_interval") > 0, "test_iter needs a test_interval above 0");
    for (size_t i = 0; i < tests; i++)
        CAFFE_REQUIRE(caffe, pb_int_at(options, "test_iter", i) >= 0, "test_iter can't be negative");
    CAFFE_REQUIRE(caffe, option(solver, "max_iter") >= 0, "max_iter can't be negative");
    CAFFE_REQUIRE(caffe, option(solver, "iter_size") >= 1, "iter_size must be at least 1");
    CAFFE_REQUIRE(caffe, option(solver, "average_loss") >= 1 && option(solver, "average_loss") <= MAX_AVERAGED_LOSSES,
                  "average_loss must be from 1 to %d", MAX_AVERAGED_LOSSES);
}

static CaffeState state_for(Solver *solver, CaffeFile net, bool training, PbMessage own) {
    CaffeState state = {.training = training};
    caffe_state_merge(solver->caffe, &state, pb_message(net.root, "state"));
    caffe_state_merge(solver->caffe, &state, own);
    return state;
}

/* ---- Training ---- */

static bool is_due(const Solver *solver, const char *interval) {
    return option(solver, interval) > 0 && solver->session->iteration % option(solver, interval) == 0;
}

static void test_all(Solver *solver) {
    for (int i = 0; i < solver->tests.count && !solver->session->wants_stop; i++) {
        int64_t batches = pb_int_at(solver->file.root, "test_iter", (size_t)i);
        if (batches > 0)
            runner_test(solver->tests.at[i], i, batches, false);
        if (batches > 0 && i == 0 && !solver->session->wants_stop) {
            solver->session->loop.progress.loss = solver->tests.at[0]->mean_loss;
            solver->session->loop.progress.accuracy = runner_accuracy(solver->tests.at[0]);
        }
    }
}

static double finite_loss(Solver *solver) {
    double loss = runner_loss(solver->train);
    if (!isfinite(loss))
        caffe_fail(solver->caffe, TN_ERROR_NUMERIC,
                   "the loss is no longer finite at iteration %lld; try a lower base_lr, or clip_gradients",
                   (long long)solver->session->iteration);
    return loss;
}

/* Whether this iteration's loss counts towards one that is reported. Reading it makes the host wait. */
static bool needs_loss(const Solver *solver) {
    int64_t now = solver->session->iteration, next = option(solver, "max_iter") - 1;
    if (option(solver, "display") > 0)
        next = min64(next, round_up(now, option(solver, "display")));
    return next - now < solver->loss_count;
}

/* The mean loss of the last iterations before `end`. */
static void report_loss(Solver *solver, int64_t end) {
    int64_t count = min64(solver->loss_count, end - solver->first_iteration);
    double sum = 0;
    for (int64_t i = end - count; i < end; i++)
        sum += solver->losses[i % solver->loss_count];
    if (count > 0)
        session_report(solver->session, (tn_caffe_report){TN_CAFFE_LOSS, .value = sum / (double)count});
}

static void take_snapshot(Solver *solver) {
    Session *session = solver->session;
    if (session->iteration > solver->first_iteration)
        finite_loss(solver);
    session->wants_snapshot = false;
    solver->is_saved = true;
    if (loop_leads(&session->loop))
        snapshot_write(solver);
}

static void iterate(void *argument) {
    Solver *solver = argument;
    Session *session = solver->session;
    int64_t runs = option(solver, "iter_size");
    double rate = solver_rate(solver, session->iteration), loss = 0;
    float narrow_rate = (float)rate;
    if (tn_type(solver->rate) == TN_F64)
        tn_write(solver->rate, &rate, sizeof rate);
    else
        tn_write(solver->rate, &narrow_rate, sizeof narrow_rate);
    for (int64_t i = 0; i < runs; i++) {
        runner_run(solver->train);
        loss += needs_loss(solver) ? finite_loss(solver) : 0;
    }
    solver->losses[session->iteration % solver->loss_count] = loss / (double)runs;
    if (is_due(solver, "display")) {
        report_loss(solver, session->iteration + 1);
        runner_report_outputs(solver->train, (tn_caffe_report){.event = TN_CAFFE_TRAIN_OUTPUT});
        session_report(session, (tn_caffe_report){TN_CAFFE_RATE, .value = rate});
    }
    session->iteration++;
    session->loop.progress.rate = rate;
    solver->is_saved = false;
    session_report(session, (tn_caffe_report){.event = TN_CAFFE_PROGRESS});
    if (is_due(solver, "snapshot") || session->wants_snapshot)
        take_snapshot(solver);
}

/* The last loss stands for its whole burst. */
static void sample_loss(void *argument) {
    Solver *solver = argument;
    tn_progress *now = &solver->session->loop.progress;
    double before = solver->measured_steps ? now->train_loss * (double)solver->measured_steps : 0;
    now->train_loss = (before + finite_loss(solver) * (double)(now->step - solver->measured_steps)) / (double)now->step;
    solver->measured_steps = now->step % now->steps;
}

static void test_if_due(void *argument) {
    Solver *solver = argument;
    if (is_due(solver, "test_interval") && (solver->session->iteration > 0 || option(solver, "test_initialization")))
        test_all(solver);
}

static void save_last(void *argument) {
    Solver *solver = argument;
    if (!solver->is_saved && option(solver, "snapshot_after_train"))
        take_snapshot(solver);
}

/* After the last iteration, a snapshot and the loss come before the test. */
static void end_stretch(void *argument) {
    Solver *solver = argument;
    Session *session = solver->session;
    if (session->iteration < option(solver, "max_iter")) {
        test_if_due(solver);
        return;
    }
    save_last(solver);
    if (!session->wants_stop)
        report_loss(solver, session->iteration);
    if (is_due(solver, "test_interval"))
        test_all(solver);
}

/* ---- The loop ---- */

/* A failure must not jump past the loop. */
static bool guarded(Solver *solver, void (*work)(void *solver)) {
    tn_status status = caffe_guard(solver->caffe, work, solver);
    solver->session->loop.stop |= solver->session->wants_stop;
    return status == TN_OK;
}

static bool on_start(tn_progress *progress, void *solver) {
    (void)progress;
    return guarded(solver,
                   ((Solver *)solver)->first_iteration < option(solver, "max_iter") ? test_if_due : end_stretch);
}

static bool on_step(tn_progress *progress, void *solver) {
    (void)progress;
    return guarded(solver, iterate);
}

static bool on_measure(tn_progress *progress, void *solver) {
    (void)progress;
    return guarded(solver, sample_loss);
}

static bool on_end_epoch(tn_progress *progress, void *solver) {
    (void)progress;
    return guarded(solver, end_stretch);
}

static bool on_progress(const tn_progress *progress, void *solver) {
    Session *session = ((Solver *)solver)->session;
    const tn_caffe_options *options = &session->options;
    session->wants_stop |= options->on_progress && !options->on_progress(progress, options->user);
    return !session->wants_stop;
}

static void open_loop(Solver *solver) {
    Session *session = solver->session;
    int64_t end = option(solver, "max_iter"), done = session->iteration;
    int64_t steps = pb_count(solver->file.root, "test_iter") ? option(solver, "test_interval") : max64(end, 1);
    int64_t batch =
        solver->train->net.inputs.count ? clamp64(tn_dim(solver->train->inputs[0], 0), 1, FEED_MAX_BATCH) : 1;
    loop_open(&session->loop, solver->caffe->context,
              (tn_loop_options){.epochs = ceil_div(end, steps),
                                .steps = steps,
                                .batch = batch * option(solver, "iter_size") * tn_group_size(session->options.group),
                                .last_steps = end % steps,
                                .epoch = done < end ? done / steps : ceil_div(end, steps),
                                .step = done < end ? done % steps : 0,
                                .start = on_start,
                                .run_step = on_step,
                                .measure = on_measure,
                                .end_epoch = on_end_epoch,
                                .on_progress = on_progress,
                                .user = solver,
                                .report = session->options.report,
                                .title = solver->file.path,
                                .group = session->options.group});
    session->loop.params = session->params;
}

/* ---- Setting up ---- */

static void open_training_net(Solver *solver, CaffeFile net) {
    Session *session = solver->session;
    CaffeState state = state_for(solver, net, true, pb_message(solver->file.root, "train_state"));
    session_add_state(session, &state);
    int64_t batches = session->iteration * option(solver, "iter_size");
    const tn_group *group = session->options.group;
    solver->train = runner_open(session, net, &state, batches * tn_group_size(group) + tn_group_rank(group));
    if (batches > 0)
        tn_fill(params_state(session->params, "random.step", "", TN_I32, TN_NO_DIMS, 0), (double)(batches % INT32_MAX));
    open_loop(solver);
    runner_build(solver->train, GOAL_LEARN);
}

static void open_test_nets(Solver *solver, CaffeFile training_net) {
    PbMessage options = solver->file.root;
    size_t inner = pb_count(options, "test_net_param"), named = inner + pb_count(options, "test_net");
    for (size_t i = 0; i < pb_count(options, "test_iter"); i++) {
        CaffeFile net = i < inner   ? net_at(solver, "test_net_param", i)
                        : i < named ? net_at(solver, "test_net", i - inner)
                                    : training_net;
        CaffeState state = state_for(solver, net, false, pb_message_at(options, "test_state", i));
        Runner *runner = runner_open(solver->session, net, &state, 0);
        runner_build(runner, GOAL_FORWARD);
        LIST_PUSH(&solver->caffe->arena, solver->tests, runner);
    }
}

/* A snapshot's weights come before those of the options, and those before the solver's. */
static void add_weights(Solver *solver, const CaffeFile *state) {
    Session *session = solver->session;
    const char *given = state ? snapshot_weights(solver->caffe, *state) : session->options.weights;
    caffe_weights_add_files(solver->caffe, &session->weights, given);
    for (size_t i = 0; !given && i < pb_count(solver->file.root, "weights"); i++)
        caffe_weights_add_files(solver->caffe, &session->weights, pb_string_at(solver->file.root, "weights", i));
}

static void set_up(Solver *solver) {
    Caffe *caffe = solver->caffe;
    Session *session = solver->session;
    solver->file = caffe_open(caffe, &caffe_solver_schema, session->path);
    session_start(session, (uint64_t)max64(option(solver, "random_seed"), 0), NULL);
    caffe->path = solver->file.path;
    check_options(solver);
    solver_start_method(solver);
    snapshot_prepare(solver);
    caffe->path = NULL;
    solver->loss_count = option(solver, "average_loss");
    solver->losses = ARENA_NEW(&caffe->arena, double, solver->loss_count);
    const char *resumed = session->options.snapshot;
    CaffeFile state = resumed ? caffe_open(caffe, &caffe_state_schema, resumed) : (CaffeFile){0};
    solver->first_iteration = session->iteration = pb_int(state.root, "iter");
    add_weights(solver, resumed ? &state : NULL);
    CaffeFile net = net_at(solver, training_field(solver), 0);
    open_training_net(solver, net);
    if (resumed)
        snapshot_restore(solver, state);
    open_test_nets(solver, net);
}

static void train(void *argument) {
    Session *session = argument;
    Solver solver = {.session = session, .caffe = &session->caffe, .is_saved = session->options.snapshot != NULL};
    set_up(&solver);
    if (tn_loop_run(&session->loop) == TN_ERROR_INTERRUPTED)
        tn_clear_error(session->caffe.context); /* to a solver, stopping is no failure */
    caffe_check(solver.caffe);
    save_last(&solver);
}

tn_status tn_caffe_train(tn_context *context, const char *solver, const tn_caffe_options *options) {
    return session_call(context, solver, options, train);
}
