/* The man page, from the same tables as --help. */
#include <stdio.h>

#include "base/alloc.h"
#include "cli/commands.h"

static void print_text(const char *text)
{
    /* The zero-width character keeps a line that starts with a dot or a quote from being a request. */
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '\\' || *text == '-' || *text == '\'')
            fputs(*text == '-' ? "\\-" : *text == '\\' ? "\\e" : "\\(aq", stdout);
        else if (*text == '\n')
            fputs("\n\\&", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_options(const struct option *table)
{
    for (const struct option *row = table; row && row->name; row++) {
        if (row->include) {
            print_options(row->include);
            continue;
        }
        AUTO_FREE char *letter = row->letter ? xasprintf("-%c, ", row->letter) : xstrdup("");
        AUTO_FREE char *spelling = xasprintf("%s--%s %s", letter, row->name, row->value ?: "");
        fputs(".TP\n.B ", stdout);
        print_text(spelling);
        print_text(row->help);
    }
}

static void print_command(const struct command *command, const char *path)
{
    for (const struct command *const *sub = command->subcommands; sub && *sub; sub++) {
        AUTO_FREE char *below = xasprintf("%s %s", path, (*sub)->name);
        if ((*sub)->summary)
            print_command(*sub, below);
    }
    if (command->subcommands)
        return;
    AUTO_FREE char *usage =
        xasprintf("%s%s %s", path, command_options(command) ? " [OPTIONS]" : "", command->usage ?: "");
    AUTO_FREE char *account = xasprintf("%s.\n%s", command->summary, command->details ?: "");
    fputs(".SS ", stdout);
    print_text(usage);
    print_text(account);
    print_options(command_options(command));
}

static int run(const struct args *args, UNUSED struct error *err)
{
    printf(".TH KITBOX 1 \"\" \"kitbox " KITBOX_VERSION "\"\n.SH NAME\nkitbox \\- %s\n", args->root->summary);
    puts(".SH SYNOPSIS\n.B kitbox\nCOMMAND [OPTIONS] [OPERANDS]\n.SH COMMANDS");
    print_command(args->root, "kitbox");
    puts(".SH EXIT STATUS\n"
         "0 when done, 1 on a failure, and 2 on a refusal.\n"
         "For run and exec it is the command's own, or 125 when kitbox fails or refuses.\n"
         ".SH ENVIRONMENT\n"
         ".TP\n.B KITBOX_HOME\n"
         "The folder of all state, instead of kitbox/ in the XDG data and config folders.\n"
         ".SH SEE ALSO\n"
         "The manual in share/doc/kitbox, under the prefix where kitbox is installed.");
    return 0;
}

const struct command command_manual = {
    .name = "__manual",
    .run = run,
};
