#include "formats/caffe/data/database.h"

#ifdef TN_HAVE_LMDB
#include <lmdb.h>

struct Database {
    const char *path;
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_cursor *cursor;
    int64_t count;
};

static void close_database(void *holder) {
    Database *database = holder;
    if (database->cursor)
        mdb_cursor_close(database->cursor);
    if (database->transaction)
        mdb_txn_abort(database->transaction);
    if (database->environment)
        mdb_env_close(database->environment);
}

static void check_result(Caffe *caffe, const Database *database, int result) {
    if (result != MDB_SUCCESS)
        caffe_fail(caffe, TN_ERROR_FILE, "%s: %s", database->path, mdb_strerror(result));
}

Database *database_open(Caffe *caffe, const char *path) {
    Database *database = caffe_holder(caffe, sizeof *database, close_database);
    database->path = os_path_kind(path) == PATH_FOLDER ? arena_printf(&caffe->arena, "%s/data.mdb", path) : path;
    MappedFile file = caffe_map(caffe, database->path);
    const char *place = caffe->place;
    caffe->place = arena_printf(&caffe->arena, "%s: %s", place ? place : "LMDB", database->path);
    database->count = database_check(caffe, file);
    caffe->place = place;
    MDB_dbi table;
    check_result(caffe, database, mdb_env_create(&database->environment));
    /* Caffe's tools ask for a terabyte of addresses. Without a lock, a read-only folder will do. */
    check_result(caffe, database, mdb_env_set_mapsize(database->environment, file.size));
    check_result(caffe, database,
                 mdb_env_open(database->environment, database->path, MDB_RDONLY | MDB_NOSUBDIR | MDB_NOLOCK, 0));
    check_result(caffe, database, mdb_txn_begin(database->environment, NULL, MDB_RDONLY, &database->transaction));
    check_result(caffe, database, mdb_dbi_open(database->transaction, NULL, 0, &table));
    check_result(caffe, database, mdb_cursor_open(database->transaction, table, &database->cursor));
    return database;
}

int64_t database_count(const Database *database) {
    return database->count;
}

PbBytes database_next(Caffe *caffe, Database *database) {
    MDB_val key, value;
    int result = mdb_cursor_get(database->cursor, &key, &value, MDB_NEXT);
    if (result == MDB_NOTFOUND)
        result = mdb_cursor_get(database->cursor, &key, &value, MDB_FIRST);
    check_result(caffe, database, result);
    return (PbBytes){value.mv_data, value.mv_size};
}

#else

Database *database_open(Caffe *caffe, const char *path) {
    caffe_fail(caffe, TN_ERROR_UNSUPPORTED, "%s: this build of Tenon lacks liblmdb; install it and build again", path);
}

int64_t database_count(const Database *database) {
    (void)database;
    return 1;
}

PbBytes database_next(Caffe *caffe, Database *database) {
    (void)caffe;
    (void)database;
    return (PbBytes){0};
}

#endif
