/* The command's own calls to the operating system: the clock, the terminal and signals. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "common/cli.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t stop_signal;

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool stderr_is_terminal(void) {
    return isatty(STDERR_FILENO);
}

bool path_exists(const char *path) {
    struct stat information;
    return stat(path, &information) == 0;
}

bool is_folder(const char *path) {
    struct stat information;
    return stat(path, &information) == 0 && S_ISDIR(information.st_mode);
}

bool same_file(const char *first, const char *second) {
    struct stat a, b;
    if (!first || !second)
        return false;
    if (stat(first, &a) != 0 || stat(second, &b) != 0 || a.st_ino == 0) /* Windows numbers no files */
        return strcmp(first, second) == 0;
    return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool make_folder(const char *path) {
#ifdef _WIN32
    return mkdir(path) == 0 || errno == EEXIST;
#else
    return mkdir(path, 0777) == 0 || errno == EEXIST;
#endif
}

bool make_folders(const char *path) {
    char parent[4096];
    for (size_t end = 1; end < sizeof parent && path[end - 1] && path[end]; end++)
        if (path[end] == '/' && snprintf(parent, end + 1, "%s", path) > 0)
            make_folder(parent);
    return !*path || make_folder(path);
}

static void note_stop(int number) {
    stop_signal = number;
}

void catch_stop_signals(void) {
#ifdef _WIN32
    signal(SIGINT, note_stop);
    signal(SIGTERM, note_stop);
#else
    struct sigaction action = {.sa_handler = note_stop, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    action.sa_flags = SA_RESTART; /* `timeout` sends SIGTERM twice, to the process and then to its group */
    sigaction(SIGTERM, &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error with a message */
#endif
}

bool stop_requested(void) {
    return stop_signal != 0;
}
