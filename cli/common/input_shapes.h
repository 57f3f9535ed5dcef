/* --input, for the commands that describe or time a model without data. */
#ifndef TENON_CLI_COMMON_INPUT_SHAPES_H
#define TENON_CLI_COMMON_INPUT_SHAPES_H

#include "common/cli.h"

#define INPUT_SHAPE_OPTION(words)                                                                                      \
    {                                                                                                                  \
        "input", "[NAME=]SHAPE",                                                                                       \
            "One example's shape, such as 3x32x32, or its number of tokens (the net's own; 1x28x28)",                  \
            .repeated = &(words)                                                                                       \
    }

/* Sets the shapes of `options`, which the caller frees, and cuts each word after its NAME. False after a failure. */
bool read_input_shapes(Cli *cli, Words given, tn_workload_options *options);

#endif
