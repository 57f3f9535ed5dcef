/* A solver's update rule and rate policy. */
#include "train/caffe/solver.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

/* In the order of the solver_type enum. */
enum { SGD, NESTEROV, ADAGRAD, RMSPROP, ADADELTA, ADAM };
static const Method methods[] = {
    {"SGD", "sgd", {"momentum."}},
    {"Nesterov", "nesterov", {"momentum."}},
    {"AdaGrad", "adagrad", {"squares."}},
    {"RMSProp", "rmsprop", {"squares."}},
    {"AdaDelta", "adadelta", {"squares.", "deltas."}},
    {"Adam", "adam", {"momentum.", "squares."}},
};

static bool option_is(const Solver *solver, const char *name, const char *value) {
    return strcmp(pb_string(solver->file.root, name), value) == 0;
}

static int find_method(Solver *solver) {
    PbMessage options = solver->file.root;
    int64_t numbered = pb_has(options, "solver_type") ? pb_int(options, "solver_type") : -1;
    CAFFE_REQUIRE(solver->caffe, numbered < 0 || !pb_has(options, "type"), "give type or solver_type, not both");
    for (int i = 0; i < COUNT_OF(methods); i++)
        if (numbered < 0 ? option_is(solver, "type", methods[i].type) : numbered == i)
            return i;
    caffe_fail(solver->caffe, TN_ERROR_UNSUPPORTED,
               "there is no solver of type '%.60s'; use SGD, Nesterov, AdaGrad, RMSProp, AdaDelta or Adam",
               pb_string(options, "type"));
}

/* Passes an option on, and names it if the optimiser refuses the value. */
static void pass_on(Solver *solver, tn_setting setting, const char *name) {
    solver->caffe->place = name;
    tn_optimizer_set(solver->session->optimizer, setting, pb_real(solver->file.root, name));
    caffe_check(solver->caffe);
    solver->caffe->place = NULL;
}

static void set_rule(Solver *solver, int method) {
    tn_optimizer *optimizer = solver->session->optimizer;
    bool lacks_momentum = method == ADAGRAD || method == RMSPROP;
    CAFFE_REQUIRE(solver->caffe, !lacks_momentum || pb_real(solver->file.root, "momentum") == 0,
                  "the %s solver takes no momentum", methods[method].type);
    pass_on(solver, method == ADADELTA ? TN_SQUARE_DECAY : TN_MOMENTUM, "momentum");
    if (method == RMSPROP || method == ADAM)
        pass_on(solver, TN_SQUARE_DECAY, method == ADAM ? "momentum2" : "rms_decay");
    pass_on(solver, TN_EPSILON, "delta");
    tn_optimizer_set(optimizer, TN_RATE_IN_MOMENTUM, 1);
    tn_optimizer_set(optimizer, TN_LEGACY_EPSILON, method == ADAM);
}

void solver_start_method(Solver *solver) {
    Caffe *caffe = solver->caffe;
    PbMessage options = solver->file.root;
    int method = find_method(solver);
    bool l1 = option_is(solver, "regularization_type", "L1");
    double runs = (double)pb_int(options, "iter_size"), limit = pb_real(options, "clip_gradients");
    CAFFE_REQUIRE(caffe, l1 || option_is(solver, "regularization_type", "L2"), "regularization_type is L1 or L2");
    solver_rate(solver, 0); /* checks the policy */
    solver->method = &methods[method];
    solver->rate = tn_zeros(caffe->context, caffe_dtype(caffe), TN_NO_DIMS);
    solver->session->optimizer = tn_optimizer_create(solver->session->params, methods[method].optimizer, 1);
    tn_optimizer_set_rate(solver->session->optimizer, solver->rate);
    set_rule(solver, method);
    pass_on(solver, l1 ? TN_L1_DECAY : TN_WEIGHT_DECAY, "weight_decay");
    tn_optimizer_set(solver->session->optimizer, TN_ACCUMULATE, runs);
    /* Caffe clips the sum of the batches' gradients, and the optimiser their mean. To it, 0 means no limit. */
    if (limit >= 0 && isfinite(limit))
        tn_optimizer_set(solver->session->optimizer, TN_CLIP_NORM, fmax(limit / runs, 1e-30));
    caffe_check(caffe);
}

int64_t solver_rate_steps(const Solver *solver, int64_t iteration) {
    PbMessage options = solver->file.root;
    if (option_is(solver, "lr_policy", "step"))
        return iteration / max64(pb_int(options, "stepsize"), 1);
    int64_t steps = 0;
    for (size_t i = 0; option_is(solver, "lr_policy", "multistep") && i < pb_count(options, "stepvalue"); i++)
        steps += iteration >= pb_int_at(options, "stepvalue", i);
    return steps;
}

double solver_rate(Solver *solver, int64_t iteration) {
    PbMessage options = solver->file.root;
    double base = pb_real(options, "base_lr"), gamma = pb_real(options, "gamma"), power = pb_real(options, "power");
    double t = (double)iteration, stepsize = (double)pb_int(options, "stepsize");
    bool is_step = option_is(solver, "lr_policy", "step");
    CAFFE_REQUIRE(solver->caffe, !is_step || stepsize > 0, "the step policy needs a stepsize above 0");
    if (option_is(solver, "lr_policy", "fixed"))
        return base;
    if (is_step || option_is(solver, "lr_policy", "multistep"))
        return base * pow(gamma, (double)solver_rate_steps(solver, iteration));
    if (option_is(solver, "lr_policy", "exp"))
        return base * pow(gamma, t);
    if (option_is(solver, "lr_policy", "inv"))
        return base * pow(1 + gamma * t, -power);
    if (option_is(solver, "lr_policy", "poly"))
        return base * pow(1 - t / fmax((double)pb_int(options, "max_iter"), 1), power);
    if (option_is(solver, "lr_policy", "sigmoid"))
        return base / (1 + exp(-gamma * (t - stepsize)));
    caffe_fail(solver->caffe, TN_ERROR_FORMAT,
               "lr_policy is fixed, step, multistep, exp, inv, poly or sigmoid, not '%.60s'",
               pb_string(options, "lr_policy"));
}
