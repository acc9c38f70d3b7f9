#include "store/volumes.h"

#include "store/sql.h"

#define SELECT_ROWS "SELECT id, kind, owner, path, config FROM storage "

int volumes_insert(const struct volume_row *row, struct error *err)
{
    return state_query("INSERT INTO storage VALUES (?, ?, ?, ?, ?, ?)",
                       SQL_PARAMS(row->id, row->kind, row->owner, row->path, row->config, row->creator), NULL, err);
}

int volumes_delete(const char *id, struct error *err)
{
    return state_query("DELETE FROM storage WHERE id = ?", SQL_PARAMS(id), NULL, err);
}

int volumes_find(const char *id, char **ret_config, struct error *err)
{
    return state_query_text("SELECT config FROM storage WHERE id = ?", SQL_PARAMS(id), ret_config, err);
}

int volumes_exist_for(const char *name, struct error *err)
{
    return state_query_text("SELECT id FROM storage WHERE kind = 'volume' AND owner = ?", SQL_PARAMS(name), NULL, err);
}

int volumes_unrecorded(const struct strv *ids, struct strv *ret, struct error *err)
{
    return state_unrecorded("storage", ids, ret, err);
}

int volumes_list(json_t **ret, struct error *err)
{
    return state_query(SELECT_ROWS "ORDER BY kind DESC, owner, path", NULL, ret, err);
}

int volumes_list_created_by(const char *creator, json_t **ret, struct error *err)
{
    return state_query(SELECT_ROWS "WHERE creator = ? AND kind != 'host-mount'", SQL_PARAMS(creator), ret, err);
}

int volumes_list_tmpfs_of(const char *name, json_t **ret, struct error *err)
{
    return state_query(SELECT_ROWS "WHERE kind = 'tmpfs' AND owner = ?", SQL_PARAMS(name), ret, err);
}
