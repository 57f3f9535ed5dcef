/* The work that `bench` times and `tune` speeds up: one step of a net on random data, or one matrix product. */
#ifndef TENON_CLI_SPEED_WORKLOAD_H
#define TENON_CLI_SPEED_WORKLOAD_H

#include "common/input_shapes.h"

typedef struct WorkloadOptions {
    int64_t batch; /* 0: the net's usual one */
    Words inputs;  /* each --input */
    const char *weights;
    bool infer;
} WorkloadOptions;

#define WORKLOAD_OPTIONS(options)                                                                                      \
    {"batch",                                                                                                          \
     "N",                                                                                                              \
     "Examples in a step (128; 64 for images of 128x128 and up; 8,192 tokens at most)",                                \
     .integer = &(options).batch,                                                                                      \
     .low = 1,                                                                                                         \
     .high = INT32_MAX},                                                                                               \
        INPUT_SHAPE_OPTION((options).inputs),                                                                          \
        {"weights", "FILE", "A Caffe net's weights, or safetensors", .text = &(options).weights}, {                    \
        "infer", NULL, "Inference, with batch norm folded, in place of training", .flag = &(options).infer             \
    }

typedef struct Workload {
    const char *net; /* the operand without its batch */
    int64_t batch;   /* or the size of a matrix product */
    bool infer;
    double operations; /* of a matrix product; 0 for a net */
    double start;      /* the time before the device was opened */
    tn_model *model;
    tn_workload *work;
    tn_step *step; /* of that */
} Workload;

/* Returns an exit status. */
typedef int (*WorkloadHandler)(Cli *cli, const Workload *workload, void *user);

/* Builds each operand, NET[:BATCH] or matmul:N, at each precision in the comma list --precision, in a context of its
 * own. It goes on after a failure, and returns the worst exit status. */
int for_each_workload(Cli *cli, const WorkloadOptions *options, WorkloadHandler handler, void *user);

/* A summary with the keys that name the workload. */
cJSON *describe_workload(const Cli *cli, const Workload *workload);
/* The start of a line for people, likewise. */
void print_workload(Cli *cli, const Workload *workload);

/* Prints each launch's time and share of its ceiling, as a table or as JSON lines. */
tn_status print_profile(Cli *cli, tn_step *step);

#endif
