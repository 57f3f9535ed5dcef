/* The test and time commands. */
#include "train/caffe/runner.h"

enum { USUAL_ITERATIONS = 50 };

static int64_t iterations_of(const Session *session) {
    return session->options.iterations > 0 ? session->options.iterations : USUAL_ITERATIONS;
}

static Runner *open_net(Session *session, bool training) {
    Caffe *caffe = &session->caffe;
    CaffeFile file = caffe_open(caffe, &caffe_net_schema, session->path);
    CaffeState state = {0};
    caffe_state_merge(caffe, &state, pb_message(file.root, "state"));
    session_add_state(session, &state);
    state.training = training;
    session_start(session, 0, session->options.weights);
    return runner_open(session, file, &state, 0);
}

static void test_net(void *argument) {
    Session *session = argument;
    Runner *runner = open_net(session, false);
    runner_build(runner, GOAL_FORWARD);
    caffe_weights_report(&session->caffe, &session->weights);
    runner_test(runner, 0, iterations_of(session), true);
}

static void time_goal(Runner *runner, Goal goal, tn_caffe_event event) {
    Session *session = runner->session;
    runner_build(runner, goal);
    tn_step_run(runner->step); /* compiles */
    runner_loss(runner);
    double start = os_seconds();
    for (int64_t i = 0; i < iterations_of(session) && !tn_error(session->caffe.context); i++)
        tn_step_run(runner->step);
    runner_loss(runner);
    session_report(session, (tn_caffe_report){event, .value = (os_seconds() - start) / (double)iterations_of(session)});
}

static void time_net(void *argument) {
    Session *session = argument;
    Runner *runner = open_net(session, !session->options.test_phase);
    time_goal(runner, GOAL_FORWARD, TN_CAFFE_FORWARD_TIME);
    if (!session->wants_stop)
        time_goal(runner, GOAL_GRADIENTS, TN_CAFFE_TOTAL_TIME);
}

tn_status tn_caffe_test(tn_context *context, const char *net, const tn_caffe_options *options) {
    return session_call(context, net, options, test_net);
}

tn_status tn_caffe_time(tn_context *context, const char *net, const tn_caffe_options *options) {
    return session_call(context, net, options, time_net);
}
