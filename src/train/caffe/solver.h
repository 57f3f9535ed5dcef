/* A solver at work. */
#ifndef TENON_TRAIN_CAFFE_SOLVER_H
#define TENON_TRAIN_CAFFE_SOLVER_H

#include "train/caffe/runner.h"

/* One of Caffe's six solvers, as one of Tenon's optimisers. */
typedef struct Method {
    const char *type, *optimizer;
    const char *history[2]; /* the optimiser's state behind each run of history blobs; the second may be NULL */
} Method;

typedef struct Solver {
    Session *session;
    Caffe *caffe;
    CaffeFile file;
    const Method *method;
    tn_array *rate; /* stored */
    Runner *train;
    LIST(Runner *) tests;
    const char *prefix; /* of snapshots */
    PbWriter *writer;   /* for them */
    double *losses;     /* of the last iterations, as a ring */
    int64_t loss_count, first_iteration;
    bool is_saved;          /* as it is now */
    int64_t measured_steps; /* of this epoch, at the loop's last look */
} Solver;

static inline int64_t solver_option(const Solver *solver, const char *name) {
    return pb_int(solver->file.root, name);
}

/* Gives the session's loop the solver's settings and callbacks, once the training net is open. */
void solver_open_loop(Solver *solver);

/* ---- In setup.c ---- */

void solver_set_up(Solver *solver);

/* ---- In method.c ---- */

/* Sets `method` and `rate`, and creates the session's optimiser. */
void solver_start_method(Solver *solver);
double solver_rate(Solver *solver, int64_t iteration);
/* How often the step or multistep policy has cut the rate. */
int64_t solver_rate_steps(const Solver *solver, int64_t iteration);

/* ---- In snapshot.c ---- */

/* Sets `prefix`, and checks that snapshots can be written if they are going to be. */
void snapshot_prepare(Solver *solver);
void snapshot_write(Solver *solver);
/* The .caffemodel that goes with a state. */
const char *snapshot_weights(Caffe *caffe, CaffeFile state);
/* Gives the optimiser, whose step is built, its history back. */
void snapshot_restore(Solver *solver, CaffeFile state);

#endif
