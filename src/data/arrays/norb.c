/* NORB's binary matrices: NAME-dat.mat with the images, and NAME-cat.mat with their classes. */
#include "data/arrays/dense.h"
#include "data/source/readers.h"

enum { LEAST_LENGTHS_STORED = 3 };

static Element norb_element(const unsigned char *magic) {
    switch (little_endian(magic, 4)) {
    case 0x1e3d4c51: return (Element){ELEMENT_REAL, 4, false};
    case 0x1e3d4c53: return (Element){ELEMENT_REAL, 8, false};
    case 0x1e3d4c54: return (Element){ELEMENT_SIGNED, 4, false};
    case 0x1e3d4c55: return (Element){ELEMENT_UNSIGNED, 1, false};
    case 0x1e3d4c56: return (Element){ELEMENT_SIGNED, 2, false};
    default: return (Element){.size = 0};
    }
}

bool is_norb(const FileHead *head) {
    return norb_element(head->bytes).size > 0 && little_endian(head->bytes + 4, 4) <= TN_MAX_RANK;
}

static tn_status open_matrix(Opening *opening, const char *path, DenseArray *array) {
    unsigned char header[8];
    *array = (DenseArray){0};
    RETURN_IF_FAILED(stream_open(opening, path, &array->stream));
    RETURN_IF_FAILED(stream_read(array->stream, header, sizeof header));
    array->element = norb_element(header);
    uint64_t rank = little_endian(header + 4, 4);
    if (array->element.size == 0 || rank < 1 || rank > TN_MAX_RANK)
        return MALFORMED(opening, "%s is not a NORB matrix", path);
    array->shape.count = (int)rank;
    for (int axis = 0; axis < array->shape.count || axis < LEAST_LENGTHS_STORED; axis++) {
        RETURN_IF_FAILED(stream_read(array->stream, header, 4));
        array->shape.at[axis] = (int64_t)little_endian(header, 4);
    }
    return TN_OK;
}

tn_status read_norb(Opening *opening, const char *path) {
    DenseArray images, labels;
    opening->source->format = "norb";
    RETURN_IF_FAILED(open_matrix(opening, path, &images));
    if (images.shape.count == 1)
        return MALFORMED(opening, "%s holds labels, not images: give the -dat.mat file", path);
    images.planes_first = true;
    RETURN_IF_FAILED(dense_as_inputs(opening, images));
    if (!opening_wants_targets(opening))
        return TN_OK;
    const char *labels_path = find_partner(opening, path, "dat.mat", "cat.mat");
    if (!labels_path)
        return error_set(&opening->error, TN_ERROR_FILE,
                         "%s has no labels file beside it; that of NAME-dat.mat is NAME-cat.mat", path);
    RETURN_IF_FAILED(open_matrix(opening, labels_path, &labels));
    return dense_as_targets(opening, labels, path);
}
