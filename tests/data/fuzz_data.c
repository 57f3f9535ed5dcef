/* libFuzzer targets for the data readers; $TENON_FUZZ_PART names one. An input is a byte of options and a file; after
 * the mark "@@@@" comes the file beside it. fuzz_data.py writes the seeds of each. */
#include "base/integer.h"
#include "data/pictures/pixels.h"
#include "data/source/readers.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EXAMPLES = 4, MOST_INPUT_BYTES = 1 << 20, REJECTED = -1 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_cifar_file(const FileHead *head) {
    return is_tar(head) || is_cifar(head, "data_batch_1.bin");
}

static bool is_image(const FileHead *head) {
    return image_format(head->bytes, head->length) != IMAGE_NONE;
}

typedef struct Part {
    const char *name;
    bool (*accepts)(const FileHead *head);
    const char *file, *beside;
} Part;

static const Part parts[] = {
    {"idx", is_idx, "images", "labels"},
    {"norb", is_norb, "a-dat.mat", "a-cat.mat"},
    {"kgs", is_kgs, "a.dat", NULL},
    {"npy", is_npy, "images.npy", "labels.npy"},
    {"npz", is_zip, "a.npz", NULL},
    {"cifar", is_cifar_file, "data_batch_1.bin", "batches.meta.txt"},
    {"manifest", is_manifest, "list.txt", "a b.png"},
    {"table", is_text, "a.csv", NULL},
    {"image", is_image, "a.png", NULL},
    {"exif", NULL, NULL, NULL},
};

/* The paths of the chosen part's files, made once. */
static const char *path, *path_of_other;

static const Part *choose_part(void) {
    const char *name = getenv("TENON_FUZZ_PART");
    for (const Part *part = parts; name && part < parts + COUNT_OF(parts); part++) {
        if (strcmp(part->name, name) == 0) {
            path = part->file ? test_path("%s", part->file) : NULL;
            path_of_other = part->beside ? test_path("%s", part->beside) : NULL;
            return part;
        }
    }
    fputs("TENON_FUZZ_PART must name a reader\n", stderr);
    abort();
}

static void write_file(const char *name, const uint8_t *data, size_t size) {
    FILE *file = fopen(name, "wb");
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

static void open_file(const FileHead *head, unsigned option_bits) {
    tn_context *context = tn_open("host");
    tn_data_options options = options_from(option_bits);
    tn_data *set = tn_data_open(context, path, &options);
    if (set)
        read_some(set);
    else if (!*tn_error_message(context))
        abort();
    tn_data_free(set);
    tn_clear_error(context);
    if (is_npy(head))
        tn_npy_load(context, path);
    tn_close(context);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const Part *part;
    part = part ? part : choose_part();
    if (size == 0)
        return REJECTED;
    if (!part->file) {
        int orientation = exif_orientation(data + 1, size - 1);
        if (orientation < 1 || orientation > 8)
            abort();
        return 0;
    }
    size_t mark = part->beside ? 1 : size;
    while (mark < size && (size - mark < 4 || memcmp(data + mark, "@@@@", 4) != 0))
        mark++;
    size_t other = mark < size ? mark + 4 : size;
    write_file(path, data + 1, mark - 1);
    if (part->beside)
        write_file(path_of_other, data + other, size - other);

    /* Keeps the corpus to one format, and a list's paths to the scratch folder. */
    FileHead head;
    Error error = {0};
    if (read_file_head(path, &head, &error) != TN_OK || !part->accepts(&head) ||
        (is_manifest(&head) && (head.gzip || memchr(data + 1, '/', mark - 1))))
        return REJECTED;
    open_file(&head, data[0]);
    return 0;
}
