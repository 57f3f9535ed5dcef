/* libFuzzer target for every data reader. An input is a byte of options and a file; after the mark "@@@@" comes the
 * file of labels beside it. fuzz_data.py writes a seed of each format. */
#include "base/integer.h"
#include "base/os.h"
#include "tenon/data.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EXAMPLES = 4, MOST_INPUT_BYTES = 1 << 20, PATH_BYTES = 512 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The second and third names are what the idx, NumPy and NORB readers make of the first. */
static const char *const names[] = {"images-dat.mat", "labels-dat.mat", "images-cat.mat"};
static char paths[COUNT_OF(names)][PATH_BYTES];

static void remove_files(void) {
    for (int i = 0; i < COUNT_OF(names); i++)
        remove(paths[i]);
}

static void write_file(int index, const uint8_t *data, size_t size) {
    const char *folder = os_environment("TMPDIR");
    snprintf(paths[index], PATH_BYTES, "%s/fuzz-%lld-%s", folder ? folder : "/tmp", (long long)os_process_id(),
             names[index]);
    FILE *file = fopen(paths[index], "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
}

static tn_data_options options_from(unsigned bits) {
    static const char *const columns[] = {"a", "b=x", "b=y"};
    tn_data_options options = {.size = sizeof options, .use = (bits & 3) % 3, .target_kind = (bits >> 2 & 3) % 3};
    options.skip_corrupt = options.crop = bits & 16;
    options.resize = bits & 32;
    options.shape = options.resize ? TN_DIMS(3, 5, 4) : TN_NO_DIMS;
    options.columns = columns;
    options.column_count = bits & 64 ? COUNT_OF(columns) : 0;
    options.target = bits & 128 ? "-1" : NULL;
    return options;
}

static void read_some(tn_data *set) {
    size_t bytes = tn_data_input_bytes(set);
    void *input = bytes <= MOST_INPUT_BYTES ? malloc(bytes) : NULL;
    void *target = calloc((size_t)tn_data_target_size(set) + 1, sizeof(float));
    for (int64_t i = max64(tn_data_count(set) - MOST_EXAMPLES, 0); i < tn_data_count(set); i++) {
        tn_data_read(set, &i, 1, input, target);
        if (tn_data_target_kind(set) == TN_TARGET_CLASS && !tn_data_class_name(set, *(int32_t *)target))
            abort();
    }
    free(input);
    free(target);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    size_t mark = 1;
    while (mark < size && (size - mark < 4 || memcmp(data + mark, "@@@@", 4) != 0))
        mark++;
    size_t labels = mark < size ? mark + 4 : size;
    write_file(0, data + 1, mark - 1);
    write_file(1, data + labels, size - labels);
    write_file(2, data + labels, size - labels);
    tn_context *context = tn_open("host");
    tn_data_options options = options_from(data[0]);
    tn_data *set = tn_data_open(context, paths[0], &options);
    if (set)
        read_some(set);
    else if (!*tn_error_message(context))
        abort();
    tn_data_free(set);
    tn_npy_load(context, paths[0]);
    tn_close(context);
    remove_files();
    return 0;
}
