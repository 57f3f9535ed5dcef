/* Files of a model on the Hugging Face hub, kept in the cache that its own clients use. */
#ifndef TENON_DATA_REMOTE_HUB_H
#define TENON_DATA_REMOTE_HUB_H

#include "base/arena.h"
#include "tenon/data.h"

typedef struct Hub Hub;

typedef struct HubFile {
    const char *name;
    int64_t most_bytes;
} HubFile;

/* Settles which commit "OWNER/NAME[@REVISION]" stands for. `files` lists all that will be asked for, and ends with a
 * zero. Only the download handler of `options` is used. The arena has an escape. Errors go to the context. */
Hub *hub_open(Arena *arena, tn_context *context, const char *name, const HubFile *files,
              const tn_data_options *options);
/* The file's path in the cache, after any download; NULL on failure. */
const char *hub_file(Hub *hub, const HubFile *file);
/* Once all files are there, makes the revision stand for this commit in the cache. Until then, an older one serves. */
void hub_note_revision(Hub *hub);

#endif
