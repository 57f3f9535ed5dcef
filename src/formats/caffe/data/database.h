/* The values of an LMDB database, in key order and round again. */
#ifndef TENON_FORMATS_CAFFE_DATA_DATABASE_H
#define TENON_FORMATS_CAFFE_DATA_DATABASE_H

#include "formats/caffe/reader.h"

typedef struct Database Database;

/* `path` is the database's folder, or its data file. It stays open until caffe_free, and has at least one value. */
Database *database_open(Caffe *caffe, const char *path);
int64_t database_count(const Database *database);
/* The next value, which lasts as long as the database. */
PbBytes database_next(Caffe *caffe, Database *database);

/* liblmdb trusts its file, and crashes on one that is cut short or damaged. This walks the pages that reading would.
 * Returns the number of values. */
int64_t database_check(Caffe *caffe, MappedFile file);

#endif
