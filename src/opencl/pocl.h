/* What PoCL needs in particular: shorter compiles, and care for the cache folder that it runs kernels from. */
#ifndef TENON_OPENCL_POCL_H
#define TENON_OPENCL_POCL_H

#include "opencl/program.h"

bool is_pocl_cpu(const OclInfo *info);
/* Whether it is a version whose cache folder, binaries and header Tenon knows. None of them is a public interface. */
bool pocl_files_are_known(const OclInfo *info);

/* PoCL lists no device if it can't write its cache folder, so this gives it another. Call before loading drivers. */
void pocl_ensure_cache(void);
/* PoCL unpacks a binary into that folder unless the files exist, and aborts if they are damaged. This rewrites those
 * that differ from the binary's. Only for a version whose files are known. */
void pocl_repair_cache(Bytes binary);

/* For the helper only, as these change the environment. `scratch` is PoCL's cache folder, and no other process's.
 * The result lasts as long as `arena`; it is NULL on other drivers and versions. */
PoclShortcuts *pocl_shortcuts(const OclInfo *info, const char *scratch, Arena *arena);
/* Compiles the very code that the build's launches will ask for, and no more. False if that didn't work. */
bool pocl_compile(PoclShortcuts *shortcuts, Session *session, const OclBuild *build, Arena *arena, Compiled *compiled);

/* `header` without comments, and without the builtins that `source` doesn't name. NULL if that can't be done safely. */
const char *prune_builtins(const char *header, const char *source, Arena *arena);

#endif
