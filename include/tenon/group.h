/* Groups: the processes that an MPI launcher started, for data-parallel training with tn_train. */
#ifndef TENON_GROUP_H
#define TENON_GROUP_H

#include "tenon/array.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_group tn_group;

/* Joins the ranks started by mpirun, mpiexec or srun, starting MPI unless the program has. Without a launcher it gives
 * a group of one, and loads no MPI library. Returns NULL only when out of memory. The caller leaves the group. */
TN_API tn_group *tn_group_join(void);
/* Why joining failed, or NULL if it didn't. The group owns the string. */
TN_API const char *tn_group_failure(const tn_group *group);
/* Frees a group, and ends MPI if joining started it. Unless `together`, it doesn't wait for the other ranks, and the
 * process should exit with a failure, so that the launcher ends them. */
TN_API void tn_group_leave(tn_group *group, bool together);

/* This process's number, from 0; 0 for NULL. */
TN_API int tn_group_rank(const tn_group *group);
/* The number of ranks; 1 for NULL. */
TN_API int tn_group_size(const tn_group *group);
/* This process's number among those on its machine. */
TN_API int tn_group_local_rank(const tn_group *group);

/* As tn_open, but ranks on one machine take the GPUs in turn where `device` is NULL, "auto" or "gpu", and the entries
 * in turn where it is a list with commas, such as "gpu,cpu". */
TN_API tn_context *tn_group_open(const tn_group *group, const char *device);

#ifdef __cplusplus
}
#endif
#endif
