/* Left alone, PoCL spends most of a small kernel's compile on two things that Tenon doesn't need: parsing the
 * declarations of all builtins, and generating code for any work-group size. The code for the real size would then be
 * generated as well, at the first launch and outside the helper. */
#include "base/integer.h"
#include "base/os.h"
#include "opencl/cache.h"
#include "opencl/pocl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Ranges from this size on get code of their own. */
enum { LARGE_GRID = 65535 };
enum { VARIANTS_BYTES = 100 };

struct PoclShortcuts {
    const char *scratch;
    Arena *arena;
    bool is_prepared;
    const char *header;  /* the text of opencl-c.h, or NULL */
    Bytes placeholder;   /* code for any size that does nothing. PoCL compiles afresh rather than run it. */
    char *kept_variants; /* see choose_variants */
};

static const char variants_setting[] = "POCL_BINARY_SPECIALIZE_WG";
static const char generic_folder[] = "run/0-0-0";

bool is_pocl_cpu(const OclInfo *info) {
    return info->kind == OCL_CPU && strcmp(info->platform, "Portable Computing Language") == 0;
}

bool pocl_files_are_known(const OclInfo *info) {
    enum { OLDEST = 301, NEWEST = 701 }; /* 3.1 and 7.1, which CI runs */
    char *end;
    long major = strtol(info->driver, &end, 10), minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
    long version = 100 * clamp64(major, 0, 99) + clamp64(minor, 0, 99);
    return is_pocl_cpu(info) && version >= OLDEST && version <= NEWEST;
}

static Bytes read_file(const char *path, Arena *arena) {
    MappedFile file;
    Error ignored = {0};
    if (!path || os_map_file(path, &file, &ignored) != TN_OK)
        return (Bytes){0};
    unsigned char *copy = arena_alloc(arena, file.size + 1, 1);
    Bytes contents = copy ? (Bytes){memcpy(copy, file.data, file.size), file.size} : (Bytes){0};
    os_unmap_file(&file);
    return contents;
}

static const char *find_header(const Session *session, Arena *arena) {
    static const char *const prefixes[] = {"..", "../.."};
    const AnyFunction *dispatch_table = *(const AnyFunction **)session->platform;
    const char *folder = os_module_folder(dispatch_table[1], arena);
    Bytes header = {0};
    for (int i = 0; folder && !header.size && i < COUNT_OF(prefixes); i++)
        header = read_file(arena_printf(arena, "%s/%s/share/pocl/include/opencl-c.h", folder, prefixes[i]), arena);
    return (const char *)header.data;
}

/* PoCL files programs as XX/YYYY. This gives the first XX, or with `inner` the only thing in it. */
static const char *first_program_folder(const char *scratch, bool inner, Arena *arena) {
    char **names;
    size_t count = 0;
    Error ignored = {0};
    const char *outer = NULL;
    os_list_folder(scratch, arena, &names, &count, &ignored);
    for (size_t i = 0; i < count && !outer; i++)
        if (strlen(names[i]) == 2)
            outer = arena_printf(arena, "%s/%s", scratch, names[i]);
    if (!outer || !inner)
        return outer;
    os_list_folder(outer, arena, &names, &count, &ignored);
    return count == 1 ? arena_printf(arena, "%s/%s", outer, names[0]) : NULL;
}

static bool clear_programs(const char *scratch, Arena *arena) {
    for (const char *folder; (folder = first_program_folder(scratch, false, arena));) {
        os_remove_tree(folder);
        if (os_path_kind(folder) != PATH_MISSING)
            return false;
    }
    return true;
}

/* Builds with only the declarations that the source names. If it needs others, the build fails. */
static OclProgram *build_pruned(PoclShortcuts *shortcuts, Session *session, const char *source, Arena *arena,
                                const char **log) {
    const char *declarations = shortcuts->header ? prune_builtins(shortcuts->header, source, arena) : NULL;
    const char *path = arena_printf(arena, "%s/builtins.h", shortcuts->scratch);
    if (!declarations || !path ||
        !write_unsynced(path, (Bytes){0}, (Bytes){(const unsigned char *)declarations, strlen(declarations)}))
        return NULL;
    source = arena_printf(arena, "#undef _OPENCL_H_\n#include \"%s\"\n#line 1\n%s", path, source);
    Error ignored = {0};
    return source ? program_from_source(session, source, "-D_OPENCL_H_", arena, log, &ignored) : NULL;
}

/* Afterwards the program is the only one in the scratch folder. */
static OclProgram *build_alone(PoclShortcuts *shortcuts, Session *session, const char *source, Arena *arena,
                               const char **log) {
    OclProgram *program = NULL;
    Error ignored = {0};
    if (clear_programs(shortcuts->scratch, arena))
        program = build_pruned(shortcuts, session, source, arena, log);
    /* The option keeps this program, with its placeholder, apart from plain builds in PoCL's cache. */
    if (!program && clear_programs(shortcuts->scratch, arena))
        program = program_from_source(session, source, "-DTENON_SPECIALISED", arena, log, &ignored);
    return program;
}

static Bytes make_placeholder(PoclShortcuts *shortcuts, Session *session, Arena *arena) {
    OclProgram *program = build_alone(shortcuts, session, "kernel void run(global int *x) {}\n", arena, NULL);
    if (!program)
        return (Bytes){0};
    program_binary(session, program, arena);
    const char *folder = first_program_folder(shortcuts->scratch, true, arena);
    Bytes code = read_file(folder ? arena_printf(arena, "%s/%s/run.so", folder, generic_folder) : NULL, arena);
    session->cl.ReleaseProgram(program);
    return code;
}

/* Some versions of PoCL copy a setting when they first read it, and never look again. This has them copy one that is
 * long enough for any other, and gives the copy; or NULL on the versions that keep none. */
static char *find_kept_variants(void) {
    typedef char *(*ReadSetting)(const char *name, const char *otherwise);
    void *library = os_load_library("libpocl.so.2");
    ReadSetting read = library ? (ReadSetting)os_library_function(library, "pocl_get_string_option") : NULL;
    char commas[VARIANTS_BYTES] = {0};
    memset(commas, ',', sizeof commas - 1);
    os_set_environment(variants_setting, commas);
    char *kept = read ? read(variants_setting, "") : NULL;
    return kept && kept != os_environment(variants_setting) && strcmp(kept, commas) == 0 ? kept : NULL;
}

/* Names the sizes for which PoCL puts code in the binary. */
static void choose_variants(const PoclShortcuts *shortcuts, const OclBuild *build) {
    char variants[VARIANTS_BYTES] = "";
    size_t size = build->group_size;
    if (size && build->items)
        snprintf(variants, sizeof variants, "%zu-1-1-goffs0%s", size, build->items < LARGE_GRID ? "-smallgrid" : "");
    else if (size)
        snprintf(variants, sizeof variants, "%zu-1-1-goffs0,%zu-1-1-goffs0-smallgrid", size, size);
    os_set_environment(variants_setting, variants);
    if (shortcuts->kept_variants)
        memcpy(shortcuts->kept_variants, variants, sizeof variants);
}

PoclShortcuts *pocl_shortcuts(const OclInfo *info, const char *scratch, Arena *arena) {
    if (!pocl_files_are_known(info) || os_environment("POCL_WORK_GROUP_SPECIALIZATION") ||
        os_environment("POCL_KERNEL_CACHE"))
        return NULL;
    PoclShortcuts *shortcuts = ARENA_NEW(arena, PoclShortcuts, 1);
    if (shortcuts)
        *shortcuts = (PoclShortcuts){.scratch = scratch, .arena = arena};
    return shortcuts;
}

/* This starts the compiler, which takes most of a second, so it waits for the first source. */
static void prepare(PoclShortcuts *shortcuts, Session *session) {
    shortcuts->is_prepared = true;
    shortcuts->header = find_header(session, shortcuts->arena);
    shortcuts->kept_variants = find_kept_variants();
    shortcuts->placeholder = make_placeholder(shortcuts, session, shortcuts->arena);
}

static void plant_placeholder(const PoclShortcuts *shortcuts, Arena *arena) {
    const char *folder = first_program_folder(shortcuts->scratch, true, arena);
    folder = folder ? arena_printf(arena, "%s/%s", folder, generic_folder) : NULL;
    const char *path = folder ? arena_printf(arena, "%s/run.so", folder) : NULL;
    Error ignored = {0};
    if (path && shortcuts->placeholder.size && os_make_folders(folder, &ignored) == TN_OK)
        write_unsynced(path, (Bytes){0}, shortcuts->placeholder);
}

bool pocl_compile(PoclShortcuts *shortcuts, Session *session, const OclBuild *build, Arena *arena, Compiled *compiled) {
    if (shortcuts && !shortcuts->is_prepared)
        prepare(shortcuts, session);
    OclProgram *program = shortcuts ? build_alone(shortcuts, session, build->source, arena, &compiled->log) : NULL;
    if (!program)
        return false;
    if (build->group_size)
        plant_placeholder(shortcuts, arena);
    choose_variants(shortcuts, build);
    compiled->binary = program_binary(session, program, arena);
    session->cl.ReleaseProgram(program);
    return true;
}
