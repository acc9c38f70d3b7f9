/* reset, and `sbx prune`: removing sandboxes wholesale. */
#include <stdio.h>

#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

/* The answer may come from a pipe, as scripts for `docker sandbox` give it. */
static int confirm(const struct args *args, const char *question, struct error *err)
{
    if (args_flag(args, "force"))
        return 0;
    fprintf(stderr, "%s Go on? [y/N] ", question);
    char line[16] = "";
    if (!fgets(line, sizeof line, stdin) || !isatty(STDIN_FILENO))
        fputc('\n', stderr);
    struct slice answer = slice_trim(slice_of(line));
    return slice_is_nocase(answer, "y") || slice_is_nocase(answer, "yes")
               ? 0
               : error_refuse(err, "nothing was removed; answer y, or add -f");
}

static int reset(const struct args *args, bool secrets, struct error *err)
{
    AUTO_FREE char *question = xasprintf("This removes every sandbox, volume, template, image and approval%s. "
                                         "Workspaces stay.",
                                         secrets ? ", and all stored secrets" : "");
    int r = confirm(args, question, err);
    if (r < 0)
        return r;
    struct reset_request request = { .secrets = secrets, .discard_work = args_flag(args, "force") };
    return kitbox_reset(&request, &output_names, err);
}

static const struct option reset_options[] = {
    { "force", 'f', NULL, "Do not ask, and discard the work in clones and private copies" },
    { 0 },
};

static int run_reset(const struct args *args, struct error *err)
{
    return reset(args, args_flag(args, "secrets"), err);
}

const struct command command_reset = {
    .name = "reset",
    .summary = "Remove every sandbox, volume, template, image and approval; workspaces stay",
    .options = (const struct option[]){ { "", .include = reset_options },
                                        { "secrets", 0, NULL, "Remove stored secrets too" },
                                        { 0 } },
    .run = run_reset,
};

static int run_sbx_reset(const struct args *args, struct error *err)
{
    return reset(args, !args_flag(args, "preserve-secrets"), err);
}

const struct command command_sbx_reset = {
    .name = "reset",
    .summary = "Remove every sandbox, volume, template, image, approval and secret; workspaces stay",
    .options = (const struct option[]){ { "", .include = reset_options },
                                        { "preserve-secrets", 0, NULL, "Keep stored secrets" },
                                        { 0 } },
    .run = run_sbx_reset,
};

static int run_sbx_prune(const struct args *args, struct error *err)
{
    if (!args_flag(args, "dry-run")) {
        int r = confirm(args, "This removes every stopped sandbox, and idle ones stop by themselves.", err);
        return r < 0 ? r : kitbox_remove_stopped(&output_names, err);
    }
    AUTO_STRV struct strv names = { 0 };
    int r = kitbox_list_stopped(&names, err);
    STRV_EACH(name, &names)
        puts(name);
    return r;
}

const struct command command_sbx_prune = {
    .name = "prune",
    .summary = "Remove the sandboxes that are stopped",
    .options = (const struct option[]){ { "force", 'f', NULL, "Do not ask" },
                                        { "dry-run", 0, NULL, "Only list them" },
                                        { 0 } },
    .run = run_sbx_prune,
};
