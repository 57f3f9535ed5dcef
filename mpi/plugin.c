/* The only code that is linked with MPI. */
#include "base/half.h"
#include "train/ranks/mpi_plugin.h"

#include <mpi.h>
#include <stdlib.h>

struct MpiSession {
    MPI_Comm ranks; /* a copy of the world, so that a program's own messages stay apart */
    MPI_Op bf16_sum;
    bool started_mpi;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature */
static void add_bf16(void *terms, void *sums, int *count, MPI_Datatype *type) {
    const uint16_t *from = terms;
    uint16_t *to = sums;
    (void)type;
    for (int i = 0; i < *count; i++)
        to[i] = float_to_bf16(bf16_to_float(from[i]) + bf16_to_float(to[i]));
}

static bool find_place(MPI_Comm ranks, RankPlace *place) {
    MPI_Comm machine;
    return MPI_Comm_rank(ranks, &place->rank) == MPI_SUCCESS && MPI_Comm_size(ranks, &place->size) == MPI_SUCCESS &&
           MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine) == MPI_SUCCESS &&
           MPI_Comm_rank(machine, &place->local_rank) == MPI_SUCCESS && MPI_Comm_free(&machine) == MPI_SUCCESS;
}

static MpiSession *start(RankPlace *place) {
    int running = 0, ended = 0, threading;
    MPI_Initialized(&running);
    MPI_Finalized(&ended);
    MpiSession *session = ended ? NULL : calloc(1, sizeof *session);
    if (session && (running || MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading) == MPI_SUCCESS) &&
        MPI_Comm_dup(MPI_COMM_WORLD, &session->ranks) == MPI_SUCCESS &&
        MPI_Comm_set_errhandler(session->ranks, MPI_ERRORS_RETURN) == MPI_SUCCESS &&
        MPI_Op_create(add_bf16, 1, &session->bf16_sum) == MPI_SUCCESS && find_place(session->ranks, place)) {
        session->started_mpi = !running;
        return session;
    }
    free(session);
    return NULL;
}

static void end(MpiSession *session, bool together) {
    if (together) {
        MPI_Op_free(&session->bf16_sum);
        MPI_Comm_free(&session->ranks);
    }
    if (together && session->started_mpi)
        MPI_Finalize();
    free(session);
}

static bool sum(MpiSession *session, void *values, int count, tn_dtype dtype) {
    MPI_Datatype type = dtype == TN_F64 ? MPI_DOUBLE : dtype == TN_F32 ? MPI_FLOAT : MPI_UINT16_T;
    MPI_Op operation = dtype == TN_BF16 ? session->bf16_sum : MPI_SUM;
    return MPI_Allreduce(MPI_IN_PLACE, values, count, type, operation, session->ranks) == MPI_SUCCESS;
}

static bool broadcast(MpiSession *session, void *data, int bytes) {
    return MPI_Bcast(data, bytes, MPI_BYTE, 0, session->ranks) == MPI_SUCCESS;
}

const MpiPlugin *tenon_mpi_plugin_1(void) {
    static const MpiPlugin plugin = {start, end, sum, broadcast};
    return &plugin;
}
