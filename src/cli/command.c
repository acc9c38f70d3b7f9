#include "cli/command.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/help.h"
#include "sandbox/kitbox.h"
#include "workspace/exposure.h"

struct given_option {
    const struct option *option;
    const char *value;
};

const struct option *command_options(const struct command *command)
{
    return command->operation ? request_options(command->operation) : command->options;
}

const struct option *command_find_option(const struct option *table, struct slice name, char letter)
{
    for (const struct option *row = table; row && row->name; row++) {
        const struct option *found = row->include ? command_find_option(row->include, name, letter) : NULL;
        if (found)
            return found;
        if (name.len > 0 ? slice_is(name, row->name) || slice_is(name, row->alias ?: "")
                         : letter && row->letter == letter)
            return row;
    }
    return NULL;
}

static void record(struct args *args, const struct option *option, const char *value)
{
    args->given = xreallocarray(args->given, args->given_count + 1, sizeof *args->given);
    args->given[args->given_count++] = (struct given_option){ option, value };
}

/* `attached` is the value that came in the same word, if any. Otherwise the next word is taken. */
static int record_value(struct args *args, const struct option *option, const char *attached, char ***words,
                        struct error *err)
{
    if (!attached && !(*words)[1])
        return error_set(err, -EINVAL, "--%s needs a value, %s", option->name, option->value);
    record(args, option, attached ?: *++*words);
    return 0;
}

static void add_option_names(const struct option *table, struct strv *names)
{
    for (const struct option *row = table; row && row->name; row++) {
        if (row->include)
            add_option_names(row->include, names);
        else
            strv_add(names, row->name);
    }
}

/* `word` is what was typed, without its dashes. */
static char *option_hint(const struct command *command, const char *word)
{
    AUTO_STRV struct strv names = { 0 };
    add_option_names(command_options(command), &names);
    AUTO_FREE char *name = xstrndup(word, strcspn(word, "="));
    const char *guess = strlen(name) > 1 ? spelling_guess(name, &names) : NULL;
    return guess ? xasprintf(" (did you mean --%s?)", guess) : xstrdup("");
}

static int parse_long(struct args *args, char ***words, struct error *err)
{
    const char *word = **words + 2, *equals = strchr(word, '=');
    struct slice name = { word, equals ? (size_t)(equals - word) : strlen(word) };
    const struct option *option = command_find_option(command_options(args->command), name, 0);
    if (!option) {
        AUTO_FREE char *hint = option_hint(args->command, word);
        return error_set(err, -EINVAL, "unknown option --%.*s%s", SLICE_ARGS(name), hint);
    }
    if (option->value)
        return record_value(args, option, equals ? equals + 1 : NULL, words, err);
    if (equals)
        return error_set(err, -EINVAL, "--%s takes no value", option->name);
    record(args, option, "");
    return 0;
}

static int parse_letters(struct args *args, char ***words, struct error *err)
{
    for (const char *at = **words + 1; *at; at++) {
        const struct option *option = command_find_option(command_options(args->command), (struct slice){ 0 }, *at);
        if (!option) {
            AUTO_FREE char *hint = option_hint(args->command, **words + 1);
            return error_set(err, -EINVAL, "unknown option -%c%s", *at, hint);
        }
        if (option->value)
            return record_value(args, option, at[1] ? at + 1 + (at[1] == '=') : NULL, words, err);
        record(args, option, "");
    }
    return 0;
}

static bool asks_for_help(const char *word)
{
    return streq(word, "--help") || streq(word, "-h");
}

static int check_args(const struct args *args, struct error *err)
{
    const struct command *command = args->command;
    if (args->operands.len < command->min_operands)
        return error_set(err, -EINVAL, "missing operand: expected %s", command->usage);
    if (args->operands.len > command->max_operands)
        return error_set(err, -EINVAL, "unexpected operand '%s'", args->operands.items[command->max_operands]);
    /* Names, paths and values end up in JSON. Only what is passed on to a sandbox's command may be any bytes. */
    STRV_EACH(operand, &args->operands)
        if (!text_is_utf8(slice_of(operand)))
            return error_set(err, -EINVAL, "'%s' is not UTF-8", operand);
    for (size_t i = 0; i < args->given_count; i++)
        if (!text_is_utf8(slice_of(args->given[i].value)))
            return error_set(err, -EINVAL, "the value of --%s is not UTF-8", args->given[i].option->name);
    return 0;
}

/* Returns 1 when help was asked for. */
static int parse(struct args *args, char **words, struct error *err)
{
    const struct command *command = args->command;
    for (; *words && !streq(*words, "--"); words++) {
        int r = 0;
        if (command->rest_follows_operand && args->operands.len > 0)
            break;
        if (asks_for_help(*words))
            return 1;
        if (after_prefix(*words, "--"))
            r = parse_long(args, &words, err);
        else if ((*words)[0] == '-' && (*words)[1])
            r = parse_letters(args, &words, err);
        else
            strv_add(&args->operands, *words);
        if (r < 0)
            return r;
    }
    for (words += streq(*words, "--"); *words; words++)
        strv_add(command->takes_rest ? &args->rest : &args->operands, *words);
    return check_args(args, err);
}

static void args_free(struct args *args)
{
    strv_free(&args->operands);
    strv_free(&args->rest);
    free(args->given);
}

const char *args_value(const struct args *args, const char *name)
{
    for (size_t i = args->given_count; i-- > 0;)
        if (streq(args->given[i].option->name, name))
            return args->given[i].value;
    return NULL;
}

bool args_flag(const struct args *args, const char *name)
{
    return args_value(args, name) != NULL;
}

void args_values(const struct args *args, const char *name, struct strv *values)
{
    for (size_t i = 0; i < args->given_count; i++)
        if (streq(args->given[i].option->name, name))
            strv_add(values, args->given[i].value);
}

int args_assignments(const struct args *args, const char *name, json_t *values, struct error *err)
{
    for (size_t i = 0; i < args->given_count; i++) {
        const struct given_option *given = &args->given[i];
        if (!streq(given->option->name, name))
            continue;
        const char *equals = strchr(given->value, '=');
        if (!equals)
            return error_set(err, -EINVAL, "--%s takes %s", name, given->option->value);
        json_set_slice(values, (struct slice){ given->value, (size_t)(equals - given->value) },
                       json_string(equals + 1));
    }
    return 0;
}

void args_fill(const struct args *args, const struct option *table, void *target)
{
    for (size_t i = 0; i < args->given_count; i++) {
        const struct option *row = command_find_option(table, slice_of(args->given[i].option->name), 0);
        if (row)
            request_store_field(target, row->field, args->given[i].value);
    }
}

int args_fill_request(const struct args *args, struct sandbox_request *request, struct error *err)
{
    for (size_t i = 0; i < args->given_count; i++) {
        int r = request_set(request, args->command->operation, args->given[i].option->name, args->given[i].value, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int command_call(const struct command *root, const struct command *command, const char *path, char **words,
                 struct error *err)
{
    CLEANUP(args_free) struct args args = { .root = root, .command = command };
    int r = parse(&args, words, err);
    if (r < 0)
        return error_set(err, r, "%s; see '%s --help'", err->message, path);
    if (r > 0) {
        help_print(stdout, command, path);
        return 0;
    }
    for (const struct given_option *given = args.given; r == 0 && given < args.given + args.given_count; given++)
        r = given->option->is_path ? exposure_check_path(given->value, err) : 0;
    return r < 0 ? r : command->run(&args, err);
}

const struct command *command_find(const struct command *group, const char *name)
{
    for (const struct command *const *command = group->subcommands; *command; command++)
        if (streq(name, (*command)->name) || streq(name, (*command)->alias))
            return *command;
    return NULL;
}

static void report_unknown(const struct command *group, const char *path, const char *word)
{
    AUTO_STRV struct strv names = { 0 };
    for (const struct command *const *command = group->subcommands; *command; command++) {
        if ((*command)->summary)
            strv_add(&names, (*command)->name);
        if ((*command)->summary && (*command)->alias)
            strv_add(&names, (*command)->alias);
    }
    const char *guess = spelling_guess(word + strspn(word, "-"), &names);
    AUTO_FREE char *hint = guess ? xasprintf(" (did you mean '%s %s'?)", path, guess) : xstrdup("");
    notice("unknown %s '%s'%s; see '%s --help'", *word == '-' ? "option" : "command", word, hint, path);
}

int command_main(const struct command *root, char **argv)
{
    AUTO_BUF struct buf path = { 0 };
    buf_add_str(&path, root->name);
    bool help = streq(*argv, "help");
    const struct command *command = root;
    for (argv += help; command->subcommands && *argv && !asks_for_help(*argv); argv++) {
        const struct command *group = command;
        command = command_find(group, *argv);
        if (!command) {
            report_unknown(group, path.data, *argv);
            return EXIT_FAILED;
        }
        buf_printf(&path, " %s", command->name);
    }
    if (help || command->subcommands) {
        help = help || *argv;
        help_print(help ? stdout : stderr, command, path.data);
        return help ? 0 : EXIT_FAILED;
    }

    AUTO_ERROR struct error err = { 0 };
    int r = command_call(root, command, path.data, argv, &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && r >= 0)
        r = error_errno(&err, "cannot write to standard output");
    if (r >= 0)
        return r;
    error_print(&err);
    if (command->passes_status)
        return EXIT_KITBOX;
    return err.refused ? EXIT_REFUSED : EXIT_FAILED;
}
