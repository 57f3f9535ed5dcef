/* The options with which train, eval and predict open their model and their data. */
#ifndef TENON_CLI_COMMON_INPUTS_H
#define TENON_CLI_COMMON_INPUTS_H

#include "common/cli.h"

typedef struct InputFlags {
    const char *weights, *mean, *deviation;
    const char *image_size, *decimal_mark;
    int64_t planes;
    bool regression;
    tn_data_options data;
} InputFlags;

enum { INPUT_OPTION_COUNT = 16 };

/* Fills a list for Usage's `more_options`, with its closing {0}. */
void list_input_options(InputFlags *flags, Option options[INPUT_OPTION_COUNT]);

/* Checks the flags, and completes their `data`. False after wrong usage. */
bool check_input_flags(Cli *cli, InputFlags *flags, tn_data_use use);

/* Opens NET with --weights, --mean and --std. `options` gives the rest. NULL with the context's error. */
tn_model *open_model(Cli *cli, const char *net, const InputFlags *flags, tn_model_options options);

/* Opens the device, then a model that has weights, with --regression too. NULL after a failure has been reported. */
tn_model *open_trained_model(Cli *cli, const char *name, const InputFlags *flags);

#endif
