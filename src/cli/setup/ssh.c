#include "base/dirs.h"
#include "base/env.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "ssh/block.h"
#include "ssh/setup.h"

static int run_setup(const struct args *args, struct error *err)
{
    const char *suffix = streq(args->root->name, "sbx") ? "sbx" : "kitbox";
    bool removes = args_flag(args, "remove");
    int changed = removes ? ssh_setup_remove(suffix, err) : ssh_setup_add(suffix, err);
    if (changed < 0)
        return changed;
    AUTO_FREE char *path = ssh_setup_path();
    if (removes)
        output_line("%s %s block for *.%s", path, changed ? "no longer has the" : "has no", suffix);
    else
        output_line("%s %s set up; connect with: ssh NAME.%s", path, changed ? "is" : "was already", suffix);
    return 0;
}

static const struct option options[] = {
    { "remove", 0, NULL, "Take the block out again" },
    { 0 },
};

static const struct command ssh = {
    .name = "ssh",
    .summary = "Let ssh, scp and editors reach each sandbox as NAME.kitbox",
    .details = "This adds a block at the top of ~/.ssh/config, and leaves the rest of the file alone. It opens no\n"
               "port, and the image needs no sshd. As sbx, the hosts are NAME.sbx.",
    .options = options,
    .run = run_setup,
};

const struct command command_setup = {
    .name = "setup",
    .summary = "Set up other programs to work with sandboxes",
    .subcommands = (const struct command *const[]){ &ssh, NULL },
};

/* The server is a program of its own, so that no other command pays for loading libssh. */
static int run_proxy(const struct args *args, struct error *err)
{
    if (args->rest.len == 0)
        return error_set(err, -EINVAL, "this command is for ssh to run; see 'kitbox setup ssh --help'");
    for (size_t i = 1; i < args->rest.len; i++) {
        int r = ssh_setup_adopt_variable(args->rest.items[i], err);
        if (r < 0)
            return r;
    }
    AUTO_FREE char *server = dir_program("kitbox-ssh");
    execve(server, (char *const[]){ server, args->rest.items[0], NULL }, (char *const *)env_all());
    return error_errno(err, "cannot run %s", server);
}

const struct command command_ssh_proxy = {
    .name = SSH_PROXY_COMMAND,
    .takes_rest = true,
    .run = run_proxy,
};
