/* deepcl_train: its settings, and the state that its parts share. */
#ifndef TENON_CLI_COMPAT_DEEPCL_TRAIN_H
#define TENON_CLI_COMPAT_DEEPCL_TRAIN_H

#include "compat/deepcl.h"

typedef enum Trainer { SGD, ANNEAL, NESTEROV, ADAGRAD, RMSPROP, ADADELTA } Trainer;

/* Named as their keys. */
typedef struct Settings {
    const char *datadir, *trainfile, *validatefile, *dataset, *netdef, *weightsfile;
    const char *normalization, *weightsinitializer, *trainer, *report;
    int64_t gpuindex, numtrain, numtest, batchsize, numepochs, loadweights, normalizationexamples, loadondemand;
    int64_t filereadbatches, multinet, dumptimings, seed, ranks;
    double writeweightsinterval, normalizationnumstds, initialweights, learningrate, momentum, weightdecay, rho, anneal;
} Settings;

typedef struct Training {
    Cli *cli;
    Settings settings;
    Trainer trainer;
    bool normalizes_range, initializes_uniformly;
    tn_data *train, *test; /* `test` may be NULL */
    int64_t train_count, test_count;
    tn_params *params;
    tn_optimizer *optimizer;
    tn_array *rate; /* stored */
    tn_deepcl_state state;
    bool has_saved, has_diverged;
} Training;

/* ---- In deepcl_setup.c. False after an error, which has been printed unless it is the context's ---- */

bool deepcl_read_settings(Training *training);
/* Opens the data, and creates the parameters, the optimiser and the state, resuming if asked to. */
bool deepcl_set_up(Training *training);
/* The logits for raw images: [batch, classes], or [batch, classes, members] for a multinet. */
tn_array *deepcl_logits(const Training *training, tn_array *images);
/* A stored batch of the set's inputs. */
tn_array *deepcl_batch(const Training *training, const tn_data *data, int64_t count);

#endif
