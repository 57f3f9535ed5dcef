#include "opencl/program.h"

#include "base/integer.h"
#include "base/text.h"
#include "opencl/pocl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *build_log(Session *session, OclProgram *program, Arena *arena) {
    size_t bytes = 0;
    session->cl.GetProgramBuildInfo(program, session->device, PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = arena_alloc(arena, bytes + 1, 1);
    if (log && bytes)
        session->cl.GetProgramBuildInfo(program, session->device, PROGRAM_BUILD_LOG, bytes, log, NULL);
    return log ? log : "";
}

static tn_status build_failure(int32_t code, const char *log, Error *error) {
    const char *line = strstr(log, "rror");
    line = line ? line : log + strspn(log, " \r\n");
    while (line > log && line[-1] != '\n')
        line--;
    /* The path of the driver's temporary file would crowd out the reason. */
    const char *place = strstr(line, ".cl:");
    line = place && place < line + strcspn(line, "\r\n") ? place + strlen(".cl:") : line;
    if (!*line || code != -11)
        return cl_check(code, "clBuildProgram", error);
    return error_set(error, TN_ERROR_DEVICE, "the compiler says: %.*s", (int)min64((int64_t)strcspn(line, "\r\n"), 240),
                     line);
}

static OclProgram *finish_program(Session *session, OclProgram *program, const char *options, Arena *arena,
                                  const char **log, Error *error) {
    int32_t code = session->cl.BuildProgram(program, 1, &session->device, options, NULL, NULL);
    const char *words = code || log ? build_log(session, program, arena) : "";
    if (log)
        *log = words;
    if (code) {
        build_failure(code, words, error);
    } else {
        OclKernel *kernel = session->cl.CreateKernel(program, "run", &code);
        if (cl_check_made(kernel, code, "clCreateKernel", error) == TN_OK) {
            session->cl.ReleaseKernel(kernel);
            return program;
        }
    }
    session->cl.ReleaseProgram(program);
    return NULL;
}

static OclProgram *build_source(Session *session, const char *source, const char *options, Arena *arena,
                                const char **log, Error *error) {
    int32_t code = 0;
    OclProgram *program = session->cl.CreateProgramWithSource(session->context, 1, &source, NULL, &code);
    if (cl_check_made(program, code, "clCreateProgramWithSource", error) != TN_OK)
        return NULL;
    return finish_program(session, program, options, arena, log, error);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

OclOptions ocl_options(const char *source) {
    OclOptions options = {""};
    const char *text = starts_with(source, OCL_OPTIONS_MARK) ? source + strlen(OCL_OPTIONS_MARK) : NULL;
    const char *end = text ? strstr(text, " */") : NULL;
    if (end)
        snprintf(options.text, sizeof options.text, "%.*s", (int)(end - text), text);
    return options;
}

OclProgram *program_from_source(Session *session, const char *source, const char *options, Arena *arena,
                                const char **log, Error *error) {
    if (strcmp(session->record.info.platform, "Oclgrind") != 0)
        return build_source(session, source, *options ? options : ocl_options(source).text, arena, log, error);
    /* Oclgrind refuses some of the intrinsics that its own inliner and optimiser bring in. */
    Error refusal = {0};
    OclProgram *program = build_source(session, source, "-Dalways_inline=noinline", arena, log, &refusal);
    return program ? program
                   : build_source(session, source, "-cl-opt-disable -Dalways_inline=noinline", arena, log, error);
}

OclProgram *program_from_binary(Session *session, Bytes binary, Error *error) {
    if (pocl_files_are_known(&session->record.info))
        pocl_repair_cache(binary);
    int32_t code = 0, binary_code = 0;
    OclProgram *program = session->cl.CreateProgramWithBinary(session->context, 1, &session->device, &binary.size,
                                                              &binary.data, &binary_code, &code);
    if (cl_check_made(program, code, "clCreateProgramWithBinary", error) != TN_OK)
        return NULL;
    Arena arena = {0};
    program = finish_program(session, program, "", &arena, NULL, error);
    arena_free(&arena);
    return program;
}

Bytes program_binary(Session *session, OclProgram *program, Arena *arena) {
    /* A caller's context may have several devices; only ours has a binary. */
    size_t sizes[MAX_DEVICES] = {0};
    unsigned char *binaries[MAX_DEVICES] = {0};
    uint32_t count = 0;
    const ClApi *cl = &session->cl;
    if (cl->GetProgramInfo(program, PROGRAM_DEVICE_COUNT, sizeof count, &count, NULL) != 0 || count > MAX_DEVICES ||
        cl->GetProgramInfo(program, PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL) != 0)
        return (Bytes){0};
    Bytes binary = {0};
    for (uint32_t i = 0; i < count && !binary.size; i++)
        if (sizes[i] && (binaries[i] = arena_alloc(arena, sizes[i] + 1, 1))) /* text is terminated */
            binary = (Bytes){binaries[i], sizes[i]};
    if (!binary.size || cl->GetProgramInfo(program, PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL) != 0)
        return (Bytes){0};
    return binary;
}

Bytes reveal_hopper_ptx(Bytes ptx, Arena *arena) {
    const char *next = arena_printf(arena, "%.*s", (int)ptx.size, ptx.size ? (const char *)ptx.data : "");
    Text text = {.arena = arena};
    const char *registers = next ? strstr(next, OCL_REGISTERS_PTX) : NULL;
    bool retargeted = false;
    while (next && *next) {
        size_t taken = 1;
        if (starts_with(next, OCL_HIDDEN_PTX)) {
            taken = strlen(OCL_HIDDEN_PTX);
        } else if (starts_with(next, ".target sm_90")) {
            taken = strcspn(next, ",\r\n");
            text_puts(&text, ".target sm_90a");
            retargeted = true;
        } else if (registers && starts_with(next, ".entry") && strchr(next, ')')) {
            taken = strcspn(next, ")") + 1;
            text_printf(&text, "%.*s .maxnreg %ld", (int)taken, next,
                        strtol(registers + strlen(OCL_REGISTERS_PTX), NULL, 10));
        } else if (starts_with(next, ".version 7.")) {
            taken = strcspn(next, "\r\n");
            text_puts(&text, ".version 8.0");
        } else {
            taken += strcspn(next + 1, "./");
            text_append(&text, next, taken);
        }
        next += taken;
    }
    return retargeted && !text.failed ? (Bytes){(const unsigned char *)text.data, text.length + 1} : (Bytes){0};
}

static tn_status compile_plainly(Session *session, const char *source, Arena *arena, Compiled *compiled, Error *error) {
    OclProgram *program = program_from_source(session, source, "", arena, &compiled->log, error);
    if (!program)
        return error->status;
    compiled->binary = program_binary(session, program, arena);
    session->cl.ReleaseProgram(program);
    return TN_OK;
}

tn_status compile(Session *session, PoclShortcuts *shortcuts, const OclBuild *build, Arena *arena, Compiled *compiled,
                  Error *error) {
    *compiled = (Compiled){0};
    if (!pocl_compile(shortcuts, session, build, arena, compiled) &&
        compile_plainly(session, build->source, arena, compiled, error) != TN_OK)
        return error->status;
    bool is_hopper = starts_with(build->source, OCL_HOPPER_MARK);
    if (is_hopper)
        compiled->binary = reveal_hopper_ptx(compiled->binary, arena);
    if (is_hopper && !compiled->binary.size)
        return error_set(error, TN_ERROR_DEVICE, "the driver's binary is not PTX for sm_90");
    /* Loading shows that the binary is safe to load, and fills the cache in which NVIDIA keeps its machine code. */
    Error refusal = {0};
    OclProgram *program =
        compiled->binary.size ? program_from_binary(session, compiled->binary, is_hopper ? error : &refusal) : NULL;
    if (program)
        session->cl.ReleaseProgram(program);
    else
        compiled->binary = (Bytes){0};
    return error->status;
}

enum { TRIAL_ITEMS = 4 };

static tn_status launch_trial(Session *session, OclKernel *kernel, OclBuffer *buffer, Error *error) {
    const ClApi *cl = &session->cl;
    int32_t values[TRIAL_ITEMS] = {10, 20, 30, 40};
    size_t items = TRIAL_ITEMS, group_size = 1;
    if (cl_check(cl->EnqueueWriteBuffer(session->queue, buffer, 1, 0, sizeof values, values, 0, NULL, NULL),
                 "clEnqueueWriteBuffer", error) ||
        cl_check(cl->SetKernelArg(kernel, 0, sizeof(void *), &buffer), "clSetKernelArg", error) ||
        cl_check(cl->EnqueueNDRangeKernel(session->queue, kernel, 1, NULL, &items, &group_size, 0, NULL, NULL),
                 "clEnqueueNDRangeKernel", error) ||
        cl_check(cl->EnqueueReadBuffer(session->queue, buffer, 1, 0, sizeof values, values, 0, NULL, NULL),
                 "clEnqueueReadBuffer", error))
        return error->status;
    for (int i = 0; i < TRIAL_ITEMS; i++)
        if (values[i] != 11 * (i + 1))
            return error_set(error, TN_ERROR_DEVICE, "a trivial kernel gave a wrong result");
    return TN_OK;
}

static tn_status run_trial(Session *session, OclProgram *program, Error *error) {
    const ClApi *cl = &session->cl;
    int32_t code = 0;
    OclKernel *kernel = cl->CreateKernel(program, "run", &code);
    if (cl_check_made(kernel, code, "clCreateKernel", error) != TN_OK)
        return error->status;
    OclBuffer *buffer = cl->CreateBuffer(session->context, MEMORY_READ_WRITE, TRIAL_ITEMS * sizeof code, NULL, &code);
    if (cl_check_made(buffer, code, "clCreateBuffer", error) == TN_OK) {
        launch_trial(session, kernel, buffer, error);
        cl->ReleaseMemObject(buffer);
    }
    cl->ReleaseKernel(kernel);
    return error->status;
}

static tn_status try_once(Session *session, PoclShortcuts *shortcuts, Arena *arena, Compiled *trial, Error *error) {
    const OclBuild build = {
        .source = "/* trial */\nkernel void run(global int *x) { int i = get_global_id(0); x[i] += i + 1; }\n",
        .group_size = 1,
        .items = TRIAL_ITEMS};
    if (!trial->binary.size && compile(session, shortcuts, &build, arena, trial, error) != TN_OK)
        return error->status;
    OclProgram *program = trial->binary.size ? program_from_binary(session, trial->binary, error)
                                             : program_from_source(session, build.source, "", arena, NULL, error);
    if (program) {
        run_trial(session, program, error);
        session->cl.ReleaseProgram(program);
    }
    return error->status;
}

tn_status try_device(Session *session, PoclShortcuts *shortcuts, Arena *arena, Compiled *trial, Error *error) {
    /* A failure that passes is no reason to give up a device. */
    for (int failures = 0; failures < 4; failures++) {
        error_clear(error);
        if ((!failures || session_renew(session, error) == TN_OK) &&
            try_once(session, shortcuts, arena, trial, error) == TN_OK)
            break;
        trial->binary = (Bytes){0};
    }
    return error->status;
}
