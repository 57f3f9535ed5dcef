/* The calls that Tenon needs from MPI. They live in a library of their own, built from mpi/plugin.c and loaded only
 * under a launcher, so that Tenon starts on machines without MPI. */
#ifndef TENON_TRAIN_RANKS_MPI_PLUGIN_H
#define TENON_TRAIN_RANKS_MPI_PLUGIN_H

#include "tenon/array.h"

#define MPI_PLUGIN_NAME "tenon-mpi.so"
/* The number changes with this interface. */
#define MPI_PLUGIN_ENTRY "tenon_mpi_plugin_1"

typedef struct RankPlace {
    int rank, size, local_rank;
} RankPlace;

typedef struct MpiSession MpiSession;

/* The functions that give a bool give false on failure. */
typedef struct MpiPlugin {
    MpiSession *(*start)(RankPlace *place);
    void (*end)(MpiSession *session, bool together);
    bool (*sum)(MpiSession *session, void *values, int count, tn_dtype dtype);
    bool (*broadcast)(MpiSession *session, void *data, int bytes);
} MpiPlugin;

TN_API const MpiPlugin *tenon_mpi_plugin_1(void);

#endif
