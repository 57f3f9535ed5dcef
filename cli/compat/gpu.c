#include "compat/gpu.h"

#include <string.h>

/* The index of a GPU in the list of all devices, or -1. */
static int find_gpu(int64_t number, int *gpus) {
    tn_devices *devices = tn_devices_find();
    int found = -1;
    for (int i = 0; i < tn_devices_count(devices); i++)
        if (strcmp(tn_devices_get(devices, i)->kind, "gpu") == 0 && (*gpus)++ == number)
            found = i;
    tn_devices_free(devices);
    return found;
}

tn_context *cli_open_gpu(Cli *cli, int64_t number) {
    if (number < 0 || cli->device)
        return cli_open(cli);
    int gpus = 0, index = find_gpu(number, &gpus);
    if (index < 0) {
        cli_fail(cli, "there is no GPU %lld: `tenon devices` lists %d, counted from 0; --device chooses any device",
                 (long long)number, gpus);
        return NULL;
    }
    char choice[16];
    (void)snprintf(choice, sizeof choice, "%d", index);
    cli->device = choice;
    tn_context *context = cli_open(cli);
    cli->device = NULL;
    return context;
}
