/* The system's side of file.h. */
#ifndef TENON_BASE_FILE_HANDLE_H
#define TENON_BASE_FILE_HANDLE_H

#include "base/error.h"

#ifdef _WIN32
typedef void *Handle;
#else
typedef int Handle;
#endif

tn_status handle_open(const char *path, Handle *handle, int64_t *size, Error *error);
tn_status handle_create(const char *folder, Handle *handle, Error *error);
void handle_close(Handle handle);
/* These give the bytes moved, or -1; handle_error then records why. */
int64_t handle_read(Handle handle, int64_t offset, void *data, size_t bytes);
int64_t handle_write(Handle handle, int64_t offset, const void *data, size_t bytes);
/* On the disk that holds `folder`; infinite if the system doesn't tell. */
double folder_free_bytes(const char *folder);
tn_status handle_error(Error *error);

#endif
