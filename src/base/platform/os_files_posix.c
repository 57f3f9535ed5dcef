/* Files and folders on POSIX systems. */
#include "base/os.h"
#include "base/os_shared.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

PathInfo os_path_info(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return (PathInfo){.kind = PATH_MISSING};
    PathKind kind = S_ISREG(status.st_mode) ? PATH_FILE : S_ISDIR(status.st_mode) ? PATH_FOLDER : PATH_OTHER;
    return (PathInfo){kind, status.st_size, difftime(time(NULL), status.st_mtime)};
}

void os_touch(const char *path) {
    utimensat(AT_FDCWD, path, NULL, 0);
}

bool os_remove(const char *path) {
    return remove(path) == 0;
}

bool os_make_link(const char *path, const char *target) {
    return symlink(target, path) == 0;
}

bool os_is_link(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

char *os_private_temporary_folder(Arena *arena) {
    const char *base = os_environment("TMPDIR");
    char *path = arena_printf(arena, "%s/tenon-%lld", base ? base : "/tmp", (long long)geteuid());
    struct stat status;
    if (!path || (mkdir(path, 0700) != 0 && errno != EEXIST) || lstat(path, &status) != 0)
        return NULL;
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 022) ? path : NULL;
}

tn_status os_make_one_folder(const char *path, Error *error) {
    int cause = mkdir(path, 0777) == 0 ? 0 : errno;
    if (!cause || os_path_kind(path) == PATH_FOLDER)
        return TN_OK;
    return file_error(error, "create the folder", path, cause);
}

tn_status os_read_folder(const char *path, Arena *arena, NameList *list, Error *error) {
    DIR *folder = opendir(path);
    if (!folder)
        return file_error(error, "list", path, errno);
    int cause = 0;
    while (!cause) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        cause = !entry ? errno : name_list_add(list, arena, entry->d_name) ? 0 : ENOMEM;
        if (!entry)
            break;
    }
    closedir(folder);
    return cause ? file_error(error, "list", path, cause) : TN_OK;
}

static tn_status map_descriptor(int descriptor, const char *path, MappedFile *file, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return file_error(error, "read", path, errno);
    if (!S_ISREG(status.st_mode))
        return not_a_file_error(error, path, S_ISDIR(status.st_mode));
    if ((uint64_t)status.st_size > SIZE_MAX / 2)
        return file_error(error, "read", path, EFBIG);
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED)
        return file_error(error, "read", path, errno);
    *file = (MappedFile){data, size};
    return TN_OK;
}

tn_status os_map_file(const char *path, MappedFile *file, Error *error) {
    *file = (MappedFile){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a pipe would otherwise wait */
    if (descriptor < 0)
        return file_error(error, "read", path, errno);
    tn_status status = map_descriptor(descriptor, path, file, error);
    close(descriptor);
    return status;
}

void os_unmap_file(MappedFile *file) {
    if (file->size)
        munmap((void *)file->data, file->size);
    *file = (MappedFile){0};
}

char *os_real_path(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_printf(arena, "%s", resolved) : NULL;
}

FILE *os_create_stream(const char *path, const char *replaced) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC | (replaced ? O_CREAT | O_EXCL : 0), 0666);
    if (descriptor < 0)
        return NULL;
    struct stat earlier;
    if (replaced && stat(replaced, &earlier) == 0)
        fchmod(descriptor, earlier.st_mode & 0777);
    FILE *stream = fdopen(descriptor, "wb");
    if (!stream)
        close(descriptor);
    return stream;
}

bool os_sync_stream(FILE *stream) {
    return fsync(fileno(stream)) == 0 || errno == EINVAL || errno == ENOTSUP;
}

bool os_replace(const char *from, const char *to) {
    return rename(from, to) == 0;
}
