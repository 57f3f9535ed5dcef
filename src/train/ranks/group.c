#include "train/ranks/group.h"

#include "base/integer.h"
#include "base/number.h"
#include "base/os.h"
#include "opencl/worker.h"
#include "tenon/devices.h"
#include "train/ranks/mpi_plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_MESSAGE_ITEMS = 1 << 27, /* MPI counts in ints */
    SUMMED_PER_RANK = 1 << 16    /* at a time: the pieces that ranks pass round then stay in the cache */
};

struct tn_group {
    RankPlace place;
    const MpiPlugin *plugin;
    MpiSession *session; /* NULL in a group of one */
    Error failure;
};

static int64_t number_in(const char *variable) {
    int64_t number;
    return os_environment(variable) && integer_parse(os_environment(variable), &number) ? min64(number, INT32_MAX) : 0;
}

/* How many ranks a launcher says that it started: 1 without one, and 0 if only MPI can tell. */
static int64_t launched_ranks(void) {
    /* Slurm comes after the launchers that run inside it, since it then counts their daemons. */
    static const struct {
        const char *variable;
        bool counts;
    } signs[] = {{"OMPI_COMM_WORLD_SIZE", true},
                 {"PMI_SIZE", true},
                 {"PMI_PORT", false},
                 {"SLURM_STEP_NUM_TASKS", true},
                 {"PMIX_RANK", false}};
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (os_environment(signs[i].variable))
            return signs[i].counts ? max64(number_in(signs[i].variable), 1) : 0;
    return 1;
}

/* What this rank's number and neighbours show, where the launcher gives no count. */
static int64_t fewest_ranks(void) {
    return max64(max64(number_in("PMI_ID"), number_in("PMIX_RANK")) + 1, number_in("MPI_LOCALNRANKS"));
}

static const MpiPlugin *load_plugin(Error *error) {
    Arena arena = {0};
    const char *path = find_companion(MPI_PLUGIN_NAME, &arena);
    bool exists = os_path_kind(path) == PATH_FILE;
    void *library = exists ? os_load_library(path) : NULL;
    AnyFunction entry = library ? os_library_function(library, MPI_PLUGIN_ENTRY) : NULL;
    if (!exists)
        error_set(error, TN_ERROR_UNSUPPORTED,
                  "a launcher started several ranks, but this Tenon was built without MPI: install libopenmpi-dev or "
                  "libmpich-dev, and build it again" APART_HINT);
    else if (!entry)
        error_set(error, TN_ERROR_UNSUPPORTED, "%s doesn't load: install the MPI library that it was built with", path);
    arena_free(&arena);
    return entry ? ((const MpiPlugin *(*)(void))entry)() : NULL;
}

tn_group *tn_group_join(void) {
    tn_group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    int64_t launched = launched_ranks();
    RankPlace place = group->place = (RankPlace){.size = 1};
    if (launched == 1 || !(group->plugin = load_plugin(&group->failure)))
        return group;
    group->session = group->plugin->start(&place);
    if (!group->session)
        error_set(&group->failure, TN_ERROR_DEVICE, "MPI didn't start");
    else if (place.size == 1 && (launched > 1 || fewest_ranks() > 1))
        error_set(
            &group->failure, TN_ERROR_UNSUPPORTED,
            "the launcher started %s%lld ranks, but MPI sees only one: use the launcher of the MPI that Tenon was "
            "built with, or srun --mpi=pmix" APART_HINT,
            launched ? "" : "at least ", (long long)(launched ? launched : fewest_ranks()));
    else
        group->place = place;
    return group;
}

const char *tn_group_failure(const tn_group *group) {
    return !group ? "out of memory" : group->failure.status ? group->failure.message : NULL;
}

void tn_group_leave(tn_group *group, bool together) {
    if (group && group->session)
        group->plugin->end(group->session, together);
    free(group);
}

int tn_group_rank(const tn_group *group) {
    return group ? group->place.rank : 0;
}

int tn_group_size(const tn_group *group) {
    return group ? group->place.size : 1;
}

int tn_group_local_rank(const tn_group *group) {
    return group ? group->place.local_rank : 0;
}

static void pick_from_list(const char *list, int turn, char *choice, size_t size) {
    int count = 1;
    for (const char *comma = strchr(list, ','); comma; comma = strchr(comma + 1, ','))
        count++;
    for (turn %= count; turn > 0; turn--)
        list += strcspn(list, ",") + 1;
    snprintf(choice, size, "%.*s", (int)strcspn(list, ","), list);
}

/* A GPU that two drivers offer would be counted twice, so only the best GPU's platform takes part. */
static bool is_gpu_like(const tn_device_info *device, const tn_device_info *best) {
    return strcmp(device->kind, "gpu") == 0 && strcmp(device->platform, best->platform) == 0;
}

/* Leaves `choice` as it is if there is no GPU. */
static void pick_gpu(int turn, char *choice, size_t size) {
    tn_devices *devices = tn_devices_find();
    const tn_device_info *best = tn_devices_get(devices, tn_devices_choose(devices, "gpu"));
    int count = 0;
    for (int i = 0; best && i < tn_devices_count(devices); i++)
        count += is_gpu_like(tn_devices_get(devices, i), best);
    for (int i = 0, seen = 0; count && i < tn_devices_count(devices); i++)
        if (is_gpu_like(tn_devices_get(devices, i), best) && seen++ == turn % count)
            snprintf(choice, size, "%d", i);
    tn_devices_free(devices);
}

tn_context *tn_group_open(const tn_group *group, const char *device) {
    char choice[256];
    if (tn_group_size(group) == 1)
        return tn_open(device);
    pick_from_list(device ? device : "auto", tn_group_local_rank(group), choice, sizeof choice);
    if (strcmp(choice, "auto") == 0 || strcmp(choice, "gpu") == 0)
        pick_gpu(tn_group_local_rank(group), choice, sizeof choice);
    return tn_open(choice);
}

Share group_share(const tn_group *group, int64_t count) {
    int64_t rank = tn_group_rank(group), size = tn_group_size(group), first = ceil_div(rank * count, size);
    return (Share){first, ceil_div((rank + 1) * count, size) - first};
}

static tn_status lost_contact(Error *error) {
    return error_set(error, TN_ERROR_DEVICE, "MPI failed: another rank has ended, or can't be reached");
}

tn_status group_sum(tn_group *group, void *values, int64_t count, tn_dtype dtype, Error *error) {
    int64_t part = min64((int64_t)SUMMED_PER_RANK * tn_group_size(group), MAX_MESSAGE_ITEMS);
    for (int64_t done = 0; tn_group_size(group) > 1 && done < count; done += part)
        if (!group->plugin->sum(group->session, (char *)values + (size_t)done * tn_dtype_size(dtype),
                                (int)min64(count - done, part), dtype))
            return lost_contact(error);
    return TN_OK;
}

tn_status group_broadcast(tn_group *group, void *data, size_t bytes, Error *error) {
    for (size_t done = 0; tn_group_size(group) > 1 && done < bytes; done += MAX_MESSAGE_ITEMS)
        if (!group->plugin->broadcast(group->session, (char *)data + done,
                                      (int)min64((int64_t)(bytes - done), MAX_MESSAGE_ITEMS)))
            return lost_contact(error);
    return TN_OK;
}

tn_status group_share_error(tn_group *group, Error *error) {
    double failures = error->status != TN_OK;
    if (!group_sum(group, &failures, 1, TN_F64, error) && failures > 0)
        error_set(error, TN_ERROR_DEVICE, "another rank failed");
    return error->status;
}
