/* The storage that outlasts sandboxes. */
#include "base/spelling.h"
#include "caps/storage.h"
#include "sandbox/kitbox.h"

int kitbox_list_volumes(json_t **ret, struct error *err)
{
    return storage_list(ret, err);
}

static bool is_named(const json_t *volume, const char *name)
{
    const char *rest = after_prefix(name, json_get_text(volume, "owner"));
    if (rest && (*rest == '\0' || (*rest == ':' && streq(rest + 1, json_get_str(volume, "path")))))
        return true;
    return strlen(name) >= VOLUME_SHORT_ID && after_prefix(json_get_text(volume, "id"), name);
}

static int no_such_volume(const json_t *volumes, const char *name, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    JSON_EACH(volume, volumes) {
        const char *owner = json_get_text(volume, "owner");
        /* The owner alone would stand for all of its volumes. */
        strv_add_owned(&names,
                       strchr(name, ':') ? xasprintf("%s:%s", owner, json_get_text(volume, "path")) : xstrdup(owner));
    }
    AUTO_FREE char *hint = spelling_hint(name, &names, "; 'kitbox volume ls' lists them");
    return error_set(err, -ENOENT, "there is no volume %s%s", name, hint);
}

static int remove_named(const json_t *volumes, const char *name, const struct results *removed, struct error *err)
{
    bool found = false;
    JSON_EACH(volume, volumes) {
        if (!is_named(volume, name))
            continue;
        int r = storage_remove(volume, err);
        if (r < 0)
            return r;
        AUTO_FREE char *id = xstrndup(json_get_text(volume, "id"), VOLUME_SHORT_ID);
        removed->add(removed->context, id);
        found = true;
    }
    return found ? 0 : no_such_volume(volumes, name, err);
}

int kitbox_remove_volumes(const struct strv *names, const struct results *removed, struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = storage_list(&volumes, err);
    if (r < 0)
        return r;
    STRV_EACH(name, names) {
        r = remove_named(volumes, name, removed, err);
        if (r < 0)
            return r;
    }
    return 0;
}
