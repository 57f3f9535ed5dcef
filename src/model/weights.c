/* Parameter sets to and from plain safetensors files, by name. */
#include "api/context.h"
#include "base/bits.h"
#include "model/model.h"
#include "nn/params.h"

#include <stdlib.h>
#include <string.h>

enum { NAMES_SHOWN = 6 };

void params_write(const tn_params *params, const char *prefix, bool with_state, TensorWriter *writer) {
    for (int i = 0; i < tn_params_count(params); i++)
        if (with_state || tn_params_role(params, i) != TN_ROLE_STATE)
            tensor_writer_add_array(writer, prefix, tn_params_name(params, i), tn_params_array(params, i));
}

static tn_status check_arguments(const tn_params *params, const char *path) {
    tn_context *context = tn_params_context(params);
    if (!context)
        return TN_ERROR_ARGUMENT;
    if (!path)
        error_set(context_error(context), TN_ERROR_ARGUMENT, "the path of the weights is NULL");
    return tn_error(context);
}

tn_status tn_params_save(const tn_params *params, const char *path) {
    tn_status status = check_arguments(params, path);
    if (!status)
        status = check_format_is_kept(path, FORMAT_WEIGHTS, context_error(params->context));
    if (status)
        return status;
    TensorWriter writer;
    tensor_writer_start(&writer);
    params_write(params, "", false, &writer);
    return tensor_writer_save(&writer, tn_params_context(params), path);
}

/* The first few names of one kind of mismatch. */
typedef struct Mismatches {
    Text names;
    int count;
} Mismatches;

static bool add_mismatch(Mismatches *list, const char *name) {
    if (list->count < NAMES_SHOWN)
        text_printf(&list->names, "%s%s", list->count ? ", " : "", name);
    else if (list->count == NAMES_SHOWN)
        text_puts(&list->names, ", ...");
    return list->count++ < NAMES_SHOWN;
}

static void report_mismatches(tn_context *context, const Mismatches *list, const char *kind) {
    if (list->count)
        context_notice(context, "weights: %d %s: %s", list->count, kind, text_string(&list->names));
}

/* PyTorch's batch norm counts its batches, to no effect on results. */
static bool is_bookkeeping(const char *name) {
    return strncmp(name, RESERVED_PREFIX, strlen(RESERVED_PREFIX)) == 0 || strstr(name, "num_batches_tracked");
}

static bool is_packed_otherwise(const Entry *entry, const Tensor *tensor) {
    const SmallIntegers *small = &entry->small;
    if (!small->bits || !tensor->readable)
        return false;
    if (tn_type(entry->array) == TN_U8)
        return tensor->dtype == TN_I32 && dims_equal(tensor->shape, small->shape);
    return tensor->dtype == TN_U8 && (int64_t)tensor->bytes == (tn_size(entry->array) * small->bits + 7) / 8;
}

static tn_status load_repacked(Entry *entry, const Tensor *tensor) {
    bool packs = tensor->dtype == TN_I32;
    size_t bytes = (size_t)tn_size(entry->array) * tn_dtype_size(tn_type(entry->array));
    int64_t count = (int64_t)((packs ? tensor->bytes : bytes) / sizeof(int32_t));
    int32_t *to = calloc(bytes + 1, 1);
    if (!to)
        return error_out_of_memory(context_error(tn_context_of(entry->array)));
    for (int64_t i = 0; i < count; i++)
        if (packs)
            bits_put(to, i, entry->small.bits, bits_get(tensor->data, i, 32, true));
        else
            to[i] = (int32_t)bits_get(tensor->data, i, entry->small.bits, entry->small.is_signed);
    tn_status status = tn_write(entry->array, to, bytes);
    free(to);
    return status;
}

bool entry_fits(const Entry *entry, const Tensor *tensor) {
    return is_packed_otherwise(entry, tensor) || dims_equal(tensor->shape, tn_shape(entry->array));
}

tn_status entry_load(Entry *entry, const Tensor *tensor) {
    return is_packed_otherwise(entry, tensor) ? load_repacked(entry, tensor) : tensor_load_into(entry->array, tensor);
}

static int params_fill(tn_params *params, const TensorFile *file, bool only_new) {
    tn_context *context = tn_params_context(params);
    Arena arena = {0};
    Mismatches missing = {{.arena = &arena}, 0}, misshapen = missing, unused = missing;
    int filled = 0;
    for (int i = 0; i < tn_params_count(params) && !tn_error(context); i++) {
        const char *name = tn_params_name(params, i);
        const Tensor *tensor = tensor_file_find(file, name);
        tn_array *array = tn_params_array(params, i);
        if (tn_params_role(params, i) == TN_ROLE_STATE)
            continue;
        if (!tensor)
            add_mismatch(&missing, name);
        else if (entry_fits(&params->entries[i], tensor))
            filled += (only_new && params->entries[i].loaded) || entry_load(&params->entries[i], tensor) == TN_OK;
        else if (add_mismatch(&misshapen, name))
            text_printf(&misshapen.names, " (%s in the file, %s in the net)", dims_text(tensor->shape).text,
                        dims_text(tn_shape(array)).text);
    }
    for (int i = 0; i < file->count; i++)
        if (!is_bookkeeping(file->tensors[i].name) && tn_params_find(params, file->tensors[i].name) < 0)
            add_mismatch(&unused, file->tensors[i].name);
    if (missing.count + misshapen.count + unused.count)
        context_notice(context, "weights: filled %d of the net's %d tensors from %s", filled,
                       filled + missing.count + misshapen.count, file->path);
    report_mismatches(context, &missing, "not in the file");
    report_mismatches(context, &misshapen, "of another shape");
    report_mismatches(context, &unused, "not in the net");
    arena_free(&arena);
    if (!filled)
        error_set(context_error(context), TN_ERROR_ARGUMENT, "no tensor has the name and shape of one in the net");
    if (tn_error(context))
        error_prefix(context_error(context), "%s", file->path);
    return tn_error(context) ? 0 : filled;
}

int tn_params_load(tn_params *params, const char *path) {
    if (check_arguments(params, path))
        return 0;
    TensorFile file;
    int filled =
        tensor_file_open(&file, path, context_error(tn_params_context(params))) ? 0 : params_fill(params, &file, false);
    tensor_file_close(&file);
    return filled;
}

tn_status model_load_weights(tn_model *model) {
    const TensorFile *file = &model->weights;
    for (int i = 0; file->header && i < tn_params_count(model->params) && !tn_error(model->context); i++) {
        Entry *entry = &model->params->entries[i];
        const Tensor *tensor =
            entry->loaded || entry->role == TN_ROLE_STATE ? NULL : tensor_file_find(file, entry->name);
        if (!tensor || !entry_fits(entry, tensor))
            continue;
        entry->loaded = true;
        if (entry_load(entry, tensor))
            return error_prefix(model_error(model), "%s", file->path);
    }
    return tn_error(model->context);
}

tn_status model_finish_weights(tn_model *model) {
    if (model->weights.header && !tn_error(model->context)) {
        params_fill(model->params, &model->weights, true);
        tensor_file_close(&model->weights);
    }
    return tn_error(model->context);
}
