/* The doctor's measurements. Each grows its work until it takes a while, so that a simulator finishes too. */
#include "devices/doctor.h"

#include <math.h>

static const double LONG_ENOUGH = 0.002;

/* The least time for one run of `target = value`, over a few rounds. NaN on failure. */
static double time_assignment(tn_array *target, tn_array *value) {
    tn_context *context = tn_context_of(target);
    tn_step *step = tn_step_create(context);
    tn_step_assign(step, target, value);
    tn_step_run(step);
    tn_finish(context);
    double best = INFINITY, began = cli_seconds();
    for (int runs = 1; runs <= 1024 && cli_seconds() - began < 0.15; runs *= 2) {
        double start = cli_seconds();
        for (int i = 0; i < runs; i++)
            tn_step_run(step);
        tn_finish(context);
        best = fmin(best, (cli_seconds() - start) / runs);
    }
    tn_step_free(step);
    return tn_error(context) == TN_OK ? best : NAN;
}

static double time_square(tn_context *device, int64_t side, bool is_product) {
    size_t mark = tn_scope_begin(device);
    tn_array *x = tn_zeros(device, TN_F32, TN_DIMS(side, side)), *y = tn_zeros(device, TN_F32, TN_DIMS(side, side));
    tn_fill(x, 0.5);
    double seconds = time_assignment(y, is_product ? tn_matmul(x, x) : tn_add_scalar(x, 1));
    tn_scope_end(device, mark);
    return seconds;
}

/* Operations a second in a matrix product, or bytes a second in a copy. */
static double best_rate(tn_context *device, const tn_device_info *info, bool is_product) {
    for (int64_t side = 32;; side *= side < 2048 ? 4 : 2) {
        double seconds = time_square(device, side, is_product), area = (double)(side * side);
        double next_bytes = 4 * area * (side < 2048 ? 16 : 4);
        if (!(seconds < LONG_ENOUGH) || side == 8192 || next_bytes > (double)info->max_buffer_bytes ||
            8 * next_bytes > (double)info->memory_bytes)
            return (is_product ? 2 * area * (double)side : 8 * area) / seconds;
    }
}

void doctor_measure(Cli *cli, tn_context *device, const tn_device_info *info, cJSON *report) {
    double gflops = best_rate(device, info, true) / 1e9, gigabytes = best_rate(device, info, false) / 1e9;
    double microseconds = time_square(device, 1, false) * 1e6;
    if (tn_error(device) != TN_OK)
        return;
    cli_print(cli, "  FMA rate in an f32 product %.4g GFLOP/s, bandwidth %.4g GB/s, launch %.3g us\n", gflops,
              gigabytes, microseconds);
    cJSON_AddNumberToObject(report, "fma_gflops", gflops);
    cJSON_AddNumberToObject(report, "bandwidth_gb_per_s", gigabytes);
    cJSON_AddNumberToObject(report, "launch_us", microseconds);
}
