/* Files that are written under a temporary name, and then renamed. */
#include "base/os.h"
#include "base/os_shared.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct AtomicFile {
    Arena arena;
    FILE *stream;
    const char *name;      /* as the caller gave it */
    const char *target;    /* with links resolved, so that a link stays a link */
    const char *temporary; /* NULL for a device or a pipe, which is written in place */
    int failure;           /* the first errno */
};

static FILE *open_temporary(AtomicFile *file) {
    const char *resolved = os_real_path(&file->arena, file->name);
    file->target = resolved ? resolved : file->name;
    int folder_length = (int)strlen(file->target);
    while (folder_length && !strchr(OS_SEPARATORS, file->target[folder_length - 1]))
        folder_length--;
    const char *temporary = arena_printf(&file->arena, "%.*s.tenon-%016llx.tmp", folder_length, file->target,
                                         (unsigned long long)os_unique_number(file));
    errno = ENOMEM;
    FILE *stream = temporary ? os_create_stream(temporary, file->target) : NULL;
    file->temporary = stream ? temporary : NULL;
    return stream;
}

AtomicFile *atomic_file_open(const char *path, Error *error) {
    AtomicFile *file = calloc(1, sizeof *file);
    if (file)
        file->name = arena_printf(&file->arena, "%s", path);
    if (!file || !file->name) {
        free(file);
        error_out_of_memory(error);
        return NULL;
    }
    PathKind kind = os_path_kind(path);
    bool replaceable = *path && (kind == PATH_FILE || kind == PATH_MISSING);
    file->stream = replaceable ? open_temporary(file) : os_create_stream(path, NULL);
    if (file->stream)
        return file;
    file_error(error, "write", path, errno);
    atomic_file_discard(file);
    return NULL;
}

static void note_failure(AtomicFile *file, bool failed) {
    if (failed && !file->failure)
        file->failure = errno ? errno : EIO;
}

void atomic_file_write(AtomicFile *file, const void *data, size_t bytes) {
    if (!file->failure && bytes)
        note_failure(file, fwrite(data, 1, bytes, file->stream) != bytes);
}

static tn_status commit(AtomicFile *file, bool durable, Error *error) {
    note_failure(file, fflush(file->stream) != 0);
    if (durable && file->temporary && !file->failure)
        note_failure(file, !os_sync_stream(file->stream));
    note_failure(file, fclose(file->stream) != 0);
    file->stream = NULL;
    if (file->temporary && !file->failure)
        note_failure(file, !os_replace(file->temporary, file->target));
    if (!file->failure)
        file->temporary = NULL;
    tn_status status = file->failure ? file_error(error, "write", file->name, file->failure) : TN_OK;
    atomic_file_discard(file);
    return status;
}

tn_status atomic_file_commit(AtomicFile *file, Error *error) {
    return commit(file, true, error);
}

tn_status atomic_file_commit_unsynced(AtomicFile *file, Error *error) {
    return commit(file, false, error);
}

void atomic_file_discard(AtomicFile *file) {
    if (!file)
        return;
    if (file->stream)
        fclose(file->stream);
    if (file->temporary)
        os_remove(file->temporary);
    arena_free(&file->arena);
    free(file);
}
