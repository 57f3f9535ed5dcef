/* What os.c and each system's files provide to one another. */
#ifndef TENON_BASE_OS_SHARED_H
#define TENON_BASE_OS_SHARED_H

#include "base/arena.h"

#include <stdio.h>

#ifdef _WIN32
#define OS_SEPARATORS "/\\"
#else
#define OS_SEPARATORS "/"
#endif

/* `cause` is an errno. */
tn_status file_error(Error *error, const char *action, const char *path, int cause);
tn_status not_a_file_error(Error *error, const char *path, bool is_folder);

typedef LIST(char *) NameList;
/* Adds a copy of `name`, unless it is "." or "..". False when out of memory. */
bool name_list_add(NameList *list, Arena *arena, const char *name);

/* Adds a folder's names in any order. */
tn_status os_read_folder(const char *path, Arena *arena, NameList *list, Error *error);
bool os_is_link(const char *path);
/* Succeeds also if the folder exists. */
tn_status os_make_one_folder(const char *path, Error *error);

/* These set errno on failure. A stream is a new file with the permissions of the file `replaced`; or if that is NULL,
 * an existing device or pipe. */
FILE *os_create_stream(const char *path, const char *replaced);
bool os_sync_stream(FILE *stream);
bool os_replace(const char *from, const char *to);

#ifdef _WIN32
/* UTF-8 to UTF-16 and back. Both give NULL when out of memory or handed NULL. */
wchar_t *to_wide(const char *text, Arena *arena);
char *from_wide(const wchar_t *text, Arena *arena);
#endif

#endif
