/* The parts of tenon train: its flags, its output, and the work between them. */
#ifndef TENON_CLI_TRAIN_TRAIN_H
#define TENON_CLI_TRAIN_TRAIN_H

#include "common/inputs.h"
#include "common/scores.h"

enum { FLAG_SETTINGS = TN_WARMUP + 1 };

typedef struct TrainFlags {
    const char *net, *pretrained, *data, *validation;
    double validation_share;
    int64_t limit;
    bool independent;
    Words freeze, train_only;
    InputFlags inputs;
    tn_model_options model;
    tn_train_options train;
    tn_setting_value settings[FLAG_SETTINGS];
} TrainFlags;

/* False after --help or wrong usage. */
bool parse_train_flags(Cli *cli, TrainFlags *flags);

typedef struct TrainDisplay {
    Cli *cli;
    const TrainFlags *flags;
    tn_model *model;
    int64_t examples, validation_examples, parameters;
    double start, logged_at;
    tn_progress last;
    SetScores scores; /* of the validation set, once the run has finished */
} TrainDisplay;

/* A tn_progress_handler, whose user is a TrainDisplay. It asks to stop after a signal. */
bool show_training(const tn_progress *progress, void *user);
void print_train_summary(const TrainDisplay *display, bool interrupted);

#endif
