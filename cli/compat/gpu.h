/* Caffe and DeepCL choose a device by its number among the GPUs. */
#ifndef TENON_CLI_COMPAT_GPU_H
#define TENON_CLI_COMPAT_GPU_H

#include "common/cli.h"

/* cli_open on the GPU with this number, unless it is negative or --device is given. */
tn_context *cli_open_gpu(Cli *cli, int64_t number);

#endif
