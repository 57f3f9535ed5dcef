/* tenon-helper: probes OpenCL drivers and compiles kernels for the library, so that a crash or a hang stays here. */
#include "base/os.h"
#include "base/process.h"
#include "opencl/pocl.h"
#include "opencl/protocol.h"

#include <stdio.h>
#include <stdlib.h>

/* A driver's compiler and context take hundreds of megabytes, which training has better use for. */
enum { IDLE_SECONDS = 8 };

typedef struct Helper {
    Process *parent;
    Arena arena;
    Session session;
    const char *scratch;
    PoclShortcuts *shortcuts;
} Helper;

/* Skips the drivers' exit handlers, some of which crash. */
static _Noreturn void leave(const Helper *helper) {
    if (helper->scratch)
        os_remove_tree(helper->scratch);
    _Exit(0);
}

static void send_all(Helper *helper, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        int64_t moved = process_send(helper->parent, (const char *)data + done, bytes - done, 1);
        if (moved < 0)
            leave(helper);
        done += (size_t)moved;
    }
}

static void receive_all(Helper *helper, void *data, size_t bytes) {
    for (size_t done = 0, idle = 0; done < bytes;) {
        int64_t moved = process_receive(helper->parent, (char *)data + done, bytes - done, 1);
        if (moved < 0 || (moved == 0 && helper->session.context && ++idle > IDLE_SECONDS))
            leave(helper);
        done += (size_t)moved;
    }
}

static Bytes list(const char *library, Arena *arena, Error *error) {
    DeviceRecord *records = ARENA_NEW(arena, DeviceRecord, MAX_DEVICES);
    int count = 0;
    if (records)
        list_devices(library, records, &count, error);
    return (Bytes){(const unsigned char *)records, (size_t)count * sizeof *records};
}

static void open_device(Helper *helper, const DeviceRecord *record, const char *scratch, Error *error) {
    Error ignored = {0};
    if (*scratch && os_make_folders(scratch, &ignored) == TN_OK) {
        helper->scratch = arena_printf(&helper->arena, "%s", scratch);
        os_set_environment("POCL_CACHE_DIR", scratch);
    }
    if (session_open(&helper->session, record, error) == TN_OK && helper->scratch)
        helper->shortcuts = pocl_shortcuts(&record->info, helper->scratch, &helper->arena);
}

static Compiled answer(Helper *helper, const Request *request, const char *text, Arena *arena, Error *error) {
    Compiled result = {0};
    OclBuild build = {.source = text, .group_size = request->group_size, .items = request->items};
    switch (request->kind) {
    case REQUEST_LIST: result.binary = list(text, arena, error); break;
    case REQUEST_OPEN: open_device(helper, &request->record, text, error); break;
    case REQUEST_TRY:
        result.binary = (Bytes){(const unsigned char *)text, request->text_bytes};
        try_device(&helper->session, helper->shortcuts, arena, &result, error);
        break;
    case REQUEST_COMPILE: compile(&helper->session, helper->shortcuts, &build, arena, &result, error); break;
    }
    return result;
}

static void serve_one(Helper *helper) {
    Arena arena = {0};
    Request request;
    receive_all(helper, &request, sizeof request);
    char *text = arena_alloc(&arena, request.text_bytes + 1, 1);
    if (!text)
        leave(helper);
    receive_all(helper, text, request.text_bytes);
    Reply reply = {0};
    Compiled result = answer(helper, &request, text, &arena, &reply.error);
    reply.data_bytes = result.binary.size;
    reply.log_bytes = result.log ? strlen(result.log) : 0;
    send_all(helper, &reply, sizeof reply);
    send_all(helper, result.binary.data, reply.data_bytes);
    send_all(helper, result.log, reply.log_bytes);
    arena_free(&arena);
}

int main(void) {
    Helper helper = {.parent = process_attach_to_parent()};
    if (!helper.parent) {
        fputs("tenon-helper " TN_VERSION " is started by the Tenon library. The command for people is `tenon`.\n",
              stderr);
        return 2;
    }
    uint64_t greeting = HELPER_GREETING;
    send_all(&helper, &greeting, sizeof greeting);
    for (;;)
        serve_one(&helper);
}
