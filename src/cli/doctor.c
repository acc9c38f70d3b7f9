#include <pwd.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/idmap.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "isolate/vm/host.h"
#include "sandbox/state.h"

/* A check returns one of these with a finding, or a negative errno. */
enum {
    FINE,
    LIMITED
};

static int check_kernel(char **ret_finding, struct error *err)
{
    struct utsname host;
    uname(&host);
    if (strverscmp(host.release, "5.15") < 0)
        return error_set(err, -ENOSYS, "Linux %s is too old; kitbox needs 5.15 or later", host.release);
    *ret_finding = xasprintf("Linux %s on %s", host.release, host.machine);
    return FINE;
}

static int check_programs(char **ret_finding, struct error *err)
{
    static const char *const helpers[] = {
        "kitbox-image",    "kitbox-init",   "kitbox-keyring",   "kitbox-proxy",
        "kitbox-registry", "kitbox-secret", "kitbox-ssh-agent", "kitbox-supervisor"
    };
    TABLE_EACH(helper, helpers) {
        AUTO_FREE char *path = dir_program(*helper);
        if (access(path, X_OK) < 0)
            return error_errno(err, "build or install kitbox again, as it cannot run %s", path);
    }
    *ret_finding = dir_program("");
    return FINE;
}

static int check_state(char **ret_finding, struct error *err)
{
    *ret_finding = dir_path(DIR_DATA);
    return state_query("SELECT 1", NULL, NULL, err);
}

static int check_users(char **ret_finding, struct error *err)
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
    *ret_finding =
        xasprintf("a sandbox has one user, who owns all its files, so sudo and '-u root' do not work. For more, "
                  "install the package uidmap and add a range that no one else has in /etc/subuid: "
                  "sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 %s",
                  user ? user->pw_name : "USER");
    return LIMITED;
}

/* The one check that covers overlayfs, nftables, seccomp and the proxy is to use them. */
static int try_sandbox(const char *isolation, const char *remark, char **ret_finding, struct error *err)
{
    AUTO_FREE char *self = dir_program("kitbox");
    const char *argv[] = { self, "run", "--rm", "--quiet", "--no-workspace", isolation, "host", "--", "true", NULL };
    AUTO_BUF struct buf output = { 0 }, errors = { 0 };
    int64_t began = monotonic_ms();
    int status = spawn_capture(
        argv, &(struct capture){ .output = &output, .errors = &errors, .limit = 1 << 16, .timeout_ms = 60000 }, err);
    if (status > 0) {
        struct slice said = slice_trim(buf_slice(&errors));
        slice_take_prefix(&said, "kitbox: ");
        return error_set(err, -EIO, "%.*s", SLICE_ARGS(said));
    }
    *ret_finding = xasprintf("a sandbox ran in %lld ms; %s", (long long)(monotonic_ms() - began), remark);
    return status;
}

static int check_ns(char **ret_finding, struct error *err)
{
    return try_sandbox("--isolation=ns", "it shares this host's kernel", ret_finding, err);
}

static int check_vm(char **ret_finding, struct error *err)
{
    AUTO_VM_HOST struct vm_host host = { 0 };
    AUTO_ERROR struct error no_kvm = { 0 }, no_emulation = { 0 };
    if (vm_host_find(false, &host, &no_kvm) == 0)
        return try_sandbox("--isolation=vm", "it has a kernel of its own, and is the default", ret_finding, err);
    bool lacks_more = vm_host_find(true, &host, &no_emulation) < 0 && !streq(no_kvm.message, no_emulation.message);
    *ret_finding = xasprintf("the default is ns: %s%s%s", no_kvm.message, lacks_more ? ". Also, " : "",
                             lacks_more ? no_emulation.message : "");
    return LIMITED;
}

static const struct {
    const char *name;
    int (*check)(char **ret_finding, struct error *err);
} checks[] = {
    { "kernel", check_kernel }, { "programs", check_programs },
    { "state", check_state },   { "users", check_users },
    { "ns", check_ns },         { "vm", check_vm },
};

static int run(UNUSED const struct args *args, UNUSED struct error *err)
{
    int status = 0;
    TABLE_EACH(row, checks) {
        AUTO_ERROR struct error failure = { 0 };
        AUTO_FREE char *finding = NULL;
        int r = row->check(&finding, &failure);
        AUTO_FREE char *text = text_printable(r < 0 ? failure.message : finding);
        printf("%-8s %-9s %s\n", r < 0 ? "FAILED" : r == LIMITED ? "limited" : "ok", row->name, text);
        if (r < 0)
            status = EXIT_FAILED;
    }
    return status;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check that this host can run sandboxes, and say how to mend what is missing",
    .run = run,
};
