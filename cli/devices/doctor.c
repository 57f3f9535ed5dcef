/* tenon doctor: a report on the OpenCL installation, to act on or to paste into a bug report. */
#include "devices/doctor.h"
#include "devices/devices.h"

#include <stdlib.h>
#include <string.h>

static void report_environment(Cli *cli, cJSON *summary) {
    static const char *const names[] = {
        "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES",    "OPENCL_VENDOR_PATH",   "OPENCL_LAYERS", "RUSTICL_ENABLE",
        "POCL_DEVICES",    "CUDA_VISIBLE_DEVICES", "TENON_OPENCL_LIBRARY", "TENON_HELPER",  "TENON_STRICT",
        "TENON_CACHE_MB",  "TENON_DRIVER_SECONDS", "TENON_SCHEDULES"};
    cJSON *settings = cJSON_AddObjectToObject(summary, "environment");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = getenv(names[i]);
        if (!value)
            continue;
        cJSON_AddStringToObject(settings, names[i], value);
        cli_print(cli, "Setting: %s=", names[i]);
        cli_print_text(cli, value, 0);
        cli_print(cli, "\n");
    }
}

static void report_line(Cli *cli, const char *label, const char *text, cJSON *list) {
    cli_print(cli, "%s: ", label);
    cli_print_text(cli, text, 0);
    cli_print(cli, "\n");
    cJSON_AddItemToArray(list, cJSON_CreateString(text));
}

static void report_installation(Cli *cli, const tn_devices *devices, cJSON *summary) {
    bool has_loader = tn_devices_have_loader(devices);
    cli_print(cli, "Tenon %s\nOpenCL loader: %s\n", tn_version(), has_loader ? "found" : "missing");
    cJSON_AddStringToObject(summary, "version", tn_version());
    cJSON_AddBoolToObject(summary, "loader", has_loader);
    report_environment(cli, summary);
    cJSON *drivers = cJSON_AddArrayToObject(summary, "drivers"), *notes = cJSON_AddArrayToObject(summary, "notes");
    for (int i = 0; tn_devices_driver(devices, i); i++)
        report_line(cli, "Registered driver", tn_devices_driver(devices, i), drivers);
    for (int i = 0; tn_devices_note(devices, i); i++)
        report_line(cli, "Note", tn_devices_note(devices, i), notes);
}

static void keep_notice(const char *message, void *notices) {
    cJSON_AddItemToArray(notices, cJSON_CreateString(message));
}

static Health exercise(Cli *cli, const tn_device_info *info, int index, cJSON *report) {
    char choice[16];
    snprintf(choice, sizeof choice, "%d", index);
    cJSON *notices = cJSON_CreateArray(), *notice;
    tn_context *device = tn_open(choice);
    tn_set_notice_handler(device, keep_notice, notices);
    tn_set_strict(device, false);
    Health health = HEALTH_BAD;
    if (tn_error(device) == TN_OK) {
        const char *hardware = tn_hardware(device);
        cli_print(cli, "  planned as %s\n", hardware);
        cJSON_AddStringToObject(report, "hardware", hardware);
        health = doctor_check_kernels(cli, device, info, report);
        doctor_measure(cli, device, info, report);
    }
    if (tn_error(device) != TN_OK) {
        keep_notice(tn_error_message(device), notices);
        health = HEALTH_BAD;
    }
    tn_close(device);
    cJSON_ArrayForEach(notice, notices) cli_print(cli, "  notice: %s\n", notice->valuestring);
    cJSON_AddItemToObject(report, "notices", notices);
    return health;
}

static Health examine(Cli *cli, tn_devices *devices, int index, cJSON *report) {
    const tn_device_info *info = tn_devices_get(devices, index);
    cli_print(cli, "\nDevice %d: %s (%s)\n  %s, %s, driver %s\n", index, info->name, info->kind, info->vendor,
              info->platform, info->driver_version);
    cli_print(cli,
              "  compute units %d, memory %lld MiB, largest buffer %lld MiB, local memory %lld KiB, work-group %lld\n",
              info->compute_units, (long long)(info->memory_bytes >> 20), (long long)(info->max_buffer_bytes >> 20),
              (long long)(info->local_bytes >> 10), (long long)info->max_group_size);
    const char *problem = tn_devices_problem(devices, index);
    if (!*problem)
        return exercise(cli, info, index, report);
    cli_print(cli, "  nothing runs: %s\n", problem);
    return HEALTH_BAD;
}

static void report_verdicts(Cli *cli, const cJSON *reports) {
    const cJSON *report;
    cli_print(cli, "\n");
    cJSON_ArrayForEach(report, reports) {
        const char *remedy = cJSON_GetStringValue(cJSON_GetObjectItem(report, "remedy"));
        cli_print(cli, "Verdict on %s: %s%s%s\n", cJSON_GetStringValue(cJSON_GetObjectItem(report, "name")),
                  cJSON_GetStringValue(cJSON_GetObjectItem(report, "verdict")), remedy ? ". " : "",
                  remedy ? remedy : "");
    }
}

static cJSON *report_device(Cli *cli, tn_devices *devices, int index) {
    static const char *const verdicts[] = {"healthy", "degraded", "unusable"};
    static const char *const remedies[] = {
        NULL, "Results are right, but some kernels run in a slower form. A newer driver may cure that.",
        "Update or reinstall its driver, and check that no other process holds the device; or choose another with "
        "--device."};
    cJSON *report = device_json(devices, index);
    Health health = examine(cli, devices, index, report);
    cJSON_AddStringToObject(report, "verdict", verdicts[health]);
    if (remedies[health])
        cJSON_AddStringToObject(report, "remedy", remedies[health]);
    return report;
}

static void report_conclusion(Cli *cli, tn_devices *devices, cJSON *summary) {
    const tn_device_info *best = tn_devices_get(devices, tn_devices_choose(devices, "auto"));
    cJSON *remedies = cJSON_AddArrayToObject(summary, "remedies"), *remedy;
    doctor_find_remedies(devices, remedies);
    cJSON_AddStringToObject(summary, "default", best ? best->name : "host");
    cli_print(cli, "Default device: %s\n", best ? best->name : "host, which is slow");
    cJSON_ArrayForEach(remedy, remedies) cli_print(cli, "Remedy: %s\n", remedy->valuestring);
}

int command_doctor(Cli *cli) {
    const Usage usage = {.details =
                             "Lists the OpenCL loader, drivers and devices. On each device, or only on --device, it\n"
                             "compares each kernel family in each type with the host, and measures rates.\n",
                         .examples = "tenon doctor\ntenon doctor --device gpu --json\n"};
    if (!cli_parse(cli, &usage))
        return cli->status;
    tn_devices *devices = tn_devices_find();
    if (!devices)
        return cli_fail(cli, "out of memory");
    /* A choice that names no working device gets the whole report, and then an error. */
    int only = cli->device ? tn_devices_choose(devices, cli->device) : -1;
    bool host_only = cli->device && strcmp(cli->device, "host") == 0;
    bool missing = cli->device && only < 0 && !host_only && strcmp(cli->device, "auto") != 0;
    cJSON *summary = cJSON_CreateObject();
    report_installation(cli, devices, summary);
    cJSON *reports = cJSON_AddArrayToObject(summary, "devices");
    for (int i = 0; i < tn_devices_count(devices); i++)
        if (!host_only && (only < 0 || i == only))
            cJSON_AddItemToArray(reports, report_device(cli, devices, i));
    report_verdicts(cli, reports);
    report_conclusion(cli, devices, summary);
    cli_emit(cli, summary);
    tn_devices_free(devices);
    return missing ? cli_fail(cli, "no working device matches '%s'; see the report above", cli->device) : EXIT_DONE;
}
