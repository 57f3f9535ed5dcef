/* Child processes, each with a two-way channel to its parent. */
#ifndef TENON_BASE_PROCESS_H
#define TENON_BASE_PROCESS_H

#include "base/error.h"

/* One end of a channel. */
typedef struct Process Process;

/* Starts a program that Ctrl-C doesn't reach. Its output is dropped, but for its errors if `show_errors`. It must
 * belong to this user, to root, or to the owner of the folder `trusted`. NULL on failure. */
Process *process_start(const char *path, const char *trusted, bool show_errors, Error *error);

/* These move some of the bytes, and give how many: 0 if `seconds` passed first, or -1 if the other end is gone. */
int64_t process_send(Process *process, const void *data, size_t bytes, double seconds);
int64_t process_receive(Process *process, void *data, size_t bytes, double seconds);

/* The processor time that the child has used; negative where the system doesn't tell. */
double process_cpu_seconds(const Process *process);

/* Ends the child and what it started, and frees `process`. After a fork, the child is left to its own parent. */
typedef struct ProcessEnd {
    char text[48]; /* such as "signal 11" */
} ProcessEnd;
ProcessEnd process_stop(Process *process);

/* For the child: its end of the channel, or NULL if it wasn't started by process_start. The child now crashes
 * quietly, and ends soon after its parent does, even if it is stuck. */
Process *process_attach_to_parent(void);

#endif
