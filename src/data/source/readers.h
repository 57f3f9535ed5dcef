/* One reader for each format. Each fills the opening's source, with the split that its options ask for. */
#ifndef TENON_DATA_SOURCE_READERS_H
#define TENON_DATA_SOURCE_READERS_H

#include "data/source/stream.h"

/* Opens whatever the opening's path names. */
tn_status read_any(Opening *opening, void *unused);

bool is_idx(const FileHead *head);
tn_status read_idx(Opening *opening, const char *path);

bool is_norb(const FileHead *head);
tn_status read_norb(Opening *opening, const char *path);

bool is_kgs(const FileHead *head);
tn_status read_kgs(Opening *opening, const char *path);

bool is_manifest(const FileHead *head);
tn_status read_manifest(Opening *opening, const char *path);

bool is_npy(const FileHead *head);
tn_status read_npy(Opening *opening, const char *path);
/* The file of targets beside an .npy file of inputs, or NULL. */
const char *find_npy_targets(Opening *opening, const char *path);
bool is_zip(const FileHead *head);
tn_status read_npz(Opening *opening, const char *path);

bool has_cifar_name(const char *path);
bool is_cifar(const FileHead *head, const char *path);
/* The files' examples, one after the other. */
tn_status read_cifar(Opening *opening, const char *const *paths, int count);
bool is_tar(const FileHead *head);
tn_status read_cifar_archive(Opening *opening, const char *path);

bool is_text(const FileHead *head);
tn_status read_table(Opening *opening, const char *path);
/* The `table` of the options. */
tn_status read_table_in_memory(Opening *opening);
/* False only for a readable table that lacks the column. */
bool table_has_target(Opening *opening, const char *path);

/* The second split is the first of validation and test that there is. */
typedef enum Split { SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST, SPLIT_UNNAMED, SPLIT_COUNT } Split;
/* The split that a word in the name stands for. */
Split split_of_file(Arena *arena, const char *name);

/* One image file. */
tn_status read_image(Opening *opening, const char *path);
/* The images in a folder for each class; for prediction, all the images below the folder. */
tn_status read_image_folder(Opening *opening, const char *path);
/* Whether a file or folder is one that systems leave about, such as .DS_Store. */
bool is_stray_name(const char *name);
bool has_image_name(const char *path);
/* Whether there is an image somewhere below a folder. */
bool has_images(Opening *opening, const char *path);

/* Finds or downloads a named set, and gives its folder or file; NULL in `path` if no set has that name. */
tn_status find_named_set(Opening *opening, const char *name, const char **path);

/* The file beside `path` whose name has `replacement` for its `old`, with or without ".gz"; NULL if there is none. */
const char *find_partner(Opening *opening, const char *path, const char *old, const char *replacement);

#endif
