/*
 * With no bundled skill, the store is mounted at each destination. With no store, each bundle is a link there. With
 * both, a mount point in the store would change it, so the destination is a tmpfs of links to the two.
 */
#include "caps/skills.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/rows.h"
#include "caps/storage.h"
#include "compose/plan.h"
#include "image/view.h"
#include "store/paths.h"
#include "workspace/exposure.h"
#include "workspace/workspace.h"

#define DESTINATION SANDBOX_TYPE("agent-skills@1")
#define BUNDLE SANDBOX_TYPE("agent-skill@1")
/* Links lead through here, so that one which an earlier composition left in a volume is known for ours. */
#define BUNDLES_INSIDE "/var/lib/kitbox/skills"

char *skills_store(const struct settings *settings)
{
    if (settings && settings->skills_dir)
        return xstrdup(settings->skills_dir);
    AUTO_FREE char *path = path_in_data(SKILLS_FOLDER);
    return realpath(path, NULL) ?: take_ptr(&path);
}

static const char *field(const json_t *request, const char *name)
{
    return json_get_text(json_object_get(request, "config"), name);
}

/* A sandbox that shares a folder above the store could have put a link in its place. Such a store is not used. */
static void look_at_store(const struct sandbox *sandbox, struct skills_facts *store)
{
    store->path = skills_store(&sandbox->settings);
    if (!plan_capability(sandbox->plan, DESTINATION) || sandbox->settings.skills == SKILLS_OFF)
        return;
    AUTO_FREE char *real = realpath(store->path, NULL);
    store->is_usable = streq(real, store->path);
    if (store->is_usable)
        list_dir_at(AT_FDCWD, store->path, &store->names);
}

static int observe(const struct sandbox *sandbox, UNUSED const struct setup *setup, void *facts,
                   UNUSED struct error *err)
{
    look_at_store(sandbox, facts);
    return 0;
}

static void free_facts(void *facts)
{
    struct skills_facts *store = facts;
    free(store->path);
    strv_free(&store->names);
}

static bool writes(const struct sandbox *sandbox, const json_t *destination)
{
    return sandbox->settings.skills == SKILLS_READ_WRITE && streq(field(destination, "mode"), "readwrite");
}

/* An empty store is mounted only where an agent can add the first skill. */
static bool gets_store(const struct sandbox *sandbox, const struct skills_facts *store, const json_t *destination)
{
    if (store->names.len > 0)
        return true;
    return store->is_usable && writes(sandbox, destination) && !plan_capability(sandbox->plan, BUNDLE);
}

static const char *store_inside(bool writable)
{
    return writable ? "/var/lib/kitbox/writable-skills" : "/var/lib/kitbox/shared-skills";
}

static char *store_conflict(const struct skills_facts *store, const char *name)
{
    return xasprintf("%s has a skill named %s too; rename that, or pass --skills off", store->path, name);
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
    REQUESTS_EACH(destination, sandbox->plan, DESTINATION) {
        AUTO_FREE char *path = xasprintf("%s/%s", field(destination, "path"), field(bundle, "name"));
        if (view_find(&view, view.count, path).entry)
            return xasprintf("the image has %s already; give the skill another name", path);
    }
    return NULL;
}

void skills_find_unmet(const struct sandbox *sandbox, const struct idmap *map, json_t *unmet)
{
    if (!plan_capability(sandbox->plan, BUNDLE))
        return;
    CLEANUP(free_facts) struct skills_facts store = { 0 };
    look_at_store(sandbox, &store);
    REQUESTS_EACH(bundle, sandbox->plan, BUNDLE) {
        const char *name = field(bundle, "name");
        AUTO_FREE char *reason =
            strv_contains(&store.names, name) ? store_conflict(&store, name) : image_conflict(sandbox, map, bundle);
        if (reason)
            json_object_set_new(unmet, name, json_string(reason) ?: json_string("it cannot be exposed"));
    }
}

static void add_mounts(const struct sandbox *sandbox, const struct skills_facts *store, struct setup *setup)
{
    bool has_bundles = plan_capability(sandbox->plan, BUNDLE);
    bool is_mounted[2] = { false, false }; /* read-only, and writable */
    REQUESTS_EACH(destination, sandbox->plan, DESTINATION) {
        if (!gets_store(sandbox, store, destination))
            continue;
        bool writable = writes(sandbox, destination);
        const char *path = field(destination, "path");
        if (has_bundles) {
            struct share links = { .kind = SHARE_MEMORY, .target = xstrdup(path), .read_only = true, .mode = 0755 };
            LIST_ADD(&setup->mounts, { links });
        }
        if (has_bundles && is_mounted[writable])
            continue;
        struct share shared = { .source = xstrdup(store->path),
                                .target = xstrdup(has_bundles ? store_inside(writable) : path),
                                .read_only = !writable };
        LIST_ADD(&setup->mounts, { shared, .is_users_folder = true });
        is_mounted[writable] = true;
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
    REQUESTS_EACH(destination, sandbox->plan, DESTINATION) {
        AUTO_FREE char *target =
            xasprintf("%s/%s", bundle ? BUNDLES_INSIDE : store_inside(writes(sandbox, destination)), name);
        add_link(files, field(destination, "path"), name, target, bundle ?: destination);
    }
}

static int add_links(const struct sandbox *sandbox, const struct skills_facts *store, struct setup *setup,
                     struct error *err)
{
    if (!plan_capability(sandbox->plan, BUNDLE))
        return 0;
    STRV_EACH(name, &store->names)
        link_everywhere(sandbox, name, NULL, setup->early_files);
    REQUESTS_EACH(bundle, sandbox->plan, BUNDLE) {
        const char *name = field(bundle, "name"), *kit = json_get_text(bundle, "kit");
        /* A save only leaves the links out, and must work for a sandbox that this conflict keeps from starting. */
        bool is_taken = strv_contains(&store->names, name) && !(setup->parts & SETUP_SAVE);
        AUTO_FREE char *conflict = is_taken ? store_conflict(store, name) : NULL;
        if (conflict && !json_get_bool(bundle, "optional"))
            return error_refuse(err, "the Kit %s needs its skill, but %s", kit, conflict);
        if (conflict) {
            strv_add_owned(&setup->notices, xasprintf("left out the optional skill of %s: %s", kit, conflict));
            continue;
        }
        add_link(setup->early_files, BUNDLES_INSIDE, name, field(bundle, "path"), bundle);
        link_everywhere(sandbox, name, bundle, setup->early_files);
    }
    return 0;
}

static int contribute(const struct sandbox *sandbox, const void *facts, struct setup *setup, struct error *err)
{
    add_mounts(sandbox, facts, setup);
    return setup->parts & SETUP_EARLY_FILES ? add_links(sandbox, facts, setup, err) : 0;
}

static char *refuse_bundle(const struct cap_request *request)
{
    const char *reason = json_get_str(request->unmet_skills, json_get_text(request->config, "name"));
    return reason ? xstrdup(reason) : NULL;
}

const struct cap_type cap_agent_skills = {
    .types = { SANDBOX_TYPE("agent-skills@1") },
    .mounts_at_path = true,
    .options = skills_options,
    .refuse = storage_refuse_path,
    .parts = SETUP_MOUNTS | SETUP_EARLY_FILES,
    .observe = observe,
    .facts_size = sizeof(struct skills_facts),
    .free_facts = free_facts,
    .contribute = contribute,
};

/* A plan has a bundle only beside a destination, whose row adds its links. */
const struct cap_type cap_agent_skill = {
    .types = { SANDBOX_TYPE("agent-skill@1") },
    .refuse = refuse_bundle,
};
