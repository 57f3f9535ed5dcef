/* The binary version of CIFAR-10 and CIFAR-100, unpacked or as the tar archive that it comes in. A record is one label
 * byte (CIFAR-100: a coarse and a fine one) and three planes of 32 x 32. */
#include "base/integer.h"
#include "base/os.h"
#include "data/labels/targets.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <stdlib.h>
#include <string.h>

enum { PIXELS = 3 * 32 * 32, MOST_NAMES_BYTES = 1 << 16, MOST_PARTS = 200 };
enum { TAR_BLOCK = 512, TAR_NAME_BYTES = 100, TAR_SIZE_AT = 124, TAR_TYPE_AT = 156, TAR_MAGIC_AT = 257 };

typedef struct Part {
    const char *name;
    Span span;
    int64_t bytes;
} Part;

typedef struct Batches {
    LIST(Part) parts;
    int label_bytes;
} Batches;

bool has_cifar_name(const char *path) {
    const char *name = path_name(path);
    return ends_ignoring_case(name, ".bin") || ends_ignoring_case(name, ".bin.gz");
}

/* The format has no magic number. */
bool is_cifar(const FileHead *head, const char *path) {
    const char *name = path_name(path);
    bool whole = !head->gzip && head->file_size > 0 &&
                 (head->file_size % (PIXELS + 1) == 0 || head->file_size % (PIXELS + 2) == 0);
    if (!has_cifar_name(path))
        return whole && head->bytes[0] < 20 && !is_text(head);
    return whole || head->gzip || starts_ignoring_case(name, "data_batch") ||
           starts_ignoring_case(name, "test_batch") || is_one_of(name, "train.bin test.bin");
}

bool is_tar(const FileHead *head) {
    return memcmp(head->bytes + TAR_MAGIC_AT, "ustar", 5) == 0;
}

static tn_status read_record(const Batches *batches, int64_t index, int start, void *data, size_t bytes, Error *error) {
    int64_t offset = index * (batches->label_bytes + PIXELS);
    const Part *part = batches->parts.at;
    for (; offset >= part->bytes; part++)
        offset -= part->bytes;
    return span_read(part->span, offset + start, data, bytes, error);
}

static tn_status read_pixels(const Source *source, int64_t index, void *input, Error *error) {
    const Batches *batches = source->state;
    return read_record(batches, index, batches->label_bytes, input, PIXELS, error);
}

static tn_status read_labels(Opening *opening, const Batches *batches) {
    double *labels = ARENA_NEW(&opening->scratch, double, opening->source->count);
    for (int64_t i = 0; i < opening->source->count; i++) {
        unsigned char label;
        RETURN_IF_FAILED(read_record(batches, i, batches->label_bytes - 1, &label, 1, &opening->error));
        labels[i] = label;
    }
    return targets_from_numbers(opening, opening->source->path, labels, 1, NUMBERS_INDICES);
}

/* `names` has one on each line. They are used if there is one for every label. */
static tn_status name_classes(Opening *opening, Part names) {
    Source *source = opening->source;
    if (source->target_kind != TN_TARGET_CLASS || names.bytes == 0 || names.bytes > MOST_NAMES_BYTES)
        return TN_OK;
    char *text = arena_alloc(opening->kept, (size_t)names.bytes + 2, 1);
    RETURN_IF_FAILED(span_read(names.span, 0, text, (size_t)names.bytes, &opening->error));
    LIST(const char *) lines = {0};
    for (text += strspn(text, "\r\n"); *text; text += 1 + strspn(text + 1, "\r\n")) {
        LIST_PUSH(opening->kept, lines, text);
        text += strcspn(text, "\r\n");
        *text = '\0';
    }
    if (lines.count >= source->target_size) {
        source->class_names = lines.at;
        source->target_size = lines.count;
    }
    return TN_OK;
}

static tn_status use_batches(Opening *opening, Batches *batches) {
    Source *source = opening->source;
    const Part *first = batches->parts.at;
    batches->label_bytes = first->bytes % (PIXELS + 1) != 0 && first->bytes % (PIXELS + 2) == 0 ? 2 : 1;
    int64_t count = 0;
    for (const Part *part = first; part < first + batches->parts.count; part++) {
        if (part->bytes == 0 || part->bytes % (PIXELS + batches->label_bytes) != 0)
            return MALFORMED(opening, "%s is truncated: its %lld bytes are not whole CIFAR records", part->name,
                             (long long)part->bytes);
        count += part->bytes / (PIXELS + batches->label_bytes);
    }
    RETURN_IF_FAILED(opening_set_size(opening, source->path, count, TN_DIMS(3, 32, 32)));
    source->format = "cifar";
    source->dtype = TN_U8;
    source->state = batches;
    source->read = read_pixels;
    return opening_wants_targets(opening) ? read_labels(opening, batches) : TN_OK;
}

static tn_status keep_file(Opening *opening, const char *path, Part *part) {
    Stream *stream;
    part->name = path;
    RETURN_IF_FAILED(stream_open(opening, path, &stream));
    return stream_keep_rest(stream, &part->span, &part->bytes);
}

tn_status read_cifar(Opening *opening, const char *const *paths, int count) {
    Batches *batches = ARENA_NEW(opening->kept, Batches, 1);
    Part part;
    for (int i = 0; i < count; i++) {
        RETURN_IF_FAILED(keep_file(opening, paths[i], &part));
        LIST_PUSH(opening->kept, batches->parts, part);
    }
    RETURN_IF_FAILED(use_batches(opening, batches));
    const char *names = path_beside(&opening->scratch, paths[0],
                                    batches->label_bytes == 1 ? "batches.meta.txt" : "fine_label_names.txt");
    if (os_path_kind(names) != PATH_FILE)
        return TN_OK;
    RETURN_IF_FAILED(keep_file(opening, names, &part));
    return name_classes(opening, part);
}

/* Reads a member's header. Its name is NULL at the end of the archive, and "" unless it is a file. */
static tn_status next_member(Opening *opening, Stream *stream, Part *member) {
    char header[TAR_BLOCK + 1] = "";
    RETURN_IF_FAILED(stream_read(stream, header, TAR_BLOCK));
    *member = (Part){0};
    if (!header[0])
        return TN_OK;
    member->bytes = strtoll(arena_printf(&opening->scratch, "%.12s", header + TAR_SIZE_AT), NULL, 8);
    if (memcmp(header + TAR_MAGIC_AT, "ustar", 5) != 0 || member->bytes < 0)
        return MALFORMED(opening, "%s is corrupt: a tar header is missing", stream_name(stream));
    bool is_file = header[TAR_TYPE_AT] == '0' || header[TAR_TYPE_AT] == '\0';
    member->name = is_file ? path_name(arena_printf(&opening->scratch, "%.*s", TAR_NAME_BYTES, header)) : "";
    return TN_OK;
}

static int compare_parts(const void *a, const void *b) {
    return strcmp(((const Part *)a)->name, ((const Part *)b)->name);
}

/* Keeps the batches of one split, and the names of the classes. */
static tn_status scan_archive(Opening *opening, Stream *stream, bool second, Batches *batches, Part *names) {
    Store *store = NULL;
    for (;;) {
        Part member;
        RETURN_IF_FAILED(next_member(opening, stream, &member));
        if (!member.name)
            return stream_skip_rest(stream);
        bool is_batch = has_cifar_name(member.name) && member.name[0] != '.' && batches->parts.count < MOST_PARTS;
        bool is_second = is_batch && starts_ignoring_case(member.name, "test");
        opening->source->has_second_split |= is_second;
        if (is_batch && is_second == second) {
            store = store ? store : opening_add_store(opening);
            RETURN_IF_FAILED(stream_keep_in(stream, member.bytes, store, &member.span));
            LIST_PUSH(opening->kept, batches->parts, member);
        } else if (!names->name && is_one_of(member.name, "batches.meta.txt fine_label_names.txt")) {
            RETURN_IF_FAILED(stream_keep(stream, member.bytes, &member.span));
            *names = member;
        } else {
            RETURN_IF_FAILED(stream_skip(stream, member.bytes));
        }
        RETURN_IF_FAILED(stream_skip(stream, round_up(member.bytes, TAR_BLOCK) - member.bytes));
    }
}

tn_status read_cifar_archive(Opening *opening, const char *path) {
    Batches *batches = ARENA_NEW(opening->kept, Batches, 1);
    Part names = {0};
    Stream *stream;
    bool second = opening->options->use != TN_DATA_TRAIN;
    RETURN_IF_FAILED(stream_open(opening, path, &stream));
    RETURN_IF_FAILED(scan_archive(opening, stream, second, batches, &names));
    if (batches->parts.count == 0 && second) {
        stream_rewind(stream);
        RETURN_IF_FAILED(scan_archive(opening, stream, false, batches, &names));
    }
    if (batches->parts.count == 0)
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED,
                         "%s is a tar archive without CIFAR's binary batches: unpack it, and give its folder", path);
    qsort(batches->parts.at, (size_t)batches->parts.count, sizeof(Part), compare_parts);
    RETURN_IF_FAILED(use_batches(opening, batches));
    return name_classes(opening, names);
}
