/* What os.c and each system's files provide to one another. */
#ifndef TENON_BASE_OS_SHARED_H
#define TENON_BASE_OS_SHARED_H

#include "base/arena.h"

#ifdef _WIN32
#define OS_SEPARATORS "/\\"
#else
#define OS_SEPARATORS "/"
#endif

typedef LIST(char *) NameList;
/* Adds a copy of `name`, unless it is "." or "..". False when out of memory. */
bool name_list_add(NameList *list, Arena *arena, const char *name);

/* Adds a folder's names in any order. */
tn_status os_read_folder(const char *path, Arena *arena, NameList *list, Error *error);
bool os_is_link(const char *path);
/* Succeeds also if the folder exists. */
tn_status os_make_one_folder(const char *path, Error *error);

#endif
