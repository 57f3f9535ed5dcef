/* Programs from the cache or from helpers, and facts remembered beside them. */
#include "base/hash.h"
#include "base/integer.h"
#include "base/os.h"
#include "opencl/device.h"
#include "opencl/pocl.h"

#include <stdatomic.h>

typedef struct Job {
    OclBuild *build;
    uint64_t key;
    Compiled compiled;
    bool attempted;
} Job;

/* The programs that weren't in the cache. */
typedef struct Batch {
    OclDevice *device;
    Job *jobs;
    int count;
    atomic_int next;
} Batch;

/* A thread that keeps one helper busy. */
typedef struct Feeder {
    Batch *batch;
    Worker *worker;
    Thread *thread;
    Arena arena;
    Error unavailable;
} Feeder;

static uint64_t program_key(const OclDevice *device, const OclBuild *build) {
    uint64_t key = hash_string(ocl_info(device)->identity, build->source);
    return is_pocl_cpu(ocl_info(device)) ? hash_mix(hash_mix(key, build->group_size), build->items) : key;
}

static void dump(uint64_t key, const char *ending, const char *first, const char *second) {
    const char *folder = os_environment("TENON_DUMP_DIR");
    Arena arena = {0};
    Error ignored = {0};
    const char *path = folder ? arena_printf(&arena, "%s/%016llx.%s", folder, (unsigned long long)key, ending) : NULL;
    const char *text = path ? arena_printf(&arena, "%s\n%s", first, second ? second : "") : NULL;
    if (text && os_make_folders(folder, &ignored) == TN_OK)
        write_unsynced(path, (Bytes){0}, (Bytes){(const unsigned char *)text, strlen(text)});
    arena_free(&arena);
}

static OclProgram *load(OclDevice *device, const OclBuild *build, Bytes binary, Error *error) {
    if (binary.size)
        return program_from_binary(&device->session, binary, error);
    Arena arena = {0};
    OclProgram *program = program_from_source(&device->session, build->source, "", &arena, NULL, error);
    arena_free(&arena);
    return program;
}

static bool load_cached(OclDevice *device, OclBuild *build, uint64_t key) {
    Arena arena = {0};
    Error refusal = {0};
    Bytes binary;
    if (cache_load(&device->cache, key, &arena, &binary))
        build->program = load(device, build, binary, &refusal);
    arena_free(&arena);
    return build->program != NULL;
}

static void feed(void *argument) {
    Feeder *feeder = argument;
    Batch *batch = feeder->batch;
    for (int i; feeder->unavailable.status == TN_OK && (i = batch->next++) < batch->count;) {
        Job *job = &batch->jobs[i];
        if (job->attempted)
            continue;
        Error error = {0};
        job->attempted = worker_compile(feeder->worker, &batch->device->session.record, job->build, &feeder->arena,
                                        &job->compiled, &error) != WORKER_UNAVAILABLE;
        *(job->attempted ? &job->build->failure : &feeder->unavailable) = error;
    }
}

/* A helper takes as long to start as a few kernels to compile, and on a GPU its context takes memory there. */
static int helpers_for(const Batch *batch) {
    const OclInfo *info = ocl_info(batch->device);
    int64_t affordable = info->memory_bytes >> (info->shares_host_memory ? 30 : 31);
    int64_t useful = ceil_div(batch->count, 4);
    for (int i = 0; i < MAX_WORKERS && i < batch->count; i++)
        if (batch->device->workers[i].has_device)
            useful = max64(useful, i + 1);
    return (int)clamp64(min64(useful, min64(os_core_count(), max64(affordable, 2))), 1, MAX_WORKERS);
}

static void compile_in_helpers(Batch *batch, Feeder *feeders) {
    int count = helpers_for(batch);
    for (int i = 0; i < count; i++) {
        feeders[i] = (Feeder){.batch = batch, .worker = &batch->device->workers[i]};
        feeders[i].thread = i ? thread_start(feed, &feeders[i]) : NULL;
    }
    feed(&feeders[0]);
    for (int i = 1; i < count; i++)
        thread_join(feeders[i].thread);
    /* What a helper that couldn't start left behind goes to those that could. */
    for (int i = 0; i < count; i++) {
        batch->next = 0;
        feed(&feeders[i]);
    }
}

static void compile_here(OclDevice *device, Job *job, Feeder *first) {
    if (!device->builds_here)
        device_notice(device,
                      "no helper could open the device (%s); kernels are compiled in this process, with no guard "
                      "against a faulty driver",
                      first->unavailable.message);
    device->builds_here = true;
    compile(&device->session, NULL, job->build, &first->arena, &job->compiled, &job->build->failure);
}

static void finish_job(OclDevice *device, Job *job) {
    OclBuild *build = job->build;
    if (build->failure.status == TN_OK)
        build->program = load(device, build, job->compiled.binary, &build->failure);
    bool needs_binary = strncmp(build->source, OCL_HOPPER_MARK, strlen(OCL_HOPPER_MARK)) == 0;
    if (!build->program && job->compiled.binary.size && !needs_binary) {
        /* A helper has shown that the source is safe to build. */
        error_clear(&build->failure);
        job->compiled.binary = (Bytes){0};
        build->program = load(device, build, job->compiled.binary, &build->failure);
    }
    if (build->program)
        cache_store(&device->cache, job->key, job->compiled.binary);
    dump(job->key, "log", build->program ? "built" : build->failure.message, job->compiled.log);
}

static void compile_batch(Batch *batch) {
    Feeder feeders[MAX_WORKERS] = {0};
    if (!batch->device->builds_here)
        compile_in_helpers(batch, feeders);
    for (int i = 0; i < batch->count; i++) {
        if (!batch->jobs[i].attempted)
            compile_here(batch->device, &batch->jobs[i], &feeders[0]);
        finish_job(batch->device, &batch->jobs[i]);
    }
    for (int i = 0; i < MAX_WORKERS; i++)
        arena_free(&feeders[i].arena);
}

void ocl_build(OclDevice *device, OclBuild *builds, int count) {
    Arena arena = {0};
    Batch batch = {.device = device, .jobs = ARENA_NEW(&arena, Job, count)};
    for (OclBuild *build = builds; build < builds + count; build++) {
        build->program = NULL;
        error_clear(&build->failure);
        if (!batch.jobs) {
            error_out_of_memory(&build->failure);
        } else if (device_usable(device, &build->failure) == TN_OK) {
            uint64_t key = program_key(device, build);
            dump(key, "cl", build->source, NULL);
            if (!load_cached(device, build, key))
                batch.jobs[batch.count++] = (Job){.build = build, .key = key};
        }
    }
    if (batch.count)
        compile_batch(&batch);
    arena_free(&arena);
}

static uint64_t fact_key(const OclDevice *device, uint64_t key) {
    return hash_mix(hash_string(ocl_info(device)->identity, "fact"), key);
}

bool ocl_recall(OclDevice *device, uint64_t key, void *fact, size_t bytes) {
    Arena arena = {0};
    Bytes entry;
    bool found = cache_load(&device->cache, fact_key(device, key), &arena, &entry) && entry.size == bytes;
    if (found && bytes)
        memcpy(fact, entry.data, bytes);
    arena_free(&arena);
    return found;
}

const void *ocl_recall_whole(OclDevice *device, uint64_t key, Arena *arena) {
    jmp_buf *escape = arena->escape;
    Bytes entry;
    arena->escape = NULL; /* a jump would leave the file mapped */
    bool found = cache_load(&device->cache, fact_key(device, key), arena, &entry);
    arena->escape = escape;
    return found ? entry.data : NULL;
}

void ocl_remember(OclDevice *device, uint64_t key, const void *fact, size_t bytes) {
    cache_store(&device->cache, fact_key(device, key), (Bytes){fact, bytes});
}
