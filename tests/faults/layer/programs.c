/* Faults of the compiler. A binary carries its source at the end, so that a launch in any process can be matched. */
#include "layer.h"

#include <ctype.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Program {
    cl_program handle;
    char *source;
    bool from_binary;
    struct Program *next;
} Program;

/* Newest first, so a handle that is used again finds its new source. */
static Program *programs;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static cl_program record(cl_program handle, const char *source, size_t length, bool from_binary) {
    Program *program = malloc(sizeof *program);
    pthread_mutex_lock(&lock);
    *program = (Program){handle, strndup(source, length), from_binary, programs};
    programs = program;
    pthread_mutex_unlock(&lock);
    return handle;
}

static const Program *find(cl_program handle) {
    pthread_mutex_lock(&lock);
    const Program *program = programs;
    pthread_mutex_unlock(&lock);
    while (program->handle != handle)
        program = program->next;
    return program;
}

const char *source_of_kernel(cl_kernel kernel) {
    cl_program program;
    driver->clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    return find(program)->source;
}

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

/* The source with each call of the builtin $FAULT_BUILTIN changed by `definition`; NULL if it has none. */
static char *redefine_builtin(const char *source, const char *definition) {
    const char *name = getenv("FAULT_BUILTIN");
    char *changed = NULL;
    size_t size = 0, length = strlen(name), calls = 0;
    FILE *text = open_memstream(&changed, &size);
    fprintf(text, "#define FAULTY(f, ...) (%s)\n", definition);
    for (const char *c = source; *c; c++) {
        if (strncmp(c, name, length) == 0 && c[length] == '(' && !is_word_character(c[-1])) {
            fprintf(text, "FAULTY(%s, ", name);
            c += length;
            calls++;
        } else {
            fputc(*c, text);
        }
    }
    fclose(text);
    if (calls)
        return changed;
    free(changed);
    return NULL;
}

static char *change_source(const char *source) {
    static const char *const changes[][2] = {{"missing_builtin", "no_such_builtin(__VA_ARGS__)"},
                                             {"rough_builtin", "f(__VA_ARGS__) * 1.0000002f"},
                                             {"wrong_builtin", "f(__VA_ARGS__) * 0.9f"},
                                             {"nan_builtin", "f(__VA_ARGS__) * NAN"}};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        char *changed =
            fault_is(changes[i][0]) && source_matches(source) ? redefine_builtin(source, changes[i][1]) : NULL;
        if (fault_strikes(changes[i][0], changed != NULL))
            return changed;
    }
    return NULL;
}

static cl_program create_with_source(cl_context context, cl_uint count, const char **sources, const size_t *lengths,
                                     cl_int *code) {
    if (count != 1 || lengths)
        abort();
    char *changed = change_source(sources[0]);
    const char *source = changed ? changed : sources[0];
    cl_program program = driver->clCreateProgramWithSource(context, 1, &source, NULL, code);
    free(changed);
    return record(program, sources[0], strlen(sources[0]), false);
}

static cl_program create_with_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *status,
                                     cl_int *code) {
    if (fault_strikes("binaries_refused", true)) {
        *code = CL_INVALID_BINARY;
        return NULL;
    }
    size_t length;
    memcpy(&length, binaries[0] + sizes[0] - sizeof length, sizeof length);
    size_t size = sizes[0] - sizeof length - length;
    cl_program program = driver->clCreateProgramWithBinary(context, count, devices, &size, binaries, status, code);
    return record(program, (const char *)binaries[0] + size, length, true);
}

static cl_int get_program_info(cl_program program, cl_program_info name, size_t size, void *value, size_t *size_out) {
    cl_int code = driver->clGetProgramInfo(program, name, size, value, size_out);
    const char *source = find(program)->source;
    size_t length = strlen(source), binary_size;
    if (code == CL_SUCCESS && name == CL_PROGRAM_BINARY_SIZES)
        *(size_t *)value = fault_strikes("no_binaries", true) ? 0 : *(size_t *)value + length + sizeof length;
    if (code == CL_SUCCESS && name == CL_PROGRAM_BINARIES) {
        driver->clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof binary_size, &binary_size, NULL);
        memcpy(mempcpy(*(char **)value + binary_size, source, length), &length, sizeof length);
    }
    return code;
}

/* Whether a real literal lacks the suffix f. */
static bool has_double_literal(const char *source) {
    for (const char *c = source; *c; c++) {
        if (!isdigit((unsigned char)*c) || (c > source && (is_word_character(c[-1]) || c[-1] == '.')))
            continue;
        char *end;
        strtod(c, &end);
        if (memchr(c, '.', (size_t)(end - c)) && *end != 'f')
            return true;
        c = end - 1;
    }
    return false;
}

/* A picky compiler's fault shows in every source that it looks at. */
static bool is_refused(const char *source, const char *options) {
    return (fault_strikes("no_fp64", true) && (strstr(source, "double") || has_double_literal(source))) ||
           (fault_strikes("no_fp16", true) && strstr(source, "cl_khr_fp16")) ||
           (fault_strikes("no_inline", true) && strstr(source, "inline ")) ||
           (fault_strikes("no_mul24", true) && (strstr(source, "mul24") || strstr(source, "mad24"))) ||
           (fault_strikes("no_cl2", true) && strstr(options, "-cl-std")) ||
           fault_strikes("build_fails", source_matches(source));
}

static cl_int build(cl_program handle, cl_uint count, const cl_device_id *devices, const char *options,
                    void (*notify)(cl_program, void *), void *user) {
    static _Atomic size_t builds;
    const Program *program = find(handle);
    if (!program->from_binary) {
        bool matches = source_matches(program->source);
        if (fault_strikes("compiler_crashes", matches) ||
            fault_strikes("compiler_wears_out", ++builds > fault_number()))
            raise(SIGKILL);
        if (fault_strikes("compiler_hangs", matches))
            hang();
        for (volatile bool spins = fault_strikes("compiler_spins", matches); spins;) {
        }
        if (is_refused(program->source, options ? options : ""))
            return CL_BUILD_PROGRAM_FAILURE;
    }
    return driver->clBuildProgram(handle, count, devices, options, notify, user);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *code) {
    bool matches = source_matches(find(program)->source);
    if (fault_strikes("null_kernel", matches)) {
        *code = CL_SUCCESS;
        return NULL;
    }
    return driver->clCreateKernel(program, fault_strikes("no_kernels", matches) ? "missing" : name, code);
}

static cl_int set_argument(cl_kernel kernel, cl_uint position, size_t size, const void *value) {
    if (fault_is("few_arguments") && (position + 1) * sizeof(cl_mem) > fault_number())
        return CL_OUT_OF_RESOURCES;
    return driver->clSetKernelArg(kernel, position, size, value);
}

void install_program_faults(cl_icd_dispatch *table) {
    table->clCreateProgramWithSource = create_with_source;
    table->clCreateProgramWithBinary = create_with_binary;
    table->clGetProgramInfo = get_program_info;
    table->clBuildProgram = build;
    table->clCreateKernel = create_kernel;
    table->clSetKernelArg = set_argument;
}
