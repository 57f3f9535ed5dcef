#include "base/os.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct Process {
    int socket;
    pid_t child, parent;
};

/* Gives an errno, or 0. */
static int check_owner(const char *path, const char *trusted) {
    struct stat program, folder;
    if (stat(path, &program) != 0)
        return errno;
    bool is_trusted = program.st_uid == 0 || program.st_uid == geteuid() ||
                      (stat(trusted, &folder) == 0 && program.st_uid == folder.st_uid);
    return is_trusted ? 0 : EPERM;
}

/* A socket, since writing to a broken pipe would raise a signal in the caller's process. */
static bool open_channel(int ends[2]) {
#ifdef SOCK_CLOEXEC
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
#else
    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#endif
}

static int spawn(const char *path, int channel, bool show_errors, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause)
        return cause;
    posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!show_errors)
        posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    cause = posix_spawnattr_init(&attributes);
    if (!cause) {
        sigset_t defaults; /* a driver that runs a linker must be able to wait for it */
        sigemptyset(&defaults);
        sigaddset(&defaults, SIGCHLD);
        posix_spawnattr_setsigdefault(&attributes, &defaults);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
        char *arguments[] = {(char *)path, NULL};
        cause = posix_spawn(child, path, &actions, &attributes, arguments, os_environment_entries());
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

Process *process_start(const char *path, const char *trusted, bool show_errors, Error *error) {
    Process *process = malloc(sizeof *process);
    int ends[2];
    int cause = process ? check_owner(path, trusted) : ENOMEM;
    if (!cause && open_channel(ends)) {
        *process = (Process){.socket = ends[0], .parent = getpid()};
        cause = spawn(path, ends[1], show_errors, &process->child);
        close(ends[1]);
        if (!cause)
            return process;
        close(ends[0]);
    }
    error_set(error, TN_ERROR_FILE, "can't start %s: %s", path, strerror(cause ? cause : errno));
    free(process);
    return NULL;
}

static bool is_ready(const Process *process, short event, double seconds) {
    struct pollfd watched = {.fd = process->socket, .events = event};
    return poll(&watched, 1, (int)(seconds * 1000)) > 0;
}

static int64_t bytes_moved(ssize_t result) {
    if (result < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;
    return result > 0 ? result : -1;
}

int64_t process_send(Process *process, const void *data, size_t bytes, double seconds) {
    if (!is_ready(process, POLLOUT, seconds))
        return 0;
    return bytes_moved(send(process->socket, data, bytes, MSG_NOSIGNAL | MSG_DONTWAIT));
}

int64_t process_receive(Process *process, void *data, size_t bytes, double seconds) {
    if (!is_ready(process, POLLIN, seconds))
        return 0;
    return bytes_moved(recv(process->socket, data, bytes, MSG_DONTWAIT));
}

double process_cpu_seconds(const Process *process) {
#ifndef __APPLE__
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(process->child, &clock) == 0 && clock_gettime(clock, &used) == 0)
        return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
#endif
    (void)process;
    return -1;
}

ProcessEnd process_stop(Process *process) {
    ProcessEnd end = {"an unknown cause"};
    int status = 0;
    /* If the caller's own code has reaped the child, its number may be another process's by now. */
    pid_t found = process->parent == getpid() ? waitpid(process->child, &status, WNOHANG) : -1;
    if (found == 0)
        kill(-process->child, SIGKILL);
    /* A process that is stuck inside a kernel driver can't be killed, so the wait has a limit. */
    for (int tries = 0; found == 0 && tries < 2500; tries++) {
        os_sleep(0.002);
        found = waitpid(process->child, &status, WNOHANG);
    }
    if (found > 0)
        snprintf(end.text, sizeof end.text, WIFSIGNALED(status) ? "signal %d" : "exit status %d",
                 WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    close(process->socket);
    free(process);
    return end;
}

static void end_with_parent(void *argument) {
    const Process *process = argument;
    while (getppid() == process->parent)
        os_sleep(0.5);
    os_sleep(0.5); /* time to see the channel close, and tidy up */
    _exit(1);
}

Process *process_attach_to_parent(void) {
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode))
        return NULL;
    Process *process = malloc(sizeof *process);
    if (!process)
        return NULL;
    *process = (Process){.socket = STDIN_FILENO, .child = getpid(), .parent = getppid()};
    fcntl(STDIN_FILENO, F_SETFD, FD_CLOEXEC);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGTTOU, SIG_IGN);
    thread_start(end_with_parent, process);
    return process;
}
