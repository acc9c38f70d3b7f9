#include "store/names.h"

#include "base/alloc.h"
#include "store/record.h"
#include "store/sql.h"

int name_folder_load(const char *name, char **ret_folder, struct error *err)
{
    char *folder = NULL;
    int r = state_query_text("SELECT folder FROM names WHERE name = ?", SQL_PARAMS(name), &folder, err);
    if (r < 0)
        return r;
    *ret_folder = folder;
    return 0;
}

int name_folder_store(const char *name, const char *folder, struct error *err)
{
    if (!folder)
        return state_query("DELETE FROM names WHERE name = ?", SQL_PARAMS(name), NULL, err);
    return state_query("REPLACE INTO names VALUES (?, ?)", SQL_PARAMS(name, folder), NULL, err);
}

char *name_folder_find(const char *name)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    if (sandbox_load(name, &sandbox, &ignored) == 0) {
        const workspace_list *workspaces = &sandbox.settings.workspaces;
        return xstrdup(workspaces->len > 0 ? workspaces->items[0].path : "");
    }
    char *folder = NULL;
    name_folder_load(name, &folder, &ignored);
    return folder;
}
