/* Removing sandboxes wholesale, and all else that kitbox keeps. */
#include "base/dirs.h"
#include "caps/storage.h"
#include "control/control.h"
#include "image/prune.h"
#include "image/store.h"
#include "image/template.h"
#include "sandbox/kitbox.h"
#include "sandbox/manage.h"
#include "sandbox/sweep.h"
#include "sandbox/usage.h"
#include "store/approvals.h"
#include "store/paths.h"
#include "store/recipes.h"

/* No record is read, so a damaged one is listed too. */
int kitbox_list_stopped(struct strv *names, struct error *err)
{
    AUTO_STRV struct strv all = { 0 }, ids = { 0 };
    int r = sandbox_list_names_and_ids(&all, &ids, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < all.len; i++)
        if (!control_is_running(&(struct sandbox){ .id = ids.items[i], .name = all.items[i] }))
            strv_add(names, all.items[i]);
    return 0;
}

/* Another command may have removed the sandbox since it was listed, here and in the next function. */
static int check_removal(const char *name, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = sandbox_load_even_damaged(name, &sandbox, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return manage_check_removal(&sandbox, err);
}

static int discard(const char *name, const struct results *removed, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = sandbox_load_even_damaged(name, &sandbox, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = manage_discard(&sandbox, err);
    if (r == 0)
        removed->add(removed->context, sandbox.name);
    return r;
}

/* All of them, or none if one holds work that exists nowhere else. */
static int remove_sandboxes(const struct strv *names, bool discard_work, const struct results *removed,
                            struct error *err)
{
    STRV_EACH(name, names) {
        int r = discard_work ? 0 : check_removal(name, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(name, names) {
        int r = discard(name, removed, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int kitbox_remove_stopped(const struct results *removed, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = kitbox_list_stopped(&names, err);
    return r < 0 ? r : remove_sandboxes(&names, false, removed, err);
}

static int remove_volumes(struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = storage_list(&volumes, err);
    if (r < 0)
        return r;
    JSON_EACH(volume, volumes) {
        r = storage_remove(volume, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int remove_secrets(struct error *err)
{
    AUTO_JSON json_t *names = NULL;
    int r = secret_list(&names, err);
    if (r < 0)
        return r;
    JSON_EACH(name, names) {
        r = secret_remove(secret_name_of(name), err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Only what kitbox made is named here: its data folder may hold other things, even a workspace. */
static int remove_images(struct error *err)
{
    static const char *const folders[] = { TEMPLATE_FOLDER, KIT_REGISTRY_FOLDER, PACKAGES_FOLDER };
    int r = store_hold_alone(err);
    if (r < 0)
        return r;
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    TABLE_EACH(folder, folders) {
        r = idmap_remove_tree(data, *folder, err);
        if (r < 0)
            return r;
    }
    AUTO_STRV struct strv unused = { 0 };
    r = usage_find_unused(true, &unused, err);
    return r < 0 ? r : prune_remove(&unused, err);
}

int kitbox_reset(const struct reset_request *request, const struct results *removed, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = sandbox_list_names(&names, err);
    if (r < 0)
        return r;
    r = remove_sandboxes(&names, request->discard_work, removed, err);
    if (r < 0)
        return r;
    sweep_now();
    r = remove_volumes(err);
    if (r < 0)
        return r;
    r = approvals_clear(err);
    if (r < 0)
        return r;
    r = recipes_clear(err);
    if (r < 0)
        return r;
    r = request->secrets ? remove_secrets(err) : 0;
    if (r < 0)
        return r;
    return remove_images(err);
}
