/* Reads and writes weights.dat. Messages don't name the file. */
#ifndef TENON_FORMATS_DEEPCL_FILE_H
#define TENON_FORMATS_DEEPCL_FILE_H

#include "base/error.h"
#include "tenon/deepcl.h"

enum { DEEPCL_HEADER_BYTES = 1024, DEEPCL_MAX_MEMBERS = 256 };

typedef struct DeepclFile {
    char netdef[DEEPCL_HEADER_BYTES];
    tn_deepcl_state state;
    bool is_normalized;           /* whether `state` has a translation and a scale */
    const unsigned char *weights; /* floats, in the parsed data */
    int64_t weight_count;
} DeepclFile;

bool deepcl_recognize(const unsigned char *data, size_t size);
tn_status deepcl_parse(const unsigned char *data, size_t size, DeepclFile *file, Error *error);
/* Copies the weights into a set that has exactly as many. */
tn_status deepcl_fill(const DeepclFile *file, tn_params *params);
/* tn_deepcl_save, over whatever is at `path`. Its messages do name the file. */
tn_status deepcl_write(const tn_params *params, const char *netdef, const tn_deepcl_state *state, const char *path);

#endif
