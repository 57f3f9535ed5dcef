#include "base/file_handle.h"

#include <math.h>
#include <windows.h>

enum { MOST_PATH_LENGTH = 4096 };

tn_status handle_error(Error *error) {
    char text[256] = "";
    FormatMessageA(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK, NULL,
                   GetLastError(), 0, text, sizeof text, NULL);
    return error_set(error, TN_ERROR_FILE, "%s", text);
}

void handle_close(Handle handle) {
    CloseHandle(handle);
}

tn_status handle_open(const char *path, Handle *handle, int64_t *size, Error *error) {
    wchar_t wide[MOST_PATH_LENGTH];
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, MOST_PATH_LENGTH))
        return handle_error(error);
    *handle = CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                          OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);
    if (*handle == INVALID_HANDLE_VALUE)
        return handle_error(error);
    LARGE_INTEGER length;
    if (GetFileType(*handle) != FILE_TYPE_DISK || !GetFileSizeEx(*handle, &length)) {
        handle_close(*handle);
        return error_set(error, TN_ERROR_FILE, "not a regular file");
    }
    *size = length.QuadPart;
    return TN_OK;
}

tn_status handle_create(const char *folder, Handle *handle, Error *error) {
    wchar_t wide[MAX_PATH], name[MAX_PATH];
    if (!MultiByteToWideChar(CP_UTF8, 0, folder, -1, wide, MAX_PATH) || !GetTempFileNameW(wide, L"tn", 0, name))
        return handle_error(error);
    *handle = CreateFileW(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    return *handle == INVALID_HANDLE_VALUE ? handle_error(error) : TN_OK;
}

double folder_free_bytes(const char *folder) {
    wchar_t wide[MAX_PATH];
    ULARGE_INTEGER bytes;
    if (!MultiByteToWideChar(CP_UTF8, 0, folder, -1, wide, MAX_PATH) || !GetDiskFreeSpaceExW(wide, &bytes, NULL, NULL))
        return INFINITY;
    return (double)bytes.QuadPart;
}

int64_t handle_read(Handle handle, int64_t offset, void *data, size_t bytes) {
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD done;
    if (ReadFile(handle, data, (DWORD)bytes, &done, &place))
        return done;
    return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
}

int64_t handle_write(Handle handle, int64_t offset, const void *data, size_t bytes) {
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD done;
    return WriteFile(handle, data, (DWORD)bytes, &done, &place) ? (int64_t)done : -1;
}
