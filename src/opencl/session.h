/* Devices as this process sees them, and a context with a queue on one. The helper and its parent both use this. */
#ifndef TENON_OPENCL_SESSION_H
#define TENON_OPENCL_SESSION_H

#include "opencl/api.h"
#include "opencl/opencl.h"

enum { MAX_DEVICES = 64 };

/* A device in plain data, which another process can use to find it. */
typedef struct DeviceRecord {
    OclInfo info;
    char library[1024]; /* the driver to call directly; "" to go through the loader */
    int position;       /* among that library's devices */
    bool is_cpu;        /* a simulator may be both kinds */
    bool is_simulator;
    double merit; /* the greater, the better a default */
} DeviceRecord;

/* Fills `records`, which has room for MAX_DEVICES. `library` is as in a record. */
tn_status list_devices(const char *library, DeviceRecord *records, int *count, Error *error);

/* Whether this process was forked from one that had loaded a driver. Drivers hang there, as their threads are gone. */
bool drivers_were_inherited(void);

typedef struct Session {
    ClApi cl;
    DeviceRecord record;
    ClPlatform *platform;
    ClDevice *device;
    ClContext *context;
    ClQueue *queue;
} Session;

tn_status session_open(Session *session, const DeviceRecord *record, Error *error);
tn_status session_adopt(Session *session, ClQueue *queue, Error *error);
/* Replaces the context and the queue. */
tn_status session_renew(Session *session, Error *error);
void session_close(Session *session);

/* Fills all of `record` but its library and position. */
void describe_device(const ClApi *cl, ClDevice *device, DeviceRecord *record);

#endif
