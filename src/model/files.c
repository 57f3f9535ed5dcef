/* Keeps what is written from destroying a model, or a file that one reads. */
#include "model/model.h"

#include <string.h>

void model_note_file(tn_model *model, const char *real_path) {
    model->files.arena = &model->arena;
    if (!real_path || names_find(&model->files, real_path) >= 0)
        return;
    const char *copy = model_copy_text(model, real_path);
    if (copy && !names_set(&model->files, copy, 0))
        error_out_of_memory(model_error(model));
}

static const char *format_of_contents(MappedFile contents) {
    if (safetensors_recognize(contents.data, contents.size)) {
        TensorFile file = {0};
        bool saved = !tensor_file_parse(&file, contents.data, contents.size, &(Error){0}) && is_saved_model(&file);
        tensor_file_close(&file);
        return saved ? FORMAT_SAVED : FORMAT_WEIGHTS;
    }
    for (int i = 0; file_architectures[i]; i++)
        if (file_architectures[i]->recognize(contents.data, contents.size))
            return file_architectures[i]->name;
    return NULL;
}

const char *format_of_file(const char *path) {
    MappedFile contents = {0};
    bool readable = os_path_kind(path) == PATH_FILE && !os_map_file(path, &contents, &(Error){0});
    const char *format = readable ? format_of_contents(contents) : NULL;
    os_unmap_file(&contents);
    return format;
}

static bool is_format(const char *format, const char *other) {
    return format && other && strcmp(format, other) == 0;
}

static bool is_safetensors(const char *format) {
    return is_format(format, FORMAT_SAVED) || is_format(format, FORMAT_WEIGHTS);
}

tn_status check_format_is_kept(const char *path, const char *format, Error *error) {
    const char *found = format_of_file(path);
    if (!found || is_format(found, format) || (is_safetensors(found) && is_safetensors(format)))
        return TN_OK;
    return error_set(error, TN_ERROR_ARGUMENT,
                     "writing %s would overwrite a model in the %s format with another kind of file; name another "
                     "file, or remove that one",
                     path, found);
}

tn_status model_check_output(tn_model *model, const char *path, const char *format, const char *renewed) {
    Arena arena = {0};
    const char *real = os_real_path(&arena, path);
    bool is_read = real && names_find(&model->files, real) >= 0;
    arena_free(&arena);
    if (is_read && !is_format(format_of_file(path), renewed))
        return error_set(model_error(model), TN_ERROR_ARGUMENT,
                         "writing %s would overwrite a file that the model was read from; name another file", path);
    return check_format_is_kept(path, format, model_error(model));
}
