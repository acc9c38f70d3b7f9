#include "guard/helper/disarmed.h"

#include "base/alloc.h"
#include "git/config.h"
#include "git/settings.h"
#include "guard/helper/config_copy.h"
#include "guard/helper/layers.h"
#include "guard/helper/policy.h"

enum {
    MAX_HOOK_BYTES = 16 << 20
};

/* Each earlier disarming has taken other settings away, so each is added to what the sandbox has. */
static int adopt_config(const char *path, struct slice text, mode_t mode)
{
    AUTO_JSON json_t *settings = git_config_parse(text), *taken = json_object();
    JSON_EACH_KEY(name, values, settings)
        if (!git_setting_is_harmless("config", name, values))
            json_object_set_nocheck(taken, name, values);
    AUTO_BUF struct buf host = { 0 }, own = { 0 }, merged = { 0 };
    int r = config_copy_refresh(path);
    if (r == 0)
        r = layer_read(LAYER_HOST, path, GIT_MAX_CONFIG_BYTES, &host);
    if (r < 0)
        return r;
    bool has_copy = layer_read(LAYER_STORE, path, GIT_MAX_CONFIG_BYTES, &own) == 0;
    if (!git_config_change(buf_slice(has_copy ? &own : &host), taken, &merged))
        return -EBADMSG;
    r = store_write(LAYER_BASES, path, buf_slice(&host), 0600);
    return r < 0 ? r : store_write(LAYER_STORE, path, buf_slice(&merged), mode);
}

/* An empty file among the bases says that it has been done, so that a copy which the sandbox removes stays away. */
static void adopt(const char *aside, const char *path, bool is_config)
{
    AUTO_BUF struct buf text = { 0 };
    struct stat st, done;
    if (layer_stat(LAYER_HOST, aside, &st) < 0 || layer_stat(LAYER_BASES, aside, &done) != -ENOENT)
        return;
    if (policy_judge(aside, false).hidden || layer_read(LAYER_HOST, aside, MAX_HOOK_BYTES, &text) < 0)
        return;
    int r = is_config ? adopt_config(path, buf_slice(&text), st.st_mode)
                      : store_write(LAYER_STORE, path, buf_slice(&text), st.st_mode);
    if (r == 0)
        store_write(LAYER_BASES, aside, slice_of(""), 0600);
}

static int by_number(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* The latest version comes last. */
static void adopt_in(const char *folder, bool has_hooks)
{
    AUTO_CLOSE int fd = layer_open(LAYER_HOST, folder, O_RDONLY | O_DIRECTORY, 0);
    AUTO_STRV struct strv names = { 0 };
    if (fd < 0 || list_dir_at(fd, ".", &names) < 0 || names.len == 0)
        return;
    qsort(names.items, names.len, sizeof *names.items, by_number);
    STRV_EACH(name, &names) {
        const char *suffix = strrchr(name, '.');
        if (!suffix || suffix == name || !after_prefix(suffix, GIT_DISARMED_SUFFIX))
            continue;
        AUTO_FREE char *original = xstrndup(name, (size_t)(suffix - name));
        AUTO_FREE char *aside = path_join(folder, name), *path = path_join(folder, original);
        struct stat st;
        if (has_hooks ? layer_stat(LAYER_HOST, path, &st) == -ENOENT : streq(original, "config"))
            adopt(aside, path, !has_hooks);
    }
}

void disarmed_adopt(const struct guard_plan *plan, const char *source)
{
    STRV_EACH(path, &plan->git_folders) {
        if (!path_is_within(path, source) || policy_judge(path, true).zone != ZONE_DATA)
            continue;
        AUTO_FREE char *hooks = path_join(path, "hooks");
        adopt_in(path, false);
        adopt_in(hooks, true);
    }
}
