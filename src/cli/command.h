/* Commands and their options, as tables. Parsing and help both come from the table. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/slice.h"
#include "base/strv.h"
#include "caps/option.h"
#include "sandbox/kitbox.h"

enum {
    EXIT_FAILED = 1,
    EXIT_REFUSED = 2,
    EXIT_KITBOX = KITBOX_STATUS_FAILED, /* kitbox's own failure or refusal, where the status is otherwise a command's */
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
    const struct option *options;
    enum operation operation;                 /* for create, run and recreate, whose options the library has */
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

/* Stores each value given for a row of `table` in the member of `target` that the row's field names. */
void args_fill(const struct args *args, const struct option *table, void *target);
/* The same for a command that has an `operation`. */
int args_fill_request(const struct args *args, struct sandbox_request *request, struct error *err);

/* Null for a command that has none. */
const struct option *command_options(const struct command *command);
const struct command *command_find(const struct command *group, const char *name);
/* By `name` where it is not empty, else by `letter`. */
const struct option *command_find_option(const struct option *table, struct slice name, char letter);
/* Parses `words` and runs `command`, which messages call `path`. */
int command_call(const struct command *root, const struct command *command, const char *path, char **words,
                 struct error *err);

/* Finds the command that `argv` names below `root`, runs it, prints any error, and returns the exit status. */
int command_main(const struct command *root, char **argv);
