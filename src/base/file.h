/* Files read at an offset, from any thread. Unlike a mapping, they take no memory however much of them is read. */
#ifndef TENON_BASE_FILE_H
#define TENON_BASE_FILE_H

#include "base/error.h"

typedef struct File File;

/* Opens a regular file. The message of a failure names it. */
File *file_open(const char *path, Error *error);
/* Creates an empty file in `folder` that disappears when it is closed, or the process dies. */
File *file_open_scratch(const char *folder, Error *error);
void file_close(File *file);

int64_t file_size(const File *file);
/* What a scratch file's disk has left; infinite if the system doesn't tell. */
double file_free_bytes(const File *file);
/* Reads exactly `bytes`. */
tn_status file_read_at(const File *file, int64_t offset, void *data, size_t bytes, Error *error);
/* Writes a part of a scratch file, from any thread. file_size doesn't count it. */
tn_status file_write_at(File *file, int64_t offset, const void *data, size_t bytes, Error *error);
/* Adds to the end of a scratch file. */
tn_status file_append(File *file, const void *data, size_t bytes, Error *error);

#endif
