/* External data: tensors kept in other files, which must lie in the model's folder. */
#include "base/number.h"
#include "formats/onnx/tensor.h"

#include <string.h>

#ifdef _WIN32
#define SEPARATORS "/\\"
#else
#define SEPARATORS "/"
#endif

void external_files_close(ExternalFiles *files) {
    for (ExternalFile *file = files->first; file; file = file->next)
        os_unmap_file(&file->contents);
    files->first = NULL;
    arena_free(&files->arena);
}

/* With its last separator. */
static const char *folder_of(Arena *arena, const char *path) {
    int length = (int)strlen(path);
    while (length > 0 && !strchr(SEPARATORS, path[length - 1]))
        length--;
    return length ? arena_printf(arena, "%.*s", length, path) : "./";
}

static bool leaves_folder(const char *location) {
    if (!*location || *location == '/' || *location == '\\' || location[1] == ':')
        return true;
    for (const char *part = location; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && part[0] == '.' && part[1] == '.')
            return true;
        part += length;
    }
    return false;
}

static bool lies_in(Arena *arena, const char *real_path, const char *folder) {
    const char *real_folder = os_real_path(arena, folder);
    size_t length = real_folder ? strlen(real_folder) : 0;
    return length && strncmp(real_path, real_folder, length) == 0 &&
           (real_path[length] == '/' || real_folder[length - 1] == '/');
}

/* Download caches make the model and its data both links into one store, so the folder that the model really lies in
 * counts as its folder too. */
static const char *confined_path(Job job, const char *model_path, const char *location) {
    if (leaves_folder(location))
        JOB_MALFORMED(job, "external data '%s' must be a relative path inside the model's folder", location);
    const char *folder = folder_of(job.arena, model_path);
    const char *path = os_real_path(job.arena, arena_printf(job.arena, "%s%s", folder, location));
    if (!path)
        job_fail(job, TN_ERROR_FILE, "external data '%s' is missing; it belongs beside the model", location);
    const char *real_model = os_real_path(job.arena, model_path);
    if (!lies_in(job.arena, path, folder) &&
        !(real_model && lies_in(job.arena, path, folder_of(job.arena, real_model))))
        JOB_MALFORMED(job, "external data '%s' is a link that leads out of the model's folder", location);
    return path;
}

static const MappedFile *map_location(Job job, ExternalFiles *files, const char *location) {
    for (const ExternalFile *file = files->first; file; file = file->next)
        if (strcmp(file->location, location) == 0)
            return &file->contents;
    if (!files->model_path)
        JOB_MALFORMED(job, "a saved model can't refer to the external data '%s'", location);
    const char *path = confined_path(job, files->model_path, location);
    ExternalFile *file = ARENA_NEW(&files->arena, ExternalFile, 1);
    if (file)
        os_map_file(path, &file->contents, context_error(job.context));
    else
        job_fail(job, TN_ERROR_MEMORY, "out of host memory");
    job_check(job);
    file->location = location;
    file->path = arena_printf(&files->arena, "%s", path);
    file->next = files->first;
    files->first = file;
    return &file->contents;
}

static const char *setting(PbMessage tensor, const char *key, const char *otherwise) {
    for (size_t i = 0; i < pb_count(tensor, "external_data"); i++) {
        PbMessage entry = pb_message_at(tensor, "external_data", i);
        if (strcmp(pb_string(entry, "key"), key) == 0)
            return pb_string(entry, "value");
    }
    return otherwise;
}

PbBytes external_data(Job job, ExternalFiles *files, PbMessage tensor) {
    const char *location = setting(tensor, "location", ""), *name = pb_string(tensor, "name");
    const char *length_text = setting(tensor, "length", NULL);
    int64_t offset, length = 0;
    if (!integer_parse(setting(tensor, "offset", "0"), &offset) || offset < 0 ||
        (length_text && (!integer_parse(length_text, &length) || length < 0)))
        JOB_MALFORMED(job, "tensor '%s' has a bad offset or length of external data", name);
    const MappedFile *file = map_location(job, files, location);
    if ((uint64_t)offset > file->size || (uint64_t)length > file->size - (size_t)offset)
        JOB_MALFORMED(job, "tensor '%s' reaches past the end of '%s', which has %zu bytes; is that file cut short?",
                      name, location, file->size);
    return (PbBytes){file->data + offset, length_text ? (size_t)length : file->size - (size_t)offset};
}
