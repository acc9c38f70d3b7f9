#include "sandbox/private/views.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "control/control.h"
#include "isolate/handover.h"
#include "isolate/stack.h"
#include "isolate/view.h"
#include "sandbox/layout.h"
#include "sandbox/manage.h"
#include "store/paths.h"
#include "workspace/workspace.h"

static void add_view(struct private_views *views, const char *folder, bool is_repository)
{
    LIST_EACH(view, &views->list)
        if (streq(view->folder, folder))
            return;
    LIST_ADD(&views->list, { xstrdup(folder), is_repository, -1 });
}

void private_views_list(const struct settings *settings, struct private_views *ret)
{
    if (!settings->is_private)
        return;
    LIST_EACH(workspace, &settings->workspaces)
        if (!workspace->read_only)
            add_view(ret, workspace->path, false);
    LIST_EACH(workspace, &settings->workspaces)
        if (!workspace->read_only && workspace->repository && !workspaces_hold(settings, workspace->repository))
            add_view(ret, workspace->repository, true);
}

char *private_view_owner(const struct sandbox *sandbox, const char *folder)
{
    AUTO_FREE char *digest = digest_of(slice_of(folder));
    AUTO_FREE char *name = xasprintf(VIEW_FOLDER_PREFIX "%.16s", digest_hex(digest));
    return path_of_sandbox_file(sandbox->id, name);
}

void private_views_close(struct private_views *views)
{
    LIST_EACH(view, &views->list) {
        free(view->folder);
        close_fd(&view->fd);
    }
    free(take_ptr(&views->list.items));
    views->list.len = 0;
    close_fd(&views->lock);
}

/* The innermost view that holds what a writable share shows, or null. */
static const struct private_view *view_of(const struct private_views *views, const struct share *share)
{
    const struct private_view *found = NULL;
    LIST_EACH(view, &views->list)
        if (!share->read_only && path_is_within(share->source, view->folder))
            if (!found || path_is_within(view->folder, found->folder))
                found = view;
    return found;
}

static void use_view(struct share *share, const struct view_request *request, int view, int mount)
{
    AUTO_FREE char *given = path_in_data(request->owner);
    AUTO_FREE char *owner = path_resolve(given);
    share->view = (struct share_view){ xasprintf("%s/" OVERLAY_FOLDER "/" UPPER_FOLDER, owner), view, mount };
    const struct idmap *map = request->map;
    share->uid = idmap_to_host(map, &map->uid, map->uid.user);
    share->gid = idmap_to_host(map, &map->gid, map->gid.user);
    /* Covers are chosen by what the host's folder has, and the view may lack that. */
    for (size_t i = 0; i < share->cover_count; i++)
        share->covers[i].if_reachable = true;
}

static int mount_one(const struct sandbox *sandbox, const struct private_views *views, struct private_view *view,
                     struct isolate_spec *spec, struct error *err)
{
    struct idmap map;
    int r = layout_map(sandbox, &map, err);
    if (r < 0)
        return r;
    AUTO_FREE char *owner = private_view_owner(sandbox, view->folder);
    struct view_request request = { .map = &map, .owner = owner, .folder = view->folder };
    strv_add(&request.parts, ".");
    for (size_t i = 0; i < spec->share_count; i++)
        if (view_of(views, &spec->shares[i]) == view)
            strv_add_owned(&request.parts, xasprintf("./%s", spec->shares[i].source + strlen(view->folder)));

    AUTO_FREE int *mounts = xcalloc(request.parts.len, sizeof *mounts);
    r = view_mount(&request, mounts, err);
    strv_free(&request.parts);
    if (r < 0)
        return r;
    view->fd = mounts[0];
    for (size_t i = 0, next = 1; i < spec->share_count; i++)
        if (view_of(views, &spec->shares[i]) == view)
            use_view(&spec->shares[i], &request, view->fd, mounts[next++]);
    return 0;
}

static int mount_all(const struct sandbox *sandbox, struct private_views *views, struct isolate_spec *spec,
                     struct error *err)
{
    LIST_EACH(view, &views->list) {
        int r = mount_one(sandbox, views, view, spec, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int private_views_mount(const struct sandbox *sandbox, struct isolate_spec *spec, struct private_views *ret,
                        struct error *err)
{
    if (!sandbox->settings.is_private)
        return 0;
    private_views_list(&sandbox->settings, ret);
    for (size_t i = 0; i < spec->share_count; i++)
        if (!spec->shares[i].read_only && !view_of(ret, &spec->shares[i]))
            return error_refuse(err, "%s has no private copy, so the sandbox may not write to it",
                                spec->shares[i].source);
    return mount_all(sandbox, ret, spec, err);
}

/* -ESRCH and -EPIPE mean that the sandbox does not run. */
static int ask_supervisor(const struct sandbox *sandbox, struct private_views *views, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    if (control < 0)
        return control;
    LIST_EACH(view, &views->list) {
        AUTO_FDS struct message_fds fds = { 0 };
        int r = control_call(control, json_pack("{s:s, s:s}", "op", "view", "folder", view->folder), &fds, err);
        if (r < 0)
            return r;
        if (fds.count != 1)
            return error_set(err, -EMFILE, "too many open files");
        view->fd = take_fd(&fds.fd[0]);
    }
    return 0;
}

int private_views_open(const struct sandbox *sandbox, struct private_views *ret, struct error *err)
{
    private_views_list(&sandbox->settings, ret);
    if (ret->list.len == 0)
        return 0;
    ret->lock = manage_lock(sandbox, err);
    if (ret->lock < 0)
        return ret->lock;
    int r = ask_supervisor(sandbox, ret, err);
    if (r != -ESRCH && r != -EPIPE)
        return r;
    error_clear(err);
    LIST_EACH(view, &ret->list)
        close_fd(&view->fd);
    /* A supervisor that no longer answers may still be on its way out. */
    r = control_stop(sandbox, err);
    if (r < 0)
        return r;
    handover_finish(ret->lock);
    return mount_all(sandbox, ret, &(struct isolate_spec){ 0 }, err);
}
