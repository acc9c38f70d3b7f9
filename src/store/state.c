#include "store/state.h"

#include <sqlite3.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "store/paths.h"
#include "store/sql.h"

/* Step N takes the schema from version N to N + 1. A released step never changes. */
static const char *const migrations[] = {
    "CREATE TABLE sandboxes (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    "  settings TEXT NOT NULL, plan TEXT NOT NULL, network TEXT NOT NULL);"
    "CREATE TABLE approvals (subject TEXT PRIMARY KEY, granted TEXT NOT NULL, time TEXT NOT NULL);"
    "CREATE TABLE storage (id TEXT PRIMARY KEY, kind TEXT NOT NULL, owner TEXT NOT NULL, path TEXT NOT NULL,"
    "  config TEXT NOT NULL, creator TEXT NOT NULL);",
    ("CREATE TABLE exposed (path TEXT PRIMARY KEY);"
     "CREATE TABLE recipes (origin TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (origin, digest));"),
    "CREATE TABLE names (name TEXT PRIMARY KEY, folder TEXT NOT NULL);",
};

enum {
    BUSY_TIMEOUT_MS = 30000,
    MAX_LOG_BYTES = 256 << 10,
    RESERVE_BYTES = 256 << 10,
};

static sqlite3 *database;
static bool is_left_to_parent;

static int database_error(sqlite3 *db, struct error *err)
{
    AUTO_FREE char *path = path_in_data(DATABASE_FILE);
    if (sqlite3_errcode(db) == SQLITE_FULL || sqlite3_system_errno(db) == ENOSPC)
        return error_code(err, -ENOSPC, "%s", path);
    int code = sqlite3_errcode(db) == SQLITE_CONSTRAINT ? -EEXIST : -EIO;
    return error_set(err, code, "%s: %s", path, sqlite3_errmsg(db));
}

static int execute(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : database_error(db, err);
}

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static int schema_version(sqlite3 *db, struct error *err)
{
    CLEANUP(finalize) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &statement, NULL) != SQLITE_OK ||
        sqlite3_step(statement) != SQLITE_ROW)
        return database_error(db, err);
    int version = sqlite3_column_int(statement, 0);
    if (version < 0 || (size_t)version > ARRAY_LEN(migrations))
        return error_set(err, -EPROTO, "the state has format %d, from a newer kitbox; upgrade kitbox", version);
    return version;
}

static int migrate(sqlite3 *db, int dir, struct error *err)
{
    int version = schema_version(db, err);
    if (version < 0)
        return version;
    if ((size_t)version == ARRAY_LEN(migrations))
        return 0;

    /*
     * Several commands may find a new database at once. SQLite fails at once, and does not wait, if it is busy while
     * the journal mode changes. So they take turns, and each looks at the version again when its turn has come.
     */
    if (flock(dir, LOCK_EX) < 0)
        return error_errno(err, "cannot lock the state folder");
    int r = execute(db, "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE", err);
    if (r < 0)
        return r;
    version = schema_version(db, err);
    if (version < 0)
        return version;
    for (size_t step = (size_t)version; step < ARRAY_LEN(migrations); step++) {
        r = execute(db, migrations[step], err);
        if (r < 0)
            return r;
    }
    AUTO_FREE char *finish = xasprintf("PRAGMA user_version = %zu; COMMIT", ARRAY_LEN(migrations));
    return execute(db, finish, err);
}

static void close_database(sqlite3 **db)
{
    sqlite3_close(*db);
}

/*
 * Commands exit without closing the database, since closing costs a checkpoint and two syncs. So SQLite's write-ahead
 * log keeps growing, and each command reads all of it when it opens the database. Past a limit the log is emptied here,
 * unless that would mean waiting for another command.
 */
static void shorten_log(sqlite3 *db, int dir)
{
    struct stat log;
    if (fstatat(dir, DATABASE_FILE "-wal", &log, 0) < 0 || log.st_size < MAX_LOG_BYTES)
        return;
    sqlite3_busy_timeout(db, 0);
    sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
}

void state_leave_to_parent(void)
{
    is_left_to_parent = true;
}

int state_open(struct error *err)
{
    if (is_left_to_parent)
        return error_set(err, -EBADF, "state.db cannot be used in a forked process");
    if (database)
        return 0;
    AUTO_CLOSE int dir = dir_open(DIR_DATA, ".", err);
    if (dir < 0)
        return dir;
    /* SQLite would make the file readable to all, and plans hold the values of args and variables. */
    if (mknodat(dir, DATABASE_FILE, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_errno(err, "cannot create " DATABASE_FILE);

    AUTO_FREE char *path = path_in_data(DATABASE_FILE);
    CLEANUP(close_database) sqlite3 *db = NULL;
    if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return database_error(db, err);
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    int r = migrate(db, dir, err);
    if (r < 0)
        return r;
    shorten_log(db, dir);
    database = take_ptr(&db);
    return 0;
}

static json_t *row_of(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const char *text = (const char *)sqlite3_column_text(statement, i);
        json_object_set_new(row, sqlite3_column_name(statement, i), text ? json_string(text) : json_null());
    }
    return row;
}

int state_query(const char *sql, const char *const *params, json_t **ret_rows, struct error *err)
{
    int r = state_open(err);
    if (r < 0)
        return r;
    CLEANUP(finalize) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(database, sql, -1, &statement, NULL) != SQLITE_OK)
        return database_error(database, err);
    for (int i = 0; params && params[i]; i++)
        if (sqlite3_bind_text(statement, i + 1, params[i], -1, SQLITE_STATIC) != SQLITE_OK)
            return database_error(database, err);

    AUTO_JSON json_t *rows = json_array();
    while ((r = sqlite3_step(statement)) == SQLITE_ROW)
        json_array_append_new(rows, row_of(statement));
    if (r != SQLITE_DONE)
        return database_error(database, err);
    if (ret_rows)
        *ret_rows = take_ptr(&rows);
    return 0;
}

int state_query_column(const char *sql, const char *const *params, struct strv *values, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query(sql, params, &rows, err);
    if (r < 0)
        return r;
    JSON_EACH(row, rows) {
        const json_t *value = json_object_iter_value(json_object_iter(row));
        strv_add(values, json_string_value(value) ?: "");
    }
    return 0;
}

int state_query_text(const char *sql, const char *const *params, char **ret_text, struct error *err)
{
    AUTO_STRV struct strv values = { 0 };
    int r = state_query_column(sql, params, &values, err);
    if (r < 0)
        return r;
    if (values.len == 0)
        return 0;
    if (ret_text)
        *ret_text = xstrdup(values.items[0]);
    return 1;
}

int state_unrecorded(const char *table, const struct strv *ids, struct strv *ret, struct error *err)
{
    if (ids->len == 0)
        return 0;
    AUTO_FREE char *sql = xasprintf("SELECT id FROM %s", table);
    AUTO_STRV struct strv rows = { 0 };
    int r = state_query_column(sql, NULL, &rows, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *recorded = json_object();
    STRV_EACH(id, &rows)
        json_object_set_new(recorded, id, json_true());
    STRV_EACH(id, ids)
        if (!json_object_get(recorded, id))
            strv_add(ret, id);
    return 0;
}

int state_forgo_durability(struct error *err)
{
    return state_query("PRAGMA synchronous = NORMAL", NULL, NULL, err);
}

int state_resume_durability(struct error *err)
{
    return state_query("PRAGMA synchronous = FULL", NULL, NULL, err);
}

static int roll_back(int failure)
{
    sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL);
    return failure;
}

int state_transaction(int (*work)(void *context, struct error *err), void *context, struct error *err)
{
    int r = state_query("BEGIN IMMEDIATE", NULL, NULL, err);
    if (r < 0)
        return r;
    int result = work(context, err);
    if (result < 0)
        return roll_back(result);
    r = execute(database, "COMMIT", err);
    if (r < 0)
        return roll_back(r);
    return result;
}

static bool has_room(int dir, uint64_t bytes)
{
    struct statvfs disk;
    return fstatvfs(dir, &disk) < 0 || (uint64_t)disk.f_bavail * disk.f_frsize >= bytes;
}

void state_keep_reserve(void)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = dir_open(DIR_DATA, ".", &ignored);
    if (dir < 0)
        return;
    struct stat st;
    if (fstatat(dir, RESERVE_FILE, &st, 0) == 0 && st.st_size == RESERVE_BYTES)
        return;
    if (!has_room(dir, 4ULL * RESERVE_BYTES))
        return;
    AUTO_CLOSE int fd = openat(dir, RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0)
        posix_fallocate(fd, 0, RESERVE_BYTES);
}

void state_make_room(void)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = dir_open(DIR_DATA, ".", &ignored);
    if (dir >= 0 && !has_room(dir, RESERVE_BYTES))
        unlinkat(dir, RESERVE_FILE, 0);
}
