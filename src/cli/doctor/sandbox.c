#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/process.h"
#include "cli/doctor/doctor.h"
#include "isolate/isolate.h"
#include "isolate/vm/host.h"
#include "store/builtin.h"

/* Like the built-in agents, it has a volume. It allows no host, so the request below goes no further than the proxy. */
#define TRIAL_KIT                                                                                                      \
    "# syntax=docker/sandbox-kit:3\n"                                                                                  \
    "schemaVersion: \"3\"\n"                                                                                           \
    "kind: mixin\n"                                                                                                    \
    "capabilities:\n"                                                                                                  \
    "  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.trial}}\n"

/* Leaves the status of the proxy's answer in the workspace. */
#define TRIAL_SCRIPT                                                                                                   \
    "touch /home/agent/.trial/file\n"                                                                                  \
    "proxy=${HTTP_PROXY#http://}\n"                                                                                    \
    "exec 3<>\"/dev/tcp/${proxy%:*}/${proxy##*:}\"\n"                                                                  \
    "printf 'GET http://trial.invalid/ HTTP/1.1\\r\\nHost: trial.invalid\\r\\n\\r\\n' >&3\n"                           \
    "read -r _ status _ <&3\n"                                                                                         \
    "printf %s \"$status\" >answer\n"

enum {
    OUTPUT_MAX_BYTES = 1 << 16,
    TIMEOUT_MS = 180000, /* beyond the limits for a VM's boot and stop, whose own errors say more */
};

/* argv[0] is filled in. */
static int run_kitbox(const char **argv, struct error *err)
{
    AUTO_FREE char *self = dir_program("kitbox");
    argv[0] = self;
    AUTO_BUF struct buf output = { 0 }, errors = { 0 };
    struct capture capture = {
        .output = &output, .errors = &errors, .limit = OUTPUT_MAX_BYTES, .timeout_ms = TIMEOUT_MS
    };
    int status = spawn_capture(argv, &capture, err);
    argv[0] = NULL;
    if (status <= 0)
        return status;
    struct slice said = slice_trim(buf_slice(errors.len > 0 ? &errors : &output));
    slice_take_prefix(&said, MESSAGE_PREFIX);
    if (said.len == 0)
        return error_set(err, -EIO, "'kitbox %s' exited with status %d", argv[1], status);
    return error_set(err, -EIO, "%.*s", SLICE_ARGS(said));
}

/* The one check that covers overlayfs, nftables and seccomp is to use them. */
static int try_back_end(const char *isolation, const char *remark, char **ret_finding, struct error *err)
{
    const char *argv[] = { NULL, "run", "--rm", "--quiet", "--no-workspace", isolation, "host", "--", "true", NULL };
    int64_t began = monotonic_ms();
    int r = run_kitbox(argv, err);
    if (r < 0)
        return r;
    *ret_finding = xasprintf("a sandbox ran in %lld ms; %s", (long long)(monotonic_ms() - began), remark);
    return FINE;
}

int check_ns(char **ret_finding, struct error *err)
{
    return try_back_end("--isolation=ns", "it shares this host's kernel", ret_finding, err);
}

int check_vm(char **ret_finding, struct error *err)
{
    AUTO_VM_HOST struct vm_host with_kvm = { 0 }, emulated = { 0 };
    AUTO_ERROR struct error no_kvm = { 0 }, no_emulation = { 0 };
    int kvm_result = vm_host_find(false, &with_kvm, &no_kvm);
    if (kvm_result == 0)
        return try_back_end("--isolation=vm", "it has a kernel of its own, and is the default", ret_finding, err);
    /* A processor without KVM ends the first search early, with a code of its own. Any other lack ends both alike. */
    int emulation_result = vm_host_find(true, &emulated, &no_emulation);
    if (emulation_result < 0 && emulation_result != kvm_result)
        *ret_finding = xasprintf("the default is ns: %s. Also, %s", no_kvm.message, no_emulation.message);
    else
        *ret_finding = xasprintf("the default is ns: %s", no_kvm.message);
    return LIMITED;
}

struct sandbox_trial {
    struct trial state;
    char *workspace; /* it may not lie in a data folder */
};

static void sandbox_trial_end(struct sandbox_trial *trial)
{
    if (trial->workspace)
        remove_tree_at(AT_FDCWD, trial->workspace);
    free(trial->workspace);
    trial_end(&trial->state);
}

static int sandbox_trial_begin(struct sandbox_trial *trial, struct error *err)
{
    int r = trial_begin(&trial->state, err);
    if (r < 0)
        return r;
    r = replace_file_at(trial->state.work.dir, "trial.yaml", slice_of(TRIAL_KIT), 0600, false);
    if (r < 0)
        return error_code(err, r, "cannot write to the image store");
    const char *temporary = env_get(ENV_TMPDIR);
    if (!temporary || temporary[0] != '/')
        temporary = "/tmp";
    AUTO_FREE char *workspace = path_join(temporary, "kitbox-doctor-XXXXXX");
    if (!mkdtemp(workspace))
        return error_errno(err, "cannot make a trial workspace in %s; set TMPDIR to another folder", temporary);
    trial->workspace = take_ptr(&workspace);
    return 0;
}

/* Runs in a child. With a data folder of its own, it leaves no approval, volume or record of its workspace. */
static int run_trial(void *context, struct error *err)
{
    const struct sandbox_trial *trial = context;
    AUTO_FREE char *home = path_join(trial->state.folder, "home"), *kit = path_join(trial->state.folder, "trial.yaml");
    env_set(ENV_KITBOX_HOME, home);
    const char *argv[] = { NULL, "run",  "--rm", "--quiet",    "--yes", "--kit", kit, "host", trial->workspace,
                           "--", "bash", "-ec",  TRIAL_SCRIPT, NULL };
    return run_kitbox(argv, err);
}

int check_sandbox(char **ret_finding, struct error *err)
{
    CLEANUP(sandbox_trial_end) struct sandbox_trial trial = { .state = TRIAL_INIT };
    enum isolation isolation;
    int r = isolate_choose("auto", NULL, &isolation, err);
    if (r == 0)
        r = sandbox_trial_begin(&trial, err);
    if (r == 0)
        r = run_forked(run_trial, &trial, err);
    if (r < 0)
        return r;

    AUTO_FREE char *file = path_join(trial.workspace, "answer");
    AUTO_BUF struct buf answer = { 0 };
    r = read_file_at(AT_FDCWD, file, OUTPUT_MAX_BYTES, &answer);
    if (r < 0)
        return error_code(err, r, "what a sandbox on %s wrote in its workspace did not arrive",
                          isolation_names[isolation]);
    if (!streq(buf_str(&answer), "403"))
        return error_set(err, -EPROTO, "the proxy answered a forbidden request with \"%s\", not 403", buf_str(&answer));
    *ret_finding = xasprintf("on %s, the default, one wrote to its workspace and a volume, and its proxy answered",
                             isolation_names[isolation]);
    return FINE;
}

/* Resolving a Kit also reads its recipe. The other agents share that of `claude`. */
int check_kits(char **ret_finding, struct error *err)
{
    int r = run_kitbox((const char *[]){ NULL, "kit", "resolve", "claude", NULL }, err);
    if (r < 0)
        return error_wrap(err, r, "the built-in Kits are damaged, so build or install kitbox again");
    *ret_finding = builtin_folder() ?: xstrdup("");
    return FINE;
}
