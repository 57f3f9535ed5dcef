/* tenon devices */
#include "devices/devices.h"

cJSON *device_json(tn_devices *devices, int index) {
    const tn_device_info *info = tn_devices_get(devices, index);
    const char *problem = tn_devices_problem(devices, index);
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "index", index);
    cJSON_AddStringToObject(object, "name", info->name);
    cJSON_AddStringToObject(object, "kind", info->kind);
    cJSON_AddStringToObject(object, "vendor", info->vendor);
    cJSON_AddStringToObject(object, "platform", info->platform);
    cJSON_AddStringToObject(object, "driver_version", info->driver_version);
    cJSON_AddNumberToObject(object, "compute_units", info->compute_units);
    cJSON_AddNumberToObject(object, "memory_bytes", (double)info->memory_bytes);
    cJSON_AddNumberToObject(object, "max_buffer_bytes", (double)info->max_buffer_bytes);
    cJSON_AddNumberToObject(object, "local_bytes", (double)info->local_bytes);
    cJSON_AddNumberToObject(object, "max_group_size", (double)info->max_group_size);
    cJSON_AddBoolToObject(object, "f64", info->has_f64);
    cJSON_AddBoolToObject(object, "works", !*problem);
    if (*problem)
        cJSON_AddStringToObject(object, "problem", problem);
    return object;
}

static void print_device(Cli *cli, tn_devices *devices, int index, bool is_chosen) {
    const tn_device_info *info = tn_devices_get(devices, index);
    const char *problem = tn_devices_problem(devices, index);
    cli_print(cli, "%c %-4d  %-5s %s\n", is_chosen ? '*' : ' ', index, info->kind, info->name);
    cli_print(cli, "              %s, driver %s; compute units: %d; %.1f GiB; %s\n", info->platform,
              info->driver_version, info->compute_units, (double)info->memory_bytes / (1 << 30),
              info->has_f64 ? "f64" : "no f64");
    if (*problem)
        cli_print(cli, "              doesn't work: %s\n", problem);
}

int command_devices(Cli *cli) {
    const Option options[] = {{0}};
    const Usage usage = {.synopsis = "[options]",
                         .details =
                             "--device takes an index or part of a name from this list, or auto, gpu, cpu or host.\n"
                             "A star marks the device that is used.\n",
                         .examples = "tenon devices\ntenon devices --json\n",
                         .options = options};
    if (!cli_parse(cli, &usage))
        return cli->status;
    tn_devices *devices = tn_devices_find();
    if (!devices)
        return cli_fail(cli, "out of memory");
    int chosen = tn_devices_choose(devices, cli->device);
    cJSON *summary = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(summary, "devices");
    for (int i = 0; i < tn_devices_count(devices); i++) {
        print_device(cli, devices, i, i == chosen);
        cJSON_AddItemToArray(list, device_json(devices, i));
    }
    cli_print(cli, "%c host        plain C, without OpenCL; slow\n", chosen < 0 ? '*' : ' ');
    for (int i = 0; tn_devices_note(devices, i); i++)
        cli_note(cli, "%s", tn_devices_note(devices, i));
    cJSON_AddStringToObject(summary, "default", chosen < 0 ? "host" : tn_devices_get(devices, chosen)->name);
    cli_emit(cli, summary);
    tn_devices_free(devices);
    return EXIT_DONE;
}
