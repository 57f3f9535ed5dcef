/* tn_caffe_train: a solver, as settings and callbacks of the training loop. An epoch is the iterations between two
 * tests. */
#include "train/caffe/solver.h"

#include "base/integer.h"

#include <math.h>

/* ---- Training ---- */

static bool is_due(const Solver *solver, const char *interval) {
    return solver_option(solver, interval) > 0 && solver->session->iteration % solver_option(solver, interval) == 0;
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
    int64_t now = solver->session->iteration, next = solver_option(solver, "max_iter") - 1;
    if (solver_option(solver, "display") > 0)
        next = min64(next, round_up(now, solver_option(solver, "display")));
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
    int64_t runs = solver_option(solver, "iter_size");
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
    if (is_due(solver, "test_interval") &&
        (solver->session->iteration > 0 || solver_option(solver, "test_initialization")))
        test_all(solver);
}

static void save_last(void *argument) {
    Solver *solver = argument;
    if (!solver->is_saved && solver_option(solver, "snapshot_after_train"))
        take_snapshot(solver);
}

/* After the last iteration, a snapshot and the loss come before the test. */
static void end_stretch(void *argument) {
    Solver *solver = argument;
    Session *session = solver->session;
    if (session->iteration < solver_option(solver, "max_iter")) {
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
                   ((Solver *)solver)->first_iteration < solver_option(solver, "max_iter") ? test_if_due : end_stretch);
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

void solver_open_loop(Solver *solver) {
    Session *session = solver->session;
    int64_t end = solver_option(solver, "max_iter"), done = session->iteration;
    int64_t steps = pb_count(solver->file.root, "test_iter") ? solver_option(solver, "test_interval") : max64(end, 1);
    int64_t batch =
        solver->train->net.inputs.count ? clamp64(tn_dim(solver->train->inputs[0], 0), 1, FEED_MAX_BATCH) : 1;
    loop_open(
        &session->loop, solver->caffe->context,
        (tn_loop_options){.epochs = ceil_div(end, steps),
                          .steps = steps,
                          .batch = batch * solver_option(solver, "iter_size") * tn_group_size(session->options.group),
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

static void train(void *argument) {
    Session *session = argument;
    Solver solver = {.session = session, .caffe = &session->caffe, .is_saved = session->options.snapshot != NULL};
    solver_set_up(&solver);
    if (tn_loop_run(&session->loop) == TN_ERROR_INTERRUPTED)
        tn_clear_error(session->caffe.context); /* to a solver, stopping is no failure */
    caffe_check(solver.caffe);
    save_last(&solver);
}

tn_status tn_caffe_train(tn_context *context, const char *solver, const tn_caffe_options *options) {
    return session_call(context, solver, options, train);
}
