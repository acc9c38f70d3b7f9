#include "supervisor/spec.h"

#include "caps/table.h"
#include "image/image.h"
#include "isolate/stack.h"
#include "sandbox/layout.h"
#include "store/paths.h"
#include "workspace/pipes.h"
#include "workspace/workspace.h"

static int by_target(const void *a, const void *b)
{
    return strcmp(((const struct share *)a)->target, ((const struct share *)b)->target);
}

/* Mounts come first, so this one would make ~/workspace a plain folder, whose files go with the sandbox. */
static int check_link(const struct sandbox *sandbox, const struct isolate_spec *spec, size_t first, struct error *err)
{
    for (size_t i = first; i < spec->share_count; i++)
        if (layout_is_below_link(sandbox, spec->shares[i].target))
            return error_refuse(err,
                                "a Kit's mount at %s lies below ~/workspace, which is only a link here; put it "
                                "below %s, or elsewhere",
                                spec->shares[i].target,
                                json_get_text(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR"));
    return 0;
}

/* What Kits mount, from `first` on, must not cover a workspace or each other. */
static int check_targets(const struct isolate_spec *spec, size_t first, struct error *err)
{
    if (spec->share_count > ISOLATE_MAX_SHARES)
        return error_set(err, -E2BIG, "the sandbox has more mounts than the limit of %d", ISOLATE_MAX_SHARES);
    for (size_t i = first; i < spec->share_count; i++)
        for (size_t k = 0; k < i; k++)
            if (streq(spec->shares[i].target, spec->shares[k].target))
                return error_refuse(err, "a Kit's mount at %s would hide %s; change one of the two",
                                    spec->shares[i].target, k < first ? "the workspace there" : "another mount there");
    return 0;
}

/* Takes the mounts out of `setup`. */
static int add_mounts(const struct sandbox *sandbox, struct setup *setup, struct isolate_spec *spec, struct error *err)
{
    size_t workspace_count = spec->share_count;
    LIST_EACH(mount, &setup->mounts)
        isolate_spec_add(spec, mount->share);
    setup->mounts.len = 0;
    int r = check_targets(spec, workspace_count, err);
    if (r < 0)
        return r;
    r = check_link(sandbox, spec, workspace_count, err);
    if (r < 0)
        return r;
    if (spec->share_count > 0)
        qsort(spec->shares, spec->share_count, sizeof *spec->shares, by_target);
    return pipes_hide(sandbox, spec, err);
}

int spec_make(const struct sandbox *sandbox, struct isolate_spec *spec, struct private_views *views, struct error *err)
{
    spec->id = sandbox->id;
    spec->name = sandbox->name;
    spec->hostname = sandbox_hostname(sandbox);
    spec->home = xstrdup(sandbox->settings.user.home);
    spec->root_dir = path_of_root(sandbox);
    spec->host_programs = json_get_bool(plan_workload(sandbox->plan), "host");
    spec->disposable = sandbox->settings.ephemeral;
    spec->emulated = sandbox->settings.emulated;
    int r = workspaces_add_shares(sandbox, spec, err);
    if (r < 0)
        return r;
    r = private_views_mount(sandbox, spec, views, err);
    if (r < 0)
        return r;

    AUTO_SETUP struct setup setup = { 0 };
    r = caps_setup(sandbox, "runtime", SETUP_MOUNTS | SETUP_MACHINE, &setup, err);
    if (r < 0)
        return r;
    spec->limits = setup.limits;
    spec->privileged = setup.privileged;
    spec->engine_disk = take_ptr(&setup.engine_disk);
    STRV_EACH(node, &setup.usb_devices)
        strv_add(&spec->usb_devices, node);
    r = add_mounts(sandbox, &setup, spec, err);
    if (r < 0)
        return r;

    r = stack_list_folders(spec->root_dir, &spec->frozen, err);
    if (r < 0)
        return r;
    r = layout_map(sandbox, &spec->map, err);
    return r < 0 ? r : image_stack(json_object_get(sandbox->plan, "kits"), &spec->map, &spec->layers, err);
}
