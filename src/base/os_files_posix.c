/* Files and folders on POSIX systems. */
#include "base/hash.h"
#include "base/os.h"
#include "base/os_shared.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static tn_status file_error(Error *error, const char *action, const char *path, int cause) {
    return error_set(error, cause == ENOMEM ? TN_ERROR_MEMORY : TN_ERROR_FILE, "can't %s %s: %s", action, path,
                     strerror(cause));
}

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
        return error_set(error, TN_ERROR_FILE, "can't read %s: it is %s", path,
                         S_ISDIR(status.st_mode) ? "a folder, not a file" : "a pipe or a device, not a regular file");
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

struct AtomicFile {
    Arena arena;
    FILE *stream;
    const char *name;      /* as the caller gave it */
    const char *target;    /* with links resolved, so that a link stays a link */
    const char *temporary; /* NULL for a device or a pipe, which is written in place */
    int failure;           /* the first errno */
};

static int open_temporary(AtomicFile *file) {
    char *resolved = realpath(file->name, NULL);
    file->target = resolved ? arena_printf(&file->arena, "%s", resolved) : file->name;
    free(resolved);
    errno = ENOMEM;
    if (!file->target)
        return -1;
    const char *slash = strrchr(file->target, '/');
    int folder_length = slash ? (int)(slash + 1 - file->target) : 0;
    uint64_t unique = hash_mix(hash_mix((uintptr_t)file, (uint64_t)getpid()), (uint64_t)(os_seconds() * 1e9));
    const char *temporary =
        arena_printf(&file->arena, "%.*s.tenon-%016llx.tmp", folder_length, file->target, (unsigned long long)unique);
    int descriptor = temporary ? open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (descriptor < 0)
        return -1;
    file->temporary = temporary;
    struct stat earlier;
    if (stat(file->target, &earlier) == 0)
        fchmod(descriptor, earlier.st_mode & 0777);
    return descriptor;
}

AtomicFile *atomic_file_open(const char *path, Error *error) {
    AtomicFile *file = calloc(1, sizeof *file);
    if (!file || !(file->name = arena_printf(&file->arena, "%s", path))) {
        free(file);
        error_out_of_memory(error);
        return NULL;
    }
    PathKind kind = os_path_kind(path);
    bool replaceable = *path && (kind == PATH_FILE || kind == PATH_MISSING);
    int descriptor = replaceable ? open_temporary(file) : open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor >= 0 && (file->stream = fdopen(descriptor, "wb")))
        return file;
    file_error(error, "write", path, errno);
    if (descriptor >= 0)
        close(descriptor);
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
        note_failure(file, fsync(fileno(file->stream)) != 0 && errno != EINVAL && errno != ENOTSUP);
    note_failure(file, fclose(file->stream) != 0);
    file->stream = NULL;
    if (file->temporary && !file->failure)
        note_failure(file, rename(file->temporary, file->target) != 0);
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
        unlink(file->temporary);
    arena_free(&file->arena);
    free(file);
}
