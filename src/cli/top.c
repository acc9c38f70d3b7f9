#include "base/dirs.h"
#include "cli/commands.h"

static int run(UNUSED const struct args *args, struct error *err)
{
    AUTO_FREE char *program = dir_program("kitbox-top");
    execv(program, (char *const[]){ program, NULL });
    return error_errno(err, "build or install kitbox again, as it cannot run %s", program);
}

const struct command command_top = {
    .name = "top",
    .summary = "Watch all sandboxes, their jobs and their network on one screen",
    .details = "Keys attach to a job, open a shell, show the diff, stop a sandbox, and allow or dismiss a request.\n"
               "'?' lists them, and 'q' quits.",
    .run = run,
};
