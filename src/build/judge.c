/* What the specification asks of a Kit's files. A broken MUST fails the build; a broken SHOULD is a warning. */
#include "base/alloc.h"
#include "base/fs.h"
#include "build/steps.h"
#include "image/store.h"
#include "image/view.h"
#include "kit/capability.h"
#include "kit/requests.h"

enum {
    LINK_WARNING_LIMIT = 5,
};

static bool has_file(const struct view *view, const char *path)
{
    struct view_hit hit;
    return view_resolve(view, path, &hit) == 0 && hit.entry->kind == ENTRY_FILE;
}

/* An inventory has the modes of folders only. */
static bool has_program(const struct view *view, const char *path)
{
    struct view_hit hit;
    if (view_resolve(view, path, &hit) < 0 || hit.entry->kind != ENTRY_FILE)
        return false;
    AUTO_CLOSE int files = store_open_in_folder(view->layers[hit.layer].folder, LAYER_FILES, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int fd =
        files < 0 ? files : open_in_root(files, view_path(view, hit), O_PATH | O_NOFOLLOW | O_CLOEXEC, 0);
    struct stat st;
    return fd >= 0 && fstat(fd, &st) == 0 && (st.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
}

static int check_homes(const struct view *view, struct error *err)
{
    static const struct {
        const char *path;
        unsigned owner;
    } homes[] = { { "/home", 0 }, { "/home/agent", AGENT_ID } };
    TABLE_EACH(home, homes) {
        const struct inventory_entry *entry = view_find(view, view->count, home->path).entry;
        if (entry && !(entry->flags & ENTRY_IMPLICIT) && entry->uid != home->owner)
            return error_set(err, -EINVAL,
                             "it would give the workload's %s to uid %u; in a mixin that folder must belong to uid %u",
                             home->path, entry->uid, home->owner);
    }
    return 0;
}

static void warn_of_links(const struct build *build, const struct view *view)
{
    size_t count = 0;
    for (size_t layer = 0; layer < view->count; layer++) {
        const struct inventory *inventory = &view->layers[layer].inventory;
        for (size_t i = 0; i < inventory->count && count < LINK_WARNING_LIMIT; i++) {
            struct view_hit link = { &inventory->entries[i], layer }, target;
            if (link.entry->kind != ENTRY_SYMLINK ||
                view_find(view, view->count, view_path(view, link)).entry != link.entry)
                continue;
            int r = view_resolve(view, view_path(view, link), &target);
            if (r == 0 || r == -EISDIR)
                continue;
            notice("warning: %s: the link %s leads to %s, which the mixin does not ship", build->source->ref,
                   view_path(view, link), view_target(view, link));
            count++;
        }
    }
}

static int check_skills(const struct view *view, const json_t *requests, struct error *err)
{
    JSON_EACH(request, requests) {
        AUTO_FREE char *path = xasprintf("%s/SKILL.md", json_get_text(json_object_get(request, "config"), "path"));
        if (streq(json_get_str(request, "type"), SANDBOX_TYPE("agent-skill@1")) && !has_file(view, path))
            return error_set(err, -ENOENT, "it declares a skill, but its recipe puts no file at %s", path);
    }
    return 0;
}

static int check_launch(const struct build *build, const struct view *view, const json_t *config, struct error *err)
{
    static const char *const shells[] = { "/bin/sh", "/bin/bash" };
    TABLE_EACH(shell, shells)
        if (!has_program(view, *shell))
            return error_set(err, -ENOENT, "it declares sbx@1, which needs an executable %s in the image", *shell);
    JSON_EACH(setting, json_object_get(config, "Env")) {
        const char *path = after_prefix(json_string_value(setting), "BASH_ENV=");
        if (path && (path[0] != '/' || !has_file(view, path)))
            notice("warning: %s: BASH_ENV should be the absolute path of a file in the image, and %s is not",
                   build->source->ref, path);
    }
    return 0;
}

static void warn_of_floor(const struct build *build, const struct view *view)
{
    static const char *const programs[] = { "bash", "git" }, *const folders[] = { "/bin", "/usr/bin",
                                                                                  "/usr/local/bin" };
    TABLE_EACH(program, programs) {
        bool found = false;
        TABLE_EACH(folder, folders) {
            AUTO_FREE char *path = xasprintf("%s/%s", *folder, *program);
            found |= has_program(view, path);
        }
        if (!found)
            notice("warning: %s has no %s, on which other Kits may count", build->source->ref, *program);
    }
}

static int judge_image(const struct build *build, const json_t *image, const struct idmap *map, struct error *err)
{
    AUTO_JSON json_t *requests = requests_of(json_object_get(build->descriptor, "capabilities"));
    AUTO_VIEW struct view view = { 0 };
    int r = view_add(&view, json_object_get(image, "layers"), map, err);
    if (r == 0)
        r = check_skills(&view, requests, err);
    if (r < 0)
        return r;
    if (streq(json_get_str(build->descriptor, "kind"), "mixin")) {
        warn_of_links(build, &view);
        return check_homes(&view, err);
    }
    if (!build->pull->quiet)
        warn_of_floor(build, &view);
    return request_find(requests, SANDBOX_TYPE("sbx@1"))
               ? check_launch(build, &view, json_object_get(image, "config"), err)
               : 0;
}

int judge_built(const struct build *build, UNUSED const char *digest, const struct idmap *map, struct error *err)
{
    AUTO_FREE char *text = json_canonical(build->descriptor);
    if (strlen(text) > KIT_SIZE_WARNING)
        notice("warning: %s: the published descriptor is %zu bytes, over the advisory budget of 64 KiB",
               build->source->ref, strlen(text));
    int r = 0;
    JSON_EACH(image, build->images)
        r = r < 0 ? r : judge_image(build, image, map, err);
    return r;
}
