/* From a solver's file to its nets, their weights and its method. */
#include "base/integer.h"
#include "nn/params.h"
#include "train/caffe/solver.h"

enum { MAX_AVERAGED_LOSSES = 1 << 20, MAX_TEST_NETS = 100 };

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
    CAFFE_REQUIRE(caffe, !tests || solver_option(solver, "test_interval") > 0,
                  "test_iter needs a test_interval above 0");
    for (size_t i = 0; i < tests; i++)
        CAFFE_REQUIRE(caffe, pb_int_at(options, "test_iter", i) >= 0, "test_iter can't be negative");
    CAFFE_REQUIRE(caffe, solver_option(solver, "max_iter") >= 0, "max_iter can't be negative");
    CAFFE_REQUIRE(caffe, solver_option(solver, "iter_size") >= 1, "iter_size must be at least 1");
    CAFFE_REQUIRE(caffe,
                  solver_option(solver, "average_loss") >= 1 &&
                      solver_option(solver, "average_loss") <= MAX_AVERAGED_LOSSES,
                  "average_loss must be from 1 to %d", MAX_AVERAGED_LOSSES);
}

static CaffeState state_for(Solver *solver, CaffeFile net, bool training, PbMessage own) {
    CaffeState state = {.training = training};
    caffe_state_merge(solver->caffe, &state, pb_message(net.root, "state"));
    caffe_state_merge(solver->caffe, &state, own);
    return state;
}

static void open_training_net(Solver *solver, CaffeFile net) {
    Session *session = solver->session;
    CaffeState state = state_for(solver, net, true, pb_message(solver->file.root, "train_state"));
    session_add_state(session, &state);
    int64_t batches = session->iteration * solver_option(solver, "iter_size");
    const tn_group *group = session->options.group;
    solver->train = runner_open(session, net, &state, batches * tn_group_size(group) + tn_group_rank(group));
    if (batches > 0)
        tn_fill(params_state(session->params, "random.step", "", TN_I32, TN_NO_DIMS, 0), (double)(batches % INT32_MAX));
    solver_open_loop(solver);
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

void solver_set_up(Solver *solver) {
    Caffe *caffe = solver->caffe;
    Session *session = solver->session;
    solver->file = caffe_open(caffe, &caffe_solver_schema, session->path);
    session_start(session, (uint64_t)max64(solver_option(solver, "random_seed"), 0), NULL);
    caffe->path = solver->file.path;
    check_options(solver);
    solver_start_method(solver);
    snapshot_prepare(solver);
    caffe->path = NULL;
    solver->loss_count = solver_option(solver, "average_loss");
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
