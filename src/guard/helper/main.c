/* kitbox-guard. guard/client.h says who starts it, and policy.h what it enforces. */
#include <grp.h>
#include <linux/magic.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/process.h"
#include "guard/client.h"
#include "guard/helper/changes.h"
#include "guard/helper/confine.h"
#include "guard/helper/disarmed.h"
#include "guard/helper/drafts.h"
#include "guard/helper/herald.h"
#include "guard/helper/layers.h"
#include "guard/helper/object_folders.h"
#include "guard/helper/policy.h"
#include "guard/helper/serve.h"
#include "linux/mounts.h"

#define CLONE_CONNECTION _IOR(229, 0, uint32_t) /* FUSE_DEV_IOC_CLONE */
#define GET_FLAGS _IOR('f', 1, long)            /* FS_IOC_GETFLAGS, whose header clashes with <sys/mount.h> */
#define CASEFOLD_FLAG 0x40000000                /* FS_CASEFOLD_FL */
#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

enum {
    MAX_PLAN_BYTES = 64 << 20,
    LOCAL_CACHE_S = 3600,
    REMOTE_CACHE_S = 1, /* inotify does not hear of what other machines change */
};

static struct {
    char *source;
    struct guard_plan plan;
    bool serves_work_tree;
    int backing, store, device, second_device, mount;
    size_t most_watches;
    struct fuse_session *session;
    int changes, object_changes;
} guard = { .changes = -1 };

/* The store becomes the working folder, which unlike a descriptor is carried into a new mount namespace. */
static int receive_plan(struct error *err)
{
    AUTO_JSON json_t *request = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    if (message_receive(HELPER_CHANNEL_FD, &request, &fds) < 0 || fds.count != 2)
        return error_set(err, -EINVAL, "kitbox-guard is started by kitbox, not by hand");
    AUTO_BUF struct buf bytes = { 0 };
    int r = read_whole(fds.fd[0], MAX_PLAN_BYTES, &bytes);
    struct slice rest = buf_slice(&bytes), source;
    if (r < 0 || !slice_take_field(&rest, '\0', &source) || !guard_plan_decode(rest, &guard.plan))
        return error_set(err, -EPROTO, "kitbox-guard cannot read its rules; install kitbox again");
    guard.source = slice_dup(source);
    if (json_get_bool(request, "servesAll")) {
        strv_free(&guard.plan.anchors);
        strv_add(&guard.plan.served_trees, guard.source);
    }
    guard.serves_work_tree = json_get_bool(request, "servesWorkTree");
    return fchdir(fds.fd[1]) < 0 ? error_errno(err, "cannot enter the guard's folder") : 0;
}

/* Half of the user's watches are left for the user's own programs. */
static int find_limits(UNUSED struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    AUTO_BUF struct buf text = { 0 };
    uint64_t all = 0;
    if (guard.serves_work_tree && read_file_at(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", 64, &text) >= 0)
        slice_to_uint(slice_trim(buf_slice(&text)), INT32_MAX, &all);
    guard.most_watches = all / 2;
    return 0;
}

/* The device must be opened in the namespace that mounts it, and with the ids that we have on the host. */
static int enter_sandbox_users(struct error *err)
{
    AUTO_JSON json_t *request = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    int r = message_receive(HELPER_CHANNEL_FD, &request, &fds);
    /* The start has failed elsewhere. */
    if (r < 0 || fds.count != 2)
        _exit(0);
    guard.backing = take_fd(&fds.fd[1]);
    if (setns(fds.fd[0], CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "the guard cannot enter the sandbox's user namespace");
    guard.device = open(GUARD_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    guard.second_device = open(GUARD_DEVICE, O_RDWR | O_CLOEXEC);
    if (guard.device < 0 || guard.second_device < 0)
        return error_errno(err, "cannot open " GUARD_DEVICE);
    guard.store = mount_copy(AT_FDCWD, "", MOUNT_INERT, -1);
    if (guard.store < 0)
        return error_code(err, guard.store, "cannot mount the guard's folder");

    uid_t uid = (uid_t)json_get_int(request, "uid");
    gid_t gid = (gid_t)json_get_int(request, "gid");
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 ||
        (!json_get_bool(request, "keepsGroups") && setgroups(0, NULL) < 0) || setresgid(gid, gid, gid) < 0 ||
        setresuid(uid, uid, uid) < 0)
        return error_errno(err, "the guard cannot become the sandbox's user");
    return 0;
}

static int set_number(int context, const char *key, unsigned number)
{
    AUTO_FREE char *text = xasprintf("%u", number);
    return sys_fsconfig(context, FSCONFIG_SET_STRING, key, text, 0);
}

static int mount_connection(struct error *err)
{
    AUTO_CLOSE int context = sys_fsopen("fuse", FSOPEN_CLOEXEC);
    bool made = context >= 0 && set_number(context, "fd", (unsigned)guard.device) == 0 &&
                set_number(context, "user_id", geteuid()) == 0 && set_number(context, "group_id", getegid()) == 0 &&
                sys_fsconfig(context, FSCONFIG_SET_STRING, "rootmode", "40000", 0) == 0 &&
                sys_fsconfig(context, FSCONFIG_SET_STRING, "source", "kitbox-guard", 0) == 0 &&
                sys_fsconfig(context, FSCONFIG_SET_FLAG, "allow_other", NULL, 0) == 0 &&
                sys_fsconfig(context, FSCONFIG_SET_FLAG, "default_permissions", NULL, 0) == 0 &&
                sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    guard.mount = made ? sys_fsmount(context, FSMOUNT_CLOEXEC, MOUNT_INERT) : -1;
    if (guard.mount < 0)
        return error_errno(err, "cannot mount the guard of %s, which --no-guard does without", guard.source);
    return 0;
}

static bool is_local(long type)
{
    static const uint32_t types[] = { EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                      TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, ZFS_MAGIC,         BCACHEFS_MAGIC };
    TABLE_EACH(local, types)
        if ((uint32_t)type == *local)
            return true;
    return false;
}

/* Any other filesystem, such as a Windows drive or a network share, may take ".ENV" for ".env". */
static int begin_serving(struct error *err)
{
    struct statfs disk;
    bool local = fstatfs(guard.backing, &disk) == 0 && is_local(disk.f_type);
    AUTO_CLOSE int top = open_dir_at(guard.backing, ".");
    int flags = 0;
    bool folds_case = ioctl(top, GET_FLAGS, &flags) == 0 && (flags & CASEFOLD_FLAG);
    policy_load(&guard.plan, guard.source, folds_case || !local);
    int r = layers_open(guard.source, guard.backing, guard.store, &guard.plan.anchors);
    if (r < 0)
        return error_code(err, r, "cannot prepare the guard of %s", guard.source);
    guard.object_changes = object_folders_watch(&guard.plan.object_folders, guard.source);
    nodes_begin(guard.source, changes_unwatch);
    guard.session = serve_begin(guard.device, local ? LOCAL_CACHE_S : REMOTE_CACHE_S);
    if (!guard.session || guard.object_changes < 0)
        return error_set(err, -EIO, "cannot start the guard of %s", guard.source);
    return 0;
}

static int begin_watching(struct error *err)
{
    AUTO_CLOSE int device = take_fd(&guard.second_device);
    guard.changes = changes_begin(guard.session, guard.most_watches);
    if (!guard.serves_work_tree)
        return 0;
    if (ioctl(device, CLONE_CONNECTION, &guard.device) < 0)
        return error_errno(err, "cannot share the guard's connection");
    return herald_start(device, guard.mount, confine_calls, err);
}

static int hand_over_mount(struct error *err)
{
    AUTO_CLOSE int mount = take_fd(&guard.mount);
    AUTO_JSON json_t *done = json_object();
    int r = message_send(HELPER_CHANNEL_FD, done, &(struct message_fds){ { mount }, 1 });
    return r < 0 ? error_code(err, r, "the sandbox is gone") : 0;
}

/* Returns false once the mount is gone. */
static bool answer_request(void)
{
    static struct fuse_buf request;
    int r = fuse_session_receive_buf(guard.session, &request);
    if (r > 0)
        fuse_session_process_buf(guard.session, &request);
    return r > 0 || r == -EINTR || r == -EAGAIN;
}

/* The host's changes come before a request, so that the kernel is told of them before anything that followed them. */
static int serve(void)
{
    enum {
        REQUESTS,
        CHANNEL,
        CHANGES,
        OBJECT_CHANGES,
        HERALD,
    };
    struct pollfd ready[] = {
        [REQUESTS] = { guard.device, POLLIN },
        [CHANNEL] = { HELPER_CHANNEL_FD, POLLRDHUP },
        [CHANGES] = { guard.changes, POLLIN },
        [OBJECT_CHANGES] = { guard.object_changes, POLLIN },
        [HERALD] = { herald_fd() },
    };
    for (;;) {
        ready[HERALD].events = herald_is_behind() ? POLLOUT : 0;
        if (poll(ready, ARRAY_LEN(ready), -1) < 0)
            continue;
        if (ready[CHANNEL].revents)
            return 0;
        if (ready[HERALD].revents & POLLERR)
            return 1;
        if (ready[OBJECT_CHANGES].revents)
            object_folders_repair();
        if (ready[CHANGES].revents)
            changes_read();
        if (herald_is_behind())
            herald_catch_up();
        /* The channel stays open even so, since the supervisor takes its end for a failure. */
        if (ready[REQUESTS].revents && !answer_request())
            ready[REQUESTS].fd = -1;
    }
}

int main(void)
{
    env_use(environ);
    close_range(HELPER_CHANNEL_FD + 1, ~0U, 0);
    signal(SIGPIPE, SIG_IGN);
    umask(0);
    static int (*const steps[])(struct error * err) = {
        receive_plan,  confine_prepare, find_limits,    enter_sandbox_users, mount_connection,
        begin_serving, confine_files,   begin_watching, hand_over_mount,     confine_calls,
    };
    AUTO_ERROR struct error err = { 0 };
    TABLE_EACH(step, steps) {
        int r = (*step)(&err);
        if (r < 0) {
            message_send_result(HELPER_CHANNEL_FD, r, &err);
            error_print(&err);
            _exit(1);
        }
    }
    disarmed_adopt(&guard.plan, guard.source);
    int status = serve();
    drafts_end_all();
    object_folders_repair();
    _exit(status);
}
