#include "sandbox/names.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"
#include "caps/kit_registry/kit_registry.h"
#include "secret/secrets.h"
#include "store/state.h"
#include "workspace/workspace.h"

void name_use_free(struct name_use *use)
{
    free(take_ptr(&use->folder));
}

/* Returns 1 when volumes or pushed Kits are kept under the name. */
static int has_data(const char *name, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("SELECT 1 FROM storage WHERE kind = 'volume' AND owner = ?", SQL_PARAMS(name), &rows, err);
    if (r < 0)
        return r;
    AUTO_FREE char *data = dir_path(DIR_DATA), *pushed = xasprintf("%s/" KIT_REGISTRY_FOLDER "/%s", data, name);
    AUTO_STRV struct strv repositories = { 0 };
    list_dir_at(AT_FDCWD, pushed, &repositories);
    return json_array_size(rows) > 0 || repositories.len > 0;
}

int names_look_up(const char *name, struct name_use *ret, struct error *err)
{
    AUTO_JSON json_t *secrets = NULL, *rows = NULL;
    int data = has_data(name, err);
    if (data < 0)
        return data;
    int r = secret_list(&secrets, err);
    if (r < 0)
        return r;
    r = state_query("SELECT folder FROM names WHERE name = ?", SQL_PARAMS(name), &rows, err);
    if (r < 0)
        return r;

    const char *folder = json_get_str(json_array_get(rows, 0), "folder");
    *ret = (struct name_use){ .has_data = data, .folder = folder ? xstrdup(folder) : NULL };
    JSON_EACH(secret, secrets)
        ret->has_secrets |= streq(json_get_str(secret, "sandbox"), name);
    return 0;
}

char *names_folder(const char *name)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    if (sandbox_load(name, &sandbox, &ignored) == 0)
        return xstrdup(workspaces_first(&sandbox.settings) ?: "");
    AUTO_NAME_USE struct name_use use = { 0 };
    names_look_up(name, &use, &ignored);
    return take_ptr(&use.folder);
}

static int assign(const char *name, const char *folder, struct error *err)
{
    if (!folder)
        return state_query("DELETE FROM names WHERE name = ?", SQL_PARAMS(name), NULL, err);
    return state_query("REPLACE INTO names VALUES (?, ?)", SQL_PARAMS(name, folder), NULL, err);
}

int names_remember(const struct sandbox *sandbox, struct error *err)
{
    AUTO_NAME_USE struct name_use use = { 0 };
    int r = names_look_up(sandbox->name, &use, err);
    if (r < 0)
        return r;
    bool is_worth_keeping = (use.has_data || use.has_secrets) && !sandbox->settings_are_lost;
    return assign(sandbox->name, is_worth_keeping ? workspaces_first(&sandbox->settings) ?: "" : NULL, err);
}

int names_reserve(const char *name, struct error *err)
{
    int data = has_data(name, err);
    if (data != 0)
        return MIN(data, 0);
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    return assign(name, cwd && text_is_utf8(slice_of(cwd)) ? cwd : NULL, err);
}

int names_confirm(const struct sandbox *draft, bool yes, struct error *err)
{
    AUTO_NAME_USE struct name_use use = { 0 };
    int r = names_look_up(draft->name, &use, err);
    if (r < 0 || !use.has_data || streq(use.folder, workspaces_first(&draft->settings) ?: ""))
        return r;
    const char *place = !use.folder ? "a folder that is not on record" : *use.folder ? use.folder : "no folder";
    notice("the name '%s' holds the data of an earlier sandbox, which worked in %s. This one would get it; for a "
           "fresh start, choose another --name",
           draft->name, place);
    return yes ? 0 : ui_approve("taking over that data needs", err);
}
