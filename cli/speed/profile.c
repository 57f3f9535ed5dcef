/* The table of `tenon bench --profile`. */
#include "speed/workload.h"

#include <math.h>

typedef struct ProfileTable {
    Cli *cli;
    int launches;
    double seconds, contraction_seconds;
} ProfileTable;

static void print_launch(const tn_launch_profile *launch, void *user) {
    ProfileTable *table = user;
    double seconds = fmax(launch->seconds, 1e-9);
    if (table->launches == 0)
        cli_print(table->cli, "%5s %10s %9s %9s %10s %8s %7s  %s\n", "#", "us", "MFLOP", "MB", "GFLOP/s", "GB/s",
                  "ceiling", "kernel");
    cli_print(table->cli, "%5d %10.1f %9.1f %9.2f %10.1f %8.1f %6.0f%%  %s\n", table->launches, 1e6 * seconds,
              1e-6 * launch->operations, 1e-6 * launch->bytes, 1e-9 * launch->operations / seconds,
              1e-9 * launch->bytes / seconds, 100 * launch->share, launch->description);
    cJSON *line = cJSON_CreateObject();
    cJSON_AddNumberToObject(line, "launch", table->launches++);
    cJSON_AddStringToObject(line, "kernel", launch->description);
    cJSON_AddNumberToObject(line, "ms", 1e3 * launch->seconds);
    cJSON_AddNumberToObject(line, "operations", launch->operations);
    cJSON_AddNumberToObject(line, "bytes", launch->bytes);
    cJSON_AddBoolToObject(line, "matrix_units", launch->matrix_units);
    cJSON_AddNumberToObject(line, "share", launch->share);
    cli_emit(table->cli, line);
    table->seconds += launch->seconds;
    table->contraction_seconds += launch->operations > 0 ? launch->seconds : 0;
}

tn_status print_profile(Cli *cli, tn_step *step) {
    ProfileTable table = {.cli = cli};
    tn_status status = tn_step_profile(step, print_launch, &table);
    if (!status && table.launches)
        cli_print(cli, "%5s %10.1f us, of which %.1f in contractions\n", "all", 1e6 * table.seconds,
                  1e6 * table.contraction_seconds);
    else if (!status)
        cli_note(cli, "there are no kernels to profile on this device");
    return status;
}
