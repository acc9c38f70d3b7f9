/* Commands and their options, as tables. Parsing and help both come from the table. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/slice.h"
#include "base/strv.h"

enum {
    EXIT_FAILED = 1,
    EXIT_REFUSED = 2,
    EXIT_KITBOX = 125, /* kitbox's own failure or refusal, where the status is otherwise a command's */
};

/* What a shell offers for an operand, or for an option's value. With nothing, it offers file names. */
struct completion {
    bool sandboxes;           /* their names */
    const char *const *words; /* ends with a null */
    bool repeats;             /* for every operand, and not only for the first */
};

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that in which tables give the fields */
struct cli_option {
    const char *name; /* without the dashes; null ends a table */
    char letter;
    const char *value; /* what help calls the value; null for a flag */
    const char *help;
    const struct cli_option *include; /* with a name of "": the rows of another table */
    const char *alias;                /* what `docker sandbox` or `sbx` calls it */
    bool is_path;                     /* of the host, which must not lead through a link that a sandbox left */
    struct completion completion;
};

struct args {
    const struct command *root; /* its name is the one that we were started under */
    const struct command *command;
    struct strv operands;
    struct strv rest; /* what follows "--", for commands that say `takes_rest` */
    struct given_option *given;
    size_t given_count;
};

struct command {
    const char *name;
    const char *alias;
    const char *summary; /* one line; null hides the command */
    const char *usage;   /* the operands */
    const char *details; /* paragraphs for --help; may be null */
    const struct cli_option *options;
    const struct command *const *subcommands; /* ends with a null */

    struct completion completion; /* of the operands */
    size_t min_operands;
    size_t max_operands; /* SIZE_MAX for any number */
    bool takes_rest;
    bool rest_follows_operand; /* everything after the first operand is `rest`, untouched */
    bool passes_status;        /* failures exit with EXIT_KITBOX */

    /* Returns the exit status, or a negative errno with `err` set. */
    int (*run)(const struct args *args, struct error *err);
};

bool args_flag(const struct args *args, const char *name);
/* The last value given, or null. */
const char *args_value(const struct args *args, const char *name);
/* Appends every value given, in order. */
void args_values(const struct args *args, const char *name, struct strv *values);
/* Sets {KEY: VALUE} in `values` for each KEY=VALUE given. */
int args_assignments(const struct args *args, const char *name, json_t *values, struct error *err);

const struct command *command_find(const struct command *group, const char *name);
/* By `name` where it is not empty, else by `letter`. */
const struct cli_option *command_find_option(const struct cli_option *table, struct slice name, char letter);
/* Parses `words` and runs `command`, which messages call `path`. */
int command_call(const struct command *root, const struct command *command, const char *path, char **words,
                 struct error *err);

/* Finds the command that `argv` names below `root`, runs it, prints any error, and returns the exit status. */
int command_main(const struct command *root, char **argv);
