#include "base/idmap.h"

#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"

/* The first range of ours in /etc/subuid or /etc/subgid that is large enough. */
static bool find_range(const char *path, uint32_t *ret_base)
{
    AUTO_BUF struct buf text = { 0 };
    if (read_file_at(AT_FDCWD, path, 16 << 20, &text) < 0)
        return false;
    const struct passwd *user = getpwuid(getuid());
    AUTO_FREE char *number = xasprintf("%u", getuid());

    for (struct slice rest = buf_slice(&text), line; slice_take_field(&rest, '\n', &line);) {
        struct slice owner, first;
        uint64_t base, count;
        if (slice_take_field(&line, ':', &owner) && slice_take_field(&line, ':', &first) &&
            (slice_is(owner, number) || (user && slice_is(owner, user->pw_name))) &&
            slice_to_uint(first, UINT32_MAX - IDMAP_SIZE, &base) && slice_to_uint(line, UINT32_MAX, &count) &&
            count >= IDMAP_SIZE - 1) {
            *ret_base = (uint32_t)base;
            return true;
        }
    }
    return false;
}

void idmap_for_host(uint32_t uid, uint32_t gid, struct idmap *ret)
{
    struct idmap map = {
        .kind = IDMAP_SHIFTED,
        .uid = { .user = uid, .own = geteuid(), .base = IDMAP_ROOT_BASE },
        .gid = { .user = gid, .own = getegid(), .base = IDMAP_ROOT_BASE },
    };
    if (map.uid.own != 0) {
        bool usable = access("/usr/bin/newuidmap", X_OK) == 0 && find_range("/etc/subuid", &map.uid.base) &&
                      find_range("/etc/subgid", &map.gid.base);
        map.kind = usable ? IDMAP_SUBID : IDMAP_SINGLE;
    }
    *ret = map;
}

char *idmap_tag(const struct idmap *map)
{
    if (map->kind == IDMAP_SUBID)
        return xasprintf("subid-%u-%u-%u-%u", map->uid.base, map->gid.base, map->uid.user, map->gid.user);
    return xstrdup(map->kind == IDMAP_SHIFTED ? "shifted" : "single");
}

uint32_t idmap_to_host(const struct idmap *map, const struct idmap_side *side, uint32_t inside)
{
    if (map->kind == IDMAP_SHIFTED)
        return side->base + inside;
    if (map->kind == IDMAP_SINGLE || inside == side->user)
        return side->own;
    return side->base + (inside < side->user ? inside : inside - 1);
}

char *idmap_lines(const struct idmap *map, const struct idmap_side *side)
{
    if (map->kind == IDMAP_SHIFTED)
        return xasprintf("0 %u %u\n", side->base, IDMAP_SIZE);
    if (map->kind == IDMAP_SINGLE)
        return xasprintf("0 %u 1\n", side->own);

    struct buf lines = { 0 };
    if (side->user > 0)
        buf_printf(&lines, "0 %u %u\n", side->base, side->user);
    buf_printf(&lines, "%u %u 1\n", side->user, side->own);
    if (side->user + 1 < IDMAP_SIZE)
        buf_printf(&lines, "%u %u %u\n", side->user + 1, side->base + side->user, IDMAP_SIZE - side->user - 1);
    return buf_take(&lines);
}

static bool sysctl_is(const char *setting, const char *value)
{
    AUTO_FREE char *path = xasprintf("/proc/sys/%s", setting);
    AUTO_BUF struct buf text = { 0 };
    return read_file_at(AT_FDCWD, path, 64, &text) == 0 && slice_is(slice_trim(buf_slice(&text)), value);
}

/* The names of all the profiles that kitbox-apparmor makes start alike. */
static bool has_own_apparmor_profile(void)
{
    AUTO_BUF struct buf label = { 0 };
    return read_file_at(AT_FDCWD, "/proc/self/attr/apparmor/current", 4096, &label) == 0 &&
           after_prefix(buf_str(&label), "kitbox");
}

int userns_error(int code, struct error *err)
{
    if (sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1") && !has_own_apparmor_profile()) {
        AUTO_FREE char *loader = dir_program("kitbox-apparmor");
        AUTO_FREE char *quoted = text_for_shell(loader);
        return error_set(err, code,
                         "on this host only programs with an AppArmor profile may use user namespaces; load "
                         "kitbox's with: sudo %s load",
                         quoted);
    }
    static const struct {
        const char *setting, *remedy;
    } switches[] = {
        { "kernel/unprivileged_userns_clone", "kernel.unprivileged_userns_clone=1" },
        { "user/max_user_namespaces", "user.max_user_namespaces=65536" },
    };
    TABLE_EACH(each, switches)
        if (sysctl_is(each->setting, "0"))
            return error_set(err, code, "this host forbids user namespaces; allow them with: sudo sysctl -w %s",
                             each->remedy);
    return error_code(err, code,
                      "cannot set up a user namespace (a chroot or a container's seccomp profile forbids them)");
}

static int write_maps(pid_t pid, const char *uid_lines, const char *gid_lines, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d", pid);
    AUTO_CLOSE int proc = open_dir_at(AT_FDCWD, path);
    int r = proc < 0 ? proc : write_text_at(proc, "uid_map", uid_lines);
    /* Without CAP_SETGID, the kernel takes a gid map only once setgroups() is given up. */
    if (r == 0 && geteuid() != 0)
        r = write_text_at(proc, "setgroups", "deny");
    if (r == 0)
        r = write_text_at(proc, "gid_map", gid_lines);
    return r < 0 ? userns_error(r, err) : 0;
}

static int start_map_tool(const char *tool, pid_t pid, const char *lines, pid_t *ret_pid, struct error *err)
{
    AUTO_STRV struct strv argv = { 0 };
    strv_add(&argv, tool);
    strv_add_owned(&argv, xasprintf("%d", pid));
    for (struct slice rest = slice_of(lines), line; slice_take_field(&rest, '\n', &line);)
        for (struct slice word; slice_take_field(&line, ' ', &word);)
            strv_add_owned(&argv, slice_dup(word));
    struct spawn spawn = {
        .argv = (const char *const *)argv.items,
        .fds = (const int[]){ -1, -1, STDERR_FILENO },
        .fd_count = 3,
    };
    return spawn_process(&spawn, ret_pid, err);
}

int idmap_apply(const struct idmap *map, pid_t pid, struct error *err)
{
    AUTO_FREE char *uid_lines = idmap_lines(map, &map->uid);
    AUTO_FREE char *gid_lines = idmap_lines(map, &map->gid);
    if (map->kind != IDMAP_SUBID)
        return write_maps(pid, uid_lines, gid_lines, err);

    pid_t uid_tool, gid_tool;
    int r = start_map_tool("/usr/bin/newuidmap", pid, uid_lines, &uid_tool, err);
    if (r < 0)
        return r;
    r = start_map_tool("/usr/bin/newgidmap", pid, gid_lines, &gid_tool, err);
    int uid_status = spawn_wait(uid_tool);
    if (r < 0)
        return r;
    if (spawn_wait(gid_tool) != 0 || uid_status != 0)
        return error_set(err, -EPERM,
                         "newuidmap or newgidmap refused the range in /etc/subuid and /etc/subgid; they need "
                         "their setuid bit, and your login group as the current group");
    return 0;
}

/* A user namespace exists only through a process, so one holds it until the map is written. */
static pid_t start_holder(void)
{
    pid_t parent = getpid(), pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_range(0, ~0U, 0);
        /* No signal comes for a parent that died before we asked. */
        if (getppid() == parent)
            sleep(60);
        _exit(0);
    }
    return pid < 0 ? negative_errno() : pid;
}

/* Ends the holder. Returns its namespace when `mapped`, the result of writing the map, is no error. */
static int finish_holder(pid_t pid, int mapped, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/user", pid);
    int fd = mapped < 0 ? mapped : open(path, O_RDONLY | O_CLOEXEC);
    if (mapped >= 0 && fd < 0)
        fd = error_errno(err, "cannot open %s", path);
    kill(pid, SIGKILL);
    spawn_wait(pid);
    return fd;
}

int idmap_open_userns(const struct idmap *map, struct error *err)
{
    pid_t pid = start_holder();
    return pid < 0 ? userns_error(pid, err) : finish_holder(pid, idmap_apply(map, pid, err), err);
}

int userns_open(const char *uid_lines, const char *gid_lines, struct error *err)
{
    pid_t pid = start_holder();
    return pid < 0 ? userns_error(pid, err) : finish_holder(pid, write_maps(pid, uid_lines, gid_lines, err), err);
}

int idmap_become_root(const struct idmap *map, struct error *err)
{
    if ((map->kind != IDMAP_SINGLE && setgroups(0, NULL) < 0) || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return userns_error(negative_errno(), err);
    return 0;
}

void idmap_borrow_root(void)
{
    setfsgid(0);
    setfsuid(0);
}

/* The old ids cannot be named here. These calls change nothing but to set those for files from the effective ones. */
void idmap_return_root(void)
{
    (void)!setreuid((uid_t)-1, (uid_t)-1);
    (void)!setregid((gid_t)-1, (gid_t)-1);
}

int idmap_enter(const struct idmap *map, struct error *err)
{
    AUTO_CLOSE int userns = idmap_open_userns(map, err);
    if (userns < 0)
        return userns;
    if (setns(userns, CLONE_NEWUSER) < 0)
        return userns_error(negative_errno(), err);
    return idmap_become_root(map, err);
}

int idmap_gain_rights(const struct idmap *map, struct error *err)
{
    if (map->kind == IDMAP_SHIFTED)
        return 0;
    AUTO_CLOSE int userns = idmap_open_userns(map, err);
    if (userns < 0)
        return userns;
    return setns(userns, CLONE_NEWUSER) < 0 ? userns_error(negative_errno(), err) : 0;
}

struct removal {
    int dir;
    const char *path;
    struct idmap map;
};

static int remove_as_owner(void *context, struct error *err)
{
    const struct removal *removal = context;
    int r = idmap_enter(&removal->map, err);
    if (r < 0)
        return r;
    r = remove_tree_at(removal->dir, removal->path);
    return r < 0 ? error_code(err, r, "cannot remove %s", removal->path) : 0;
}

int idmap_remove_tree(int dir, const char *path, struct error *err)
{
    int r = remove_tree_at(dir, path);
    if (r == 0)
        return 0;
    /* Every IDMAP_SUBID map covers the same host ids, whichever user it was made for. */
    struct removal removal = { .dir = dir, .path = path };
    idmap_for_host(AGENT_ID, AGENT_ID, &removal.map);
    if (removal.map.kind != IDMAP_SUBID)
        return error_code(err, r, "cannot remove %s", path);
    return run_forked(remove_as_owner, &removal, err);
}
