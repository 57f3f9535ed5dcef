/* Data sets: lists of examples, each an input of one shape and, usually, a target.
 *
 * Inputs keep their raw values (pixels 0 to 255), and images are [planes, height, width]. Errors go to the context that
 * opened the set. The caller frees every set and loader, in any order, before closing that context. */
#ifndef TENON_DATA_H
#define TENON_DATA_H

#include "tenon/array.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_data tn_data;
typedef struct tn_loader tn_loader;

typedef enum tn_data_use {
    TN_DATA_TRAIN = 0,  /* the first split, with targets */
    TN_DATA_EVAL = 1,   /* the second split if there is one, with targets */
    TN_DATA_PREDICT = 2 /* inputs only: also one image file, or all the images below a folder */
} tn_data_use;

typedef enum tn_target_kind {
    TN_TARGET_NONE = 0,  /* in options: tell from the data */
    TN_TARGET_CLASS = 1, /* one int32_t for each example, from 0 */
    TN_TARGET_VALUES = 2 /* tn_data_target_size floats for each example */
} tn_target_kind;

/* Told how many bytes of a download have come; `total` is 0 while unknown. Returning false stops the download. */
typedef bool (*tn_download_handler)(const char *name, int64_t done, int64_t total, void *user);

/* A column in memory: a number for each row, or else a text, which is read as a cell of a file would be. */
typedef struct tn_column {
    const char *name;
    const double *numbers;
    const char *const *texts;
    bool is_categorical; /* its whole numbers are categories too */
} tn_column;

/* A table in memory, such as a data frame. With `targets`, which has `target_size` numbers for each row, no column is
 * the target. */
typedef struct tn_table {
    int64_t rows, column_count;
    const tn_column *columns;
    const double *targets;
    int64_t target_size;
} tn_table;

/* An array in memory for one of a model's inputs, in row-major order. `shape` has the number of examples first. */
typedef struct tn_named_array {
    const char *name;
    tn_dtype dtype;
    tn_dims shape;
    const void *values;
} tn_named_array;

/* In a set of named arrays, an example's input is a row of bytes, in which each array has a part. Later versions may
 * add fields at the end. */
typedef struct tn_part {
    const char *name;
    tn_dtype dtype;
    tn_dims shape; /* of one example */
    size_t offset; /* in bytes; a multiple of 8, as is the row's length */
} tn_part;

/* Zero is the default of every field: start from `tn_data_options options = {.size = sizeof options}`. What the
 * options point to is only borrowed for the call. */
typedef struct tn_data_options {
    size_t size;
    tn_data_use use;
    tn_target_kind target_kind;
    /* The shape of one input, when a model fixes it. Image files are resized and converted to it; other inputs must
     * have as many values. With three axes, a 0 is taken from the data. */
    tn_dims shape;
    bool resize;                /* also resize and convert arrays of 8-bit images, such as idx and CIFAR, to `shape` */
    bool crop;                  /* resize the middle of an image and keep its aspect, instead of stretching all of it */
    bool skip_corrupt;          /* leave out bad images and rows, with a notice; decodes every image at opening */
    const char *target;         /* a table's target column, or several with commas, or an .npz's array; "label", "y" */
    const char *ignore;         /* columns of a table to leave out, with commas between their names */
    char decimal_mark;          /* '.' or ',', for a table whose numbers don't tell */
    const char *const *columns; /* a model's input columns, which a table with a header must have, in any order */
    int64_t column_count;
    const char *mirror; /* where named sets are downloaded from; else $TENON_MIRROR, else their homes */
    tn_download_handler on_download;
    void *user;
    /* Read in place of the source, which then only names it. It must last until the set and its subsets are freed. */
    const tn_table *table;
    bool stretch;       /* don't crop, even for a model that does */
    bool channels_last; /* images come as [height, width, planes]; `shape` still has the planes first */
    /* The names of a model's inputs. An .npz must have an array for each, and no others but targets; it then gives a
     * set of named arrays, which are never resized. A sole name counts only if the file has it, and none of the usual
     * ones. */
    const char *const *inputs;
    int64_t input_count;
    const char *date_order; /* "dmy" or "mdy", for a table whose dates don't tell */
    const char *keep;       /* columns of a table, with commas between their names, for tn_data_kept_cell */
    double crop_share;      /* from 0.1 to 1: resize images to the size over this, and keep their middle */
    bool bicubic;           /* resize with a cubic filter, instead of a linear one */
    const char *encoding;   /* of a table, such as "windows-1252"; else it is detected */
    /* A table's whole numbers under a name such as "store_id" or "zip" are categories, or are left out if they mostly
     * differ; those under one such as "order_date" are dates; and a category's spellings count as one.
     * tn_model_open_data sets it for the default net. */
    bool tidy_columns;
} tn_data_options;

/* ---- Opening ---- */

/* Opens a file or folder, told by its content, or else a named set: "mnist", "fashion-mnist" or "cifar10". `options`
 * may be NULL. Large sets stay on disk, and are read as examples are asked for. */
TN_API tn_data *tn_data_open(tn_context *context, const char *source, const tn_data_options *options);

/* Whether the source of a set opened for training holds a second split. */
TN_API bool tn_data_has_validation(const tn_data *data);

/* Opens `source` for evaluation, or with NULL the second split of the source of `train`. It gets the options, shape,
 * columns and classes that `train` has now. Its element type may differ. */
TN_API tn_data *tn_data_open_validation(const tn_data *train, const char *source);

/* A set over the caller's memory, which must last until the set and its subsets are freed. `shape` has the number of
 * examples first, and `dtype` is TN_U8 or TN_F32. `targets` may be NULL, and is copied. `target_size`
 * is the number of values in one target, or the number of classes (0: the largest class plus one). Targets given with
 * TN_TARGET_NONE are floats, whose kind is told as in a NumPy file: one-hot rows are classes. */
TN_API tn_data *tn_data_from_memory(tn_context *context, tn_dtype dtype, tn_dims shape, const void *inputs,
                                    tn_target_kind target_kind, const void *targets, int64_t target_size);

/* The same for a model with several inputs, with an array of any type for each, in any order. Only their values must
 * last. */
TN_API tn_data *tn_data_from_arrays(tn_context *context, const tn_named_array *arrays, int count,
                                    tn_target_kind target_kind, const void *targets, int64_t target_size);

/* Names the classes of a set from memory, before it is used. Its largest class is `count` - 1, and it was made with a
 * `target_size` of 0. The names are copied. */
TN_API tn_status tn_data_name_classes(tn_data *data, const char *const *names, int64_t count);

/* A new set of the listed examples, or of the first `count` if `indices` is NULL. It shares their storage. */
TN_API tn_data *tn_data_subset(const tn_data *data, const int64_t *indices, int64_t count);

/* A new set of at most `count` examples: the first ones, unless the set is so sorted that they would misrepresent it.
 * Then each class, or each range of values, gets its share, with a notice. */
TN_API tn_data *tn_data_limit(const tn_data *data, int64_t count);

/* Divides a set in two new ones, at random from `seed`: `held_out` gets `fraction` of it and `rest` the others. Each
 * has at least one example, and keeps their order. */
TN_API tn_status tn_data_split(const tn_data *data, double fraction, uint64_t seed, tn_data **rest, tn_data **held_out);

/* Frees a set. NULL is allowed. */
TN_API void tn_data_free(tn_data *data);

/* ---- Properties. The set owns the strings ---- */

/* The number of examples, which is at least 1. */
TN_API int64_t tn_data_count(const tn_data *data);
/* The shape of one input. A table's row has one axis. */
TN_API tn_dims tn_data_shape(const tn_data *data);
/* The type of the inputs: TN_U8 where they are bytes, else TN_F32. */
TN_API tn_dtype tn_data_type(const tn_data *data);
/* Bytes in one input. */
TN_API size_t tn_data_input_bytes(const tn_data *data);
/* A part of each input; NULL past the last, or unless the set is one of named arrays. Such a set keeps its shape and
 * type, which are those of the row of bytes. */
TN_API const tn_part *tn_data_part(const tn_data *data, int index);
/* A static name for the source's format: "idx", "images", "table", "numpy", "cifar", "norb", "kgsv2", "manifest" or
 * "memory". */
TN_API const char *tn_data_format(const tn_data *data);
/* What the targets are. */
TN_API tn_target_kind tn_data_target_kind(const tn_data *data);
/* The number of classes, or of values in one target. */
TN_API int64_t tn_data_target_size(const tn_data *data);
/* A class's or tag's name, which is its number where the data has no names; NULL if there is no such class. It lasts
 * until the classes are set. */
TN_API const char *tn_data_class_name(const tn_data *data, int64_t index);
/* The name of the column behind an input's value; NULL past the last, or unless the source is a table with a header. */
TN_API const char *tn_data_column_name(const tn_data *data, int64_t index);
/* An example's text in one of the columns that `keep` lists, or for example -1 the column's name; NULL past the last.
 */
TN_API const char *tn_data_kept_cell(const tn_data *data, int64_t example, int column);
/* Where an example comes from: an image's path, "PATH:LINE" for a table, else "PATH[INDEX]". It lasts until the next
 * call on this set. Paths are as the system gives them, and may not be valid UTF-8. */
TN_API const char *tn_data_example_name(tn_data *data, int64_t index);

/* ---- Fitting a set to a model. Loaders and subsets made before are not affected ---- */

/* Gives inputs another shape with as many values. With three axes, a 0 is worked out: TN_DIMS(0, 0, 0) turns 784
 * values into [1, 28, 28], and 3072 into [3, 32, 32]. */
TN_API tn_status tn_data_reshape(tn_data *data, tn_dims shape);

/* Makes inputs come as TN_F32, or as the type that they had at opening. */
TN_API tn_status tn_data_set_type(tn_data *data, tn_dtype dtype);

/* Renumbers the targets to a model's classes, matched by name; NULL `names` stands for "0", "1" and so on. Where one
 * side has only numbers, they count the other side's classes. Fails, naming it, if an example's class has no match.
 * The tags of a list of images are matched likewise. */
TN_API tn_status tn_data_set_classes(tn_data *data, const char *const *names, int64_t count);

/* ---- Reading ---- */

/* Copies the listed examples, or with NULL `indices` the first `count`, to the caller's buffers. Either buffer may be
 * NULL. Images are decoded on all cores. A table's blanks are NaN until a model has used the set. */
TN_API tn_status tn_data_read(const tn_data *data, const int64_t *indices, int64_t count, void *inputs, void *targets);

/* Starts `threads` threads (0: one for each core) that read the listed examples in batches, a few batches ahead of the
 * caller. `indices` is copied; NULL means the first `count`. The last batch may be short. */
TN_API tn_loader *tn_loader_start(const tn_data *data, const int64_t *indices, int64_t count, int64_t batch,
                                  int threads);

/* Waits for the next batch, and returns its number of examples: 0 at the end, -1 on failure. The loader owns the
 * buffers, which last until the next call. They always have room for a whole batch, with zeros after a short one.
 * Either pointer may be NULL. */
TN_API int64_t tn_loader_next(tn_loader *loader, const void **inputs, const void **targets);

/* Stops the threads and frees the loader, at any point. NULL is allowed. */
TN_API void tn_loader_free(tn_loader *loader);

/* ---- NumPy files ---- */

/* Reads an .npy file of any numeric type, order and endianness into a stored array. Types that Tenon lacks widen: 8-
 * and 16-bit integers to TN_I32, larger unsigned ones to TN_I64. */
TN_API tn_array *tn_npy_load(tn_context *context, const char *path);

/* Computes x and writes it as an .npy file, atomically. TN_BF16, which NumPy lacks, is written as float32. */
TN_API tn_status tn_npy_save(tn_array *x, const char *path);

/* The same, converted to a type of NumPy's, such as "float64", "int8" or "uint32"; NULL keeps the type. */
TN_API tn_status tn_npy_save_as(tn_array *x, const char *path, const char *type);

#ifdef __cplusplus
}
#endif
#endif
