#include "base/os.h"
#include "base/os_shared.h"
#include "base/process.h"

#include <stdlib.h>
#include <windows.h>

enum { PIPE_BYTES = 1 << 16 };

struct Process {
    HANDLE pipe, child;
    HANDLE job; /* ends the child when it is closed, as it is when the parent ends */
};

static void close_handle(HANDLE handle) {
    if (handle && handle != INVALID_HANDLE_VALUE)
        CloseHandle(handle);
}

static HANDLE open_inheritable(const char *name) {
    SECURITY_ATTRIBUTES inheritable = {.nLength = sizeof inheritable, .bInheritHandle = TRUE};
    return CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, &inheritable, OPEN_EXISTING, FILE_FLAG_OVERLAPPED, NULL);
}

/* A named pipe, since only those can be waited for with a time limit. Gives the child's end. */
static HANDLE open_channel(Process *process) {
    char name[64];
    snprintf(name, sizeof name, "\\\\.\\pipe\\tenon-%016llx", (unsigned long long)os_unique_number(process));
    process->pipe = CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                                     PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BYTES, PIPE_BYTES, 0, NULL);
    return process->pipe == INVALID_HANDLE_VALUE ? INVALID_HANDLE_VALUE : open_inheritable(name);
}

/* The child inherits the channel, as its standard input, and nothing else. */
static HANDLE spawn(const char *path, HANDLE channel, Arena *arena) {
    STARTUPINFOEXW start = {.StartupInfo = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES, .hStdInput = channel}};
    SIZE_T bytes = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &bytes);
    start.lpAttributeList = arena_alloc(arena, bytes, 1);
    const wchar_t *program = to_wide(path, arena);
    if (!program || !start.lpAttributeList || !InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &bytes))
        return NULL;
    PROCESS_INFORMATION child = {0};
    if (UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &channel, sizeof channel,
                                  NULL, NULL))
        CreateProcessW(program, NULL, NULL, NULL, TRUE, CREATE_NO_WINDOW | EXTENDED_STARTUPINFO_PRESENT, NULL, NULL,
                       &start.StartupInfo, &child);
    DeleteProcThreadAttributeList(start.lpAttributeList);
    close_handle(child.hThread);
    return child.hProcess;
}

Process *process_start(const char *path, const char *trusted, bool show_errors, Error *error) {
    (void)trusted;
    (void)show_errors;
    Process *process = calloc(1, sizeof *process);
    if (!process) {
        error_out_of_memory(error);
        return NULL;
    }
    Arena arena = {0};
    HANDLE channel = open_channel(process);
    process->child = channel == INVALID_HANDLE_VALUE ? NULL : spawn(path, channel, &arena);
    if (!process->child)
        error_set(error, TN_ERROR_FILE, "can't start %s: Windows error %lu", path, GetLastError());
    close_handle(channel);
    arena_free(&arena);
    if (!process->child) {
        process_stop(process);
        return NULL;
    }
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    process->job = CreateJobObjectW(NULL, NULL);
    SetInformationJobObject(process->job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(process->job, process->child);
    return process;
}

static int64_t move_bytes(Process *process, const void *out, void *in, size_t bytes, double seconds) {
    OVERLAPPED request = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    DWORD count = bytes < PIPE_BYTES / 4 ? (DWORD)bytes : PIPE_BYTES / 4, moved = 0;
    bool done =
        out ? WriteFile(process->pipe, out, count, NULL, &request) : ReadFile(process->pipe, in, count, NULL, &request);
    bool started = done || GetLastError() == ERROR_IO_PENDING;
    if (started && !done && WaitForSingleObject(request.hEvent, (DWORD)(seconds * 1000)) != WAIT_OBJECT_0)
        CancelIo(process->pipe);
    bool is_open = started && (GetOverlappedResult(process->pipe, &request, &moved, TRUE) ||
                               GetLastError() == ERROR_OPERATION_ABORTED);
    close_handle(request.hEvent);
    return is_open ? (int64_t)moved : -1;
}

int64_t process_send(Process *process, const void *data, size_t bytes, double seconds) {
    return move_bytes(process, data, NULL, bytes, seconds);
}

int64_t process_receive(Process *process, void *data, size_t bytes, double seconds) {
    return move_bytes(process, NULL, data, bytes, seconds);
}

double process_cpu_seconds(const Process *process) {
    FILETIME created, ended, system, user;
    if (!GetProcessTimes(process->child, &created, &ended, &system, &user))
        return -1;
    double high = (double)system.dwHighDateTime + user.dwHighDateTime;
    return 1e-7 * (high * 0x1p32 + system.dwLowDateTime + user.dwLowDateTime);
}

ProcessEnd process_stop(Process *process) {
    ProcessEnd end;
    DWORD status = 0;
    if (process->child) {
        TerminateProcess(process->child, 1);
        WaitForSingleObject(process->child, 5000);
        GetExitCodeProcess(process->child, &status);
    }
    snprintf(end.text, sizeof end.text, "exit status 0x%lx", status);
    close_handle(process->job);
    close_handle(process->child);
    close_handle(process->pipe);
    free(process);
    return end;
}

Process *process_attach_to_parent(void) {
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    Process *process = GetFileType(input) == FILE_TYPE_PIPE ? calloc(1, sizeof *process) : NULL;
    if (process)
        process->pipe = input;
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    return process;
}
