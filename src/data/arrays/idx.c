/* The idx files of MNIST and its relatives. */
#include "data/arrays/dense.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

static Element idx_element(int code) {
    switch (code) {
    case 0x08: return (Element){ELEMENT_UNSIGNED, 1, true};
    case 0x09: return (Element){ELEMENT_SIGNED, 1, true};
    case 0x0b: return (Element){ELEMENT_SIGNED, 2, true};
    case 0x0c: return (Element){ELEMENT_SIGNED, 4, true};
    case 0x0d: return (Element){ELEMENT_REAL, 4, true};
    case 0x0e: return (Element){ELEMENT_REAL, 8, true};
    default: return (Element){.size = 0};
    }
}

static bool is_idx_magic(const unsigned char *magic) {
    return magic[0] == 0 && magic[1] == 0 && idx_element(magic[2]).size && magic[3] >= 1 && magic[3] <= TN_MAX_RANK;
}

bool is_idx(const FileHead *head) {
    return is_idx_magic(head->bytes);
}

static tn_status open_idx(Opening *opening, const char *path, DenseArray *array) {
    unsigned char word[4];
    *array = (DenseArray){0};
    RETURN_IF_FAILED(stream_open(opening, path, &array->stream));
    RETURN_IF_FAILED(stream_read(array->stream, word, sizeof word));
    if (!is_idx_magic(word))
        return MALFORMED(opening, "%s is not an idx file: it starts with 0x%08x", path, (unsigned)big_endian(word, 4));
    array->element = idx_element(word[2]);
    array->shape.count = word[3];
    for (int axis = 0; axis < array->shape.count; axis++) {
        RETURN_IF_FAILED(stream_read(array->stream, word, sizeof word));
        array->shape.at[axis] = (int64_t)big_endian(word, 4);
    }
    return TN_OK;
}

static const char *find_labels(Opening *opening, const char *path) {
    static const char *const spellings[][2] = {{"images-idx3", "labels-idx1"},
                                               {"images.idx3", "labels.idx1"},
                                               {"images_idx3", "labels_idx1"},
                                               {"images-idx3", "labels.idx1"},
                                               {"images.idx3", "labels-idx1"},
                                               {"images-idx4", "labels-idx1"},
                                               {"images", "labels"},
                                               {"image", "label"},
                                               {"idx3", "idx1"}};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        const char *labels = find_partner(opening, path, spellings[i][0], spellings[i][1]);
        if (labels)
            return labels;
    }
    return NULL;
}

tn_status read_idx(Opening *opening, const char *path) {
    DenseArray images, labels;
    opening->source->format = "idx";
    RETURN_IF_FAILED(open_idx(opening, path, &images));
    if (images.shape.count == 1)
        return MALFORMED(opening, "%s holds labels, not images: give the images file, or the folder of both", path);
    RETURN_IF_FAILED(dense_as_inputs(opening, images));
    if (!opening_wants_targets(opening))
        return TN_OK;
    const char *labels_path = find_labels(opening, path);
    if (!labels_path)
        return error_set(&opening->error, TN_ERROR_FILE,
                         "%s has no labels file beside it; that of NAME-images-idx3-ubyte is NAME-labels-idx1-ubyte",
                         path);
    RETURN_IF_FAILED(open_idx(opening, labels_path, &labels));
    if (labels.shape.count > 2)
        return MALFORMED(opening, "%s holds images, not labels", labels_path);
    return dense_as_targets(opening, labels, path);
}
