#include "isolate/vm/exports.h"

#include <ctype.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/ns/rootfs.h"
#include "isolate/rename/for_vm.h"
#include "isolate/vm/jail.h"
#include "linux/mounts.h"
#include "wire/guest.h"
#include "wire/watch.h"

#define SERVED "/export"
/* virtiofsd needs these to build its own sandbox, and gives up all but those for files before it serves. */
#define SERVER_RIGHTS                                                                                                  \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_SETGID |               \
     1U << CAP_SETUID | 1U << CAP_SETPCAP | 1U << CAP_SYS_ADMIN)

static const char *const tags[] = {
    [EXPORT_KIND_SYSTEM] = EXPORT_SYSTEM, [EXPORT_KIND_FOLDERS] = EXPORT_FOLDERS, [EXPORT_KIND_VOLUMES] = EXPORT_VOLUMES
};

const char *exports_tag_of(const struct share *share)
{
    return share->kind == SHARE_FOLDER ? EXPORT_FOLDERS : share->kind == SHARE_VOLUME ? EXPORT_VOLUMES : NULL;
}

const char *exports_tag(const struct isolate_spec *spec, enum export_kind kind)
{
    bool needed = kind == EXPORT_KIND_SYSTEM;
    for (size_t i = 0; i < spec->share_count; i++)
        needed = needed || streq(exports_tag_of(&spec->shares[i]), tags[kind]);
    return needed ? tags[kind] : NULL;
}

/* The guest cannot write to the host's /usr, so not to the empty folder that hides a home there either. */
static void make_places_in_usr(const struct isolate_spec *spec, int root)
{
    for (size_t i = 0; spec->host_programs && i < spec->share_count; i++) {
        const struct share *share = &spec->shares[i];
        if (share->kind == SHARE_FOLDER && after_prefix(share->target, "/usr/")) {
            int made = make_dirs_in_root(root, share->target, 0755);
            close_fd(&made);
        }
    }
}

/*
 * The standalone server has one mode in which a guest asks anew about each file, and that mode bypasses the guest's page
 * cache. Shared mappings, which SQLite and libgit2 need, then work only with ALLOW_MMAP and from Linux 6.6 on. Without
 * those, the next best mode lets a guest believe what it knows for a second.
 */
static bool guest_must_cache(const struct vm_host *host)
{
    const char *release = *host->kernel.release ? host->kernel.release : basename(host->kernel.modules);
    bool kernel_maps = isdigit((unsigned char)release[0]) && strverscmp(release, "6.6") >= 0;
    return !host->virtiofsd_is_qemus && !(host->virtiofsd_maps && kernel_maps);
}

/* An empty file, by which the guest learns how it is served. */
static int add_mark(int jail, const char *name, struct error *err)
{
    AUTO_CLOSE int served = open_in_root(jail, SERVED, O_PATH | O_DIRECTORY, 0);
    if (served < 0 || mknodat(served, name, S_IFREG | 0444, 0) < 0)
        return error_errno(err, "cannot make " SERVED "/%s for the VM's file server", name);
    return 0;
}

static int build_system(const struct machine *machine, struct error *err)
{
    AUTO_CLOSE int modules = mount_copy(AT_FDCWD, machine->host.kernel.modules, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1);
    AUTO_CLOSE int stacked = rootfs_mount(machine->spec, err);
    AUTO_CLOSE int jail = stacked < 0 ? stacked : jail_begin(err);
    if (jail < 0)
        return jail;
    make_places_in_usr(machine->spec, stacked);
    AUTO_CLOSE int root = mount_copy(stacked, "", MOUNT_INERT | MOUNT_ATTR_RDONLY, -1);
    int r = jail_add(jail, root, SERVED "/root", err) ?: jail_add(jail, modules, SERVED "/modules", err);
    if (r >= 0 && guest_must_cache(&machine->host))
        r = add_mark(jail, EXPORT_CACHED, err);
    return r < 0 ? r : take_fd(&jail);
}

static int build_shares(const struct machine *machine, const char *tag, struct error *err)
{
    const struct isolate_spec *spec = machine->spec;
    int r = idmap_become_root(&spec->map, err);
    AUTO_CLOSE int jail = r < 0 ? r : jail_begin(err);
    r = MIN(jail, 0);
    for (size_t i = 0; r >= 0 && i < spec->share_count; i++) {
        AUTO_FREE char *path = xasprintf(SERVED "/%zu", i);
        if (streq(exports_tag_of(&spec->shares[i]), tag))
            r = jail_add(jail, machine->sources.shares[i], path, err);
    }
    return r < 0 ? r : take_fd(&jail);
}

/* Where the host has one id for us, every file is to look like the user's, as on `ns`. */
static int become_user(const struct idmap *map, struct error *err)
{
    if (map->kind != IDMAP_SINGLE) {
        uid_t uid = map->uid.user;
        gid_t gid = map->gid.user;
        bool changed = prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0 && setresgid(gid, gid, gid) == 0 &&
                       setresuid(uid, uid, uid) == 0;
        return changed ? 0 : error_errno(err, "cannot become the sandbox's user");
    }
    AUTO_FREE char *uid_line = xasprintf("%u 0 1", map->uid.user), *gid_line = xasprintf("%u 0 1", map->gid.user);
    int r = unshare(CLONE_NEWUSER) < 0 ? negative_errno() : write_text_at(AT_FDCWD, "/proc/self/uid_map", uid_line);
    if (r >= 0)
        r = write_text_at(AT_FDCWD, "/proc/self/gid_map", gid_line);
    return r < 0 ? userns_error(r, err) : 0;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ANSWER(code) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (code))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define ON_CALL(number, answer) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), answer
#define WITHOUT_SET_ID(number, mode)                                                                                   \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4), LOAD(args[mode]),                                               \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, S_ISUID | S_ISGID, 0, 1), ANSWER(EPERM), ALLOW
/* The length is little-endian, so its high half comes second. */
#define ALLOCATE_AT_MOST(bytes)                                                                                        \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 8), LOAD(args[1]),                                           \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, FALLOC_FL_PUNCH_HOLE, 5, 0),                                              \
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3]) + sizeof(uint32_t)),                 \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 2), LOAD(args[3]), BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, bytes, 0, 1), \
        ANSWER(EOPNOTSUPP), ALLOW

/*
 * One large fallocate() would fill a disk before kitbox-monitor can look. Programs write the blocks where it is unsupported.
 * No set-id file is made, since it would work on the host. With `one_owner`, taking on the guest's ids and giving files
 * away succeed and do nothing, so whoever writes in the guest, the file is the user's.
 */
static int load_filter(bool one_owner, struct error *err)
{
    enum {
        FIRST_UNKNOWN_CALL = 451, /* fchmodat2 is among them */
        MOST_ALLOCATED = 64 << 10,
    };
    struct sock_filter owners[] = {
        LOAD(nr),
        ON_CALL(SYS_setresuid, ANSWER(0)),
        ON_CALL(SYS_setresgid, ANSWER(0)),
        ON_CALL(SYS_setgroups, ANSWER(0)),
        ON_CALL(SYS_fchown, ANSWER(0)),
        ON_CALL(SYS_fchownat, ANSWER(0)),
        ALLOW,
    };
    struct sock_filter modes[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
        ANSWER(ENOSYS),
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_UNKNOWN_CALL, 0, 1),
        ANSWER(ENOSYS),
        ON_CALL(SYS_openat2, ANSWER(ENOSYS)),
        ALLOCATE_AT_MOST(MOST_ALLOCATED),
        WITHOUT_SET_ID(SYS_fchmod, 1),
        WITHOUT_SET_ID(SYS_fchmodat, 2),
        WITHOUT_SET_ID(SYS_mknodat, 2),
        WITHOUT_SET_ID(SYS_openat, 3),
#ifdef SYS_open
        WITHOUT_SET_ID(SYS_open, 2),
        WITHOUT_SET_ID(SYS_chmod, 1),
#endif
        ALLOW,
    };
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ ARRAY_LEN(modes), modes }) < 0 ||
        (one_owner &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ ARRAY_LEN(owners), owners }) < 0))
        return error_errno(err, "cannot load the file server's system call filter");
    return 0;
}

static void add_options(struct strv *argv, const char *const *options)
{
    while (*options)
        strv_add(argv, *options++);
}

#define ADD_OPTIONS(argv, ...) add_options(argv, (const char *const[]){ __VA_ARGS__, NULL })

/* The image never changes, and has file capabilities. Shares have no extended attributes, and the host changes them. */
static void describe_server(const struct vm_host *host, bool system, struct strv *argv)
{
    ADD_OPTIONS(argv, "virtiofsd", "--fd=3", "--rlimit-nofile=0");
    if (host->virtiofsd_is_qemus) {
        ADD_OPTIONS(argv, "-olog_level=err,modcaps=-mknod:-setfcap", ("-osource=" SERVED));
        ADD_OPTIONS(argv, system ? "-ocache=always,xattr" : "-ocache=auto,timeout=0,no_readdirplus");
        return;
    }
    ADD_OPTIONS(argv, "--shared-dir", SERVED, "--log-level=error", "--modcaps=-mknod:-setfcap");
    /* File handles need a right that it lacks. */
    ADD_OPTIONS(argv, "--inode-file-handles=never");
    if (host->virtiofsd_announces)
        ADD_OPTIONS(argv, NO_SUBMOUNTS);
    if (system)
        ADD_OPTIONS(argv, "--cache=always", "--xattr");
    else if (guest_must_cache(host))
        ADD_OPTIONS(argv, "--cache=auto", "--no-readdirplus");
    else
        ADD_OPTIONS(argv, "--cache=never", ALLOW_MMAP);
}

static int run_server(const struct machine *machine, int program, bool system, int listener, struct error *err)
{
    /* The server keeps a descriptor for each file that the guest remembers. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });

    AUTO_STRV struct strv argv = { 0 };
    describe_server(&machine->host, system, &argv);
    return jail_exec(program, (const char *const *)argv.items, machine->fd[FD_CONSOLE], &listener, 1, err);
}

/*
 * The host's inotify watches are counted for each user, so a guest could leave none for the user's own programs. The
 * limit that is set here belongs to the VM's user namespace.
 */
static int limit_watches(struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    uint64_t all = 0;
    int r = read_file_at(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", 64, &text);
    if (r >= 0 && !slice_to_uint(slice_trim(buf_slice(&text)), INT32_MAX, &all))
        r = -EINVAL;
    AUTO_FREE char *half = xasprintf("%u", (unsigned)all / 2);
    if (r >= 0)
        r = write_text_at(AT_FDCWD, "/proc/sys/user/max_inotify_watches", half);
    return r < 0 ? error_code(err, r, "cannot limit the VM's file watches, which KITBOX_WATCH=off does without") : 0;
}

/* The working folder holds the shared folders, and becomes the root. Returns on failure. */
static int become_watcher(const struct machine *machine, int server, struct error *err)
{
    const struct idmap *map = &machine->spec->map;
    AUTO_CLOSE int jail = mount_copy(AT_FDCWD, ".", MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC, -1);
    int r = jail < 0 ? jail : mount_attach(jail, AT_FDCWD, ".");
    if (r < 0)
        return error_code(err, r, "cannot make a root for the VM's file watcher");
    r = limit_watches(err);
    if (r >= 0)
        r = jail_enter(jail, err);
    if (r >= 0 && map->kind != IDMAP_SINGLE)
        r = become_user(map, err);
    /* It may watch whatever the file server may read. */
    if (r >= 0)
        r = jail_limit(1U << CAP_DAC_OVERRIDE, err);
    if (r < 0)
        return r;
    const int fds[] = { machine->watch_stream, server };
    return jail_exec(machine->sources.init, (const char *const[]){ WATCHER_NAME, NULL }, machine->fd[FD_CONSOLE], fds,
                     ARRAY_LEN(fds), err);
}

/*
 * The watcher (wire/watch.h) must see what the server sees, covers included, and a mount can be attached only once. So
 * it starts here, with a copy of this mount namespace, as a child of the keeper. The child returns only on failure.
 */
static int start_watcher(const struct machine *machine, int jail, struct error *err)
{
    int r = add_mark(jail, EXPORT_WATCHED, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int served = open_in_root(jail, SERVED, O_PATH | O_DIRECTORY, 0);
    AUTO_CLOSE int server = sys_pidfd_open(getpid());
    /* The working folder, unlike a descriptor, is carried into the new mount namespace. */
    if (served < 0 || server < 0 || fchdir(served) < 0)
        return error_errno(err, "cannot prepare the VM's file watcher");
    long pid = syscall(SYS_clone, CLONE_PARENT | CLONE_NEWNS | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return error_errno(err, "cannot start the VM's file watcher");
    return pid == 0 ? become_watcher(machine, server, err) : 0;
}

/*
 * A folder is renamed in a private workspace by putting a new one in its place. A guest that caches would go on using the
 * old one for a second, and find it empty, so there the rename is left to fail.
 */
static bool holds_renames(const struct machine *machine)
{
    return isolate_spec_has_view(machine->spec) && !guest_must_cache(&machine->host);
}

int exports_serve(const struct machine *machine, enum export_kind kind, int listener, struct error *err)
{
    const struct idmap *map = &machine->spec->map;
    bool system = kind == EXPORT_KIND_SYSTEM, one_owner = kind == EXPORT_KIND_FOLDERS || map->kind == IDMAP_SINGLE;
    AUTO_CLOSE int program = open(machine->host.virtiofsd, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int jail = system ? build_system(machine, err) : build_shares(machine, tags[kind], err);
    int r = MIN(jail, 0);
    if (r >= 0 && kind == EXPORT_KIND_FOLDERS && machine->watched)
        r = start_watcher(machine, jail, err);
    if (r >= 0)
        r = jail_add_programs(jail, err);
    if (r >= 0)
        r = jail_enter(jail, err);
    if (r >= 0 && one_owner)
        r = become_user(map, err);
    if (r >= 0 && kind == EXPORT_KIND_FOLDERS && holds_renames(machine))
        r = vm_renames_start(err);
    if (r >= 0)
        r = jail_limit(SERVER_RIGHTS, err);
    if (r >= 0)
        r = load_filter(one_owner, err);
    return r < 0 ? r : run_server(machine, program, system, listener, err);
}
