#include "sandbox/layout.h"

#include <ctype.h>

#include "base/account.h"
#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/skills.h"
#include "caps/table.h"
#include "compose/plan.h"
#include "workspace/workspace.h"

static int unpack_kit(const json_t *kit, const struct idmap *map, const struct pull_options *pull, struct error *err)
{
    const json_t *layers = json_object_get(kit, "layers");
    const char *origin = json_get_text(json_object_get(kit, "template") ?: kit, "origin");
    return json_array_size(layers) == 0 ? 0 : image_unpack(origin, layers, map, pull, err);
}

static int read_accounts(const json_t *workload, const struct idmap *map, const char *path, struct buf *out,
                         struct error *err)
{
    const json_t *layers = json_object_get(workload, "layers");
    int r = json_array_size(layers) == 0 ? 0 : image_read_file(layers, map, path, ACCOUNT_FILE_LIMIT, out, err);
    buf_add_char(out, '\n');
    return r == -ENOENT ? 0 : r;
}

/* Reads the workload's accounts as init will find them, after it has added `agent` where that is due. */
static int find_user(const json_t *plan, const struct idmap *map, struct sandbox_user *ret, struct error *err)
{
    const json_t *workload = plan_workload(plan);
    AUTO_BUF struct buf passwd = { 0 }, group = { 0 };
    int r = read_accounts(workload, map, "/etc/passwd", &passwd, err);
    if (r == 0)
        r = read_accounts(workload, map, "/etc/group", &group, err);
    if (r < 0)
        return r;

    bool sbx = plan_capability(plan, SANDBOX_TYPE("sbx@1"));
    const char *spec = json_get_text(json_object_get(plan, "image"), "User");
    if (sbx && !*spec)
        return error_set(err, -EINVAL, "%s declares sbx@1, so its image must name a USER",
                         json_get_text(workload, "ref"));
    if (!sbx) {
        spec = *spec ? spec : "agent";
        buf_printf(&passwd, "root:x:0:0::/root:\nagent:x:%d:%d::/home/agent:\n", AGENT_ID, AGENT_ID);
        buf_printf(&group, "root:x:0:\nagent:x:%d:\n", AGENT_ID);
    }

    AUTO_ACCOUNT struct account user = { 0 };
    r = account_resolve(buf_slice(&passwd), buf_slice(&group), spec, &user, err);
    if (r == 0 && sbx && !user.name)
        r = error_set(err, -ENOENT, "sbx@1 needs user %s in the image's /etc/passwd", spec);
    if (r == 0 && (user.uid >= IDMAP_SIZE || user.gid >= IDMAP_SIZE))
        r = error_set(err, -EINVAL, "user %u:%u is past the limit of %d ids", user.uid, user.gid, IDMAP_SIZE);
    if (r < 0)
        return error_wrap(err, r, "the USER of %s", json_get_text(workload, "ref"));
    if (!text_is_utf8(slice_of(user.home)))
        return error_set(err, -EINVAL, "the home of user %s in the image is not UTF-8", spec);
    text_replace(&ret->spec, xstrdup(spec));
    text_replace(&ret->home, xstrdup(user.home));
    ret->uid = user.uid;
    ret->gid = user.gid;
    ret->add_agent = !sbx;
    return 0;
}

static void map_for_user(const struct sandbox_user *user, struct idmap *ret)
{
    idmap_for_host((uint32_t)user->uid, (uint32_t)user->gid, ret);
}

int layout_prepare(struct sandbox *sandbox, const struct pull_options *pull, json_t *unmet_skills, struct error *err)
{
    /* An ordinary user's map depends on the image's user, who is known only once the image is unpacked. For
     * nearly every image this first guess is right; for the others the layers are unpacked again from the
     * store. */
    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    struct sandbox_user *user = &sandbox->settings.user;
    int r = unpack_kit(plan_workload(sandbox->plan), &map, pull, err);
    if (r == 0)
        r = find_user(sandbox->plan, &map, user, err);
    if (r < 0)
        return r;

    map_for_user(user, &map);
    text_replace(&sandbox->settings.owners, idmap_tag(&map));
    const json_t *kits = json_object_get(sandbox->plan, "kits");
    JSON_EACH(kit, kits) {
        r = unpack_kit(kit, &map, pull, err);
        if (r < 0)
            return r;
    }
    r = image_check_collisions(kits, &map, err);
    if (r == 0)
        skills_find_unmet(sandbox, &map, unmet_skills);
    return r;
}

int layout_map(const struct sandbox *sandbox, struct idmap *ret, struct error *err)
{
    map_for_user(&sandbox->settings.user, ret);
    const char *owners = sandbox->settings.owners;
    if (ret->kind == IDMAP_SUBID && streq(owners, "single"))
        ret->kind = IDMAP_SINGLE;
    AUTO_FREE char *tag = idmap_tag(ret);
    if (!streq(tag, owners))
        return error_set(err, -EPERM,
                         "sandbox '%s' was made by another host user, or with another range in /etc/subuid; "
                         "put that back, or run 'kitbox recreate %s'",
                         sandbox->name, sandbox->name);
    return 0;
}

bool layout_is_below_link(const struct sandbox *sandbox, const char *path)
{
    const char *home = sandbox->settings.user.home ?: "/home/agent";
    AUTO_FREE char *link = path_join(home, "workspace/");
    return workspaces_first(&sandbox->settings) && after_prefix(path, link) && !workspaces_hold_inside(sandbox, path);
}

int layout_review(const struct sandbox *sandbox, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(sandbox, "runtime", SETUP_FILES, &setup, err);
    if (r < 0)
        return r;
    JSON_EACH(file, setup.files) {
        const char *path = json_get_text(file, "path");
        if (workspaces_hold_inside(sandbox, path) || layout_is_below_link(sandbox, path))
            notice("the Kit %s writes %s in your workspace%s", json_get_text(file, "kit"), path,
                   json_is_false(json_object_get(file, "keep")) ? ", replacing what is there at every start" : "");
    }
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        const struct cap_type *type = caps_find(json_get_text(request, "type"));
        const char *path = json_get_text(json_object_get(request, "config"), "path");
        if (type && type->mounts_at_path && workspaces_hold_inside(sandbox, path))
            notice("the Kit %s mounts over %s in your workspace, which gains that folder if it lacks it",
                   json_get_text(request, "kit"), path);
    }
    return 0;
}
