/* What `devices` and `doctor` both say about a device. */
#ifndef TENON_CLI_DEVICES_DEVICES_H
#define TENON_CLI_DEVICES_DEVICES_H

#include "common/cli.h"

/* The caller frees the object. */
cJSON *device_json(tn_devices *devices, int index);

#endif
