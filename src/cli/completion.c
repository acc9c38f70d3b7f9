/* Shell completion. The scripts only ask `__complete`, which answers from the option tables. */
#include <stdio.h>

#include "base/alloc.h"
#include "cli/commands.h"
#include "sandbox/report/warnings.h"
#include "store/record.h"

/* '@' stands for the program's name. With no answer, each shell falls back on file names. */
static const struct {
    const char *shell, *script;
} scripts[] = {
    { "bash", "_@() {\n"
              "    mapfile -t COMPREPLY < <(\"$1\" __complete -- \"${COMP_WORDS[@@]:1:COMP_CWORD}\" 2>/dev/null)\n"
              "}\n"
              "complete -o default -F _@ @\n" },
    { "zsh", "#compdef @\n"
             "_@() {\n"
             "    local -a found=(${(f)\"$($words[1] __complete -- \"${(@@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
             "    if (( $#found )); then compadd -- $found; else _files; fi\n"
             "}\n"
             "if [[ $funcstack[1] == _@ ]]; then _@; else compdef _@ @; fi\n" },
    { "fish", "function __@_complete\n"
              "    set -l words (commandline -opc)\n"
              "    set -l last (commandline -ct)\n"
              "    set -g __@_found ($words[1] __complete -- $words[2..-1] \"$last\" 2>/dev/null)\n"
              "    set -q __@_found[1]\n"
              "end\n"
              "complete -c @ -f -n __@_complete -a '$__@_found'\n" },
};

static int run_completion(const struct args *args, struct error *err)
{
    /* A shell's start-up files run this. */
    warnings_keep_quiet();
    const char *program = streq(args->root->name, "sbx") ? "sbx" : "kitbox";
    TABLE_EACH(row, scripts) {
        if (!streq(row->shell, args->operands.items[0]))
            continue;
        for (const char *c = row->script; *c; c++) {
            if (*c == '@' && *++c != '@') {
                fputs(program, stdout);
                c--;
            } else {
                putchar(*c);
            }
        }
        return 0;
    }
    return error_set(err, -EINVAL, "there is completion for bash, zsh and fish, but not for '%s'",
                     args->operands.items[0]);
}

const struct command command_completion = {
    .name = "completion",
    .summary = "Print a script that makes a shell complete commands, options and sandboxes",
    .usage = "bash|zsh|fish",
    .completion.words = WORDS("bash", "zsh", "fish"),
    .details = "In bash or zsh: source <(kitbox completion SHELL). In fish: kitbox completion fish | source",
    .min_operands = 1,
    .max_operands = 1,
    .run = run_completion,
};

static void add_options(const struct option *table, struct strv *found)
{
    for (const struct option *row = table; row && row->name; row++) {
        if (row->include)
            add_options(row->include, found);
        else
            strv_add_owned(found, xasprintf("--%s", row->name));
    }
}

static void add_values(const struct completion *completion, struct strv *found)
{
    AUTO_ERROR struct error ignored = { 0 };
    if (completion->sandboxes)
        sandbox_list_names(found, &ignored);
    for (const char *const *word = completion->words; word && *word; word++)
        strv_add(found, *word);
}

/* `words` are those after the command. The last is the one being typed. */
static void add_arguments(const struct command *command, char *const *words, struct strv *found)
{
    size_t operands = 0;
    const struct option *awaiting = NULL;
    for (; words[1]; words++) {
        const char *word = *words ?: "", *name = after_prefix(word, "--");
        if (streq(word, "--") || (command->rest_follows_operand && operands > 0))
            return;
        if (awaiting) {
            awaiting = streq(word, "=") ? awaiting : NULL; /* bash splits --name=value into three */
        } else if (word[0] == '-') {
            awaiting = command_find_option(command_options(command), slice_of(name ?: ""), word[strlen(word) - 1]);
            awaiting = awaiting && awaiting->value ? awaiting : NULL;
        } else {
            operands++;
        }
    }
    if (awaiting)
        add_values(&awaiting->completion, found);
    else if (**words == '-' && !(command->rest_follows_operand && operands > 0))
        add_options(command_options(command), found);
    else if (operands == 0 || command->completion.repeats)
        add_values(&command->completion, found);
}

static int run_complete(const struct args *args, UNUSED struct error *err)
{
    warnings_keep_quiet();
    if (args->rest.len == 0)
        return 0;
    char *const *words = args->rest.items;
    const struct command *command = args->root;
    for (words += words[1] && streq(*words, "help"); command && command->subcommands && words[1]; words++)
        command = command_find(command, *words);
    AUTO_STRV struct strv found = { 0 };
    if (command && !command->subcommands)
        add_arguments(command, words, &found);
    for (const struct command *const *sub = command ? command->subcommands : NULL; sub && *sub; sub++)
        if ((*sub)->summary)
            strv_add(&found, (*sub)->name);
    STRV_EACH(word, &found)
        if (after_prefix(word, args->rest.items[args->rest.len - 1]))
            puts(word);
    return 0;
}

const struct command command_complete = {
    .name = "__complete",
    .takes_rest = true,
    .run = run_complete,
};
