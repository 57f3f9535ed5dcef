#include "formats/caffe/reader.h"

#include <string.h>

enum { SNIFFED_BYTES = 4096 };

tn_status caffe_guard(Caffe *caffe, void (*work)(void *argument), void *argument) {
    if (tn_error(caffe->context))
        return tn_error(caffe->context);
    jmp_buf escape, *outer = caffe->arena.escape;
    caffe->arena.escape = caffe->scratch.escape = &escape;
    caffe->path = caffe->place = NULL;
    if (setjmp(escape) == 0) {
        work(argument);
    } else {
        Error *error = context_error(caffe->context);
        error_out_of_memory(error); /* unless the jump came with a cause */
        if (caffe->place)
            error_prefix(error, "%s", caffe->place);
        if (caffe->path)
            error_prefix(error, "%s", caffe->path);
    }
    caffe->arena.escape = caffe->scratch.escape = outer;
    caffe->path = caffe->place = NULL;
    return tn_error(caffe->context);
}

void *caffe_holder(Caffe *caffe, size_t size, void (*release)(void *holder)) {
    Resource resource = {release, arena_alloc(&caffe->arena, 1, size)};
    LIST_PUSH(&caffe->arena, caffe->resources, resource);
    return resource.holder;
}

void caffe_free(Caffe *caffe) {
    for (int i = caffe->resources.count - 1; i >= 0; i--)
        caffe->resources.at[i].release(caffe->resources.at[i].holder);
    arena_free(&caffe->scratch);
    arena_free(&caffe->arena);
}

void caffe_fail(Caffe *caffe, tn_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Arena unguarded = {0};
    const char *cause = arena_vprintf(&unguarded, format, arguments);
    va_end(arguments);
    if (cause)
        error_set(context_error(caffe->context), status, "%s", cause);
    arena_free(&unguarded);
    longjmp(*caffe->arena.escape, 1);
}

void caffe_check(Caffe *caffe) {
    if (tn_error(caffe->context))
        longjmp(*caffe->arena.escape, 1);
}

/* Binary messages start with a control character, or have one in the tag of their first layer or blob. Text has none,
 * except in UTF-16, which the text reader names. */
bool caffe_is_text(const unsigned char *data, size_t size) {
    if (size > 0 && data[0] >= 0xfe)
        return true;
    for (size_t i = 0; i < size && i < SNIFFED_BYTES; i++)
        if (data[i] < '\t' || (data[i] > '\r' && data[i] < 0x1a))
            return false;
    return true;
}

CaffeFile caffe_parse(Caffe *caffe, const PbSchema *schema, const unsigned char *data, size_t size) {
    if (size >= 4 && memcmp(data, "\x89HDF", 4) == 0)
        caffe_fail(caffe, TN_ERROR_UNSUPPORTED, "HDF5 files are not supported; save it from Caffe as BINARYPROTO");
    CaffeFile file = {.text = caffe_is_text(data, size)};
    Error *error = context_error(caffe->context);
    if (file.text)
        pb_read_text(schema == &caffe_weights_schema ? &caffe_net_schema : schema, data, size, &caffe->arena,
                     &file.root, error);
    else
        pb_read_wire(schema, data, size, &caffe->arena, &file.root, error);
    caffe_check(caffe);
    return file;
}

static void unmap(void *file) {
    os_unmap_file(file);
}

MappedFile caffe_map(Caffe *caffe, const char *path) {
    MappedFile *file = caffe_holder(caffe, sizeof *file, unmap);
    os_map_file(path, file, context_error(caffe->context));
    caffe_check(caffe);
    const char *real = os_real_path(&caffe->arena, path);
    if (real)
        LIST_PUSH(&caffe->arena, caffe->read_paths, real);
    return *file;
}

/* Scripts name the snapshots of a solver that asks for HDF5 as Caffe does, and Tenon writes them without the ".h5". */
static const char *without_hdf5_ending(Caffe *caffe, const char *path) {
    int stem = (int)strlen(path) - 3;
    if (stem < 1 || strcmp(path + stem, ".h5") != 0 || os_path_kind(path) != PATH_MISSING)
        return path;
    const char *plain = arena_printf(&caffe->arena, "%.*s", stem, path);
    if (os_path_kind(plain) != PATH_FILE)
        return path;
    context_notice(caffe->context, "reading %s, since there is no %s", plain, path);
    return plain;
}

CaffeFile caffe_open(Caffe *caffe, const PbSchema *schema, const char *path) {
    path = without_hdf5_ending(caffe, path);
    MappedFile mapped = caffe_map(caffe, path);
    const char *outer_path = caffe->path, *outer_place = caffe->place;
    caffe->path = arena_printf(&caffe->arena, "%s", path);
    caffe->place = NULL;
    CAFFE_REQUIRE(caffe, mapped.size > 0, "the file is empty");
    CaffeFile file = caffe_parse(caffe, schema, mapped.data, mapped.size);
    file.path = caffe->path;
    caffe->path = outer_path;
    caffe->place = outer_place;
    return file;
}

const char *caffe_next_item(Caffe *caffe, const char **list) {
    if (!*list)
        return NULL;
    const char *item = *list + strspn(*list, ", ");
    size_t length = strcspn(item, ",");
    *list = item + length;
    while (length > 0 && item[length - 1] == ' ')
        length--;
    return length ? arena_printf(&caffe->arena, "%.*s", (int)length, item) : NULL;
}
