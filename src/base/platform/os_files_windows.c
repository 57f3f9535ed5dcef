/* Files and folders on Windows. */
#include "base/os.h"
#include "base/os_shared.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>
#include <windows.h>

enum { LONGEST_PATH = 4096 };

/* Empty, and so missing, if the path is too long. */
typedef struct WidePath {
    wchar_t at[LONGEST_PATH];
} WidePath;

static WidePath wide(const char *path) {
    WidePath result;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, result.at, LONGEST_PATH))
        result.at[0] = 0;
    return result;
}

static int last_errno(void) {
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    case ERROR_ALREADY_EXISTS:
    case ERROR_FILE_EXISTS: return EEXIST;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_DISK_FULL: return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY: return ENOMEM;
    case ERROR_INVALID_NAME: return EINVAL;
    default: return EIO;
    }
}

/* Opens a file or a folder, without keeping others from it. NULL on failure. */
static HANDLE open_path(const char *path, DWORD access, DWORD creation) {
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE handle = CreateFileW(wide(path).at, access, sharing, NULL, creation, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return handle == INVALID_HANDLE_VALUE ? NULL : handle;
}

static double seconds_of(FILETIME time) {
    return 1e-7 * (double)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

static PathInfo handle_info(HANDLE handle) {
    BY_HANDLE_FILE_INFORMATION file;
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileInformationByHandle(handle, &file))
        return (PathInfo){.kind = PATH_OTHER};
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return (PathInfo){file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? PATH_FOLDER : PATH_FILE,
                      (int64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow,
                      seconds_of(now) - seconds_of(file.ftLastWriteTime)};
}

PathInfo os_path_info(const char *path) {
    HANDLE handle = open_path(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
    if (!handle)
        return (PathInfo){.kind = PATH_MISSING};
    PathInfo info = handle_info(handle);
    CloseHandle(handle);
    return info;
}

char *os_real_path(Arena *arena, const char *path) {
    HANDLE handle = open_path(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
    if (!handle)
        return NULL;
    WidePath resolved;
    DWORD length = GetFinalPathNameByHandleW(handle, resolved.at, LONGEST_PATH, 0);
    CloseHandle(handle);
    char *text = length && length < LONGEST_PATH ? from_wide(resolved.at, arena) : NULL;
    if (!text)
        return NULL;
    for (char *c = text; *c; c++)
        *c = *c == '\\' ? '/' : *c;
    if (strncmp(text, "//?/UNC/", 8) == 0)
        return arena_printf(arena, "//%s", text + 8);
    return strncmp(text, "//?/", 4) == 0 ? text + 4 : text;
}

void os_touch(const char *path) {
    HANDLE handle = open_path(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING);
    if (!handle)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(handle, NULL, NULL, &now);
    CloseHandle(handle);
}

bool os_remove(const char *path) {
    return DeleteFileW(wide(path).at) || RemoveDirectoryW(wide(path).at);
}

/* Links need a privilege that few users have. */
bool os_make_link(const char *path, const char *target) {
    (void)path, (void)target;
    return false;
}

bool os_is_link(const char *path) {
    DWORD attributes = GetFileAttributesW(wide(path).at);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_REPARSE_POINT;
}

tn_status os_make_one_folder(const char *path, Error *error) {
    int cause = CreateDirectoryW(wide(path).at, NULL) ? 0 : last_errno();
    return !cause || os_path_kind(path) == PATH_FOLDER ? TN_OK : file_error(error, "create the folder", path, cause);
}

tn_status os_read_folder(const char *path, Arena *arena, NameList *list, Error *error) {
    char text[3 * LONGEST_PATH];
    snprintf(text, sizeof text, "%s/*", path);
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(wide(text).at, &entry);
    if (search == INVALID_HANDLE_VALUE)
        return file_error(error, "list", path, last_errno());
    bool added = true;
    do {
        WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, text, sizeof text, NULL, NULL);
        added = name_list_add(list, arena, text);
    } while (added && FindNextFileW(search, &entry));
    int cause = !added ? ENOMEM : GetLastError() == ERROR_NO_MORE_FILES ? 0 : last_errno();
    FindClose(search);
    return cause ? file_error(error, "list", path, cause) : TN_OK;
}

static tn_status map_handle(HANDLE handle, const char *path, MappedFile *file, Error *error) {
    PathInfo info = handle_info(handle);
    if (info.kind != PATH_FILE)
        return not_a_file_error(error, path, info.kind == PATH_FOLDER);
    HANDLE mapping = info.bytes ? CreateFileMappingW(handle, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
    const void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : info.bytes ? NULL : "";
    tn_status status = data ? TN_OK : file_error(error, "read", path, last_errno());
    if (mapping)
        CloseHandle(mapping);
    if (data)
        *file = (MappedFile){data, (size_t)info.bytes};
    return status;
}

tn_status os_map_file(const char *path, MappedFile *file, Error *error) {
    *file = (MappedFile){0};
    HANDLE handle = open_path(path, GENERIC_READ, OPEN_EXISTING);
    if (!handle)
        return file_error(error, "read", path, last_errno());
    tn_status status = map_handle(handle, path, file, error);
    CloseHandle(handle);
    return status;
}

void os_unmap_file(MappedFile *file) {
    if (file->size)
        UnmapViewOfFile(file->data);
    *file = (MappedFile){0};
}

FILE *os_create_stream(const char *path, const char *replaced) {
    errno = EISDIR;
    if (os_path_kind(path) == PATH_FOLDER)
        return NULL;
    HANDLE handle = open_path(path, GENERIC_WRITE, replaced ? CREATE_NEW : OPEN_EXISTING);
    if (!handle) {
        errno = last_errno();
        return NULL;
    }
    int descriptor = _open_osfhandle((intptr_t)handle, _O_WRONLY | _O_BINARY);
    FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, "wb");
    if (descriptor < 0)
        CloseHandle(handle);
    else if (!stream)
        _close(descriptor);
    return stream;
}

bool os_sync_stream(FILE *stream) {
    return _commit(_fileno(stream)) == 0;
}

bool os_replace(const char *from, const char *to) {
    bool moved = MoveFileExW(wide(from).at, wide(to).at, MOVEFILE_REPLACE_EXISTING);
    errno = moved ? 0 : last_errno();
    return moved;
}
