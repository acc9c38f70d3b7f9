#include <elf.h>
#include <pwd.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/ca_bundle.h"
#include "base/dirs.h"
#include "base/distro.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/table.h"
#include "cli/doctor/doctor.h"
#include "guard/client.h"
#include "store/state.h"

/* A built-in agent's image, packed and unpacked, and the builder's own copy, which is often on the same disk. */
#define AGENT_BYTES 5000000000ULL

enum {
    BUNDLE_MAX_BYTES = 16 << 20
};

int check_kernel(char **ret_finding, struct error *err)
{
    struct utsname host;
    uname(&host);
    if (strverscmp(host.release, "5.15") < 0)
        return error_set(err, -ENOSYS, "Linux %s is too old; kitbox needs 5.15 or later", host.release);
    *ret_finding = xasprintf("Linux %s on %s", host.release, host.machine);
    return FINE;
}

int check_programs(char **ret_finding, struct error *err)
{
    static const char *const own[] = { "kitbox-broker",  "kitbox-checkpoint", "kitbox-diff", "kitbox-guard",
                                       "kitbox-image",   "kitbox-init",       "kitbox-job",  "kitbox-keyring",
                                       "kitbox-monitor", "kitbox-proxy",      "kitbox-refs", "kitbox-secret",
                                       "kitbox-ssh",     "kitbox-supervisor", "kitbox-top" };
    AUTO_STRV struct strv helpers = { 0 };
    TABLE_EACH(name, own)
        strv_add(&helpers, *name);
    caps_programs(&helpers);
    STRV_EACH(helper, &helpers) {
        AUTO_FREE char *path = dir_program(helper);
        if (access(path, X_OK) < 0)
            return error_errno(err, "build or install kitbox again, as it cannot run %s", path);
        AUTO_CLOSE int program = open(path, O_RDONLY | O_CLOEXEC);
        char magic[SELFMAG];
        if (read_exact(program, magic, sizeof magic) < 0 || memcmp(magic, ELFMAG, sizeof magic) != 0)
            return error_set(err, -ENOEXEC, "build or install kitbox again, as %s is no program", path);
    }
    *ret_finding = dir_program("");
    return FINE;
}

int check_state(char **ret_finding, struct error *err)
{
    *ret_finding = dir_path(DIR_DATA);
    return state_open(err);
}

int check_users(char **ret_finding, struct error *err)
{
    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    AUTO_CLOSE int userns = idmap_open_userns(&map, err);
    if (userns < 0)
        return userns;
    if (map.kind != IDMAP_SINGLE) {
        *ret_finding = xasprintf("a sandbox's root is host id %u", idmap_to_host(&map, &map.uid, 0));
        return FINE;
    }
    const struct passwd *user = getpwuid(getuid());
    AUTO_FREE char *command = distro_install_command(
        (struct package_names){ .debian = "uidmap", .fedora = "shadow-utils", .arch = "shadow" });
    *ret_finding =
        xasprintf("a sandbox has one user, who owns all its files, so sudo and '-u root' do not work. For more, "
                  "get newuidmap (%s) and add a range that no one else has in /etc/subuid: "
                  "sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 %s",
                  command, user ? user->pw_name : "USER");
    return LIMITED;
}

int check_guard(char **ret_finding, UNUSED struct error *err)
{
    AUTO_ERROR struct error why = { 0 };
    if (guard_check_device(&why) == 0) {
        *ret_finding = xstrdup("git's hooks and settings stay in the sandbox, and --hide holds by name");
        return FINE;
    }
    *ret_finding = xasprintf(
        "git's hooks and settings are read-only in a sandbox, and --hide is refused, since kitbox %s", why.message);
    return LIMITED;
}

int check_disk(char **ret_finding, struct error *err)
{
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    struct statvfs disk;
    if (fstatvfs(data, &disk) < 0)
        return error_errno(err, "cannot measure the data folder's disk");
    uint64_t bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    AUTO_FREE char *left = text_size(bytes), *needed = text_size(AGENT_BYTES);
    if (bytes >= AGENT_BYTES) {
        *ret_finding = xasprintf("%s is free", left);
        return FINE;
    }
    *ret_finding = xasprintf("%s is free, and building an agent takes up to %s; run 'kitbox prune', or set KITBOX_HOME "
                             "to a folder on another disk",
                             left, needed);
    return LIMITED;
}

static bool has_certificate(const char *path)
{
    AUTO_BUF struct buf pem = { 0 };
    return read_file_at(AT_FDCWD, path, BUNDLE_MAX_BYTES, &pem) >= 0 && strstr(buf_str(&pem), "CERTIFICATE-----");
}

static bool has_files(const char *folders)
{
    AUTO_STRV struct strv names = { 0 };
    for (struct slice rest = slice_of(folders), part; slice_take_field(&rest, ':', &part);) {
        AUTO_FREE char *folder = slice_dup(part);
        list_dir_at(AT_FDCWD, folder, &names);
    }
    return names.len > 0;
}

/* Pulls and the proxy verify servers against these. */
int check_roots(char **ret_finding, UNUSED struct error *err)
{
    const char *file = env_text(ENV_SSL_CERT_FILE), *folders = env_text(ENV_SSL_CERT_DIR);
    if (*file && !has_certificate(file)) {
        *ret_finding = xasprintf("SSL_CERT_FILE (%s) gives no certificate; name a PEM bundle in it, or unset it", file);
        return LIMITED;
    }
    if (*file || has_files(folders)) {
        *ret_finding = xasprintf("CA certificates are in %s", *file ? file : folders);
        return FINE;
    }
    const char *bundle = ca_bundle_of_system();
    if (bundle && has_certificate(bundle)) {
        *ret_finding = xasprintf("CA certificates are in %s", bundle);
        return FINE;
    }
    AUTO_FREE char *command = distro_install_command(
        (struct package_names){ .debian = "ca-certificates", .fedora = "ca-certificates", .arch = "ca-certificates" });
    *ret_finding = xasprintf("this host has no CA certificates, so no HTTPS server can be trusted: %s", command);
    return LIMITED;
}
