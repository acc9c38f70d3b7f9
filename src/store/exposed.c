#include "store/exposed.h"

#include "store/sql.h"

int exposed_add(const char *path, struct error *err)
{
    return state_query("INSERT OR IGNORE INTO exposed VALUES (?)", SQL_PARAMS(path), NULL, err);
}

int exposed_list(struct strv *paths, struct error *err)
{
    return state_query_column("SELECT path FROM exposed", NULL, paths, err);
}
