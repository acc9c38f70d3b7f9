/*
 * With no bundled skill, the store is mounted at each destination. With no store, each bundle is a link there. With
 * both, a mount point in the store would change it, so the destination is a tmpfs of links to the two.
 */
#include "caps/skills.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "compose/plan.h"
#include "image/view.h"
#include "workspace/exposure.h"
#include "workspace/workspace.h"

#define DESTINATION SANDBOX_TYPE("agent-skills@1")
#define BUNDLE SANDBOX_TYPE("agent-skill@1")
/* Links lead through here, so that one which an earlier composition left in a volume is known for ours. */
#define BUNDLES_INSIDE "/var/lib/kitbox/skills"

int skills_choose(const char *option, struct settings *settings, struct error *err)
{
    enum skills_access access = SKILLS_OFF;
    while (skills_access_names[access] && !streq(skills_access_names[access], option))
        access++;
    if (!skills_access_names[access])
        return error_set(err, -EINVAL, "--skills is off, readonly or readwrite, not '%s'", option);
    if (access == SKILLS_READ_WRITE) {
        AUTO_CLOSE int store = dir_open(DIR_DATA, "skills", err);
        if (store < 0)
            return store;
    }
    settings->skills = access;
    return 0;
}

int skills_choose_store(const char *option, struct settings *settings, struct error *err)
{
    int r = exposure_check_path(option, err);
    if (r < 0)
        return r;
    AUTO_FREE char *cwd = option[0] == '/' ? NULL : getcwd(NULL, 0);
    AUTO_FREE char *absolute = cwd ? path_join(cwd, option) : xstrdup(option), *path = path_resolve(absolute);
    if (!*option || !text_is_utf8(slice_of(path)))
        return error_set(err, -EINVAL, "--skills-dir is a folder's path in UTF-8, not '%s'", option);
    text_replace(&settings->skills_dir, xstrdup(path));
    if (access(path, F_OK) < 0) {
        notice("warning: %s does not exist, so no skills are shared", path);
        return 0;
    }
    AUTO_SETTINGS struct settings shareable = { 0 };
    r = workspaces_parse(&(struct strv){ .items = (char *[]){ path, NULL }, .len = 1 }, false, &shareable, err);
    return r < 0 ? error_wrap(err, r, "--skills-dir is held to the rules for a workspace") : 0;
}

char *skills_store(const struct settings *settings)
{
    if (settings && settings->skills_dir)
        return xstrdup(settings->skills_dir);
    AUTO_FREE char *data = dir_path(DIR_DATA);
    AUTO_FREE char *path = xasprintf("%s/skills", data);
    return realpath(path, NULL) ?: take_ptr(&path);
}

static json_t *requests_of(const struct sandbox *sandbox, const char *type)
{
    json_t *found = json_array();
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities"))
        if (streq(json_get_str(request, "type"), type))
            json_array_append(found, request);
    return found;
}

static const char *field(const json_t *request, const char *name)
{
    return json_get_text(json_object_get(request, "config"), name);
}

static void list_shared(const struct sandbox *sandbox, struct strv *names)
{
    if (!plan_capability(sandbox->plan, DESTINATION) || sandbox->settings.skills == SKILLS_OFF)
        return;
    /* A sandbox that shares a folder above the store could have put a link in its place. */
    AUTO_FREE char *store = skills_store(&sandbox->settings), *real = realpath(store, NULL);
    if (streq(real, store))
        list_dir_at(AT_FDCWD, store, names);
}

static bool writes(const struct sandbox *sandbox, const json_t *destination)
{
    return sandbox->settings.skills == SKILLS_READ_WRITE && streq(field(destination, "mode"), "readwrite");
}

/* The destinations that get the store. An empty one is mounted only where an agent can add the first skill. */
static json_t *sharing_destinations(const struct sandbox *sandbox)
{
    AUTO_STRV struct strv shared = { 0 };
    list_shared(sandbox, &shared);
    AUTO_JSON json_t *destinations = requests_of(sandbox, DESTINATION);
    if (shared.len > 0 || json_array_size(destinations) == 0)
        return take_ptr(&destinations);
    AUTO_FREE char *store = skills_store(&sandbox->settings), *real = realpath(store, NULL);
    json_t *writable = json_array();
    JSON_EACH(destination, destinations)
        if (writes(sandbox, destination) && streq(real, store) && !plan_capability(sandbox->plan, BUNDLE))
            json_array_append(writable, destination);
    return writable;
}

bool skills_are_shared(const struct sandbox *sandbox)
{
    AUTO_JSON json_t *destinations = sharing_destinations(sandbox);
    return json_array_size(destinations) > 0;
}

static const char *store_inside(bool writable)
{
    return writable ? "/var/lib/kitbox/writable-skills" : "/var/lib/kitbox/shared-skills";
}

static char *store_conflict(const struct sandbox *sandbox, const char *name)
{
    AUTO_FREE char *store = skills_store(&sandbox->settings);
    return xasprintf("%s has a skill named %s too; rename that, or pass --skills off", store, name);
}

static char *image_conflict(const struct sandbox *sandbox, const struct idmap *map, const json_t *bundle)
{
    AUTO_JSON json_t *kits = kits_in_layer_order(json_object_get(sandbox->plan, "kits")), *layers = json_array();
    JSON_EACH(kit, kits)
        json_array_extend(layers, json_object_get(kit, "layers"));
    AUTO_ERROR struct error err = { 0 };
    AUTO_BUF struct buf text = { 0 };
    AUTO_FREE char *main_file = xasprintf("%s/SKILL.md", field(bundle, "path"));
    int r = image_read_file(layers, map, main_file, 0, &text, &err);
    if (r < 0 && r != -EFBIG)
        return take_ptr(&err.message);

    AUTO_VIEW struct view view = { 0 };
    if (view_add(&view, layers, map, &err) < 0)
        return take_ptr(&err.message);
    AUTO_JSON json_t *destinations = requests_of(sandbox, DESTINATION);
    JSON_EACH(destination, destinations) {
        AUTO_FREE char *path = xasprintf("%s/%s", field(destination, "path"), field(bundle, "name"));
        if (view_find(&view, view.count, path).entry)
            return xasprintf("the image has %s already; give the skill another name", path);
    }
    return NULL;
}

void skills_find_unmet(const struct sandbox *sandbox, const struct idmap *map, json_t *unmet)
{
    AUTO_STRV struct strv shared = { 0 };
    AUTO_JSON json_t *bundles = requests_of(sandbox, BUNDLE);
    if (json_array_size(bundles) > 0)
        list_shared(sandbox, &shared);
    JSON_EACH(bundle, bundles) {
        const char *name = field(bundle, "name");
        AUTO_FREE char *reason =
            strv_contains(&shared, name) ? store_conflict(sandbox, name) : image_conflict(sandbox, map, bundle);
        if (reason)
            json_object_set_new(unmet, name, json_string(reason) ?: json_string("it cannot be exposed"));
    }
}

void skills_describe(const struct sandbox *sandbox, struct isolate_spec *spec)
{
    AUTO_JSON json_t *destinations = sharing_destinations(sandbox);
    bool mixed = plan_capability(sandbox->plan, BUNDLE), mounted[2] = { false, false };
    JSON_EACH(destination, destinations) {
        bool writable = writes(sandbox, destination);
        const char *path = field(destination, "path");
        if (mixed)
            isolate_spec_add(
                spec, (struct share){ .kind = SHARE_MEMORY, .target = xstrdup(path), .read_only = true, .mode = 0755 });
        if (!mixed || !mounted[writable])
            isolate_spec_add(spec, (struct share){ .source = skills_store(&sandbox->settings),
                                                   .target = xstrdup(mixed ? store_inside(writable) : path),
                                                   .read_only = !writable });
        mounted[writable] = true;
    }
}

/* A name that is not UTF-8 names no skill, and gets no link. */
static void add_link(json_t *files, const char *folder, const char *name, const char *target, const json_t *request)
{
    json_array_append_new(files, json_pack("{s:s++, s:s, s:s}", "path", folder, "/", name, "link", target, "kit",
                                           json_get_text(request, "kit")));
}

static void link_everywhere(const struct sandbox *sandbox, const char *name, const json_t *bundle, json_t *files)
{
    AUTO_JSON json_t *destinations = requests_of(sandbox, DESTINATION);
    JSON_EACH(destination, destinations) {
        AUTO_FREE char *target =
            xasprintf("%s/%s", bundle ? BUNDLES_INSIDE : store_inside(writes(sandbox, destination)), name);
        add_link(files, field(destination, "path"), name, target, bundle ?: destination);
    }
}

int skills_files(const struct sandbox *sandbox, json_t *files, struct error *err)
{
    AUTO_STRV struct strv shared = { 0 };
    AUTO_JSON json_t *bundles = requests_of(sandbox, BUNDLE);
    if (json_array_size(bundles) > 0)
        list_shared(sandbox, &shared);
    STRV_EACH(name, &shared)
        link_everywhere(sandbox, name, NULL, files);
    JSON_EACH(bundle, bundles) {
        const char *name = field(bundle, "name");
        AUTO_FREE char *conflict = strv_contains(&shared, name) ? store_conflict(sandbox, name) : NULL;
        if (conflict && !json_get_bool(bundle, "optional"))
            return error_refuse(err, "the Kit %s needs its skill, but %s", json_get_text(bundle, "kit"), conflict);
        if (conflict) {
            notice("left out the optional skill of %s: %s", json_get_text(bundle, "kit"), conflict);
            continue;
        }
        add_link(files, BUNDLES_INSIDE, name, field(bundle, "path"), bundle);
        link_everywhere(sandbox, name, bundle, files);
    }
    return 0;
}
