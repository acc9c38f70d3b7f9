#include "isolate/ns/hostroot.h"

#include <glob.h>
#include <libgen.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/ca_bundle.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "linux/mounts.h"
#include "trust/paths.h"

enum {
    MAX_COPIED_BYTES = 16 << 20
};

static const char *const program_folders[] = { "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32" };

/* What programs need of /etc, as patterns for glob(). Nothing here holds a secret or names a person. */
static const char *const copied_files[] = {
    "/etc/ca-certificates.conf",
    "/etc/ca-certificates/trust-source/blocklist/*",
    "/etc/chromium.d/README", /* Debian's launcher fails if the folder is empty */
    "/etc/chromium.d/default-flags",
    "/etc/chromium.d/dev-shm",
    "/etc/crypto-policies/back-ends/*.config",
    "/etc/debian_version",
    "/etc/inputrc",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/man_db.conf",
    "/etc/manpath.config",
    "/etc/maven/logging/simplelogger.properties",
    "/etc/maven/m2.conf",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/ca-trust/source/blocklist/*",
    "/etc/pki/java/cacerts",
    "/etc/pki/tls/openssl.cnf",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs/java/cacerts",
    "/etc/ssl/openssl.cnf",
};
static const char mounted_folders[] = HOSTROOT_ETC_FOLDERS;

/*
 * Programs look for the trusted roots where their distribution keeps them. The sandbox has one bundle, at
 * TRUST_BUNDLE_PATH, and a link to it at each of these paths if the host has the file or folder named beside it.
 */
static const struct {
    const char *path, *if_host_has;
} bundle_links[] = {
    { "etc/ca-certificates/extracted/tls-ca-bundle.pem", "/etc/ca-certificates/extracted" }, /* Arch */
    { "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/ca-trust" },             /* Fedora */
    { "etc/pki/tls/cert.pem", "/etc/pki/tls" },
    { "etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls" },
    { "etc/ssl/ca-bundle.pem", "/etc/ssl/ca-bundle.pem" },
    { "etc/ssl/cert.pem", "/etc/ssl/cert.pem" },
};

/*
 * On Fedora and Arch, GnuTLS and NSS read no bundle. They ask p11-kit, which takes the public roots from /usr and local
 * ones from these folders. Init adds the sandbox's CA to those that exist.
 */
static const char *const anchor_folders[] = {
    "/etc/ca-certificates/trust-source/anchors",
    "/etc/pki/ca-trust/source/anchors",
};

/* Fedora's openssl.cnf includes this folder. It stays empty, since the settings there can hold a smart card's PIN. */
#define OPENSSL_INCLUDES "/etc/pki/tls/openssl.d"

static const struct {
    const char *path;
    mode_t mode;
    bool hides_host; /* local configuration and sources are not programs */
} folders[] = {
    { "etc/ssl/certs", 0755 },
    { "home", 0755 },
    { "root", 0700 },
    { "run", 0755 },
    { "tmp", 01777 },
    { "var/tmp", 01777 },
    { HOSTROOT_CA_FOLDER, 0755 },
    { "usr/local/etc", 0755, true },
    { "usr/local/src", 0755, true },
    { "usr/local/var", 0755, true },
    { "usr/etc", 0755, true },
};

static const struct {
    const char *path, *text;
} fresh_files[] = {
    { "etc/passwd", "root:x:0:0:root:/root:/bin/bash\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n" },
    { "etc/group", "root:x:0:\nnogroup:x:65534:\n" },
    { "etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
    { "etc/bash.bashrc", "PS1='\\u@\\h:\\w\\$ '\n" },
};

static int make_folder(int layer, const char *path)
{
    AUTO_CLOSE int dir = make_dirs_in_root(layer, path, 0755);
    return MIN(dir, 0);
}

static int make_parent(int layer, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    return make_folder(layer, dirname(copy));
}

static int put_file(int layer, const char *path, struct slice contents)
{
    int r = make_parent(layer, path);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = open_in_root(layer, path, O_WRONLY | O_CREAT, 0644);
    return fd < 0 ? fd : write_all(fd, contents.data, contents.len);
}

/* A file that the host lacks, or keeps private, is left out. */
static int copy_file(int layer, const char *on_host, const char *path)
{
    AUTO_BUF struct buf contents = { 0 };
    if (read_file_at(AT_FDCWD, on_host, MAX_COPIED_BYTES, &contents) < 0)
        return 0;
    return put_file(layer, path, buf_slice(&contents));
}

static int copy_matches(int layer, const char *pattern)
{
    CLEANUP(globfree) glob_t found = { 0 };
    glob(pattern, GLOB_NOMAGIC, NULL, &found);
    int r = 0;
    for (size_t i = 0; r == 0 && i < found.gl_pathc; i++)
        r = copy_file(layer, found.gl_pathv[i], found.gl_pathv[i]);
    return r;
}

static int link_to_bundle(int layer, const char *path)
{
    int r = make_parent(layer, path);
    if (r < 0)
        return r;
    return symlinkat(TRUST_BUNDLE_PATH, layer, path) < 0 ? negative_errno() : 0;
}

/* The host's own anchors are not copied, since such a file may hold a private key too. The bundle has their roots. */
static int make_anchor_folder(int layer, const char *folder)
{
    AUTO_STRV struct strv names = { 0 };
    if (list_dir_at(AT_FDCWD, folder, &names) < 0)
        return 0;
    if (names.len == 0)
        return make_folder(layer, folder);
    AUTO_FREE char *path = xasprintf("%s/host-roots.crt", folder + 1);
    return link_to_bundle(layer, path);
}

static int lay_out_trust(int layer)
{
    const char *bundle = ca_bundle_of_system();
    int r = bundle ? copy_file(layer, bundle, TRUST_BUNDLE_PATH) : 0;
    TABLE_EACH(link, bundle_links)
        if (r == 0 && access(link->if_host_has, F_OK) == 0)
            r = link_to_bundle(layer, link->path);
    TABLE_EACH(folder, anchor_folders)
        if (r == 0)
            r = make_anchor_folder(layer, *folder);
    if (r == 0 && access(OPENSSL_INCLUDES, F_OK) == 0)
        r = make_folder(layer, OPENSSL_INCLUDES);
    return r;
}

static int make_folders(int layer)
{
    TABLE_EACH(folder, folders) {
        AUTO_CLOSE int fd = make_dirs_in_root(layer, folder->path, 0755);
        if (fd < 0)
            return fd;
        if (fchmodat(layer, folder->path, folder->mode, 0) < 0)
            return negative_errno();
    }
    TABLE_EACH(path, program_folders) {
        char target[PATH_MAX] = "";
        if (readlink(*path, target, sizeof target - 1) > 0 && symlinkat(target, layer, *path + 1) < 0)
            return negative_errno();
    }
    return 0;
}

static int fill_layer(int layer)
{
    int r = make_folders(layer);
    TABLE_EACH(file, fresh_files)
        if (r == 0)
            r = put_file(layer, file->path, slice_of(file->text));
    TABLE_EACH(pattern, copied_files)
        if (r == 0)
            r = copy_matches(layer, *pattern);
    return r < 0 ? r : lay_out_trust(layer);
}

int hostroot_make_layer(int dir, const char *name, struct error *err)
{
    AUTO_CLOSE int layer = mount_new("tmpfs", MOUNT_OPTIONS("mode", "755"), 0);
    int r = layer < 0 ? layer : mount_attach(layer, dir, name);
    if (r == 0)
        r = fill_layer(layer);
    return r < 0 ? error_code(err, r, "cannot make the host workload's root") : take_fd(&layer);
}

/*
 * Puts the layers' files at `path` over the host's. A folder with other mounts below it, as /usr/lib has on WSL, cannot
 * be stacked on: it is shown as it is, and each folder in it that a layer adds to is stacked by itself.
 */
static int stack_on_host(const struct overlay *layers, int root, const char *path, struct error *err)
{
    CLEANUP(overlay_close) struct overlay stack = { .lower = { open_dir_at(AT_FDCWD, path) }, .count = 1 };
    AUTO_STRV struct strv added = { 0 };
    bool only_folders = true;
    for (size_t i = 0; i < layers->count; i++) {
        int fd = openat(layers->lower[i], path + 1, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        only_folders &= fd >= 0 || errno == ENOENT;
        if (fd >= 0)
            list_dir_at(stack.lower[stack.count++] = fd, ".", &added);
    }
    if (only_folders && added.len == 0)
        return 0;
    if (!only_folders || stack.lower[0] < 0)
        return error_set(err, -EINVAL, "%s cannot be added, as the host has other mounts nearby; use an image", path);
    AUTO_CLOSE int mounted = overlay_mount(&stack, -1, false, root, path);
    if (mounted != -EINVAL)
        return mounted < 0 ? error_code(err, mounted, "cannot stack the host's %s", path) : 0;

    int r = mount_attach_in_root(mount_copy(AT_FDCWD, path, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1), root, path);
    if (r < 0)
        return error_code(err, r, "cannot mount the host's %s", path);
    strv_sort_unique(&added);
    STRV_EACH(name, &added) {
        AUTO_FREE char *below = xasprintf("%s/%s", path, name);
        if (r == 0)
            r = stack_on_host(layers, root, below, err);
    }
    return r;
}

static int cover_folders(int root)
{
    int r =
        mount_attach_in_root(mount_new("tmpfs", MOUNT_OPTIONS("mode", "755"), MOUNT_INERT), root, HOSTROOT_CA_FOLDER);
    TABLE_EACH(folder, folders) {
        /* An empty folder needs no cover, and then a mixin's files there stay in sight. */
        AUTO_FREE char *on_host = xasprintf("/%s", folder->path);
        AUTO_STRV struct strv names = { 0 };
        if (r == 0 && folder->hides_host && list_dir_at(AT_FDCWD, on_host, &names) != -ENOENT && names.len > 0)
            r = mount_attach_in_root(mount_new("tmpfs", MOUNT_OPTIONS("mode", "755"), MOUNT_ATTR_RDONLY), root,
                                     folder->path);
    }
    return r;
}

/* Writable, so that a workspace below it can get its mount point. System accounts have /usr/sbin for a home. */
static int cover_if_in_usr(int root, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || !after_prefix(real, "/usr/") || streq(real, "/usr/bin") || streq(real, "/usr/sbin"))
        return 0;
    AUTO_CLOSE int place = open_in_root(root, real, O_PATH | O_DIRECTORY, 0);
    if (place < 0)
        return place == -ENOENT ? 0 : place;
    return mount_attach_new(mount_new("tmpfs", MOUNT_OPTIONS("mode", "755"), MOUNT_INERT), place, "");
}

static int cover_personal_folders(int root)
{
    int r = cover_if_in_usr(root, dir_home());
    const enum dir_kind kinds[] = { DIR_DATA, DIR_CONFIG, DIR_CACHE };
    TABLE_EACH(kind, kinds) {
        AUTO_FREE char *path = dir_path(*kind);
        if (r == 0)
            r = cover_if_in_usr(root, path);
    }
    return r;
}

static int share_folder(int root, const char *path)
{
    struct stat st;
    if (lstat(path, &st) < 0 || !S_ISDIR(st.st_mode))
        return 0;
    return mount_attach_in_root(mount_copy(AT_FDCWD, path, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1), root, path);
}

int hostroot_mount(const struct overlay *layers, int root, struct error *err)
{
    int r = stack_on_host(layers, root, "/usr", err);
    if (r < 0)
        return r;
    r = cover_folders(root);
    if (r == 0)
        r = cover_personal_folders(root);
    TABLE_EACH(path, program_folders)
        if (r == 0)
            r = share_folder(root, *path);

    CLEANUP(globfree) glob_t found = { 0 };
    glob(mounted_folders, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; r == 0 && i < found.gl_pathc; i++)
        r = share_folder(root, found.gl_pathv[i]);
    return r < 0 ? error_code(err, r, "cannot mount the host's programs") : 0;
}
