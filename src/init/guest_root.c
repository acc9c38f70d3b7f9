/*
 * The sandbox as a guest sees it. Unless it is privileged it looks as on `ns`, with the same few devices and
 * capabilities. That only keeps a workload from harming its own machine: no rule rests on it.
 */
#include <glob.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "init/engine.h"
#include "init/guest.h"
#include "linux/attach.h"
#include "linux/kernelfs.h"
#include "linux/mounts.h"
#include "linux/rights.h"

#define NEW_ROOT "/new"
#define LOWER GUEST_SYSTEM "/root"
#define UPPER "/" DISK_ROOT "/upper"
#define WORK "/" DISK_ROOT "/work"

static int mount_root(const json_t *config, struct error *err)
{
    mkdir(NEW_ROOT, 0755);
    mkdir(UPPER, 0755);
    mkdir(WORK, 0700);
    AUTO_FREE char *options = xasprintf("lowerdir=" LOWER ",upperdir=" UPPER ",workdir=" WORK "%s",
                                        json_get_bool(config, "disposable") ? ",volatile" : "");
    int root =
        mount("overlay", NEW_ROOT, "overlay", 0, options) < 0 ? negative_errno() : open_dir_at(AT_FDCWD, NEW_ROOT);
    return root < 0 ? error_code(err, root, "cannot mount the sandbox's root") : root;
}

/*
 * The host's programs stay read-only, and outside the overlay: that opens files with O_NOATIME, which the host refuses
 * for those of its own root.
 */
static int mount_host_programs(int root, struct error *err)
{
    CLEANUP(globfree) glob_t found = { 0 };
    glob(LOWER "{/usr,/bin,/sbin,/lib,/lib32,/lib64,/libx32," HOSTROOT_ETC_FOLDERS "}", GLOB_BRACE, NULL, &found);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        struct stat st;
        if (lstat(path, &st) == 0 && S_ISDIR(st.st_mode))
            r = mount_attach_in_root(mount_copy(AT_FDCWD, path, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1), root,
                                     path + strlen(LOWER));
    }
    if (r >= 0)
        r = mount_attach_in_root(mount_new("tmpfs", MOUNT_OPTIONS("mode", "755"), MOUNT_INERT), root,
                                 HOSTROOT_CA_FOLDER);
    return r < 0 ? error_code(err, r, "cannot mount the host's programs") : 0;
}

static int attach_shares(const json_t *config, int root, struct error *err)
{
    const char *home = json_get_text(config, "home");
    const struct idmap map = { .uid.user = (uint32_t)json_get_int(config, "uid"),
                               .gid.user = (uint32_t)json_get_int(config, "gid") };
    JSON_EACH(entry, json_object_get(config, "shares")) {
        const char *export = json_get_str(entry, "export");
        AUTO_FREE char *target = xstrdup(json_get_text(entry, "target"));
        AUTO_FREE char *source = export ? xasprintf("/%s/%zu", export, entry_index) : NULL;
        const struct share share = { .kind = export ? SHARE_FOLDER : SHARE_MEMORY,
                                     .target = target,
                                     .source = export ? target : NULL,
                                     .read_only = json_get_bool(entry, "readOnly"),
                                     .size = (uint64_t)json_get_int(entry, "size"),
                                     .mode = (mode_t)json_get_int(entry, "mode") };
        unsigned attributes = MOUNT_INERT | (share.read_only ? MOUNT_ATTR_RDONLY : 0);
        AUTO_CLOSE int mount = export ? mount_copy(AT_FDCWD, source, attributes, -1) : -1;
        int r = export && mount < 0 ? error_code(err, mount, "cannot mount %s", target)
                                    : attach_share(root, mount, &map, home, &share, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Every device of the guest, its kernel's settings and cgroups, and the modules that `modprobe` looks for. */
static int mount_whole_machine(int root, struct error *err)
{
    static const struct {
        const char *type, *path, *const options[5];
    } mounts[] = {
        { "proc", "proc" },
        { "sysfs", "sys" },
        { "cgroup2", "sys/fs/cgroup" },
        { "devtmpfs", "dev" },
        { "devpts", "dev/pts", { "ptmxmode", "0666", "mode", "0620" } },
        { "tmpfs", "dev/shm", { "mode", "1777" } },
    };
    TABLE_EACH(row, mounts) {
        int r = mount_attach_in_root(mount_new(row->type, row->options, MOUNT_ATTR_NOSUID), root, row->path);
        if (r < 0)
            return error_code(err, r, "cannot mount /%s", row->path);
    }
    static const char *const links[][2] = { { "/proc/self/fd", "/dev/fd" },
                                            { "/proc/self/fd/0", "/dev/stdin" },
                                            { "/proc/self/fd/1", "/dev/stdout" },
                                            { "/proc/self/fd/2", "/dev/stderr" } };
    TABLE_EACH(link, links)
        if (symlink((*link)[0], (*link)[1]) < 0)
            return error_errno(err, "cannot make %s", (*link)[1]);
    struct utsname kernel;
    uname(&kernel);
    AUTO_FREE char *modules = xasprintf("lib/modules/%s", kernel.release);
    int r = mount_attach_in_root(mount_copy(AT_FDCWD, GUEST_MODULES, MOUNT_ATTR_RDONLY, -1), root, modules);
    /* The `host` workload has no place for them. The kernel still loads those that it needs. */
    return r < 0 && r != -EROFS ? error_code(err, r, "cannot mount /%s", modules) : 0;
}

static int mount_few_devices(int root, struct error *err)
{
    CLEANUP(globfree) glob_t found = { 0 };
    glob("/dev/{bus," GUEST_USB_NODES "}", GLOB_BRACE, NULL, &found);
    int r = kernelfs_mount(root, err);
    AUTO_CLOSE int dev = open_dir_at(root, "dev");
    for (size_t i = 0; r >= 0 && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        r = mount_attach_new(mount_copy(AT_FDCWD, path, 0, -1), dev, strrchr(path, '/') + 1);
        if (r < 0)
            return error_code(err, r, "cannot mount %s", path);
    }
    return r;
}

static int mount_engine(int root, struct error *err)
{
    mkdir("/" DISK_ENGINE "/store", 0710);
    int r = mount_attach_in_root(mount_copy(AT_FDCWD, "/" DISK_ENGINE "/store", 0, -1), root, ENGINE_STORE);
    /* What an engine keeps here must not outlive a boot. */
    static const char *const fresh[] = { "/run/docker", "/run/containerd" };
    TABLE_EACH(path, fresh)
        if (r >= 0)
            r = mount_attach_in_root(mount_new("tmpfs", MOUNT_OPTIONS("mode", "711"), 0), root, *path);
    return r < 0 ? error_code(err, r, "cannot mount the Docker engine's folders") : 0;
}

static int mount_engine_tools(int root, struct error *err)
{
    int r = mount_attach_in_root(mount_new("tmpfs", MOUNT_OPTIONS("mode", "711"), 0), root, ENGINE_TOOLS);
    AUTO_CLOSE int tools = r < 0 ? r : open_in_root(root, ENGINE_TOOLS, O_PATH | O_DIRECTORY, 0);
    r = tools < 0 ? tools : mount_attach_new(mount_copy(AT_FDCWD, GUEST_INIT, MOUNT_ATTR_RDONLY, -1), tools, "runc");
    return r < 0 ? error_code(err, r, "cannot mount " ENGINE_TOOLS) : 0;
}

int guest_enter_root(const json_t *config, struct error *err)
{
    bool privileged = json_get_bool(config, "privileged"), engine = json_get_bool(config, "engine");
    AUTO_CLOSE int root = mount_root(config, err);
    int r = root >= 0 && json_get_bool(config, "hostPrograms") ? mount_host_programs(root, err) : MIN(root, 0);
    if (r >= 0)
        r = attach_shares(config, root, err);
    if (r >= 0)
        r = privileged ? mount_whole_machine(root, err) : mount_few_devices(root, err);
    if (r >= 0 && privileged)
        r = mount_engine_tools(root, err);
    if (r >= 0 && engine)
        r = mount_engine(root, err);
    if (r < 0)
        return r;
    /* An initramfs cannot be pivoted away. */
    if (fchdir(root) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
        return error_errno(err, "cannot enter the sandbox's root");
    if (engine)
        engine_tidy();
    if (privileged)
        return 0;
    r = kernelfs_protect(err);
    /*
     * Init goes on without an exec, so it must give up what is no longer in the bounding set itself. It keeps the right
     * to mount a shared socket, which no program that it runs can inherit.
     */
    if (r >= 0 && (rights_bound(RIGHTS_OF_WORKLOAD) < 0 || rights_keep(RIGHTS_OF_WORKLOAD | 1U << CAP_SYS_ADMIN) < 0))
        return error_errno(err, "cannot drop capabilities");
    return r;
}
