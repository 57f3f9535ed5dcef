/* DeepCL's weights.dat, as a checkpoint of a netdef's parameters. To use one as a model, see tn_model_open. */
#ifndef TENON_DEEPCL_H
#define TENON_DEEPCL_H

#include "tenon/params.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What the file holds besides the weights. Start from `tn_deepcl_state state = {.size = sizeof state}`. */
typedef struct tn_deepcl_state {
    size_t size;
    int32_t epoch, batch;    /* the next to train on, from 0 */
    int32_t correct;         /* examples classified rightly so far in that epoch */
    double loss;             /* summed likewise */
    double translate, scale; /* the net sees (x + translate) * scale */
    /* DeepCL itself stores neither of these. */
    int32_t members; /* above 1: the parameters are those of tn_ensemble */
    tn_dims shape;   /* of one input: [planes, height, width], or no axes */
} tn_deepcl_state;

/* Writes a set that tn_net or tn_ensemble built from `netdef`, which has at most 793 characters, atomically. Errors go
 * to the set's context. */
TN_API tn_status tn_deepcl_save(const tn_params *params, const char *netdef, const tn_deepcl_state *state,
                                const char *path);

/* Fills such a set from a file with the very same netdef and as many weights, and sets `state`, whose
 * `members` must match too. What the file lacks is
 * left as it is in `state`: the shape, and in version 1 the normalisation. */
TN_API tn_status tn_deepcl_load(tn_params *params, const char *netdef, tn_deepcl_state *state, const char *path);

#ifdef __cplusplus
}
#endif
#endif
