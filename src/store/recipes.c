#include "store/recipes.h"

#include "store/sql.h"

int recipes_find(const char *origin, const char *digest, struct error *err)
{
    return state_query_text("SELECT digest FROM recipes WHERE origin = ? AND digest = ?", SQL_PARAMS(origin, digest),
                            NULL, err);
}

int recipes_add(const char *origin, const char *digest, struct error *err)
{
    return state_query("INSERT OR IGNORE INTO recipes VALUES (?, ?)", SQL_PARAMS(origin, digest), NULL, err);
}

int recipes_clear(struct error *err)
{
    return state_query("DELETE FROM recipes", NULL, NULL, err);
}
