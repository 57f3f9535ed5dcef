/* What all the Caffe code shares: memory, open files, and failing.
 *
 * Functions that take a Caffe don't return errors. They record one in the context and jump to caffe_guard, which is
 * safe because whatever they acquire belongs to the Caffe, to the context's scope, or to the guard's caller. */
#ifndef TENON_FORMATS_CAFFE_READER_H
#define TENON_FORMATS_CAFFE_READER_H

#include "api/context.h"
#include "base/os.h"
#include "formats/caffe/schema.h"

typedef struct Resource {
    void (*release)(void *holder);
    void *holder;
} Resource;

/* Start from {.context = ...}. */
typedef struct Caffe {
    tn_context *context;
    Arena arena;              /* lasts until caffe_free */
    Arena scratch;            /* lasts until a net is next built */
    const char *path, *place; /* the file and the layer that errors are about; either may be NULL */
    LIST(Resource) resources;
    LIST(const char *) read_paths; /* the real paths of the files that were mapped */
} Caffe;

/* Runs `work`, and returns the context's error with the path and place before it. Guards may nest. */
tn_status caffe_guard(Caffe *caffe, void (*work)(void *argument), void *argument);
/* Zeroed memory to keep resources in. caffe_free hands it to `release`, the latest first. */
void *caffe_holder(Caffe *caffe, size_t size, void (*release)(void *holder));
void caffe_free(Caffe *caffe);

_Noreturn void caffe_fail(Caffe *caffe, tn_status status, const char *format, ...) PRINTF_LIKE(3, 4);
/* Fails if the context holds an error. */
void caffe_check(Caffe *caffe);
#define CAFFE_REQUIRE(caffe, condition, ...) ((condition) ? (void)0 : caffe_fail(caffe, TN_ERROR_FORMAT, __VA_ARGS__))

typedef struct CaffeFile {
    const char *path;
    PbMessage root;
    bool text;
} CaffeFile;

/* Whether a file is in the text format, and not the binary one. */
bool caffe_is_text(const unsigned char *data, size_t size);
/* Parses either format. `data` must last. */
CaffeFile caffe_parse(Caffe *caffe, const PbSchema *schema, const unsigned char *data, size_t size);
/* Maps a file until caffe_free. */
MappedFile caffe_map(Caffe *caffe, const char *path);
CaffeFile caffe_open(Caffe *caffe, const PbSchema *schema, const char *path);
/* Takes the next item off a list with commas between its items. NULL at the end. */
const char *caffe_next_item(Caffe *caffe, const char **list);

#endif
