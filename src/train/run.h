/* One call of tn_train: what its parts share. */
#ifndef TENON_TRAIN_RUN_H
#define TENON_TRAIN_RUN_H

#include "data/pictures/cache.h"
#include "train/inputs/augment.h"
#include "train/inputs/feed.h"
#include "train/loop.h"
#include "train/scoring/scores.h"

/* The compiled steps, and the arrays that only they use. */
typedef struct Steps {
    size_t scope;
    Feed feed;
    tn_optimizer *optimizer;
    tn_step *whole;
    tn_step *padded; /* for a net with batch statistics, which must leave the padding out; else NULL */
    tn_array *rate;
    /* This epoch's sums, for each row of the batch: no launch is spent on adding rows up. */
    tn_array *loss_sums, *right_sums;
} Steps;

/* What a run must be able to put back. */
typedef struct Backup {
    bool is_settled;    /* `out` was looked at, before its first write */
    const char *path;   /* of a copy of the model that was there; NULL if there was none */
    bool resumed;       /* the run went on from that model */
    double first_loss;  /* of the run's first step */
    bool out_is_sound;  /* the last checkpoint is no worse than that */
    tn_context *host;   /* holds `weights` */
    tn_params *weights; /* of a trained model, as they were at the start */
} Backup;

typedef struct Checkpoint {
    TensorFile file; /* no header if there is nothing to resume */
    void *received;  /* the bytes, on ranks other than the first */
} Checkpoint;

typedef struct Run {
    tn_context *context;
    Error *error;
    Arena arena;
    tn_model *model;
    tn_data *train, *validation;
    tn_data *fed, *scored; /* the run's own views of those two, which keep decoded pictures */
    CacheBudget budget;
    tn_train_options options; /* with the defaults filled in */
    tn_schedule schedule;
    Augmentation augmentation;
    const char *sheet;    /* of augmented examples, for the report; NULL until it is made */
    uint64_t fingerprint; /* of the training data */
    bool takes_leading;   /* that data has its indices swapped, for a checkpoint */

    const double *class_weights; /* or NULL; as in Scores */
    int64_t class_weight_count;

    Checkpoint checkpoint; /* until the steps have their state */
    Backup backup;

    Steps steps;
    Inference validator;
    Scores scores; /* of the kept epoch, or of the last */

    tn_loop loop;
    float *sums;     /* room for steps_read_sums */
    tn_params *best; /* the weights of the loop's best epoch */
} Run;

static inline bool run_leads(const Run *run) {
    return tn_group_rank(run->options.group) == 0;
}

static inline bool run_is_resident(const Run *run) {
    return !run->options.stream && tn_group_size(run->options.group) == 1 &&
           feed_can_be_resident(run->context, run->fed);
}

/* ---- defaults.c ---- */

/* Checks the options, and fills in what they leave open. */
tn_status run_choose_defaults(Run *run);
tn_optimizer *run_create_optimizer(const Run *run, int64_t batch);
int64_t count_trainable(const tn_params *params);

/* ---- caching.c ---- */

/* Sets `fed`. */
tn_status run_open_fed(Run *run);
/* Gives the open validator what is left of the budget. */
tn_status run_cache_validation(Run *run);

/* ---- class_weights.c ---- */

/* Works out the weights that the options ask for, or else warns of imbalance. */
tn_status run_weigh_classes(Run *run);

/* ---- steps.c ---- */

/* Builds and compiles the steps. If memory lacks, the error says which batch size fits. */
tn_status steps_open(Run *run);
void steps_close(Run *run);
tn_status steps_run(Run *run);
/* The rows' sums over all ranks: `options.batch` losses, then as many counts of right answers. */
tn_status steps_read_sums(Run *run, float *sums);
/* The reverse; NULL stands for zeros. */
tn_status steps_write_sums(Run *run, const float *sums);

/* ---- checkpoint.c ---- */

/* Opens `out` if the run is to resume from it, and restores the model and the position. */
tn_status checkpoint_open(Run *run, Checkpoint *checkpoint);
/* Restores the rest, once the steps exist. */
tn_status checkpoint_restore_state(Run *run, const Checkpoint *checkpoint);
void checkpoint_close(Checkpoint *checkpoint);
tn_status checkpoint_save(Run *run);

/* ---- outputs.c ---- */

/* Fails unless `out` and `report` can be written, and would destroy nothing that the run reads, nor another model. */
tn_status outputs_check(Run *run);
/* Copies the weights of a trained model aside. */
tn_status backup_weights(Run *run);
/* Before each write of `out`: copies the model that was there aside, the first time. */
tn_status backup_out(Run *run);
/* When the run is over: drops the copies, or puts them back, as its error decides. */
void backup_settle(Run *run);

/* ---- ranks.c ---- */

/* Fails on all ranks unless they have the same net, data and settings. */
tn_status ranks_check_alike(Run *run);

/* ---- report.c ---- */

tn_status report_write(Run *run);

/* ---- report/augmented.c ---- */

/* That section of the page, or "". The run owns it. */
const char *report_augmented(Run *run);

#endif
