/* DeepCL's kgsv2 files of Go positions: a text header, then records of "GO", a label and one bit for each pixel. */
#include "base/integer.h"
#include "data/labels/targets.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <string.h>

enum { HEADER_BYTES = 1024, RECORD_START = 6, BLOCK_BYTES = 1 << 20 };

typedef struct Positions {
    Span span;
    int64_t values, record_bytes;
} Positions;

bool is_kgs(const FileHead *head) {
    return memcmp(head->bytes, "mlv2-", 5) == 0;
}

static tn_status header_number(Opening *opening, const char *path, const char *header, const char *key,
                               int64_t *number) {
    if (number_after(&opening->scratch, header, key, number))
        return TN_OK;
    return MALFORMED(opening, "%s: the header has no number for %s", path, key);
}

static tn_status read_position(const Source *source, int64_t index, void *input, Error *error) {
    const Positions *positions = source->state;
    unsigned char *pixels = input;
    RETURN_IF_FAILED(span_read(positions->span, index * positions->record_bytes + RECORD_START, pixels,
                               (size_t)(positions->record_bytes - RECORD_START), error));
    /* Backwards, so that each byte is spread out before it is overwritten. */
    for (int64_t i = positions->values - 1; i >= 0; i--)
        pixels[i] = pixels[i / 8] & 0x80 >> i % 8 ? 255 : 0;
    return TN_OK;
}

static tn_status read_labels(Opening *opening, const char *path, const Positions *positions) {
    double *labels = ARENA_NEW(&opening->scratch, double, opening->source->count);
    int64_t count = opening->source->count, size = positions->record_bytes, block = ceil_div(BLOCK_BYTES, size);
    unsigned char *records = arena_alloc(&opening->scratch, (size_t)block, (size_t)size);
    for (int64_t i = 0; i < count; i++) {
        if (i % block == 0)
            RETURN_IF_FAILED(span_read(positions->span, i * size, records, (size_t)(min64(block, count - i) * size),
                                       &opening->error));
        const unsigned char *start = records + i % block * size;
        if (memcmp(start, "GO", 2) != 0)
            return MALFORMED(opening, "%s is corrupt: record %lld doesn't start with GO", path, (long long)i);
        labels[i] = (double)little_endian(start + 2, 4);
        if (labels[i] >= DATA_MAX_CLASSES && opening_wants_targets(opening))
            return MALFORMED(opening, "%s: record %lld has the label %d", path, (long long)i,
                             (int)(int32_t)little_endian(start + 2, 4));
    }
    return opening_wants_targets(opening) ? targets_from_numbers(opening, path, labels, 1, NUMBERS_INDICES) : TN_OK;
}

tn_status read_kgs(Opening *opening, const char *path) {
    Source *source = opening->source;
    Stream *stream;
    char header[HEADER_BYTES + 1] = "";
    RETURN_IF_FAILED(stream_open(opening, path, &stream));
    RETURN_IF_FAILED(stream_read(stream, header, HEADER_BYTES));
    int64_t count;
    tn_dims shape = {.count = 3};
    RETURN_IF_FAILED(header_number(opening, path, header, "-n=", &count));
    RETURN_IF_FAILED(header_number(opening, path, header, "-numplanes=", &shape.at[0]));
    RETURN_IF_FAILED(header_number(opening, path, header, "-imageheight=", &shape.at[1]));
    RETURN_IF_FAILED(header_number(opening, path, header, "-imagewidth=", &shape.at[2]));
    RETURN_IF_FAILED(opening_set_size(opening, path, count, shape));
    Positions *positions = ARENA_NEW(opening->kept, Positions, 1);
    positions->values = shape_values(shape);
    positions->record_bytes = RECORD_START + (positions->values + 7) / 8;
    /* The files end with a mark, so what follows the records is allowed. */
    RETURN_IF_FAILED(stream_keep(stream, count * positions->record_bytes, &positions->span));
    RETURN_IF_FAILED(stream_skip_rest(stream));
    source->format = "kgsv2";
    source->dtype = TN_U8;
    source->state = positions;
    source->read = read_position;
    return read_labels(opening, path, positions);
}
