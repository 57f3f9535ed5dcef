/* The report's sheet of augmented examples. */
#include "base/integer.h"
#include "train/run.h"

#include <stdlib.h>

enum { EXAMPLES = 12, VERSIONS = 3 };

static void add_row(Text *sheet, const Run *run, tn_dims shape, tn_dtype dtype, const char *examples, int64_t count) {
    size_t bytes = (size_t)dims_product(&shape, 0, shape.count) * tn_dtype_size(dtype);
    text_printf(sheet, "\n<div class='sheet' style='grid-template-columns:repeat(%d,1fr)'>", EXAMPLES);
    for (int64_t i = 0; i < count; i++)
        html_picture(sheet, examples + (size_t)i * bytes, dtype, shape, model_takes_channels_last(run->model));
    text_puts(sheet, "</div>");
}

/* The draws come from a set of parameters of its own, so the run's are as they would be without a report. */
static void add_versions(Text *sheet, const Run *run, const char *examples, int64_t count) {
    const tn_data *data = run->fed;
    tn_params *params = model_new_params(run->model);
    size_t scope = tn_scope_begin(run->context);
    tn_array *x = tn_from_data(run->context, tn_data_type(data), dims_insert(tn_data_shape(data), 0, count), examples,
                               (size_t)count * tn_data_input_bytes(data));
    tn_array *ids = tn_zeros(run->context, TN_I32, TN_DIMS(count));
    tn_params_begin(params, true);
    tn_params_set_examples(params, ids, NULL);
    tn_array *y = augment_batch(&run->augmentation, run->model, params, x).inputs;
    y = tn_type(y) == tn_type(x) ? y : tn_cast(tn_round(y), TN_U8);
    size_t bytes = (size_t)tn_size(y) * tn_dtype_size(tn_type(y));
    char *pixels = malloc(bytes + 1);
    sheet->failed |= !pixels;
    for (int version = 0; pixels && version < VERSIONS && !run->error->status; version++) {
        int32_t numbers[EXAMPLES];
        for (int i = 0; i < EXAMPLES; i++)
            numbers[i] = version * EXAMPLES + i;
        if (!tn_write(ids, numbers, (size_t)count * sizeof *numbers) && !tn_read(y, pixels, bytes))
            add_row(sheet, run, run->model->shape, tn_type(y), pixels, count);
    }
    free(pixels);
    tn_scope_end(run->context, scope);
    tn_params_free(params);
}

const char *report_augmented(Run *run) {
    const tn_data *data = run->fed;
    if (run->sheet || !augmentation_is_on(&run->augmentation) || tn_data_shape(data).count != 3)
        return run->sheet ? run->sheet : "";
    run->sheet = ""; /* a failure is not repeated */
    int64_t indices[EXAMPLES], count = min64(EXAMPLES, tn_data_count(data));
    for (int64_t i = 0; i < count; i++)
        indices[i] = i * tn_data_count(data) / count;
    Text sheet = {.arena = &run->arena};
    char *examples = calloc((size_t)count, tn_data_input_bytes(data));
    if (examples && !tn_data_read(data, indices, count, examples, NULL)) {
        text_puts(&sheet, "<div class='row'><section><h2>Augmentation</h2>"
                          "<p>Training examples, and below each what the net may see of it</p>");
        add_row(&sheet, run, tn_data_shape(data), tn_data_type(data), examples, count);
        add_versions(&sheet, run, examples, count);
        text_puts(&sheet, "</section></div>\n");
    }
    if (!examples || sheet.failed)
        error_out_of_memory(run->error);
    free(examples);
    return run->sheet = run->error->status ? "" : text_string(&sheet);
}
