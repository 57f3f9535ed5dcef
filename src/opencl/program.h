/* The calls that turn source into a binary, and either into a program. */
#ifndef TENON_OPENCL_PROGRAM_H
#define TENON_OPENCL_PROGRAM_H

#include "opencl/session.h"

typedef struct Bytes {
    const unsigned char *data;
    size_t size;
} Bytes;

typedef struct Compiled {
    Bytes binary;    /* empty if the source builds, but the driver has no binary that it takes back */
    const char *log; /* or NULL */
} Compiled;

/* These give a program whose kernel exists, or NULL. `log`, if not NULL, receives the compiler's words. */
OclProgram *program_from_source(Session *session, const char *source, const char *options, Arena *arena,
                                const char **log, Error *error);
OclProgram *program_from_binary(Session *session, Bytes binary, Error *error);
/* Empty if the driver gives none. */
Bytes program_binary(Session *session, OclProgram *program, Arena *arena);

/* Runs the driver's compiler in this process. `shortcuts` may be NULL. */
typedef struct PoclShortcuts PoclShortcuts;
tn_status compile(Session *session, PoclShortcuts *shortcuts, const OclBuild *build, Arena *arena, Compiled *compiled,
                  Error *error);

/* Whether the device can build and run a trivial kernel. `trial` may bring its binary, which spares starting the
 * compiler, and receives it. */
tn_status try_device(Session *session, PoclShortcuts *shortcuts, Arena *arena, Compiled *trial, Error *error);

/* Hopper PTX with its hidden instructions revealed, or empty if `ptx` is not for that target. */
Bytes reveal_hopper_ptx(Bytes ptx, Arena *arena);

#endif
