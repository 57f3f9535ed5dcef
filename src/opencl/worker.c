#include "opencl/worker.h"

#include "base/integer.h"
#include "base/number.h"
#include "base/os.h"
#include "opencl/cache.h"
#include "opencl/pocl.h"
#include "opencl/protocol.h"

#include <math.h>
#include <stdlib.h>

#ifdef _WIN32
#define HELPER_NAME "tenon-helper.exe"
#else
#define HELPER_NAME "tenon-helper"
#endif

enum { MAX_REPLY_BYTES = 1 << 30, DEFAULT_SECONDS = 60 };

/* ---- Time limits ---- */

/* A driver hangs if it works for `limit` seconds of processor time, if it stands still for a quarter of that, or at
 * the latest after five times that on the clock. So a loaded machine doesn't pass for a hang. */
typedef struct Watch {
    double limit, waited, cpu_at_start;
    double waited_at_progress, cpu_at_progress;
    bool expired;
} Watch;

static const double SLICE_SECONDS = 0.1;

static Watch start_watch(const Worker *worker, double scale) {
    const char *setting = os_environment("TENON_DRIVER_SECONDS");
    double limit = 0, cpu = process_cpu_seconds(worker->process);
    if (!setting || !number_parse(setting, &limit) || !(limit > 0))
        limit = DEFAULT_SECONDS;
    limit = fmax(limit / (1 + 2 * worker->hangs), fmin(limit, 10));
    return (Watch){.limit = limit * scale, .cpu_at_start = cpu, .cpu_at_progress = cpu};
}

static void watch_waited(Watch *watch, const Process *process, double seconds) {
    watch->waited += fmin(seconds, 2 * SLICE_SECONDS); /* more means that this process was suspended */
    double cpu = process_cpu_seconds(process);
    if (cpu < 0 || cpu > watch->cpu_at_progress + 0.02) {
        watch->cpu_at_progress = cpu;
        watch->waited_at_progress = watch->waited;
    }
    double worked = cpu < 0 ? watch->waited : fmin(cpu - watch->cpu_at_start, watch->waited);
    watch->expired = worked > watch->limit || watch->waited - watch->waited_at_progress > fmax(watch->limit / 4, 2) ||
                     watch->waited > 5 * watch->limit;
}

/* Sends `out` if it isn't NULL, and otherwise receives `in`. */
static bool transfer(Process *process, Watch *watch, const void *out, void *in, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        double start = os_seconds();
        int64_t moved = out ? process_send(process, (const char *)out + done, bytes - done, SLICE_SECONDS)
                            : process_receive(process, (char *)in + done, bytes - done, SLICE_SECONDS);
        if (moved == 0)
            watch_waited(watch, process, os_seconds() - start);
        if (moved < 0 || watch->expired)
            return false;
        done += (size_t)moved;
    }
    return true;
}

/* ---- The process ---- */

static ProcessEnd stop(Worker *worker) {
    ProcessEnd end = worker->process ? process_stop(worker->process) : (ProcessEnd){""};
    if (worker->scratch && !drivers_were_inherited())
        os_remove_tree(worker->scratch);
    free(worker->scratch);
    *worker = (Worker){.hangs = worker->hangs};
    return end;
}

void worker_stop(Worker *worker) {
    stop(worker);
}

const char *find_companion(const char *name, Arena *arena) {
    static const char *const places[] = {"", "libexec/tenon/", "../libexec/tenon/", "../../libexec/tenon/"};
    const char *module = os_module_folder((AnyFunction)find_companion, arena);
    for (int i = 0; module && i < COUNT_OF(places); i++) {
        const char *path = arena_printf(arena, "%s/%s%s", module, places[i], name);
        if (path && os_path_kind(path) == PATH_FILE)
            return path;
    }
    /* A program that is linked statically may live anywhere. */
    const char *installed = arena_printf(arena, "%s/%s", TN_HELPER_FOLDER, name);
    const char *packaged = arena_printf(arena, "/usr/libexec/tenon/%s", name);
    if (!installed || !packaged)
        return "";
    return os_path_kind(installed) != PATH_FILE && os_path_kind(packaged) == PATH_FILE ? packaged : installed;
}

static const char *find_helper(Arena *arena) {
    const char *chosen = os_environment("TENON_HELPER");
    return chosen ? chosen : find_companion(HELPER_NAME, arena);
}

static bool start(Worker *worker, Error *error) {
    Arena arena = {0};
    const char *module = os_module_folder((AnyFunction)start, &arena), *path = find_helper(&arena);
    worker->process = process_start(path, module ? module : "/", os_environment("TENON_DUMP_DIR") != NULL, error);
    if (worker->process) {
        Watch watch = {.limit = DEFAULT_SECONDS}; /* no driver is loaded yet, so the user's limit doesn't apply */
        uint64_t greeting = 0;
        if (!transfer(worker->process, &watch, NULL, &greeting, sizeof greeting) || greeting != HELPER_GREETING) {
            error_set(error, TN_ERROR_FILE, "%s is not the helper of Tenon " TN_VERSION, path);
            stop(worker);
        }
    }
    arena_free(&arena);
    return worker->process != NULL;
}

/* ---- Requests ---- */

static bool receive_part(Process *process, Watch *watch, size_t bytes, Arena *arena, Bytes *part) {
    unsigned char *data = bytes < MAX_REPLY_BYTES ? arena_alloc(arena, bytes + 1, 1) : NULL;
    *part = (Bytes){data, bytes};
    return data && transfer(process, watch, NULL, data, bytes);
}

static Outcome ask(Worker *worker, Request *request, const char *text, Arena *arena, Compiled *answer, Error *error) {
    /* Assembling Hopper's instructions has been seen to take over a minute. */
    double scale = strncmp(text, OCL_HOPPER_MARK, strlen(OCL_HOPPER_MARK)) == 0 ? 3 : 1;
    Watch watch = start_watch(worker, scale);
    if (request->kind != REQUEST_TRY)
        request->text_bytes = strlen(text);
    Reply reply;
    Bytes data, log;
    if (transfer(worker->process, &watch, request, NULL, sizeof *request) &&
        transfer(worker->process, &watch, text, NULL, request->text_bytes) &&
        transfer(worker->process, &watch, NULL, &reply, sizeof reply) &&
        receive_part(worker->process, &watch, reply.data_bytes, arena, &data) &&
        receive_part(worker->process, &watch, reply.log_bytes, arena, &log)) {
        *answer = (Compiled){data, (const char *)log.data};
        if (reply.error.status != TN_OK)
            error_set(error, reply.error.status, "%.1000s", reply.error.message);
        return WORKER_ANSWERED;
    }
    worker->hangs += watch.expired;
    ProcessEnd end = stop(worker);
    const char *who = request->kind == REQUEST_COMPILE ? "the driver's compiler" : "the driver";
    if (watch.expired)
        error_set(error, TN_ERROR_DEVICE, "%s hung, and was stopped after %d s", who, (int)ceil(watch.waited));
    else
        error_set(error, TN_ERROR_DEVICE, "%s crashed (%s)", who, end.text);
    return WORKER_LOST;
}

static Request request_for(RequestKind kind, const DeviceRecord *record) {
    Request request;
    memset(&request, 0, sizeof request);
    request.kind = kind;
    if (record)
        memcpy(&request.record, record, sizeof *record);
    return request;
}

Outcome worker_list(const char *library, DeviceRecord *records, int *count, Error *error) {
    Worker worker = {0};
    *count = 0;
    if (!start(&worker, error))
        return WORKER_UNAVAILABLE;
    Request request = request_for(REQUEST_LIST, NULL);
    Arena arena = {0};
    Compiled answer = {0};
    Outcome outcome = ask(&worker, &request, library, &arena, &answer, error);
    *count = (int)min64((int64_t)(answer.binary.size / sizeof *records), MAX_DEVICES);
    if (*count)
        memcpy(records, answer.binary.data, (size_t)*count * sizeof *records);
    arena_free(&arena);
    stop(&worker);
    return outcome;
}

/* A helper that is killed together with its parent leaves its folder behind. */
static void remove_abandoned_scratch(const char *folder, Arena *arena) {
    enum { DAY = 24 * 60 * 60 };
    char **names;
    size_t count = 0;
    Error ignored = {0};
    os_list_folder(folder, arena, &names, &count, &ignored);
    for (size_t i = 0; i < count; i++) {
        const char *path = arena_printf(arena, "%s/%s", folder, names[i]);
        if (path && os_path_info(path).age > DAY)
            os_remove_tree(path);
    }
}

/* PoCL loads code from this folder, so it goes where PoCL's own is, rather than on a disk that may forbid that. */
static char *make_scratch(const Worker *worker, Arena *arena) {
    const char *base = os_cache_folder(arena);
    base = base && folder_is_writable(base) ? base : os_private_temporary_folder(arena);
    const char *folder = base ? arena_printf(arena, "%s/work", base) : NULL;
    if (!folder)
        return NULL;
    remove_abandoned_scratch(folder, arena);
    const char *path = arena_printf(arena, "%s/%016llx", folder, (unsigned long long)os_unique_number(worker));
    return path ? strdup(path) : NULL;
}

static Outcome open_device(Worker *worker, const DeviceRecord *record, Error *error) {
    if (worker->has_device)
        return WORKER_ANSWERED;
    if (!start(worker, error))
        return WORKER_UNAVAILABLE;
    Arena arena = {0};
    worker->scratch = is_pocl_cpu(&record->info) ? make_scratch(worker, &arena) : NULL;
    Request request = request_for(REQUEST_OPEN, record);
    Compiled answer;
    Outcome outcome = ask(worker, &request, worker->scratch ? worker->scratch : "", &arena, &answer, error);
    arena_free(&arena);
    worker->has_device = error->status == TN_OK;
    if (!worker->has_device)
        stop(worker);
    return outcome;
}

Outcome worker_try(Worker *worker, const DeviceRecord *record, Arena *arena, Compiled *trial, Error *error) {
    Outcome outcome = open_device(worker, record, error);
    if (error->status != TN_OK)
        return outcome;
    Request request = request_for(REQUEST_TRY, NULL);
    request.text_bytes = trial->binary.size;
    return ask(worker, &request, request.text_bytes ? (const char *)trial->binary.data : "", arena, trial, error);
}

Outcome worker_compile(Worker *worker, const DeviceRecord *record, const OclBuild *build, Arena *arena,
                       Compiled *compiled, Error *error) {
    for (;;) {
        bool was_used = worker->has_device;
        int hangs = worker->hangs;
        if (open_device(worker, record, error) == WORKER_LOST) {
            error_clear(error);
            /* A driver that crashes or hangs even here is no driver to compile with unguarded. */
            if (open_device(worker, record, error) == WORKER_LOST)
                return WORKER_LOST;
        }
        if (error->status != TN_OK)
            return WORKER_UNAVAILABLE;
        Request request = request_for(REQUEST_COMPILE, NULL);
        request.group_size = build->group_size;
        request.items = build->items;
        Outcome outcome = ask(worker, &request, build->source, arena, compiled, error);
        /* A used helper may have left by itself, or been damaged by an earlier source: only a new one's crash counts.
         */
        if (outcome != WORKER_LOST || !was_used || worker->hangs > hangs)
            return outcome;
        error_clear(error);
    }
}
