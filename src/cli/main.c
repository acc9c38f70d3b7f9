#include <fcntl.h>

#include "base/env.h"
#include "base/secrecy.h"
#include "cli/commands.h"
#include "cli/other_names.h"
#include "cli/terminal_ui.h"
#include "isolate/isolate.h"
#include "sandbox/report/warnings.h"

/* clang-format off */
static const struct command *const commands[] = {
    &command_run,
    &command_create,
    &command_exec,
    &command_ps,
    &command_attach,
    &command_logs,
    &command_wait,
    &command_kill,
    &command_sessions,
    &command_acp,
    &command_cp,
    &command_save,
    &command_template,
    &command_start,
    &command_stop,
    &command_rm,
    &command_diff,
    &command_undo,
    &command_checkpoint,
    &command_checkpoints,
    &command_apply,
    &command_fetch,
    &command_fork,
    &command_ls,
    &command_top,
    &command_inspect,
    &command_warnings,
    &command_ports,
    &command_recreate,
    &command_volume,
    &command_skills,
    &command_secret,
    &command_network,
    &command_requests,
    &command_ssh_log,
    &command_kit,
    &command_approval,
    &command_df,
    &command_prune,
    &command_reset,
    &command_setup,
    &command_ssh_proxy,
    &command_completion,
    &command_complete,
    &command_manual,
    &command_kernel,
    &command_capabilities,
    &command_conformance,
    &command_doctor,
    &command_version,
    NULL,
};
/* clang-format on */

static const struct command root = {
    .name = "kitbox",
    .summary = "Run an agent, or any workload, with exactly the rights that its Kits declare and you approve",
    .subcommands = commands,
};

/* A closed standard descriptor would be handed to the next file that we open, and then be written to. */
static bool fill_standard_fds(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        /* NOLINTNEXTLINE(android-cloexec-open): children inherit the standard descriptors */
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(UNUSED int argc, char **argv)
{
    env_use(environ);
    ui_use(&terminal_ui);
    secrecy_begin();
    isolate_sweep();
    int status = argv[0] && fill_standard_fds() ? other_names_main(&root, argv) : EXIT_FAILED;
    warnings_show_at_exit();
    kitbox_pass_on_signal();
    return status;
}
