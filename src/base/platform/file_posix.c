#include "base/file_handle.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MOST_PATH_LENGTH = 4096 };

tn_status handle_error(Error *error) {
    return error_set(error, TN_ERROR_FILE, "%s", strerror(errno));
}

void handle_close(Handle handle) {
    close(handle);
}

tn_status handle_open(const char *path, Handle *handle, int64_t *size, Error *error) {
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    *handle = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*handle < 0)
        return handle_error(error);
    struct stat facts;
    if (fstat(*handle, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        handle_close(*handle);
        return error_set(error, TN_ERROR_FILE, "not a regular file");
    }
    *size = facts.st_size;
    return TN_OK;
}

tn_status handle_create(const char *folder, Handle *handle, Error *error) {
    char name[MOST_PATH_LENGTH];
    if (snprintf(name, sizeof name, "%s/scratch-XXXXXX", folder) >= (int)sizeof name)
        return error_set(error, TN_ERROR_FILE, "the path is too long");
    *handle = mkstemp(name);
    if (*handle < 0)
        return handle_error(error);
    unlink(name);
    fcntl(*handle, F_SETFD, FD_CLOEXEC);
    return TN_OK;
}

double folder_free_bytes(const char *folder) {
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && disk.f_blocks ? (double)disk.f_bavail * (double)disk.f_frsize : INFINITY;
}

int64_t handle_read(Handle handle, int64_t offset, void *data, size_t bytes) {
    ssize_t done;
    do
        done = pread(handle, data, bytes, offset);
    while (done < 0 && errno == EINTR);
    return done;
}

int64_t handle_write(Handle handle, int64_t offset, const void *data, size_t bytes) {
    ssize_t done;
    do
        done = pwrite(handle, data, bytes, offset);
    while (done < 0 && errno == EINTR);
    return done;
}
