/* The parts of `tenon doctor`. */
#ifndef TENON_CLI_DEVICES_DOCTOR_H
#define TENON_CLI_DEVICES_DOCTOR_H

#include "common/cli.h"

/* From best to worst. */
typedef enum Health { HEALTH_GOOD, HEALTH_FALLS_BACK, HEALTH_BAD } Health;

/* Compares each kernel family in each type with the host. Prints a table, and adds "checks" to `report`. */
Health doctor_check_kernels(Cli *cli, tn_context *device, const tn_device_info *info, cJSON *report);
/* Prints the device's rates, and adds them to `report`. */
void doctor_measure(Cli *cli, tn_context *device, const tn_device_info *info, cJSON *report);
/* Adds a string to `remedies` for each graphics card that lacks a driver or a permission. */
void doctor_find_remedies(const tn_devices *devices, cJSON *remedies);

#endif
