/* Made-up inputs, for the commands that describe or time a model without data. */
#ifndef TENON_CLI_COMMON_STAND_INS_H
#define TENON_CLI_COMMON_STAND_INS_H

#include "common/cli.h"

enum { STEP_TOKENS = 8192 };

/* ---- input_shapes.c ---- */

#define INPUT_SHAPE_OPTION(words)                                                                                      \
    {                                                                                                                  \
        "input", "[NAME=]SHAPE",                                                                                       \
            "One example's shape, such as 3x32x32, or its number of tokens (the net's own; 1x28x28)",                  \
            .repeated = &(words)                                                                                       \
    }

/* False, after a usage error, unless each --input is SHAPE or NAME=SHAPE. */
bool check_input_options(Cli *cli, Words given);
/* For a model with one input: sets `shape` to the last --input, if there is one. False after a failure. */
bool sole_input_shape(Cli *cli, const tn_model *model, Words given, tn_dims *shape);
/* Likewise: false, after a failure, if a length of that input is still free. */
bool check_shape_is_known(Cli *cli, const tn_model *model);
/* The batch for examples of this many numbers, where nothing else sets it. */
int64_t batch_for_size(double example_size);
/* Whether an input's name says that it is a mask. */
bool is_mask(const tn_port *port);

typedef struct InputShape {
    tn_dims dims;
    int batch_axis; /* -1 if it has none */
} InputShape;

/* The shapes of a model's several inputs. */
typedef struct InputShapes {
    InputShape *at;
    int count;
    int tokens;   /* the input that holds token ids, or -1 */
    int64_t past; /* how many tokens came before those */
    int64_t batch;
} InputShapes;

/* Fills the free lengths from --input and the defaults. A `batch` of 0 is the one that the model fixes, or else
 * `free_batch`, or if that is 0 too, the usual one. False after a failure. Free `at` either way. */
bool find_input_shapes(Cli *cli, const tn_model *model, Words given, int64_t batch, int64_t free_batch,
                       InputShapes *shapes);

/* ---- stand_ins.c ---- */

/* Reals have unit variance; integers are below `limit`. */
tn_array *random_array(tn_context *context, tn_dtype dtype, tn_dims shape, int64_t limit);
/* An array for each input, in a list to free. NULL after a failure. */
tn_array **make_stand_ins(Cli *cli, const tn_model *model, const InputShapes *shapes);

#endif
