/* Which drivers and devices there are and which of them work, found out in a helper. */
#ifndef TENON_OPENCL_SURVEY_H
#define TENON_OPENCL_SURVEY_H

#include "opencl/cache.h"
#include "opencl/worker.h"

enum { MAX_NOTES = 8 };

typedef struct Survey {
    uint64_t key; /* of all that decides which drivers load */
    bool has_loader, lacks_helper;
    char absence[256]; /* why there is no device */
    int note_count, count;
    char notes[MAX_NOTES][512]; /* drivers left out, and the like */
    DeviceRecord devices[MAX_DEVICES];
} Survey;

/* A recent answer comes from `cache`, unless `fresh`. */
void survey_devices(Survey *survey, Cache *cache, bool fresh);
/* Whether a trivial kernel runs on a device. `worker` may be left running, ready to compile for it. */
tn_status survey_try(const Survey *survey, int index, Cache *cache, bool fresh, Worker *worker, Error *error);
/* Where the cache has that kernel. */
uint64_t trial_binary_key(const OclInfo *info);
/* The devices that `choice` names, best first. Gives their number; `indices` has room for MAX_DEVICES. */
int survey_match(const Survey *survey, const char *choice, int *indices);
/* How to get a driver. */
const char *survey_remedy(const Survey *survey);

/* The libraries of the drivers that are registered with the loader, up to MAX_DEVICES. */
int registered_drivers(const char **libraries, Arena *arena);

#endif
