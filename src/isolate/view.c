#include "isolate/view.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "isolate/live_layer.h"
#include "isolate/ns/overlay.h"
#include "isolate/ns/sources.h"
#include "isolate/stack.h"
#include "linux/mounts.h"

#define MASK_FOLDER "mask"

/*
 * An ordinary user keeps their own id, and gains rights over the sandbox's other ids. The overlay uses its maker's rights
 * on the layers, so anyone who gets the mount can write through it.
 */
static int enter_namespaces(const struct idmap *map, struct error *err)
{
    int r = idmap_gain_rights(map, err);
    if (r < 0)
        return r;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return userns_error(negative_errno(), err);
    return 0;
}

/* Opens a layer whose owner is to appear as the sandbox's user. Only root needs a mount for that, at `stage` in `dir`. */
static int open_users_layer(const struct idmap *map, const char *path, int dir, const char *stage, struct error *err)
{
    const struct share share = { .source = (char *)path, .read_only = true };
    if (map->kind != IDMAP_SHIFTED)
        return sources_open_folder(&share, err);
    AUTO_CLOSE int mapped = sources_open_share(map, &share, err);
    if (mapped < 0)
        return mapped;
    int r = mount_attach(mapped, dir, stage);
    return r < 0 ? error_code(err, r, "cannot mount %s", path) : take_fd(&mapped);
}

static int add_layer(struct overlay *overlay, int fd)
{
    if (fd >= 0)
        overlay->lower[overlay->count++] = fd;
    return MIN(fd, 0);
}

static int add_live_layers(const struct view_request *request, int owner, const struct strv *live,
                           struct overlay *overlay, struct error *err)
{
    AUTO_CLOSE int host = sources_open_folder(&(struct share){ .source = (char *)request->folder }, err);
    /* The sandbox's work must not be out of reach because the folder was moved or deleted. */
    if (host < 0)
        return host == -ENOENT ? 0 : host;
    int r = add_layer(overlay, open_users_layer(request->map, request->folder, owner, "host", err));
    if (r < 0)
        return r;
    AUTO_CLOSE int mask = make_dirs_in_root(owner, MASK_FOLDER, 0700);
    r = mask < 0 ? mask : live_mask(mask, host, live);
    if (r < 0)
        return error_code(err, r, "cannot hide what %s has gained since it was copied", request->folder);
    return add_layer(overlay, take_fd(&mask));
}

static int add_copy(const struct view_request *request, int owner, const char *path, struct overlay *overlay,
                    struct error *err)
{
    AUTO_FREE char *above = xstrndup(path, strlen(path) - strlen(UPPER_FOLDER));
    AUTO_CLOSE int layer = open_dir_at(AT_FDCWD, above);
    AUTO_STRV struct strv live = { 0 };
    int r = layer < 0 ? layer : live_read(layer, &live);
    if (r < 0)
        return error_code(err, r, "cannot read %s", above);
    r = live.len > 0 ? add_live_layers(request, owner, &live, overlay, err) : 0;
    return r < 0 ? r : add_layer(overlay, open_users_layer(request->map, path, owner, "copy", err));
}

static int open_layers(const struct view_request *request, int owner, struct overlay *overlay, struct error *err)
{
    AUTO_STRV struct strv folders = { 0 };
    int r = stack_list_folders(request->owner, &folders, err);
    if (r < 0)
        return r;
    if (folders.len == 0 || folders.len > ISOLATE_MAX_FROZEN)
        return error_set(err, -EBADMSG, "its list of layers in %s is lost", request->owner);
    AUTO_FREE char *given = dir_path(DIR_DATA);
    AUTO_FREE char *data = path_resolve(given);
    STRV_EACH(relative, &folders) {
        AUTO_FREE char *path = path_join(data, relative);
        if (overlay->count == 0)
            r = add_copy(request, owner, path, overlay, err);
        else
            r = add_layer(overlay, sources_open_folder(&(struct share){ .source = path }, err));
        if (r < 0)
            return r;
    }
    return 0;
}

static int explain_refusal(const struct view_request *request, int code, struct error *err)
{
    if (code == -EINVAL && request->map->kind == IDMAP_SHIFTED)
        return error_set(err, code, "overlayfs refuses its layers; as root that takes Linux 5.19 or later");
    AUTO_FREE char *mount = code == -EINVAL ? live_find_mount(request->folder) : NULL;
    if (mount)
        return error_set(err, code, "%s was mounted after the copy was made; unmount it", mount);
    return error_code(err, code, "overlayfs refuses its layers");
}

static int mount_overlay(const struct view_request *request, struct error *err)
{
    AUTO_CLOSE int owner = dir_open(DIR_DATA, request->owner, err);
    if (owner < 0)
        return owner;
    CLEANUP(overlay_close) struct overlay overlay = { .keeps_top = true };
    int r = open_layers(request, owner, &overlay, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int changes = make_dirs_in_root(owner, OVERLAY_FOLDER, 0700);
    int top = changes < 0 ? changes : overlay_mount(&overlay, changes, false, owner, "view");
    return top < 0 ? explain_refusal(request, top, err) : top;
}

static int send_mounts(const struct view_request *request, int channel, struct error *err)
{
    umask(022);
    int r = enter_namespaces(request->map, err);
    if (r < 0)
        return r;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    AUTO_CLOSE int top = mount_overlay(request, err);
    if (top < 0)
        return top;
    /* Only recent kernels can copy a mount that is attached nowhere, so every copy is made here. */
    STRV_EACH(part, &request->parts) {
        AUTO_CLOSE int place = open_in_root(top, part, O_PATH | O_DIRECTORY, 0);
        int copy = place < 0 ? place : mount_copy(place, "", MOUNT_INERT, -1);
        if (copy < 0)
            return error_code(err, copy, "cannot mount %s of it", part);
        AUTO_FDS struct message_fds fds = { { copy }, 1 };
        AUTO_JSON json_t *done = json_object();
        r = message_send(channel, done, &fds);
        if (r < 0)
            return error_code(err, r, "cannot pass it on");
    }
    return 0;
}

static int receive_mounts(int channel, int *mounts, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_FDS struct message_fds fds = { 0 };
        int r = message_receive_reply(channel, "the process that mounts it", NULL, &fds, err);
        if (r >= 0 && fds.count != 1)
            r = error_set(err, -EMFILE, "too many open files");
        if (r < 0) {
            while (i > 0)
                close_fd(&mounts[--i]);
            return r;
        }
        mounts[i] = take_fd(&fds.fd[0]);
    }
    return 0;
}

int view_mount(const struct view_request *request, int *mounts, struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot fork");
    if (pid == 0) {
        close_fd(&ours);
        r = send_mounts(request, theirs, err);
        _exit(r < 0 && message_send_result(theirs, r, err) < 0);
    }
    close_fd(&theirs);
    r = receive_mounts(ours, mounts, request->parts.len, err);
    close_fd(&ours);
    spawn_wait(pid);
    return r < 0 ? error_wrap(err, r, "cannot mount the private copy of %s", request->folder) : 0;
}
