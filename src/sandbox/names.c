#include "sandbox/names.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"
#include "secret/secrets.h"
#include "store/names.h"
#include "store/paths.h"
#include "store/volumes.h"
#include "workspace/workspace.h"

void name_use_free(struct name_use *use)
{
    free(take_ptr(&use->folder));
}

/* Returns 1 when volumes or pushed Kits are kept under the name. */
static int has_data(const char *name, struct error *err)
{
    int r = volumes_exist_for(name, err);
    if (r != 0)
        return r;
    AUTO_FREE char *relative = path_of_pushed_kits(name);
    AUTO_FREE char *pushed = path_in_data(relative);
    AUTO_STRV struct strv repositories = { 0 };
    list_dir_at(AT_FDCWD, pushed, &repositories);
    return repositories.len > 0;
}

int names_look_up(const char *name, struct name_use *ret, struct error *err)
{
    AUTO_JSON json_t *secrets = NULL;
    int data = has_data(name, err);
    if (data < 0)
        return data;
    int r = secret_list(&secrets, err);
    if (r < 0)
        return r;
    char *folder = NULL;
    r = name_folder_load(name, &folder, err);
    if (r < 0)
        return r;

    *ret = (struct name_use){ .has_data = data, .folder = folder };
    JSON_EACH(secret, secrets)
        ret->has_secrets |= streq(json_get_str(secret, "sandbox"), name);
    return 0;
}

int names_remember(const struct sandbox *sandbox, struct error *err)
{
    AUTO_NAME_USE struct name_use use = { 0 };
    int r = names_look_up(sandbox->name, &use, err);
    if (r < 0)
        return r;
    bool is_worth_keeping = (use.has_data || use.has_secrets) && !sandbox->settings_are_lost;
    return name_folder_store(sandbox->name, is_worth_keeping ? workspaces_first(&sandbox->settings) ?: "" : NULL, err);
}

int names_reserve(const char *name, struct error *err)
{
    int data = has_data(name, err);
    if (data != 0)
        return MIN(data, 0);
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    return name_folder_store(name, cwd && text_is_utf8(slice_of(cwd)) ? cwd : NULL, err);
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
