#include "base/file.h"

#include "base/file_handle.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES_A_CALL = 1 << 30 };

struct File {
    Handle handle;
    int64_t size;
    char path[];
};

static File *file_new(const char *path, Error *error) {
    size_t bytes = strlen(path) + 1;
    File *file = calloc(1, sizeof *file + bytes);
    if (file)
        memcpy(file->path, path, bytes);
    else
        error_out_of_memory(error);
    return file;
}

File *file_open(const char *path, Error *error) {
    File *file = file_new(path, error);
    if (!file || handle_open(path, &file->handle, &file->size, error) == TN_OK)
        return file;
    free(file);
    error_prefix(error, "can't read %s", path);
    return NULL;
}

File *file_open_scratch(const char *folder, Error *error) {
    File *file = file_new(folder, error);
    if (!file || handle_create(folder, &file->handle, error) == TN_OK)
        return file;
    free(file);
    error_prefix(error, "can't create a scratch file in %s", folder);
    return NULL;
}

void file_close(File *file) {
    if (file)
        handle_close(file->handle);
    free(file);
}

int64_t file_size(const File *file) {
    return file->size;
}

double file_free_bytes(const File *file) {
    return folder_free_bytes(file->path);
}

tn_status file_read_at(const File *file, int64_t offset, void *data, size_t bytes, Error *error) {
    for (char *next = data; bytes > 0;) {
        int64_t done = handle_read(file->handle, offset, next, bytes < MOST_BYTES_A_CALL ? bytes : MOST_BYTES_A_CALL);
        if (done == 0)
            return error_set(error, TN_ERROR_FILE, "%s became shorter while it was in use", file->path);
        if (done < 0) {
            handle_error(error);
            return error_prefix(error, "can't read %s", file->path);
        }
        next += done;
        offset += done;
        bytes -= (size_t)done;
    }
    return TN_OK;
}

tn_status file_write_at(File *file, int64_t offset, const void *data, size_t bytes, Error *error) {
    for (const char *next = data; bytes > 0;) {
        size_t wanted = bytes < MOST_BYTES_A_CALL ? bytes : MOST_BYTES_A_CALL;
        int64_t done = handle_write(file->handle, offset, next, wanted);
        if (done <= 0) {
            handle_error(error);
            return error_prefix(error, "can't write a scratch file in %s", file->path);
        }
        next += done;
        offset += done;
        bytes -= (size_t)done;
    }
    return TN_OK;
}

tn_status file_append(File *file, const void *data, size_t bytes, Error *error) {
    tn_status status = file_write_at(file, file->size, data, bytes, error);
    file->size += status == TN_OK ? (int64_t)bytes : 0;
    return status;
}
