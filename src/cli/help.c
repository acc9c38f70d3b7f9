#include "cli/help.h"

#include "base/alloc.h"

static void print_options(FILE *out, const struct option *table)
{
    for (const struct option *row = table; row->name; row++) {
        if (row->include) {
            print_options(out, row->include);
            continue;
        }
        AUTO_FREE char *letter = row->letter ? xasprintf("-%c,", row->letter) : xstrdup("");
        AUTO_FREE char *spelling = xasprintf("%-3s --%s %s", letter, row->name, row->value ?: "");
        fprintf(out, "  %-32s %s\n", spelling, row->help);
    }
}

void help_print(FILE *out, const struct command *command, const char *path)
{
    fprintf(out, "Usage: %s%s%s%s%s\n\n%s.\n", path, command->subcommands ? " COMMAND" : "",
            command_options(command) ? " [OPTIONS]" : "", command->usage ? " " : "", command->usage ?: "",
            command->summary ?: "For kitbox's own scripts");
    if (command->details)
        fprintf(out, "\n%s\n", command->details);
    if (command_options(command)) {
        fputs("\nOptions:\n", out);
        print_options(out, command_options(command));
    }
    if (command->subcommands) {
        fputs("\nCommands:\n", out);
        for (const struct command *const *sub = command->subcommands; *sub; sub++)
            if ((*sub)->summary)
                fprintf(out, "  %-12s %s\n", (*sub)->name, (*sub)->summary);
        fprintf(out, "\nSee '%s COMMAND --help' for each.\n", path);
    }
}
